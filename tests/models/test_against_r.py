"""Every family, link and kind of weight against R, on all rows and in every fold."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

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


@pytest.mark.parametrize("options", [{"group": "unit"}, {"time": "day"}, {"time": "unit"}])
def test_an_effect_inside_one_group_or_period_keeps_a_standard_error(options, simulated):
    formula = ["y ~ x + z + g + I(unit == 7)"]
    classical, robust = (
        sr.compare(simulated, formula, **given).coefficients.std_error.iloc[-1] for given in ({}, options)
    )
    assert robust == pytest.approx(classical, rel=0.15)


def test_a_level_of_one_row_keeps_a_standard_error_when_errors_are_robust(line, rng):
    data = line().assign(
        y=lambda d: 3 * d.a + np.exp(d.b / 2) * rng.normal(size=300), odd=np.arange(300) == 0
    )
    defense = sr.defend(data, ["y ~ a + b + odd"], repeats=1)
    assert defense.record.model.errors == "robust"
    classical = sr.compare(data, ["y ~ a + b + odd"]).coefficients.std_error.iloc[-1]
    assert defense.coefficients.std_error.iloc[-1] == pytest.approx(classical, rel=0.05)


def test_a_glm_with_estimated_dispersion_uses_t(simulated):
    found = sr.compare(simulated, ["positive ~ x"], family="gamma").coefficients
    assert_allclose(found.high - found.estimate, stats.t.ppf(0.975, 118) * found.std_error)


def test_an_ordered_column_gets_treatment_contrasts(simulated, r_answers):
    simulated["g"] = pd.Categorical(simulated.g, ordered=True)
    assert_allclose(
        sr.compare(simulated, ["y ~ x + z + g"]).coefficients.estimate,
        r_answers["cases"]["linear"]["estimates"],
    )
