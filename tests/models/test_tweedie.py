"""The Tweedie family against statsmodels, scikit-learn and draws from its definition."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from sklearn.metrics import mean_tweedie_deviance

import selreport as sr
from selreport.core.families import tweedie
from selreport.core.family import make_family
from selreport.study import Options


def draw(rng, mean, power, dispersion):
    counts = rng.poisson(mean ** (2 - power) / ((2 - power) * dispersion))
    return rng.gamma(counts * (2 - power) / (power - 1), dispersion * (power - 1) * mean ** (power - 1))


def premiums(rng, rows=400, power=1.5, dispersion=20):
    """Simulated; `years` is each policy's exposure."""
    data = pd.DataFrame(
        {"x": rng.normal(size=rows), "g": rng.choice(list("abc"), rows), "years": rng.uniform(0.3, 2, rows)}
    )
    return data.assign(
        y=draw(rng, np.exp(4 + 0.8 * data.x + 0.5 * (data.g == "b")), power, dispersion / data.years)
    )


@pytest.mark.parametrize(("power", "dispersion"), [(1.2, 40), (1.5, 20), (1.5, 0.5), (1.8, 4)])
def test_fit_likelihood_and_loss_equal_statsmodels_and_scikit_learn(power, dispersion, rng):
    data = premiums(rng, 400, power, dispersion)
    found = sr.compare(data, ["y ~ x + g"], family="tweedie", power=power, weights="years")
    theirs = sm.formula.glm(
        "y ~ x + g", data, family=sm.families.Tweedie(var_power=power), var_weights=data.years
    ).fit(tol=1e-12)
    assert_allclose(found.coefficients.estimate[theirs.params.index], theirs.params, rtol=1e-6)
    assert_allclose(found.coefficients.std_error[theirs.bse.index], theirs.bse, rtol=1e-5)

    def misfit(phi):
        return -theirs.family.loglike(data.y.to_numpy(), theirs.mu, data.years.to_numpy(), scale=phi)

    best = optimize.minimize_scalar(misfit, bounds=(dispersion / 2, dispersion * 2))
    row, held_out = found.evidence.iloc[0], found.predictions
    # statsmodels' Wright function is good to about seven digits at a low power.
    assert (row.k, row.loglik) == (5, pytest.approx(-best.fun, rel=1e-7))
    weights = data.years[held_out.row]
    assert row.cv_mean == pytest.approx(
        mean_tweedie_deviance(held_out.observed, held_out.predicted, sample_weight=weights, power=power)
    )


@settings(max_examples=25)
@given(st.sampled_from([1.01, 1.1, 1.5, 1.9, 1.99]), st.floats(-8, 9))
def test_the_density_and_the_distribution_function_equal_the_whole_sum(power, log_rate):
    family, shape, rate = (
        make_family("tweedie", None, Options(power=power)),
        (2 - power) / (power - 1),
        np.exp(log_rate),
    )
    counts, precision = np.arange(1, 20_000), np.array([rate * (2 - power)])
    amounts = stats.gamma(counts * shape, scale=1 / (rate * shape))
    whole = special.logsumexp(stats.poisson.logpmf(counts, rate) + amounts.logpdf(1))
    assert tweedie._saturated(shape)(np.array([log_rate])) == pytest.approx(whole, abs=1e-5)
    y = 1 + 0.7 * np.sqrt((1 + 1 / shape) / rate)
    cdf = np.exp(-rate) + stats.poisson.pmf(counts, rate) @ amounts.cdf(y)
    assert family.cdf(np.array([y]), np.ones(1), precision) == pytest.approx(cdf, abs=1e-3)


def test_the_units_change_only_the_intercept(rng):
    data = premiums(rng)
    one, other = (
        sr.compare(data.assign(y=data.y * unit), ["y ~ x"], family="tweedie", power=1.5) for unit in (1, 1e9)
    )
    assert_allclose(other.coefficients.estimate - one.coefficients.estimate, [np.log(1e9), 0], atol=1e-7)
    assert other.evidence.loglik.iloc[0] == pytest.approx(
        one.evidence.loglik.iloc[0] - (data.y > 0).sum() * np.log(1e9)
    )


def test_the_true_model_is_defensible_and_added_zeros_are_found(rng, tmp_path):
    data, options = (
        premiums(rng, 3_000),
        {"family": "tweedie", "power": 1.5, "weights": "years", "repeats": 1},
    )
    defense = sr.defend(data, ["y ~ x", "y ~ x + g"], goal="explanation", **options)
    assert (defense.selected, defense.verdict) == ("m2", "defensible")
    assert (defense.checks.status[["zeros", "normality", "unequal-variance"]] == "pass").all()
    assert "Tweedie (power 1.5) regression" in defense.save(tmp_path / "report.html").read_text()
    inflated = premiums(rng, 3_000, dispersion=2).assign(y=lambda d: d.y * (rng.random(len(d)) < 0.7))
    statuses = sr.defend(inflated, ["y ~ x + g"], **options).checks.status
    assert statuses["normality"] == "caution"  # the dispersion grows to match the number of zeros


def test_its_likelihood_is_not_ranked_against_a_density(rng):
    found = sr.compare(premiums(rng), ["y ~ x", sr.Model("y ~ x", family="tweedie")], power=1.5)
    assert found.evidence.aic_rank.isna().all()
    assert "probabilities to zeros" in found.parts.choice.criteria_withheld


@pytest.mark.parametrize(
    ("shift", "options", "message"),
    [
        (0, {"family": "gamma"}, "For exact zeros, use family = 'tweedie'"),
        (0, {"family": "tweedie", "power": 2}, "'power' cannot be 2"),
        (0, {"power": 1.5}, "no candidate has"),
        (-1, {"family": "tweedie", "power": 1.5}, "needs values from 0 up"),
    ],
)
def test_refusals(shift, options, message, rng):
    with pytest.raises(sr.SelreportError, match=message):
        sr.compare(premiums(rng).eval(f"y = y + {shift}"), ["y ~ x"], **options)
