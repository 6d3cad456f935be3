import builtins
import io
import json
import math
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from types import SimpleNamespace

import matplotlib
import pypdf
import pytest

import selreport as sr
from selreport.errors import OutputError
from selreport.report.documents import render
from selreport.report.figures import draw_figures
from selreport.report.pdf import _write, import_weasyprint, write_pdf, write_stamp

STUDIES = pytest.mark.parametrize("study", ["clear", "crowded"])


def squeezed(text):
    """Without the spaces, which line breaks move, and with ligatures spelt out."""
    return "".join(text.split()).replace("ﬁ", "fi").replace("ﬂ", "fl").replace("ﬀ", "ff")


def matches(shown, value):
    """Whether a printed number is the value, rounded to the decimals printed."""
    places = len(shown.partition(".")[2])
    return abs(float(shown.replace(",", "").replace("−", "-")) - value) <= 0.5001 * 10**-places


@STUDIES
def test_page_one_holds_the_whole_summary(reports, study):
    pages = reports.pages(study)
    for paragraph in reports.record(study).paragraphs:
        assert squeezed(paragraph) in squeezed(pages[0])
    assert "Contents" in pages[1]


def test_the_matrix_equals_the_attached_record(reports):
    (attached,) = reports.pdf("clear").attachments["results.json"]
    assert attached == reports.attachment("clear")
    for row in json.loads(attached)["evidence"]:
        line = re.escape(f"{row['name']} {row['formula']}") + r" (\d+) (\d+) / (\d+) (\S+) kg ± (\S+)"
        shown = re.search(line, reports.pages("clear")[0]).groups()
        values = [row["k"], row["aic_rank"], row["bic_rank"], math.sqrt(row["cv_mean"]), row["cv_rmse_sd"]]
        assert all(map(matches, shown, values))


def test_all_200_candidates_are_printed_under_repeated_headers(reports):
    keys = ("k", "aic", "delta_aic", "bic", "delta_bic", "cv_mean", "cv_sd", "cv_diff", "cv_diff_se")
    pages = [page for page in reports.pages("crowded") if "ΔAIC" in page]
    assert len(pages) > 2
    for row in reports.record("crowded").evidence[5:]:
        shown = re.search(row.name + r" ([\d.,−]+)" * len(keys), " ".join(pages)).groups()
        assert all(map(matches, shown, [getattr(row, key) for key in keys]))


@STUDIES
def test_every_page_has_the_run_id_and_its_number(reports, study):
    pages = reports.pages(study)
    for number, page in enumerate(pages, start=1):
        assert f"Run {reports.record(study).run_id}" in page
        assert f"Page {number} of {len(pages)}" in page
        assert not re.search(r"\bnan\b", page)


def test_a_long_formula_and_awkward_levels_are_printed_whole(reports):
    text = squeezed(" ".join(reports.pages("crowded")))
    assert squeezed(reports.record("crowded").model.formula) in text
    assert "$5to$10" in text
    assert "<script>alert(1)</script>" in text


def test_no_text_leaves_the_page(reports):
    starts = []

    def note(text, matrix, text_matrix, *_):
        if text.strip():
            starts.append(text_matrix[4] * matrix[0] + matrix[4])

    pdf = reports.pdf("crowded")
    for page in (*pdf.pages[:12], *pdf.pages[-5:]):
        page.extract_text(visitor_text=note)
    assert pdf.pages[0].mediabox.width == 612
    assert 500 < max(starts) < 612 - 50


def test_it_is_tagged_archival_and_bookmarked(reports):
    pdf = reports.pdf("clear")
    assert (pdf.xmp_metadata.pdfaid_part, pdf.xmp_metadata.pdfaid_conformance) == ("3", "A")
    assert "/StructTreeRoot" in pdf.root_object
    assert any("Residual analysis" in item.title for item in pdf.outline[1] if not isinstance(item, list))
    pictures = [pdf.get_object(number) for number in pdf.xref[0] if number]
    smoothed = [picture["/Interpolate"].value for picture in pictures if "/Interpolate" in picture]
    assert smoothed
    assert not any(smoothed)


def test_another_process_at_another_time_writes_the_same_bytes(reports, tmp_path):
    (tmp_path / "results.json").write_bytes(reports.attachment("clear"))
    (tmp_path / "matplotlibrc").write_text("lines.linewidth: 9\nsavefig.bbox: tight\n")
    script = """
from pathlib import Path
import selreport as sr
from selreport.report.documents import render
saved = Path("results.json").read_bytes()
for form, content in render(sr.load("results.json").record, ["html", "pdf", "docx"], saved).items():
    Path(form).write_bytes(content)
"""
    elsewhere = os.environ | {"TZ": "Asia/Tokyo", "SOURCE_DATE_EPOCH": "86400", "PYTHONHASHSEED": "5"}
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=elsewhere, capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
    for form in ("html", "pdf", "docx"):
        assert (tmp_path / form).read_bytes() == reports.document("clear", form)


def test_fonts_cut_by_fonttools_do_not_carry_the_clock(reports, monkeypatch):
    monkeypatch.setattr("weasyprint.pdf.fonts.harfbuzz_subset", None)
    written = set()
    for seconds in ("1000000000", "1100000000"):
        monkeypatch.setenv("SOURCE_DATE_EPOCH", seconds)  # the clock, to fontTools
        written.add(write_pdf("<title>A</title><p>Text</p>", reports.record("curved"), b"{}"))
    assert len(written) == 1


def test_saving_from_several_threads_leaves_global_settings_alone(reports, monkeypatch):
    record = reports.record("curved")
    monkeypatch.delenv("SOURCE_DATE_EPOCH", raising=False)
    jobs = [
        lambda: render(record, ["pdf"], reports.attachment("curved"))["pdf"],
        lambda: draw_figures(record),
    ]
    with matplotlib.rc_context({"font.size": 31}), ThreadPoolExecutor(4) as pool:
        before, running = dict(dict.items(matplotlib.rcParams)), [pool.submit(job) for job in jobs * 2]
        while wait(running, timeout=0.005).not_done:  # another thread's study would take it for its date
            assert "SOURCE_DATE_EPOCH" not in os.environ
        assert dict(dict.items(matplotlib.rcParams)) == before
    assert running[0].result() == running[2].result() == reports.document("curved", "pdf")


def test_a_template_cannot_pull_a_file_into_the_pdf(reports, tmp_path):
    secret = tmp_path / "private.txt"
    secret.write_text("not for the report")
    (tmp_path / "page.html").write_text(f'<link rel="attachment" href="{secret.as_uri()}"><p>Text</p>')
    with pytest.raises(OutputError, match="fetches nothing"):
        render(reports.with_options("curved", templates=tmp_path), ["pdf"], b"{}")


def test_without_pango_html_works_and_pdf_says_what_to_install(reports, monkeypatch, capsys):
    real = builtins.__import__

    def without_pango(module, *arguments, **keywords):
        if module.startswith("weasyprint"):
            print("WeasyPrint could not import some external libraries.")
            raise OSError("cannot load library 'libpango-1.0-0'")
        return real(module, *arguments, **keywords)

    monkeypatch.setattr(builtins, "__import__", without_pango)
    assert render(reports.record("curved"), ["html"], b"")["html"].strip().startswith(b"<!DOCTYPE html>")
    for system, advice in {"linux": "apt install libpango", "darwin": "brew", "win32": "MSYS2"}.items():
        monkeypatch.setattr("selreport.report.pdf.sys", SimpleNamespace(platform=system))
        with pytest.raises(OutputError, match=advice):
            render(reports.record("curved"), ["pdf"], b"")
    assert capsys.readouterr().out == ""


def has_japanese_font():
    return bool(shutil.which("fc-list") and subprocess.check_output(["fc-list", ":lang=ja"]))


@pytest.mark.skipif(not has_japanese_font(), reason="no Japanese font is installed")
def test_non_latin_labels_are_set_in_a_font_that_has_them(line, tmp_path):
    defense = sr.defend(line(60), ["y ~ a"], title="東京の試験", labels={"a": "用量"}, repeats=1)
    page = pypdf.PdfReader(defense.save(tmp_path / "report.pdf")).pages[0]
    assert "東京の試験" in squeezed(page.extract_text())
    assert "用量" in squeezed(page.extract_text())


@pytest.mark.parametrize("end", [" </p>", " <b>nine</b></p>"])
def test_a_text_that_just_fills_its_line_is_not_broken_after_its_first_word(end):
    # Thirteen letters of a fixed width fit, and the space after them does not.
    style = "<style>p { font: 10px 'Report Mono'; width: 81px }</style>"
    page = _write(import_weasyprint(), f"{style}<p>one two three{end}", {}, None)
    assert (
        pypdf.PdfReader(io.BytesIO(page)).pages[0].extract_text().splitlines()[0].strip() == "one two three"
    )


def test_no_copy_of_a_font_is_left_behind(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    assert write_stamp("<td>Signed</td>", 200, 30).startswith(b"%PDF")
    assert not list(tmp_path.iterdir())
