"""The manual's snippets run, its links lead somewhere, and it covers the interface."""

import re
import shlex
import shutil
import tomllib
from pathlib import Path
from typing import get_args

import pytest

import selreport as sr
from selreport.study import Options
from selreport.study.options import CheckCode

ROOT = Path(__file__).parents[1]
FIRST = [ROOT / "README.md", ROOT / "docs/quickstart.md"]  # later pages use the reports that these write
PAGES = list(dict.fromkeys([*FIRST, *sorted((ROOT / "docs").glob("*.md"))]))


@pytest.mark.usefixtures("fewer_reruns")
def test_every_snippet_runs(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    for folder in ("examples", "house-style"):
        Path(folder).mkdir()
        shutil.copy(ROOT / "examples/trial.csv", "examples" if folder == "examples" else ".")
    names, ran = {}, 0
    for page in PAGES:
        for language, snippet in re.findall(r"```(python|sh|toml)\n(.*?)```", page.read_text(), re.S):
            ran += 1
            if language == "python":
                exec(snippet, names)
                continue
            lines = snippet.splitlines()
            if language == "toml":
                missing = {"data": 'data = "trial.csv"', "models": 'models.lean = "reduction ~ dose"'}
                added = [line for key, line in missing.items() if key not in tomllib.loads(snippet)]
                Path("snippet.toml").write_text("\n".join([*added, snippet]))
                lines = ["selreport compare snippet.toml --repeats 1"]
            for line in lines:
                status, _, err = command(*shlex.split(line, comments=True)[1:])
                assert status == 0, f"{page.name}: {line}: {err}"
    assert ran >= 12


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.S)
    for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", prose):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings]


def test_every_option_check_and_public_name_is_in_the_manual():
    manual = "\n".join(page.read_text() for page in PAGES)
    assert [name for name in (*Options.model_fields, *get_args(CheckCode)) if f"`{name}`" not in manual] == []
    assert [name for name in sr.__all__ if not re.search(rf"[`.]{name}\b", manual)] == []
