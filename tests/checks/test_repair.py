"""The suggestion is small, was tried, and is the same wherever it is told. All data are simulated."""

import numpy as np
import pandas as pd
import pytest
from markupsafe import Markup

import selreport as sr
from selreport.checks import repair
from selreport.report.context import report_context
from selreport.report.environment import render_template


def box(defense):
    context = report_context(defense.record) | {"see": lambda section: section}
    return Markup(render_template("sections/verdict.html", None, context)).striptags()


def test_a_sound_study_does_not_search(line, defend, monkeypatch):
    monkeypatch.delattr(repair, "repair_paths")
    defense = defend(line())
    assert (defense.suggestion, defense.record.repair) == (None, None)


def test_the_suggestion_clears_the_objection_and_is_told_alike(line, defend, tmp_path):
    data = line().eval("y = y + a * b + 0.7 * a * a")
    defense = defend(data)
    assert defense.suggestion == "y ~ a + I(a^2) + b + a:b"
    assert sr.load(defense.save(tmp_path / "results.json")).suggestion == defense.suggestion
    assert defend(data, [defense.suggestion]).verdict == "defensible"
    for text in (box(defense), *defense.checks.remedy[["challenger", "nonlinearity"]]):
        assert "add a:b" in text
        assert "add I(a^2)" in text
        assert "ns(" not in text

    found = defense.record.repair
    refined = sr.compare(data, [sr.Refine("y ~ a + b", max_changes=2)], repeats=2).evidence
    assert [found.start, *(step.cv_mean for step in found.steps)] == pytest.approx(list(refined.cv_mean))


def test_another_scale_says_how_to_enter_it(line, defend):
    defense = defend(line().eval("y = exp(y / 3)"))
    assert defense.suggestion == "log(y) ~ a + b"
    assert "beside the present model" in box(defense)


def test_another_family_is_a_model_that_can_be_entered(line, rng, defend):
    data = line().assign(y=lambda d: rng.poisson(np.exp(d.a + d.b / 2)))
    defense = defend(data)
    assert defense.suggestion == sr.Model("y ~ a + b", family="negbin", link="log")
    assert "family = 'negbin' and link = 'log'" in box(defense)
    assert defend(data, [defense.suggestion]).verdict != "not defensible"


def test_an_exposure_keeps_its_scale_and_its_confounders(line, rng, defend):
    data = line(500).assign(t=lambda d: 1 * (d.a**2 + rng.normal(size=500) > 1)).eval("y = y + 2 * a * a + t")
    defense = defend(data, ["y ~ t + a + b"], exposure="t")
    assert defense.record.grounds == ["estimate-form"]
    assert defense.suggestion == "y ~ t + a + I(a^2) + b"
    assert defense.checks.remedy["estimate-form"].endswith(defense.suggestion)
    assert "With 6 parameters instead of 5, when tried it" in box(defense)


def test_three_rows_do_not_fail_the_form_and_are_named(line, defend):
    data = line(600).assign(g=lambda d: np.where(d.index % 4, "p", "q"))
    data.loc[[0, 4, 8], ["a", "y"]] = [[7, -2], [7.5, -1], [8, -2]]
    defense = defend(data, ["y ~ a + b + g"])
    assert defense.checks.status["nonlinearity"] == "caution"
    assert "rests on rows 0, 4, 8" in defense.checks.message["nonlinearity"]
    assert defense.suggestion is None


def test_the_search_goes_no_further_than_the_repair_needs(line, defend, monkeypatch):
    data, paths, search = line().eval("y = y + 2 * a * b + 0.15 * a * a"), [], repair.repair_paths
    monkeypatch.setattr(repair, "repair_paths", lambda *given: paths.extend(search(*given)) or paths)
    steps = defend(data).record.repair.steps
    assert paths[0].stops[-1] == len(steps)


@pytest.mark.parametrize("seed", range(3))
def test_ruling_out_on_the_first_repeat_leaves_the_suggestion_as_it_is(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.lognormal(0, 0.6, size=(300, 3)), columns=["a", "b", "c"])
    data["y"] = data.eval("2 * log(a) + b * c") + rng.normal(size=300)
    exact = sr.defend(data, ["y ~ a + b + c"], folds=5, repeats=3).suggestion
    monkeypatch.setattr(repair, "FIRST_REPEAT", 0)
    assert exact == sr.defend(data, ["y ~ a + b + c"], folds=5, repeats=3).suggestion is not None


def test_a_repair_on_which_one_outlier_would_decide_is_not_suggested(defend):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(300, 3)), columns=["a", "b", "c"])
    data["y"] = data.eval("2 * a - b + 0.6 * a * a") + rng.normal(size=300)
    data.loc[0, ["a", "y"]] = 5, 2
    defense = defend(data)
    assert (defense.suggestion, defense.record.repair.reason) == (None, "outliers")
    assert "a few outlying rows would decide" in defense.checks.remedy["nonlinearity"]
    both = defend(data, ["y ~ a + b", "y ~ ns(a, 3) + b"])
    assert both.checks.status["few-rows"] == "fail"


def test_a_level_with_one_row_does_not_block_a_slope_by_level(line, defend):
    data = line().assign(g=np.repeat(list("pqrst"), [140, 120, 30, 9, 1])).eval("y = y + 3 * a * (g == 'q')")
    defense = defend(data, ["y ~ a + b + g"])
    assert defense.suggestion == "y ~ a + b + g + a:lump(g, n = 2)"
    repaired = defend(data, [defense.suggestion])
    assert repaired.verdict != "not defensible"
    assert repaired.coefficients.estimate.notna().all()
    assert {test.term: test.df for test in repaired.record.effects.tests}["g"] == 4 + 2
    imputed = defend(data, ["y ~ a + b + g"], impute=True, repeats=1)
    assert "lump" not in (imputed.suggestion or "")  # which such a study would refuse


def test_an_objection_that_outlasts_the_changes_gets_no_suggestion(line, defend, monkeypatch):
    monkeypatch.setattr(repair, "MOST_CHANGES", 1)
    defense = defend(line().eval("y = y + a * b + a * a - b * b"))
    assert (defense.suggestion, defense.record.repair.reason) == (None, "not cleared")
    assert "No small repair was found" in box(defense)
    assert "ns(" not in box(defense)


@pytest.mark.parametrize("found", ["in the folds", "as a plain formula", "on one repeat"])
def test_a_scale_that_predicts_no_better_is_named_and_not_suggested(line, defend, monkeypatch, found):
    if found == "in the folds":
        monkeypatch.setattr(repair, "BEHIND", np.inf)
    else:
        monkeypatch.delattr(repair, "_scored")
    if found == "on one repeat":
        monkeypatch.setattr(repair, "FIRST_REPEAT", 0)
        monkeypatch.setattr(repair, "ALL_REPEATS", 0)
    monkeypatch.setattr(repair, "MOST_CHANGES", 1)
    data = line(1_000).eval("y = exp(y / 3)")
    data.loc[0, ["a", "y"]] = 6, 8  # far below what the log scale predicts
    defense = defend(data)
    assert (defense.suggestion, defense.record.repair.passed_over) == (None, "log(y)")
    assert (
        "a model for log(y) was tried, but predicts y itself no better"
        in defense.checks.remedy["nonlinearity"]
    )


@pytest.mark.parametrize(("strength", "decisive"), [(1, True), (0.4, False)])
def test_only_a_decisive_first_repeat_stands_for_all(line, defend, monkeypatch, strength, decisive):
    monkeypatch.setattr(repair, "FIRST_REPEAT", 0)
    data = line().eval(f"y = y + {strength} * a * b")
    found = defend(data).record.repair
    assert (found.formula, found.one_repeat) == ("y ~ a + b + a:b", decisive)
    exact = sr.compare(data, [sr.Refine("y ~ a + b", max_changes=1)], repeats=2).evidence.cv_mean.iloc[-1]
    assert found.steps[-1].cv_mean == pytest.approx(exact, rel=0.02 if decisive else 1e-9)
