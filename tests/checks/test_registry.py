"""The registry, the wording in templates, and the manual's account of each check."""

import ast
import inspect
import re
from collections import Counter
from importlib import import_module
from pathlib import Path
from typing import get_args, get_origin, get_type_hints

import pytest

import selreport as sr
from selreport.checks import not_assessed
from selreport.checks.inputs import CheckInputs
from selreport.checks.registry import registry
from selreport.record.findings import FATAL
from selreport.validation.workers import numerics

ROOT = Path(__file__).parents[2]
MANUAL = (ROOT / "docs/checks.md").read_text()
# Files beside a check that hold more of its thresholds, and the part of the manual that gives them.
PARTS = {
    "fitness.bias": "calibration",
    "fitness.flexible": "challenger",
    "fitness.hidden_structure": "#### Copies",
    "fitness.consequences": "#### Copies",
    "grading": "## How a check decides",
}


def described(part):
    """The text under a heading, or under a check's, as far as the next heading."""
    return MANUAL[MANUAL.index(part if part.startswith("#") else f"### `{part}`") :].split("\n#")[0]


def thresholds(module):
    """The public numbers that the file itself defines."""
    assigned = (node for node in ast.parse(inspect.getsource(module)).body if isinstance(node, ast.Assign))
    names = (name.id for node in assigned for name in ast.walk(node.targets[0]) if isinstance(name, ast.Name))
    values = {name: getattr(module, name) for name in names if not name.startswith("_")}
    return {name: value for name, value in values.items() if isinstance(value, int | float) and value < 1e9}


@pytest.mark.parametrize("part", [*registry(), *PARTS])
def test_the_manual_gives_every_threshold(part):
    module = import_module(
        f"selreport.checks.{part}" if part in PARTS else registry()[part].function.__module__
    )
    found = re.findall(r"(?<![\w.])(\d[\d,]*(?:\.\d+)?)(%?)", described(PARTS.get(part, part)))
    given = Counter(
        round(float(digits.replace(",", "")) / (100 if percent else 1), 9) for digits, percent in found
    )
    assert Counter(thresholds(module).values()) - given == Counter(), thresholds(module)


@pytest.mark.parametrize("code", registry())
def test_the_manual_lists_a_check_with_its_question_trigger_and_remedy(code):
    _, question, *_ = described(code).split("\n\n")
    *triggers, last = re.findall(r"(?m)^- \*\*(\w+)", described(code))
    assert f"[{code}](#{code})" in MANUAL
    assert "?" in question
    assert last == "Remedy"
    assert sorted(triggers) in (["Caution"], ["Fails"], ["Caution", "Fails"])


def test_the_manual_gives_each_checks_bearing():
    rows = {
        goal: set(re.findall("`(.*?)`", codes))
        for codes, goal in re.findall(r"(?m)^\| (`.*`) \| (\w+) \|$", MANUAL)
    }
    for goal, bearing in {
        "Prediction": ("prediction",),
        "Explanation": ("explanation",),
        "Neither": (),
    }.items():
        assert rows[goal] == {code for code, check in registry().items() if check.bears_on == bearing}
    assert set(re.findall("`(.*?)`", re.search(r"\*\*Not defensible:.*", MANUAL)[0])) == set(FATAL)


@pytest.mark.parametrize("code", registry())
def test_a_check_gets_the_types_that_it_names(code, line):
    exposure = "a" if registry()[code].with_exposure == "only" else None
    left = "Surv(exp(y))" if code == "proportional-hazards" else "y"
    summary = sr.compare(line(), [f"{left} ~ a + b"], test_size=50, exposure=exposure).parts
    inputs, function = CheckInputs(summary, 0, {}), registry()[code].function
    inputs.findings["challenger"] = not_assessed("residuals")
    hints = get_type_hints(function)
    for name in inspect.signature(function).parameters:
        kinds = (
            get_args(hints[name])
            if type(None) in get_args(hints[name])
            else get_origin(hints[name]) or hints[name]
        )
        with numerics():
            assert isinstance(getattr(inputs, name), kinds), name
    assert "residuals" not in hints or "residuals" in registry()[code].requires


def test_a_house_template_rewords_a_finding_and_the_report_verifies(line, tmp_path):
    (folder := tmp_path / "house/wording/checks").mkdir(parents=True)
    (folder / "influence.html").write_text(
        '{% extends "builtin/wording/checks/influence.html" %}'
        "{% block remedy %}Send row {{ row }} to the data steward.{% endblock %}"
    )
    data = line(80).rename(columns={"a": "a<b>"})
    data.loc[7, ["a<b>", "y"]] = 9, -40
    usual, house = (
        sr.defend(data, ["y ~ `a<b>`"], **options) for options in ({}, {"templates": tmp_path / "house"})
    )
    assert house.checks.remedy["influence"] == "Send row 7 to the data steward."
    assert (house.verdict, list(house.checks.message)) == (usual.verdict, list(usual.checks.message))
    assert any("a<b>" in message for message in house.checks.message)
    page = house.save(tmp_path / "report.html").read_text()
    assert "data steward" in page
    assert "a<b>" not in page
    assert sr.verify(house.save(tmp_path / "results.json"), data).differences == []


@pytest.mark.parametrize("text", ["<p>Found.</p><p></p>", "", "<p></p><p>Mend.</p>"])
def test_a_house_template_cannot_hide_an_open_finding(text, line, tmp_path):
    (folder := tmp_path / "wording/checks").mkdir(parents=True)
    (folder / "baseline.html").write_text(text)
    with pytest.raises(sr.OutputError, match=r"baseline\.html must write a message"):
        sr.defend(line(80), ["y ~ c"], templates=tmp_path)


def test_no_two_classes_share_a_name():
    names = Counter(
        name
        for path in (ROOT / "selreport").rglob("*.py")
        for name in re.findall(r"(?m)^class (\w+)", path.read_text())
    )
    assert [name for name, count in names.items() if count > 1] == []
