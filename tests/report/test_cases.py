from typing import get_args

import pytest

from selreport.report.cases import gap_case, report_cases, responses_differ
from selreport.report.context import report_context
from selreport.report.environment import render_template
from selreport.study.options import CheckCode, FamilyName


@pytest.mark.parametrize(
    ("gap", "se", "told_apart", "case"),
    [
        (0, 1, False, "none"),
        (1, 0, False, "no se"),
        (-0.04, 1, False, "tiny"),
        (1.94, 1, False, "measured"),
        (2, 1, False, "just under"),
        (-2.04, 1, True, "just over"),
        (1.5, 1, True, "few rows"),
    ],
)
def test_a_gap_is_named_by_its_standard_errors(gap, se, told_apart, case):
    assert gap_case(gap, se, told_apart) == case


def test_responses_differ_by_meaning_and_not_by_spelling():
    assert responses_differ(["y ~ x", "log(y) ~ x"])
    assert responses_differ(["log(y + 1) ~ x", "log(y + 2) ~ x"])
    assert not responses_differ(["log(y+1) ~ x", "np.log(`y` + 1) ~ z"])


def test_a_colon_in_a_level_is_no_interaction(reports):
    record = reports.record("clear")

    def has_interactions(**changes):
        model = record.model.model_copy(update=changes)
        return report_cases(record.model_copy(update={"model": model}))["interactions"]

    assert not has_interactions(
        coefficients=[record.model.coefficients[1].model_copy(update={"term": "t[T.9:30]"})]
    )
    assert has_interactions(blueprint=record.model.blueprint.model_copy(update={"terms": [["x0", "x1"]]}))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        (
            "clear",
            {"lead": "clear", "rival": "short", "criteria": "leads", "size": "earned", "reruns": "stable"},
        ),
        ("curved", {"lead": "alone", "criteria": "alone", "reruns": None, "low_power": False}),
        (
            "overridden",
            {"lead": "behind", "size": "simplest", "reruns": "overridden", "larger_without_gain": []},
        ),
        ("wide", {"criteria": "unranked", "low_power": True}),
    ],
)
def test_a_study_falls_into_the_cases_that_were_planted(reports, name, expected):
    cases = report_cases(reports.record(name))
    assert {key: cases[key] for key in expected} == expected


@pytest.mark.parametrize(
    ("table", "keys"),
    [("checks", CheckCode), ("worries", CheckCode), ("check_sections", CheckCode), ("families", FamilyName)],
)
def test_every_check_and_family_has_its_words(reports, tmp_path, table, keys):
    (tmp_path / "notebook.html").write_text("{{ say[table] | join(' ') }}")
    context = report_context(reports.record("clear")) | {"table": table}
    assert set(render_template("notebook.html", tmp_path, context).split()) == set(get_args(keys))
