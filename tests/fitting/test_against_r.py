"""Every family, link and kind of weight against R, on all rows and in every fold."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import selreport as sr

CASES = json.loads((Path(__file__).parents[1] / "reference" / "answers.json").read_text())["cases"]


@pytest.mark.parametrize("name", CASES)
def test_fit_criteria_and_folds_equal_r(name, simulated):
    case = CASES[name]
    found = sr.compare(simulated, [case["formula"]], fold_column="fold", **case["options"])
    row = found.evidence.iloc[0]
    assert row.k == case["k"]
    assert_allclose([row.loglik, row.aic, row.bic], [case["loglik"], case["aic"], case["bic"]], rtol=1e-9)
    # R stops iterating on the deviance, which leaves about six digits in the estimates of a GLM.
    assert_allclose(found.coefficients.estimate, np.array(case["estimates"], dtype=float), rtol=1e-5)
    assert_allclose(found.coefficients.std_error, np.array(case["std_errors"], dtype=float), rtol=1e-5)
    assert_allclose(found.predict(simulated[:10]), case["fitted"], rtol=1e-6)
    assert_allclose(found.predictions.predicted, case["held_out"], rtol=1e-5)


@pytest.mark.parametrize(
    "name", ["linear", "weighted", "aliased", "logit", "trials", "poisson", "negbin", "gamma"]
)
def test_influence_equals_r_and_statsmodels_agrees(name, simulated):
    case = CASES[name]
    defense = sr.defend(simulated, [case["formula"]], fold_column="fold", **case["options"])
    assert defense.statistics["max_cooks"] == pytest.approx(case["max_cooks"], rel=1e-5)
    assert defense.statistics["max_leverage"] == pytest.approx(case["max_leverage"], rel=1e-5)
    assert defense.record.model.statsmodels_gap < 1e-6


def test_intervals_use_t_when_dispersion_is_estimated(simulated, r_answers):
    found = sr.compare(simulated, ["y ~ x + z + g"])
    assert_allclose(found.coefficients[["low", "high"]], r_answers["tests"]["intervals"], rtol=1e-9)
    assert_allclose(found.coefficients.p_value, r_answers["tests"]["p_values"], rtol=1e-7)
    assert found.evidence.adj_r2.iloc[0] == pytest.approx(r_answers["tests"]["adj_r2"])


@pytest.mark.parametrize(
    ("formula", "options", "key", "kind"),
    [
        ("y ~ x + z + g", {"group": "unit"}, "cluster", "cluster-robust"),
        ("answer ~ x + z + g", {"group": "unit"}, "cluster_logit", "cluster-robust"),
        ("y ~ x + z + g", {"time": "day"}, "newey_west_4", "HAC"),
    ],
)
def test_errors_under_dependence_equal_sandwich(formula, options, key, kind, simulated, r_answers):
    found = sr.compare(simulated.sample(frac=1, random_state=0), [formula], **options)
    assert found.parts.model.errors == kind
    assert_allclose(found.coefficients.std_error, r_answers["tests"][key], rtol=1e-6)
