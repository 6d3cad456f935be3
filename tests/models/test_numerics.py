"""Scaling, aliasing, separation and values that are not finite."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from scipy.optimize import linprog, minimize

import selreport as sr
from selreport.core.family import make_family
from selreport.core.outcome import Outcome
from selreport.models.glm import independent, newton


def exact_least_squares(matrix, y):
    """The normal equations in rational arithmetic."""
    rows = [[*row, target] for row, target in zip(matrix, y, strict=True)]
    width = len(matrix[0])
    system = [[sum(row[i] * row[j] for row in rows) for j in range(width + 1)] for i in range(width)]
    for i in range(width):
        system[i] = [value / system[i][i] for value in system[i]]
        for j in set(range(width)) - {i}:
            system[j] = [a - system[j][i] * b for a, b in zip(system[j], system[i], strict=True)]
    return [row[-1] for row in system]


def test_a_tenth_degree_polynomial_keeps_every_column(rng):
    x = rng.uniform(-9, -3, 80).round(3)
    y = (np.sin(x) + rng.normal(size=80) / 100).round(4)
    exact = exact_least_squares([[Fraction(v) ** p for p in range(11)] for v in x], list(map(Fraction, y)))
    formula = "y ~ " + " + ".join(f"I(x^{power})" for power in range(1, 11))
    found = sr.compare(pd.DataFrame({"x": x, "y": y}), [formula])
    assert found.evidence.k.iloc[0] == 12
    assert_allclose(found.coefficients.estimate, [float(value) for value in exact], rtol=1e-5)


def test_epoch_seconds_squared_fit_like_days_squared(simulated):
    simulated["seconds"] = 1.7e9 + 86_400 * simulated.day
    evidence = sr.compare(simulated, [f"y ~ {t} + I({t}^2)" for t in ("day", "seconds")]).evidence
    assert list(evidence.k) == [4, 4]
    assert evidence.cv_mean.iloc[1] == pytest.approx(evidence.cv_mean.iloc[0], rel=1e-7)


def test_aliased_columns_go_in_formula_order_and_are_named(simulated):
    found = sr.compare(simulated, ["y ~ twice + x + z"])
    assert list(found.coefficients.estimate.isna()) == [False, False, True, False]
    assert "determine them: x." in found.evidence.notes.iloc[0]


def test_a_difference_of_large_columns_is_recognised_as_aliased(simulated, rng):
    simulated["start"] = 1.7e9 + rng.uniform(0, 1e6, 120)
    simulated["end"] = simulated.start + simulated.exposure
    assert sr.compare(simulated, ["y ~ start + end + exposure"]).evidence.k.iloc[0] == 4


@pytest.mark.parametrize(
    ("formula", "family", "words"),
    [
        ("answer ~ x + sign", "binomial", "Complete separation: the outcome of 120 rows"),
        (
            "answer ~ x + rare",
            "binomial",
            "Quasi-complete separation: the outcome of 6 rows is predicted perfectly by rare",
        ),
        ("count ~ x + rare", "poisson", "Quasi-complete separation: the outcome of 6 rows"),
    ],
)
def test_a_separated_candidate_stays_in_the_running(formula, family, words, simulated):
    simulated["rare"] = np.where(simulated.index < 6, "rare", "usual")
    simulated.loc[:5, ["answer", "count"]] = "no", 0
    simulated["sign"] = np.where(simulated.answer == "yes", simulated.z, -simulated.z)
    found = sr.compare(
        simulated, {"bad": formula, "null": formula[: formula.index("~")] + "~ 1"}, family=family
    )
    assert found.selected == "bad"
    assert found.evidence.notes["bad"].startswith(words)
    assert found.coefficients.std_error.max() < 10


def test_a_saturated_poisson_table_is_not_called_separated():
    cells = pd.DataFrame({"g": list("aabbccdd"), "y": [3, 3, 7, 7, 2, 2, 9, 9]})
    assert sr.compare(cells, ["y ~ g"], family="poisson", folds="loo").evidence.failure.iloc[0] is None


def test_a_separated_fold_gets_half_an_event_and_is_not_skipped():
    data = pd.DataFrame({"g": ["rare"] * 6 + ["usual"] * 60, "y": [1] + [0] * 5 + [0, 1] * 30})
    found = sr.compare(data.assign(fold=np.arange(66) % 3), ["y ~ g"], fold_column="fold")
    assert found.predictions.predicted[0] == pytest.approx(0.5 / 5)  # 4 rows trained on, none an event
    assert "In 1 of 3 folds the training rows were separated" in found.evidence.notes.iloc[0]


@settings(max_examples=150)
@given(st.integers(0, 10**6), st.sampled_from(["logit", "probit", "cloglog"]))
def test_separation_agrees_with_a_linear_program(seed, link):
    rng = np.random.default_rng(seed)
    matrix = np.column_stack([np.ones(16), rng.normal(size=16), rng.integers(0, 3, 16), np.arange(16) < 3])
    y = (rng.logistic(size=16) < matrix[:, 1]).astype(float)
    signed = matrix * (2 * y - 1)[:, None]
    separable = linprog(-signed.sum(axis=0), A_ub=-signed, b_ub=np.zeros(16), bounds=(-1, 1)).fun < -1e-7
    try:
        with np.errstate(all="ignore"):
            newton.maximise(matrix, Outcome(make_family("binomial", link), y, np.ones(16)), np.zeros(16))
    except newton.Separation:
        assert separable
    else:
        assert not separable


def test_a_fit_that_does_not_converge_is_a_failure(simulated, monkeypatch):
    monkeypatch.setattr(newton, "_MOST_STEPS", 2)
    evidence = sr.compare(simulated, {"slow": "answer ~ x + z", "null": "answer ~ 1"}).evidence
    assert evidence.failure["slow"] == "the fit does not converge"


def test_a_saturated_fit_is_refused_with_a_pointer_to_penalties(rng):
    wide = pd.DataFrame(rng.normal(size=(20, 25))).add_prefix("x")
    with pytest.raises(sr.SelreportError, match=r"25 coefficients for 20 rows.*Lasso"):
        sr.compare(wide, ["x0 ~ ."])


def test_an_exact_fit_cannot_win(simulated):
    evidence = sr.compare(simulated, {"copy": "x ~ twice", "honest": "x ~ z"}).evidence
    assert "reproduces the response exactly" in evidence.failure["copy"]


@pytest.mark.parametrize("column", ["x", "y"])
def test_infinity_in_the_data_is_refused_by_column_and_row(column, simulated):
    simulated.loc[7, column] = np.inf
    with pytest.raises(sr.SelreportError, match=f"'{column}' is infinite.* row 7"):
        sr.compare(simulated, ["y ~ x"])


def test_the_log_of_zero_fails_its_candidate_by_term_and_row(simulated):
    simulated.loc[7, "z"] = 0
    failure = sr.compare(simulated, {"log": "y ~ log(z)", "plain": "y ~ z"}).evidence.failure["log"]
    assert "log(z)" in failure
    assert "7" in failure


@pytest.mark.parametrize("cells", [10**6, 100])
def test_statsmodels_would_catch_a_wrong_fit(cells, simulated, monkeypatch):
    monkeypatch.setattr(independent, "MOST_CELLS", cells)
    fit = sr.compare(simulated, ["answer ~ x + z"]).parts.results.model(0)
    assert fit.independent_gap() < 1e-8
    wrong = replace(fit, coefficients=fit.coefficients * 1.05, eta=fit.eta * 1.05)
    with pytest.raises(sr.SelreportError, match="statsmodels fits"):
        wrong.independent_gap()


@pytest.mark.parametrize(
    ("link", "tail"), [("logit", stats.logistic), ("probit", stats.norm), ("cloglog", stats.gumbel_l)]
)
def test_a_gross_misfit_whose_probability_rounds_to_zero_keeps_its_true_likelihood(link, tail, rng):
    x = np.append(rng.normal(size=2_000), -45)
    y = np.append(tail.rvs(size=2_000, random_state=rng) < 2 * x[:-1], True)

    def loss(beta):
        eta = beta[0] + beta[1] * x
        return -np.where(y, tail.logcdf(eta), tail.logsf(eta)).sum()

    best = minimize(loss, [0, 0.1], method="Nelder-Mead", options={"xatol": 1e-8, "fatol": 1e-9})
    found = sr.compare(pd.DataFrame({"x": x, "y": y}), ["y ~ x"], link=link, repeats=1)
    assert found.evidence.loglik.iloc[0] == pytest.approx(-best.fun, rel=1e-9)
