"""The test set outranks cross-validation."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import logit

import selreport as sr
from tests.checks.test_residual_checks import FAMILIES, respond


@pytest.fixture
def draw(line, rng):
    def draw(family, rows=800, slope=1.0, shift=0.0):
        data = line(rows)
        return data.assign(y=respond(family, shift - 1 + slope * (1.5 * data.a - data.b), rng))

    return draw


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    ("change", "verdict"),
    [({}, "defensible"), ({"slope": 0}, "not defensible"), ({"shift": -3}, "not defensible")],
)
def test_the_test_set_decides(family, change, verdict, draw, defend):
    defense = defend(draw(family), family=family, test_data=draw(family, **change), repeats=1)
    assert (defense.verdict, defense.record.grounds) == (verdict, ["test-set"] * bool(change))


def test_its_figures_equal_a_recalibration_and_stand_on_page_one(draw, defend, tmp_path):
    test = draw("binomial", slope=0.6)
    defense = defend(draw("binomial", 3_000), test_data=test)
    predicted, found = defense.predict(test), defense.record.performance.test
    slope = sm.Logit(test.y, sm.add_constant(logit(predicted.to_numpy()))).fit(disp=0).params.iloc[1]
    assert (found.slope, found.observed, found.predicted) == pytest.approx(
        (slope, test.y.mean(), predicted.mean()), rel=1e-5
    )
    assert defense.verdict == "conditional"
    first = defense.save(tmp_path / "report.html").read_text().split('id="summary-end"')[0]
    assert f"AUC {found.auc:.2f}" in first
    assert f"calibration slope {slope:.2f}" in first


def test_a_small_test_set_without_a_gain_confirms_nothing(draw, defend):
    test = pd.DataFrame({"a": [2, 2, -1, -1, 2, -1], "b": 0.0, "y": [1, 0, 0, 0, 1, 1]})
    defense = defend(draw("binomial"), test_data=test)
    assert (defense.verdict, defense.record.grounds) == ("conditional", ["test-set"])
    assert "too few to tell" in defense.checks.message["test-set"]


def test_one_wild_test_row_is_not_in_line_with_what_was_expected(line, defend):
    test = line(200)
    test.loc[0, "a"] = 300
    defense = defend(line(), test_data=test)
    assert (defense.record.performance.test.versus_expected, defense.verdict) == ("worse", "not defensible")


def test_a_latest_period_that_has_shifted_fails(line, defend):
    data = line().assign(day=range(300))
    assert defend(data, time="day", test_size=0.2).verdict == "defensible"
    assert defend(data.eval("y = y + 3 * (day >= 240)"), time="day", test_size=0.2).record.grounds == [
        "test-set"
    ]


@pytest.mark.parametrize(
    ("term", "old", "new"), [("g", ["east", "west"], ["E", "W"]), ("factor(g)", [0, 1], [2, 3])]
)
def test_a_test_table_of_other_levels_is_refused(term, old, new, line, defend):
    data, test = line().assign(g=np.resize(old, 300)), line(50).assign(g=np.resize(new, 50))
    with pytest.raises(sr.SelreportError, match=rf"never saw \({new[0]} and {new[1]}\)"):
        defend(data, [f"y ~ a + {term}"], test_data=test)


def test_test_rows_lost_to_gaps_are_counted_and_compared(draw, defend):
    test = draw("binomial", 2_000)
    defense = defend(
        draw("binomial"), test_data=test.assign(b=test.b.mask((test.y == 1) & (test.index < 300)))
    )
    assert "excluded-rows" in defense.record.grounds
    assert "of 2,000 test rows" in defense.checks.message["excluded-rows"]


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
def test_a_segment_that_the_test_set_contradicts_is_named(family, draw, defend):
    parts = (
        draw(family, 1_500, shift=shift).assign(region=name) for name, shift in (("up", 0.9), ("down", -0.9))
    )
    defense = defend(
        draw(family, 3_000).assign(region="any"),
        family=family,
        test_data=pd.concat(parts),
        segments="region",
        repeats=1,
    )
    assert "where region is" in defense.checks.message["test-set"]


def test_a_few_test_sites_are_judged_by_their_rows(draw, defend):
    data, test = draw("binomial").assign(site=np.arange(800) % 20), draw("binomial", shift=-2)
    assert (
        defend(data, group="site", test_data=test.assign(site=20 + test.index % 2)).verdict
        == "not defensible"
    )


def test_a_log_response_that_runs_a_quarter_low_is_found(line, defend):
    data, test = line(3_000).eval("y = exp(2 * y)"), line(3_000).eval("y = 0.7 * exp(2 * y)")
    defense = defend(data, ["log(y) ~ a + b"], test_data=test)
    assert defense.record.grounds == ["test-set"]
    assert "on the original scale" in defense.checks.message["test-set"]


def test_a_chance_deficit_against_a_baseline_whose_loss_never_varies_is_no_failure(rng):
    x = rng.normal(size=400)
    data = pd.DataFrame({"x": x, "y": (x + rng.logistic(size=400)).argsort().argsort() // 200})
    # Balanced classes give every row a baseline loss of log 2. These few rows are predicted a little worse.
    test = pd.DataFrame(
        {"x": [-1, 1, -0.9, 0.9, 0.8, -0.8, 0.3, -0.3, 0.2, -0.2], "y": [0, 1, 1, 0] * 2 + [1, 0]}
    )
    defense = sr.defend(data, ["y ~ x"], test_data=test, repeats=1)
    scored = defense.record.performance.test
    assert scored.loss.estimate > scored.baseline == pytest.approx(np.log(2))
    assert defense.checks.status["test-set"] == "caution"
