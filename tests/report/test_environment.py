import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from selreport.errors import OutputError
from selreport.report.documents import render
from selreport.report.environment import logo_address, templates_digest
from selreport.report.prose import write_paragraphs


def folder_of(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return root


def test_a_folder_overrides_blocks_sections_wording_logo_and_css(reports, tmp_path):
    files = {
        "page.html": '{% extends "builtin/page.html" %}{% block after %}<p>Internal.</p>{% endblock %}',
        "sections/signoff.html": '{% include "builtin/sections/signoff.html" %}'
        '{% include "sections/_ours.html" %}',
        "sections/_ours.html": "<p>Filed as {{ run_id }}.</p>",
        "wording/paragraphs.html": "<p>{{ selected }} &amp; co.</p><p>Two.</p><p>{{ verdict }}</p>",
        "custom.css": "@media print{#summary > h1{color:teal}}",
        "logo.svg": '<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"/>',
    }
    record = reports.with_options("curved", templates=folder_of(tmp_path, files))
    html = render(record, ["html"], b"")["html"].decode()
    for expected in (
        "Internal.",
        "Approved by",
        f"Filed as {record.run_id}.",
        files["custom.css"],
        'class="logo"',
    ):
        assert expected in html
    assert write_paragraphs(record) == ["line & co.", "Two.", "not defensible"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\n{% if %}", "wording/paragraphs.html, line 2"),
        ("\n\n{{ verdcit }}", "line 3: 'verdcit' is undefined"),
        ("{{ 1 / 0 }}", "division by zero"),
        ('{% include "../private.html" %}', "there is no template '../private.html'"),
        ("<p>Only one.</p>", "three <p> paragraphs, not 1"),
        (b"\xff\xfe", "paragraphs.html.*decode"),
        ("{{ error.__func__.__globals__ }}", "unsafe"),
        ("{{ choice.parse_file('private.json') }}", "no attribute 'parse_file'"),
        ("{{ checks.clear() }}", "unsafe"),
    ],
)
def test_a_mistake_is_one_clear_error(reports, tmp_path, content, message):
    folder = folder_of(tmp_path, {"wording/paragraphs.html": content})
    with pytest.raises(OutputError, match=message):
        write_paragraphs(reports.with_options("curved", templates=folder))


def test_a_misspelt_file_or_folder_is_refused(tmp_path):
    with pytest.raises(OutputError, match="no templates folder"):
        templates_digest(tmp_path / "absent")
    with pytest.raises(OutputError, match=r"Did you mean 'sections/signoff\.html'"):
        templates_digest(folder_of(tmp_path, {"sections/sign-off.html": ""}))


def test_a_logo_that_is_no_picture_is_refused(tmp_path):
    with pytest.raises(OutputError, match="not a picture"):
        logo_address(folder_of(tmp_path, {"logo.png": "<html>Not found</html>"}))


def test_a_link_out_of_the_folder_is_refused(tmp_path):
    folder_of(tmp_path, {"private.txt": "not for the report", "ours/custom.css": ""})
    (tmp_path / "ours" / "logo.png").symlink_to(tmp_path / "private.txt")
    with pytest.raises(OutputError, match="leads out of"):
        templates_digest(tmp_path / "ours")


def test_a_checkout_with_windows_line_endings_and_no_links_has_the_same_templates(tmp_path):
    root = Path(__file__).parents[2]
    assert not [path for path in (root / "selreport").rglob("*") if path.is_symlink()]
    for name in ("selreport", "templates"):
        shutil.copytree(root / name, tmp_path / name)
    for path in (tmp_path / "templates").rglob("*.*"):
        path.write_bytes(b"".join(line + b"\r\n" for line in path.read_bytes().splitlines()))
    script = "from selreport.report.environment import *; print(BUILT_IN, templates_digest(None))"
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert printed.strip() == f"{tmp_path / 'templates'} {templates_digest(None)}"


def test_line_endings_count_in_a_picture_only(tmp_path):
    folder_of(tmp_path, {"a/custom.css": b"p\n", "b/custom.css": b"p\r\n", "c/logo.png": b"\x89PNG\r\n"})
    assert templates_digest(tmp_path / "a") == templates_digest(tmp_path / "b")
    assert logo_address(tmp_path / "c").endswith("iVBORw0K")


def test_the_digest_follows_content_and_not_location(tmp_path):
    folder_of(tmp_path, {"a/custom.css": "p {}", "b/custom.css": "p {}", "c/custom.css": "h1 {}"})
    first, second, third = (templates_digest(tmp_path / name) for name in "abc")
    assert first == second
    assert len({first, third, templates_digest(None)}) == 3


def test_a_house_file_of_phrases_need_hold_only_what_it_changes(reports, tmp_path):
    (tmp_path / "wording").mkdir()
    (tmp_path / "wording/phrases.html").write_text('{% set checks = {"leakage": "look-ahead bias"} %}')
    page = render(reports.with_options("clear", templates=tmp_path), ["html"], b"")["html"].decode()
    assert "Look-ahead bias" in page
    assert "Sealed test set" in page
