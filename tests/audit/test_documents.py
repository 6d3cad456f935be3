import base64
import io
import re
import zipfile

import pypdf
import pytest

import selreport as sr
from selreport.api.output import documents
from selreport.audit.checksum import checksum_holds, with_checksum
from selreport.audit.pages import compare_document


@pytest.fixture
def html(home):
    """The report, alone with its record."""
    return (home / "full" / "report.html").rename(home / "defense" / "report.html")


def test_every_document_is_written_again_byte_for_byte(home):
    outcome = sr.verify(home / "full")
    assert outcome.ok
    assert sum("byte for byte" in sentence for sentence in outcome.confirmed) == 3


def test_an_edited_number_in_the_html_is_placed(html):
    text = html.read_text()
    start = text.index('<section id="coefficients"')
    html.write_text(text[:start] + re.sub(r">\d+\.\d+<", ">77.7<", text[start:], count=1))
    checksum, place = sr.verify(html.parent).differences
    assert "does not match its checksum" in checksum
    assert re.search(r"section 'coefficients' reads .*77\.7", place)


def test_a_recomputed_checksum_hides_neither_a_figure_nor_a_style(html):
    text = re.sub(r"<!-- selreport checksum \w+ -->", "", html.read_text())
    encoded = re.search(r"svg\+xml;base64,([^\"]*)", text)[1]
    moved = re.sub(rb'(<use [^>]* x=")', rb"\g<1>1", base64.b64decode(encoded), count=1)
    text = text.replace(encoded, base64.b64encode(moved).decode()).replace(
        "<style>", "<style>p{opacity:0}", 1
    )
    html.write_bytes(
        with_checksum("html", text.encode(), sr.load(html.parent).record.provenance.record_sha256)
    )
    style, figure = sr.verify(html.parent).differences
    assert "the markup of the summary" in style
    assert "a figure in section" in figure


def test_after_an_upgrade_the_checksum_still_finds_an_edit(html, monkeypatch):
    monkeypatch.setattr("selreport.api.verification.templates_digest", lambda folder: "new")
    outcome = sr.verify(html.parent)
    assert outcome.ok
    assert "In report.html, the text and figures were checked by the checksum only." in outcome.notes
    html.write_text(html.read_text().replace("short", "brief"))
    assert not sr.verify(html.parent).ok


def test_a_record_that_contradicts_itself_is_a_difference_and_not_a_crash(html, edit):
    edit(html.with_name("results.json"), lambda values: values.update(selected="none"))
    assert "selected is 'none' in the record and 'line' in the rerun." in sr.verify(html.parent).differences


def test_the_pdf_alone_names_its_edited_pages(home, tmp_path):
    writer = pypdf.PdfWriter(clone_from=home / "full" / "report.pdf")
    first = writer.pages[0].get_contents()
    lines = [operands[0] for operands, operator in first.operations if operator == b"TJ"]
    del max(lines, key=len)[:4]
    writer.pages[0].replace_contents(first)
    drawn = next(page for page in writer.pages if b"/Figure" in page.get_contents().get_data())
    content = drawn.get_contents()
    start = next(place for place, (operands, _) in enumerate(content.operations) if "/Figure" in operands)
    line = next(operands for operands, operator in content.operations[start:] if operator == b"l")
    line[0] = pypdf.generic.FloatObject(line[0] + 3)
    drawn.replace_contents(content)
    writer.write(tmp_path / "sent.pdf")

    outcome = sr.verify(tmp_path / "sent.pdf", home / "trial.csv")
    checksum, words, figure = outcome.differences
    assert "does not match its checksum" in checksum
    assert words.startswith("sent.pdf does not match the record: page 1 reads ")
    assert figure.endswith(f"a figure on page {drawn.page_number + 1} was changed.")
    assert "The log runs.jsonl was not found" in outcome.notes[0]


def test_a_pdf_laid_out_anew_is_no_difference(home, tmp_path):
    (tmp_path / "custom.css").write_text("@page { size: 186mm 231mm } td, th { padding-block: 4pt }")
    record = sr.load(home / "full", templates=tmp_path).record
    original, other = (home / "full" / "report.pdf").read_bytes(), documents(record, ["pdf"], b"{}")["pdf"]
    assert len(pypdf.PdfReader(io.BytesIO(other)).pages) > len(pypdf.PdfReader(io.BytesIO(original)).pages)
    assert compare_document("pdf", other, original, figures=True) == []


def test_an_edited_or_broken_word_file_is_found(home):
    original, edited = (home / "full" / "report.docx").read_bytes(), io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(original)) as source, zipfile.ZipFile(edited, "w") as target:
        target.comment = source.comment
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(b"short", b"brief"))
    record_sha256 = sr.load(home / "full").record.provenance.record_sha256
    assert checksum_holds(original, record_sha256)
    assert not checksum_holds(original, "another record")
    assert not checksum_holds(edited.getvalue(), record_sha256)
    assert "brief" in compare_document("docx", edited.getvalue(), original, figures=False)[0]
    assert compare_document("docx", original[:999], original, figures=False) == [
        "it is damaged and cannot be read"
    ]
