"""The manual's snippets run, its links lead somewhere, and it covers the interface."""

import re
import shutil
from pathlib import Path
from typing import get_args

import pandas as pd
import pytest
from statsmodels.datasets import randhie

import selreport as sr
from docs import snippets
from selreport.report import documents
from selreport.study import Options
from selreport.study.options import CheckCode

ROOT = Path(__file__).parents[1]
FIRST = [ROOT / "README.md", ROOT / "docs/quickstart.md"]  # later pages use the reports that these write
PAGES = list(dict.fromkeys([*FIRST, *sorted((ROOT / "docs").glob("*.md"))]))
FULLER = Path(randhie.__file__).parent / "src/randhie.csv"
WALKS = ("capstone", "clinical", "regulated")


@pytest.fixture
def follow(tmp_path, monkeypatch, command, fewer_reruns):
    """Follows pages in an empty folder, with `selreport` run in this process, and gives their variables."""
    monkeypatch.chdir(tmp_path)

    def run(program, *words):
        return command(*words) if program == "selreport" else snippets.run(program, *words)

    def follow(*pages):
        names = {}
        assert sum(snippets.follow(page, names, run) for page in pages) >= (12 if pages[1:] else 5)
        return names

    return follow


@pytest.fixture
def as_html(monkeypatch):
    """A PDF is made from the HTML, and takes twice as long again. The regulated walk-through writes some."""
    save = sr.Defense.save
    monkeypatch.setattr(sr.Defense, "save", lambda self, path: save(self, str(path).replace(".pdf", ".html")))


@pytest.mark.usefixtures("as_html")
def test_every_snippet_runs(follow):
    for folder in ("examples", "house-style"):
        Path(folder).mkdir()
        shutil.copy(ROOT / "examples/trial.csv", "examples" if folder == "examples" else ".")
    follow(*(page for page in PAGES if page.stem not in WALKS))


@pytest.mark.usefixtures("as_html")
@pytest.mark.parametrize("walk", WALKS[:2])
def test_a_report_has_the_sections_that_its_walk_through_names(walk, follow):
    follow(page := ROOT / f"docs/{walk}.md")
    named = re.findall(r'"([A-Z][^"]+)"', "".join(re.findall(r"(?m)^\|.*", page.read_text())))
    headings = re.findall(r"</span> (.*)</h2>", Path(f"{walk}.html").read_text())
    assert len(named) >= 4
    assert set(named) <= set(headings)


@pytest.mark.skipif(not shutil.which("openssl"), reason="it makes its certificate with openssl")
def test_the_regulated_walk_through(follow, monkeypatch):
    # To sign or verify a PDF, it is written again. Other tests show that this gives the same bytes.
    written, write = {}, documents.render
    monkeypatch.setattr(
        documents, "render", lambda *given: written or written.update(write(*given)) or written
    )
    follow(ROOT / "docs/regulated.md")
    assert sr.load("visits").metrics.estimate["auc"] == pytest.approx(0.63, abs=0.005)
    near, far = (sr.monitor("visits", f"site-{site}.csv", history=False) for site in (3, 5))
    assert set(near.signals.query("status != 'holds'").topic) == {"score", "input"}
    assert far.metrics.estimate["auc"] >= far.metrics.promised["auc"]

    report = Path("site-5/report.pdf").read_bytes()
    monkeypatch.setattr("selreport.api.monitoring_checks.documents", lambda *_: {"pdf": report})
    sr.sign("site-5", "developer.pem", key="developer.key")
    outcome = sr.verify("site-5/report.pdf", trust="developer.pem")
    assert (outcome.differences, outcome.not_rechecked, len(outcome.signatures)) == ([], [], 1)


@pytest.mark.skipif(not FULLER.exists(), reason="older statsmodels leave the table with IDs out of the wheel")
def test_the_regulated_walk_through_keeps_members_whole_and_cuts_at_sites(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs/regulated.md").read_text(), re.S)[1], names := {})
    members, fuller = names["members"], pd.read_csv(FULLER, usecols=["site", "zper"])
    assert members.block.groupby(fuller.zper).nunique().max() == 1
    for name, sites in {"sites-1-2": [1, 2], "site-3": [3], "site-5": [5]}.items():
        assert list(pd.read_csv(f"{name}.csv").block) == list(members.block[fuller.site.isin(sites)])


def test_a_page_that_misquotes_its_output_is_caught(tmp_path):
    (page := tmp_path / "page.md").write_text("```python\nprint(1 + 1)\n```\n```output\n3\n```\n")
    with pytest.raises(AssertionError, match=r"page\.md: 3"):
        snippets.follow(page, {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.S)
    for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", prose):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings]


def test_the_readme_lists_every_page_and_gives_the_measured_figures():
    readme, measured = FIRST[0].read_text(), (ROOT / "docs/calibration.md").read_text()
    assert [page.name for page in PAGES[1:] if f"](docs/{page.name}) |" not in readme] == []
    assert f"[{len(get_args(CheckCode))} checks]" in readme
    claim = re.search(r"false alarm in ([\d.]+)%.*?another ([\d.]+)%.*?covered ([\d.]+)%", readme, re.S)
    for heading, figure in zip(("False alarms", "Too few rows", "Covered"), claim.groups(), strict=True):
        assert re.search(rf"(?s)### {heading}\n.*?\n\| all \|[^\n]* ([\d.]+) \|\n", measured)[1] == figure


def test_every_option_check_and_public_name_is_in_the_manual():
    manual = "\n".join(page.read_text() for page in PAGES)
    assert [name for name in (*Options.model_fields, *get_args(CheckCode)) if f"`{name}`" not in manual] == []
    assert [name for name in sr.__all__ if not re.search(rf"[`.]{name}\b", manual)] == []
