"""A disaster is not a tie."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import selreport as sr
from selreport.validation.rules import CV_RULES, pick_by_error
from selreport.validation.units import UnitLosses


@given(st.integers(0, 10**6), st.sampled_from(CV_RULES), st.floats(0.5, 5))
def test_no_rule_picks_twice_the_lowest_loss(seed, rule, tail):
    rng = np.random.default_rng(seed)
    losses = UnitLosses(rng.lognormal(0, tail, (6, 40)), np.ones(40))
    assert losses.means[pick_by_error(rule, losses, rng.permutation(6) + 1.0)] < 2 * losses.means.min()


@pytest.fixture
def far_row(rng):
    """The log model is right in all rows but one, which lies far out and is ordinary."""
    data = pd.DataFrame({"x": rng.uniform(0, 4, 400), "z": rng.normal(size=400)})
    data["y"] = np.exp(2 + data.x / 2 + rng.normal(size=400) / 5)
    data.loc[7, "x"] = 13
    return data


@pytest.mark.parametrize(
    "options", [{}, {"group": "unit"}, {"nested": True}, {"goal": "explanation"}, {"rule": "aic"}]
)
@pytest.mark.parametrize("wild", ["log(y) ~ x", sr.Search("log(y) ~ x + z"), sr.Model("y ~ x", link="log")])
def test_a_candidate_that_explodes_is_not_defended_and_inflates_nothing(wild, options, far_row):
    data = far_row.assign(unit=np.arange(400) // 4)
    defense = sr.defend(data, {"wild": wild, "tame": "y ~ x + z"}, repeats=1, subsamples=20, **options)
    evidence = defense.evidence
    assert defense.selected == "tame"
    assert set(evidence.versus_selected.dropna()) == {"worse"}
    assert defense.expected_error.estimate == pytest.approx(evidence.cv_mean["tame"])
    assert "told apart" not in defense.paragraphs[0].split("with no predictors")[-1]


def test_overriding_a_criterion_is_recorded_with_its_reason(far_row):
    choice = sr.defend(far_row, ["log(y) ~ x", "y ~ x"], goal="explanation", repeats=1).record.choice
    assert (choice.rule_pick, choice.override.by) == ("m1", "error")
    assert "too high a price" in choice.override.reason
