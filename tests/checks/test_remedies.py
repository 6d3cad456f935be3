"""A finding must matter, and its remedy must fit the case."""

import numpy as np
import pandas as pd
import pytest

import selreport as sr


def remedies(defense):
    return " ".join(defense.checks.remedy.dropna())


def test_a_log_is_suggested_only_where_it_can_be_taken_and_has_not_been(line, rng, defend):
    data = line(600).assign(y=lambda d: np.exp(d.a / 2 + rng.exponential(size=600) * np.exp(d.a / 3) / 3))
    assert "log(y) on the left" in remedies(defend(data, ["y ~ a"]))
    for defense in (defend(data, ["log(y) ~ a"]), defend(data.eval("y = y - 2"), ["y ~ a"])):
        assert defense.checks.status["normality"] == "caution"
        assert "log" not in remedies(defense)


def test_group_is_not_suggested_when_it_is_set(line, rng, defend):
    data = line().assign(east=rng.random(300), north=rng.random(300)).eval("y = y + 2 * sin(6 * east)")
    data = pd.concat([data] * 3, ignore_index=True).assign(unit=np.arange(900) // 3)
    defense = defend(data, group="unit", coordinates=["east", "north"])
    assert defense.checks.remedy[["leakage", "autocorrelation"]].notna().all()
    assert "group" not in remedies(defense)


def test_a_curve_that_is_too_stiff_is_given_more_freedom(line, defend):
    defense = defend(line(600).eval("y = y + 2 * sin(3 * a)"), ["y ~ poly(a, 2) + b"])
    assert "ns(a, 4)" in defense.record.performance.challenger.formula
    assert "poly" not in defense.record.performance.challenger.formula
    assert "is to replace poly(a, 2) by ns(a, 8)." in defense.checks.remedy["challenger"]


def test_only_one_of_two_twins_is_dropped(line, defend):
    data = line(100).eval("c = a + c / 300")
    data["y"] -= sr.compare(data, ["y ~ a + b + c"]).coefficients.estimate["c"] * (data.c - data.a)
    defense = defend(data, ["y ~ a + b + c"], goal="explanation")
    spreads = defense.record.stability.coefficients
    assert [one.sign_flips > 0.1 for one in spreads] == [True, False, True]
    assert [one.advice for one in spreads].count("drop") == 1
    assert defense.checks.remedy["coefficient-stability"].startswith(("Unless a belongs", "Unless c belongs"))


def test_remedies_name_terms_and_not_dummy_columns(line, defend):
    data = line(120).assign(g=lambda d: np.where(d.c > 0, "up", "down"), h=lambda d: d.g + "ward")
    data["y"] -= (
        0.98 * sr.compare(data, ["y ~ a + b + g"]).coefficients.estimate["g[T.up]"] * (data.g == "up")
    )
    checks = defend(data, ["y ~ a + b + g + h"], goal="explanation").checks
    assert checks.remedy["coefficient-stability"].startswith(("Unless g belongs", "Keep g "))
    assert checks.remedy["collinearity"].startswith("Remove h;")
    assert "follows exactly from g" in checks.message["collinearity"]


def test_trifles_are_no_conditions(line, defend):
    data = line(400).assign(y=lambda d: (d.y + 6.2).clip(0.1))
    defense = defend(pd.concat([data, data[:12]], ignore_index=True))
    assert 0 < defense.checks.effect["impossible-predictions"] < 0.02
    assert "12 rows (2.9%) repeat" in defense.checks.message["leakage"]
    assert defense.verdict == "defensible"


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_a_risk_above_one_is_impossible(family, line, defend):
    checks = defend(line(600).assign(y=lambda d: 1 * (d.y > 0)), family=family).checks
    assert "above 1" in checks.message["impossible-predictions"]
    assert "family = 'binomial'" in checks.remedy["impossible-predictions"]


def test_subjects_that_a_model_learns_by_heart_are_found(rng, defend):
    people = (
        pd.DataFrame(rng.normal(size=(40, 45))).add_prefix("x").assign(y=rng.normal(size=40), code=range(40))
    )
    data = people.sample(320, replace=True, random_state=0).reset_index(drop=True)
    data["y"] += rng.normal(size=320) / 3
    defense = defend(data, [sr.Ridge("y ~ . - code", penalties=(0.1,))])
    assert defense.checks.status["leakage"] == "fail"
    assert "group = 'code'" in defense.checks.remedy["leakage"]


def test_an_unused_category_that_matters_is_not_called_a_leak(line, rng, defend):
    data = line(2_400).assign(kind=lambda d: (d.index % 12).astype(str) + "k")
    data["y"] += rng.normal(size=12)[data.index % 12]
    assert defend(data).checks.status["leakage"] == "pass"


def test_a_row_that_moves_only_its_own_rare_level_is_not_influential(line, rng, defend):
    data = line(600).assign(g=lambda d: np.where(d.index < 3, "rare", "usual"))
    data["y"] = 1 * (rng.logistic(size=600) < 2 * data.a)
    data.loc[:2, ["a", "y"]] = [[-0.5, 1], [1, 0], [-4, 0]]
    defense = defend(data, ["y ~ a + g"])
    assert defense.statistics["max_cooks"] > 1
    assert defense.checks.status["influence"] == "pass"


def test_the_tail_of_a_lognormal_outcome_holds_no_outliers(defend):
    for seed in range(8):
        x, noise = np.random.default_rng(seed).normal(size=(2, 1_000))
        checks = defend(
            pd.DataFrame({"x": x, "y": np.exp(x / 2 + noise)}), ["y ~ x", "log(y) ~ x"], repeats=1
        ).checks
        assert checks.status["few-rows"] == "pass"


def test_a_code_for_missing_in_the_response_is_named(line, defend):
    data = line(2_000)
    data.loc[77, ["a", "b", "y"]] = 0, 0, 99
    defense = defend(data)
    assert defense.record.grounds == ["influence"]
    assert defense.checks.message["influence"].startswith("Row 77 holds")


def test_seasons_and_a_missing_intercept_are_named(line, defend):
    data = line(800).assign(day=range(800))
    assert (
        "wavy curve in day"
        in defend(data.eval("y = y + sin(day / 30)"), ["y ~ a + b + day"]).checks.message["nonlinearity"]
    )
    assert "intercept back" in defend(data.eval("y = y + 1"), ["y ~ 0 + a + b"]).checks.remedy["nonlinearity"]


def test_leaks_that_no_single_predictor_shows_are_found(line, rng, defend):
    data = line(600)
    assert defend(data.eval("y = a + b + c / 100")).checks.status["leakage"] == "caution"
    data["y"] = 1 * (data.y > 2)
    data["b"] = data.y * (data.c < 1) * rng.uniform(1, 2, 600)
    assert "separate the outcome" in defend(data).checks.message["leakage"]
