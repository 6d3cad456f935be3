"""The burden of proof is on the model, and effects are measured against what can be explained."""

import numpy as np
import pandas as pd
import pytest

import selreport as sr

pytestmark = pytest.mark.usefixtures("without_repairs")


@pytest.mark.parametrize("goal", ["prediction", "explanation"])
@pytest.mark.parametrize("model", ["y ~ .", sr.Search("y ~ ."), sr.Lasso("y ~ .")])
def test_noise_is_not_defensible_and_the_cause_is_named(model, goal, line, rng, defend):
    defense = defend(line(120).assign(y=rng.normal(size=120)), [model], goal=goal)
    assert (defense.verdict, defense.record.performance.shortfall) == ("not defensible", "no signal")


def test_a_real_signal_in_few_rows_fails_prediction_but_not_explanation(line, rng, defend):
    noise = rng.normal(size=100)
    data = line(100).assign(y=lambda d: noise + (0.33 - np.polyfit(d.a, noise, 1)[0]) * d.a)
    defense = defend(data, ["y ~ a"])
    assert (defense.verdict, defense.record.performance.shortfall) == ("not defensible", "too few rows")
    assert "collect more rows" in defense.paragraphs[2]
    assert defend(data, ["y ~ a"], goal="explanation").verdict == "defensible"


@pytest.mark.parametrize("goal", ["prediction", "explanation"])
def test_a_model_that_predicts_worse_than_the_mean_is_not_spared_by_its_fit(goal, line, defend):
    data = line(150)
    data.loc[9, "a"] = 30
    defense = defend(data, ["y ~ poly(a, 4)"], goal=goal)
    assert defense.checks.status["baseline"] == "fail"
    assert "row 9" in defense.checks.message["baseline"]


def test_a_gain_that_rests_on_a_long_tail_is_still_shown(rng, defend):
    x = rng.lognormal(0, 2.5, 300)
    assert (
        defend(pd.DataFrame({"x": x, "y": x + rng.normal(size=300)}), ["y ~ x"]).checks.status["baseline"]
        == "pass"
    )


def portfolio(rng, family, peak):
    data = pd.DataFrame({"age": rng.uniform(18, 80, 40_000), "band": rng.choice(list("abcd"), 40_000)})
    rate = 0.06 * np.exp((50 - data.age) / 150 + 0.25 * (data.band == "a") + peak * (data.age < 24))
    return data.assign(y=rng.random(40_000) < rate if family == "binomial" else rng.poisson(rate))


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_a_sound_model_of_rare_events_passes_and_a_missed_peak_does_not(family, rng, defend):
    sound, peaked = (
        defend(portfolio(rng, family, peak), ["y ~ age + band"], family=family, repeats=1)
        for peak in (0, 0.7)
    )
    assert sound.record.performance.improvement < 0.01
    assert sound.verdict == "defensible"
    assert peaked.verdict != "defensible"
    assert "ns(age, " in peaked.checks.remedy["nonlinearity"]


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_a_segment_that_is_underpredicted_is_named_with_its_totals(family, rng, defend):
    data = portfolio(rng, family, 0).assign(town=np.arange(40_000) % 10 == 0)
    data["y"] = data.y * 1 | (data.town & (rng.random(40_000) < 0.04))
    defense = defend(data, ["y ~ age + band"], family=family, segments="town", repeats=1)
    check, held_out = defense.checks.loc["calibration"], defense.predictions.query("row % 10 == 0")
    assert (check.status, defense.verdict) == ("caution", "conditional")
    assert "too low: where town is" in check.message
    assert check.effect == pytest.approx(held_out.observed.sum() / held_out.predicted.sum())


def test_a_rate_that_drifts_is_miscalibrated_overall(line, rng, defend):
    data = line(3_000).assign(day=range(3_000), y=lambda d: rng.poisson(np.exp(d.a / 2 + d.day / 2_000)))
    check = defend(data, ["y ~ a"], family="poisson", time="day").checks.loc["calibration"]
    assert (check.status, check.effect_name) == ("caution", "observed over expected")


def test_a_late_jump_is_found_in_its_period(line, rng, defend):
    data = line(12_000).assign(month=np.arange(12_000) // 400)
    data["y"] = 1 * (rng.logistic(size=12_000) < data.a - 3 + 1.2 * (data.month >= 28))
    defense = defend(data, ["y ~ a"], time="month")
    assert defense.verdict == "conditional"
    assert "too low: where month is 27 to 29" in defense.checks.message["calibration"]


def test_three_years_are_enough_to_show_a_gain(line, rng, defend):
    data = line(9_000).assign(year=2020 + np.arange(9_000) % 3)
    data["y"] = 1 * (rng.logistic(size=9_000) < data.a - 2.5)
    assert defend(data, ["y ~ a"], time="year").verdict == "defensible"


def test_a_test_set_can_show_the_gain_that_few_rows_cannot(line, rng, defend):
    noise = rng.normal(size=100)
    data = line(100).assign(y=lambda d: noise + (0.33 - np.polyfit(d.a, noise, 1)[0]) * d.a)
    test = line(2_000).assign(y=lambda d: 0.33 * d.a + rng.normal(size=2_000))
    assert defend(data, ["y ~ a"]).checks.status["baseline"] == "fail"
    assert defend(data, ["y ~ a"], test_data=test).checks.status["baseline"] == "pass"
