"""What is done with a fitted joint model: intervals, statsmodels, and a likelihood without a maximum."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import logit

import selreport as sr
from selreport.validation.workers import numerics

DATA = pd.read_csv(Path(__file__).parents[1] / "reference" / "joint.csv")  # simulated
MODELS = {
    "cox": "Surv(months, died) ~ x + z + offset(o) + strata(g)",
    "ordinal": "rating ~ x + z + g",
    "multinomial": "choice ~ x + z + g",
    "zip": "visits ~ x + g + offset(o) | z",
    "zinb": "claims ~ x + g + offset(o) | z",
}
each_family = pytest.mark.parametrize("family", MODELS)


def fitted(family, data=DATA, formula=None, **options):
    return sr.compare(data, [formula or MODELS[family]], family=family, folds=2, repeats=1, **options)


@pytest.mark.parametrize("family", ["ordinal", "multinomial", "zip", "zinb"])
def test_intervals_equal_the_delta_method_on_statsmodels_predictions(family):
    found = fitted(family, group="unit")
    result, ends = found.to_statsmodels(), found.predict(DATA, interval="confidence")
    link, shape = np.log if family.startswith("z") else logit, np.shape(result.params)
    params = np.ravel(result.params, "F")

    def linked(params):
        return link(np.asarray(result.model.predict(params.reshape(shape, order="F"))))

    slopes = (
        np.stack([linked(params + one) - linked(params - one) for one in 1e-6 * np.eye(len(params))], -1)
        / 2e-6
    )
    errors = np.sqrt(np.einsum("...i,ij,...j", slopes, np.asarray(result.cov_params()), slopes))
    assert_allclose(link(ends.high) - link(ends.low), 2 * 2.022691 * errors, rtol=1e-5)  # t on 39 df


@pytest.mark.parametrize("family", ["cox", "ordinal", "multinomial"])
def test_a_gap_has_no_interval_and_a_certain_prediction_still_has_one(family):
    ends = fitted(family).predict(DATA[:2].assign(x=[np.nan, 40]), interval="confidence")
    assert ends.iloc[0].isna().all()
    predicted, low, high = ends.to_numpy()[1].reshape(3, -1)
    assert np.all((low >= 0) & (low <= predicted) & (predicted <= high) & (high <= 1))


def test_a_stratum_without_an_event_by_the_horizon_has_no_interval():
    found = fitted("cox", DATA.assign(months=DATA.months + 6 * (DATA.g == "c")), horizon=6)
    with pytest.warns(UserWarning, match="stratum had no event"):
        ends = found.predict(DATA, interval="confidence")
    assert (ends.high.isna() == (DATA.g == "c")).all()


@each_family
def test_statsmodels_confirms_the_estimate_in_any_units_and_exposes_a_wrong_one(family):
    model = fitted(family, DATA.assign(x=1e9 * (DATA.x + 20), z=DATA.z / 1e9)).parts.results.model(0)
    wrong = replace(model.maximum, coordinates=0.97 * model.maximum.coordinates)
    with numerics():
        assert model.independent_gap() < 1e-6
        with pytest.raises(sr.SelreportError, match="better than selreport"):
            replace(model, maximum=wrong).independent_gap()


@pytest.mark.parametrize(
    ("family", "formula", "options", "reason"),
    [
        ("cox", None, {"weights": "w"}, "takes no weights"),
        ("cox", "Surv(months, died) ~ strata(g)", {}, "needs a column"),
        ("zip", "visits ~ x | offset(o)", {}, "no offset for the zeros"),
        ("multinomial", "choice ~ x + sure", {}, "no finite maximum"),
    ],
)
def test_what_statsmodels_lacks_is_said(family, formula, options, reason):
    found = fitted(family, DATA.assign(sure=(DATA.choice == "q") & (DATA.w == 1)), formula, **options)
    assert found.parts.results.model(0).independent_gap() == "no such model"
    with pytest.raises(sr.SelreportError, match=reason):
        found.to_statsmodels()


def test_an_effect_that_only_the_prior_limits_is_not_trusted():
    data = DATA.assign(visits=DATA.visits * (DATA.g != "c"))
    defense = sr.defend(data, ["visits ~ x + g | 1"], exposure="g", folds=2, repeats=1)
    assert "set by a weak prior" in defense.checks.message["estimate-interval"]
    with pytest.warns(UserWarning, match="a weak prior"):
        defense.predict(data, interval="confidence")
