import io
import os
import re
import shutil
import subprocess
import sys
import zipfile
from functools import cache

import pypdf
import pytest

import selreport as sr
from selreport.api.output import documents, save_folder
from selreport.audit.checksum import checksum_holds, with_checksum
from selreport.audit.document_text import _read_pdf, compare_document

read_once = cache(_read_pdf)


@pytest.fixture(autouse=True)
def each_pdf_is_read_once(monkeypatch):
    """Most of these tests compare with the same original, whose text takes a second to extract."""
    monkeypatch.setattr("selreport.audit.document_text._read_pdf", read_once)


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


def test_a_recomputed_checksum_hides_no_style_and_figures_are_not_vouched_for(html):
    text = re.sub(r"<!-- selreport checksum \w+ -->", "", html.read_text())
    text = text.replace("<style>", "<style>p{opacity:0}", 1)
    html.write_bytes(
        with_checksum("html", text.encode(), sr.load(html.parent).record.provenance.record_sha256)
    )
    outcome = sr.verify(html.parent)
    (style,) = outcome.differences
    assert "the markup of the summary" in style
    assert "In report.html, the figures were checked by the checksum only." in outcome.notes


def test_an_html_file_of_any_name_is_checked(html):
    signed = html.rename(html.with_name("signed copy.HTML"))
    record = signed.with_name("results.json").rename(signed.with_name("run 7.json"))
    assert "signed copy.HTML is, byte for byte, what the record gives." in sr.verify(signed).confirmed
    signed = signed.rename(signed.with_name("signed.html"))
    signed.write_text(signed.read_text().replace("short", "brief"))
    for asked in (signed, record):
        assert "signed.html was edited" in sr.verify(asked).differences[0]
    record.unlink()
    with pytest.raises(sr.OutputError, match=r"Put its results\.json or its PDF in the same folder"):
        sr.verify(signed)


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


def without_some_letters(pdf, page, *, blank_page=False):
    """The PDF with letters cut from the last long line of one page."""
    writer, edited = pypdf.PdfWriter(clone_from=io.BytesIO(pdf)), io.BytesIO()
    contents = writer.pages[page - 1].get_contents()
    lines = [operands[0] for operands, operator in contents.operations if operator == b"TJ"]
    del [line for line in lines if 2 * len(line) > max(map(len, lines))][-1][:4]
    writer.pages[page - 1].replace_contents(contents)
    if blank_page:
        writer.add_blank_page()
    writer.write(edited)
    return edited.getvalue()


def test_the_pdf_alone_names_its_edited_pages(home, tmp_path):
    (tmp_path / "sent.pdf").write_bytes(without_some_letters((home / "full" / "report.pdf").read_bytes(), 1))
    outcome = sr.verify(tmp_path / "sent.pdf", home / "trial.csv")
    assert "The log runs.jsonl was not found" in " ".join(outcome.notes)
    checksum, words = outcome.differences
    assert "does not match its checksum" in checksum
    assert words.startswith("sent.pdf does not match the record: page 1 reads ")


@pytest.mark.parametrize(("page", "blank_page"), [(4, False), (1, True)])
def test_a_recomputed_checksum_hides_no_edit_of_a_pdf(home, page, blank_page):
    path = home / "full" / "report.pdf"
    edited = without_some_letters(path.read_bytes(), page, blank_page=blank_page)
    path.write_bytes(with_checksum("pdf", edited, sr.load(path).record.provenance.record_sha256))
    (words,) = sr.verify(path).differences
    assert f"page {page} reads " in words


@pytest.mark.parametrize(
    ("css", "unchecked"),
    [
        ("#summary { word-spacing: 1pt }", "figures"),
        ("main td { padding-block: 9pt }", "pages after the first"),
        ("#summary { break-after: auto } #contents { display: none }", "pages after the first"),
    ],
)
def test_a_pdf_laid_out_anew_is_no_difference_and_says_what_was_not_compared(home, tmp_path, css, unchecked):
    (tmp_path / "custom.css").write_text(css)
    record = sr.load(home / "full", templates=tmp_path).record
    original, other = (home / "full" / "report.pdf").read_bytes(), documents(record, ["pdf"])["pdf"]
    assert other != original
    faults, left_out = compare_document("pdf", other, original)
    assert faults == []
    assert left_out.startswith(unchecked)


@pytest.mark.parametrize(
    ("edit", "fault"),
    [
        (".verdict .word { display: none }", "page 1 reads"),
        ('#performance p::after { content: " Approved 0.4711." }', "'0.4711.'"),
    ],
)
def test_moving_the_page_breaks_hides_no_edit(home, tmp_path, edit, fault):
    (tmp_path / "custom.css").write_text(f"#contents {{ display: none }} {edit}")
    forged = documents(sr.load(home / "full", templates=tmp_path).record, ["pdf"])["pdf"]
    (found,), _ = compare_document("pdf", forged, (home / "full" / "report.pdf").read_bytes())
    assert fault in found


@pytest.mark.skipif(not shutil.which("fc-list"), reason="needs fontconfig")
def test_an_untouched_report_verifies_on_a_machine_without_its_fonts(home, defend):
    if not subprocess.check_output(["fc-list", ":lang=ja"]):
        pytest.skip("no Japanese font is installed")
    defense = defend(home / "trial.csv", title="東京の試験", labels={"x": "用量", "y": "血圧"})
    save_folder(defense.record, defense.inputs, home / "tokyo", ["html", "pdf"], False, {})
    (home / "fonts.conf").write_text(f"<fontconfig><cachedir>{home}</cachedir></fontconfig>")
    bare = os.environ | {"FONTCONFIG_FILE": str(home / "fonts.conf")}
    command = [sys.executable, "-m", "selreport", "verify", home / "tokyo"]
    done = subprocess.run(command, env=bare, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert "In report.pdf, the text, set in other fonts than this machine has, and the" in done.stdout


def test_an_editor_cannot_plead_other_fonts_for_a_report_that_needs_none(home):
    original = (home / "full" / "report.pdf").read_bytes()
    writer, edited = pypdf.PdfWriter(clone_from=io.BytesIO(original)), io.BytesIO()
    font = next(iter(writer.pages[0]["/Resources"]["/Font"].values())).get_object()
    font[pypdf.generic.NameObject("/BaseFont")] = pypdf.generic.NameObject("/ABCDEF+Other")
    writer.write(edited)
    assert "other fonts" in compare_document("pdf", original, edited.getvalue())[1]
    assert compare_document("pdf", edited.getvalue(), original) == ([], "figures")


def test_without_pango_a_pdf_is_still_held_to_its_checksum(home, monkeypatch):
    monkeypatch.setitem(sys.modules, "weasyprint", None)
    outcome = sr.verify(home / "full" / "report.pdf")
    assert outcome.ok
    assert "report.pdf matches its checksum." in outcome.confirmed
    assert any("Pango" in note for note in outcome.notes)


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
    assert "brief" in compare_document("docx", edited.getvalue(), original)[0][0]
    assert compare_document("docx", original[:999], original)[0] == ["it is damaged and cannot be read"]
