"""Separated candidates, against R, closed forms and a general optimiser."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, special

import selreport as sr


@pytest.fixture
def apart(simulated):
    return simulated.assign(
        event=(simulated.answer == "yes") & (simulated.day > 6), rare=(simulated.day <= 6) * 1
    )


def by_optimiser(matrix, y):
    def misfit(beta):
        p = special.expit(matrix @ beta)
        penalty = np.linalg.slogdet(matrix.T * p * (1 - p) @ matrix)[1] / 2
        return -special.log_expit((2 * y - 1) * (matrix @ beta)).sum() - penalty

    return optimize.minimize(misfit, np.zeros(matrix.shape[1]), jac="3-point", tol=1e-9).x


def test_the_estimate_is_logistfs_and_the_likelihood_is_glms(apart, r_answers):
    found = sr.compare(apart, ["event ~ x + g + rare"])
    assert_allclose(found.coefficients.estimate, r_answers["tests"]["firth"], atol=1e-6)
    assert found.evidence.loglik.iloc[0] == pytest.approx(r_answers["tests"]["separated_loglik"], rel=1e-9)


def test_every_fold_is_refitted_by_firth(apart):
    found = sr.compare(apart, ["event ~ x + rare"], fold_column="fold").predictions
    matrix, y = np.c_[np.ones(120), apart.x, apart.rare], apart.event.to_numpy(float)
    for fold, rows in found.groupby("fold"):
        beta = by_optimiser(matrix[apart.fold != fold], y[apart.fold != fold])
        assert_allclose(rows.predicted, special.expit(matrix[rows.row] @ beta), atol=1e-5)


def test_a_level_without_counts_gets_half_of_one():
    data = pd.DataFrame({"g": list("ab") * 10, "y": [0, 3] * 10})
    found = sr.compare(data, ["y ~ g"], family="poisson")
    assert_allclose(found.predict(data[:2]), [0.5 / 10, 30.5 / 10], rtol=1e-6)


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.sampled_from(["logit", "probit", "cloglog"]))
def test_complete_separation_always_has_a_finite_fit(seed, link):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.lognormal(size=(40, 2)), columns=["a", "b"]).eval("y = a > b")
    found = sr.compare(data, ["y ~ a + b"], link=link, repeats=1, folds=4)
    assert found.evidence.loglik.iloc[0] == 0
    assert found.coefficients.estimate["a"] > 0 > found.coefficients.estimate["b"]


def test_the_report_says_so_on_page_one(apart, tmp_path):
    page = sr.defend(apart, ["event ~ x + rare"], repeats=1).save(tmp_path / "report.html").read_text()
    assert "6 rows is predicted perfectly, so the estimates are Firth’s" in page.split('id="summary-end"')[0]
