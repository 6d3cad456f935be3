import io
from collections import Counter

import docx
import pytest


@pytest.fixture
def document(reports):
    return docx.Document(io.BytesIO(reports.document("clear", "docx")))


def test_word_has_every_word_of_the_html(reports, document):
    page = reports.page("clear")
    texts = ["".join(paragraph.xpath(".//w:t/text()")) for paragraph in document.element.xpath("//w:p")]
    blocks = page.xpath("//h1 | //h2 | //h3 | //p | //td | //th | //caption | //figcaption")
    wanted = Counter(" ".join(block.text_content().split()) for block in blocks)
    assert not wanted - Counter(" ".join(text.split()) for text in texts)
    assert len(document.tables) == len(page.xpath("//table"))


def test_word_has_headings_described_charts_and_the_run_id(reports, document):
    headings = [paragraph.text for paragraph in document.paragraphs if paragraph.style.name == "Heading 1"]
    assert "5 Residual analysis" in headings
    assert document.element.xpath("//wp:docPr/@descr") == reports.page("clear").xpath("//img/@alt")
    assert reports.record("clear").run_id in document.sections[0].footer.paragraphs[0].text
