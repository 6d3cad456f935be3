"""Dispersion, zeros and sample size."""

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats

from selreport.core.family import make_family
from selreport.findings.agreement import Agreement
from selreport.validation import Units


@pytest.fixture
def counts(line):
    return lambda rows=500: line(rows).assign(
        mean=lambda d: np.exp(1.2 + d.a / 2), unit=lambda d: d.index % 15
    )


@pytest.mark.parametrize("options", [{}, {"group": "unit"}, {"time": "unit"}])
def test_overdispersion_is_one_finding_with_a_remedy_that_was_tried(options, counts, rng, defend):
    data = counts().assign(y=lambda d: rng.negative_binomial(1, 1 / (1 + d["mean"])))
    defense = defend(data, ["y ~ a"], family="poisson", **options)
    mended = defend(data, ["y ~ a"], family="negbin", **options)
    assert (defense.record.grounds, mended.verdict) == (["dispersion"], "defensible")
    assert f"ratio to {mended.checks.effect['dispersion']:.2f}" in defense.checks.remedy["dispersion"]
    assert defense.checks.follows["zeros"] == "dispersion"


@pytest.mark.parametrize("family", ["poisson", "negbin"])
def test_underdispersion_is_a_condition_for_explanation(family, counts, rng, defend):
    data = counts().assign(y=lambda d: np.floor(d["mean"] + 2 * rng.random(500)))
    defense = defend(data, ["y ~ a"], family=family, goal="explanation")
    assert "underdispersed" in defense.checks.message["dispersion"]
    assert "dispersion" in defense.record.grounds


def test_influence_is_measured_on_the_quasi_poisson_scale(counts, rng, defend):
    data = counts(80).assign(y=lambda d: 12 * rng.poisson(d["mean"]))
    fit = smf.glm("y ~ a", data, family=sm.families.Poisson()).fit()
    scale = np.sort(fit.resid_pearson**2)[:-1].sum() / (fit.df_resid - 1)
    check = defend(data, ["y ~ a"], family="poisson").checks.loc["influence"]
    assert check.status == "pass"
    assert check.effect == pytest.approx(fit.get_influence().cooks_distance[0].max() / scale, rel=1e-5)


def test_one_gross_count_does_not_excuse_itself_as_overdispersion(counts, rng, defend):
    data = counts(1_000).assign(y=lambda d: rng.poisson(d["mean"]))
    data.loc[500, ["a", "y"]] = -40, data.y.max()
    assert defend(data, ["y ~ a"], family="poisson").checks.message["influence"].startswith("Row 500 ")


@pytest.mark.parametrize(
    ("formula", "family"), [("y ~ a", "poisson"), ("y ~ a", "negbin"), ("cbind(y, 60 - y) ~ a", "binomial")]
)
def test_structural_zeros_are_found(formula, family, counts, rng, defend):
    data = counts(1_000).assign(y=lambda d: rng.binomial(60, 1 / (1 + np.exp(1.5 - d.a / 2))))
    assert defend(data, [formula], family=family).checks.status["zeros"] == "pass"
    data["y"] *= rng.random(1_000) < 0.75
    checks = defend(data, [formula], family=family).checks
    assert checks.status["zeros"] in ("caution", "fail")
    assert ("above zero" if family == "binomial" else "Use y ~ a | 1 with") in checks.remedy["zeros"]


def test_excess_zeros_are_those_beyond_the_fitted_poissons(counts, rng, defend):
    data = counts().assign(y=lambda d: rng.poisson(d["mean"] / 2) * (rng.random(500) < 0.97))
    zero = np.exp(-smf.poisson("y ~ a", data).fit(disp=0).predict())
    check = defend(data, ["y ~ a"], family="poisson").checks.loc["zeros"]
    assert check.effect == pytest.approx(np.mean((data.y == 0) - zero))


def test_a_pile_of_zeros_under_a_continuous_family_is_noted(line, defend):
    assert defend(line().assign(y=lambda d: d.y.clip(0))).checks.status["zeros"] == "caution"
    assert defend(line().assign(y=lambda d: d.y - d.y.min())).checks.status["zeros"] == "pass"


def test_the_gamma_is_checked_at_the_dispersion_of_its_likelihood(counts, rng, defend):
    data = counts().assign(y=lambda d: d["mean"] * rng.lognormal(0, 1.3, 500))
    fit = smf.glm("y ~ a", data, family=sm.families.Gamma(sm.families.links.Log())).fit(tol=1e-12)
    shape = stats.gamma.fit(data.y / fit.mu, floc=0)[0]
    distance = stats.kstest(stats.gamma.cdf(data.y, shape, scale=fit.mu / shape), "uniform").statistic
    assert defend(data, ["y ~ a"], family="gamma").checks.effect["normality"] == pytest.approx(
        distance, rel=1e-4
    )


@pytest.mark.parametrize(
    ("family", "rows", "status"),
    [("binomial", 500, "caution"), ("poisson", 500, "caution"), ("binomial", 4_000, "pass")],
)
def test_rare_events_are_counted_for_each_coefficient(family, rows, status, line, rng, defend):
    data = line(rows).assign(**{f"x{j}": rng.normal(size=rows) for j in range(6)})
    data["y"] = 1 * (rng.logistic(size=rows) < 1.5 * data.a - 3.4)
    check = defend(data, ["y ~ ."], family=family).checks.loc["sample-size"]
    assert (check.status, check.effect) == (status, pytest.approx(data.y.sum() / 10))
    assert "shrink by" in check.message


def test_counts_that_cannot_be_zero_are_named(counts, rng, defend):
    data = counts(1_500).assign(y=lambda d: rng.poisson(d["mean"] / 2)).query("y > 0")
    assert "never zero" in defend(data, ["y ~ a"], family="poisson").checks.message["zeros"]


def test_a_very_skewed_gamma_passes(counts, rng, defend):
    data = counts(2_000).assign(y=lambda d: rng.gamma(0.3, d["mean"]))
    assert defend(data, ["y ~ a"], family="gamma").checks.status["normality"] == "pass"


def test_the_sample_size_allows_for_sampling_weights_and_groups(line, rng, defend):
    data = line().assign(w=rng.lognormal(0, 1, 300), unit=np.arange(300) % 8)
    effective = data.w.sum() ** 2 / (data.w**2).sum()
    assert defend(data, sampling_weights="w").checks.effect["sample-size"] == pytest.approx(effective / 3)
    data[["u", "v"]] = rng.normal(size=(8, 2))[data.unit]
    assert "only 8" in defend(data, ["y ~ a + u + v"], group="unit").checks.message["sample-size"]


def test_the_calibration_slope_is_tested_with_its_own_theta(counts, rng):
    mean = counts()["mean"].to_numpy()
    y, ones = rng.negative_binomial(2, 2 / (2 + mean**0.9)).astype(float), np.ones(500)
    slopes = [
        Agreement(family, y, mean, 0 * ones, ones, mean + mean**2 / 2, Units.rows(500), 1).slope
        for family in map(make_family("negbin").with_shape, (0.05, 5.0))
    ]
    assert slopes[0] == pytest.approx(slopes[1], rel=1e-5)
