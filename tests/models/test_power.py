"""A Tweedie power that is estimated. The tables are simulated."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import optimize, special, stats

import selreport as sr

QUICK = {"family": "tweedie", "repeats": 1, "folds": 3}


def premiums(rows=150, power=1.4):
    rng = np.random.default_rng(4)
    data = pd.DataFrame({"x": rng.normal(size=rows), "w": rng.integers(1, 4, rows)})
    mean, shape = np.exp(1 + data.x / 2), (2 - power) / (power - 1)
    rate = data.w * mean ** (2 - power) / (2 - power) / 4
    return data.assign(y=rng.gamma(rng.poisson(rate) * shape, mean / rate / shape))


def power_of(data, models=("y ~ x",), **options):
    return sr.compare(data, models, **QUICK | options).parts.response.power


def test_the_power_is_the_peak_of_the_likelihood_summed_term_by_term():
    data, counts = premiums(), np.arange(1, 40)[:, None]
    y, w = data.y.to_numpy(), data.w.to_numpy()

    def loglik(power):
        family = sm.families.Tweedie(var_power=power)
        mean = sm.GLM(y, np.column_stack([y * 0 + 1, data.x]), family, var_weights=w).fit(tol=1e-10).mu
        shape = (2 - power) / (power - 1)

        def misfit(log_dispersion):
            rate = w * mean ** (2 - power) / (2 - power) / np.exp(log_dispersion)
            amounts = stats.gamma.logpdf(y.clip(1e-9), counts * shape, scale=mean / rate / shape)
            return -np.where(
                y > 0, special.logsumexp(stats.poisson.logpmf(counts, rate) + amounts, 0), -rate
            ).sum()

        return -optimize.minimize_scalar(misfit, bounds=(0.5, 2.5), options={"xatol": 1e-3}).fun

    found = power_of(data, weights="w")
    grid = found.estimate + np.array([-0.01, 0, 0.01])
    bend, slope, _ = np.polyfit(grid, list(map(loglik, grid)), 2)
    assert found.estimate == pytest.approx(-slope / bend / 2, abs=1e-3)
    assert found.high - found.low == pytest.approx(2 * 1.96 / np.sqrt(-2 * bend), rel=0.2)


def test_it_gives_the_fits_of_that_power_and_counts_in_k():
    data, models = premiums(), ["y ~ 1", "y ~ x"]
    estimated = sr.compare(data, models, **QUICK)
    power = estimated.parts.response.power
    given = sr.compare(data, models, power=power.estimate, **QUICK)
    assert (power.candidate, given.parts.response.power) == ("m2", None)
    assert (estimated.evidence.k - given.evidence.k == 1).all()
    pd.testing.assert_frame_equal(*(one.evidence[["loglik", "cv_mean"]] for one in (estimated, given)))


def test_the_test_set_has_no_say_and_a_record_reproduces_it(tmp_path):
    data, test = premiums()[:120], premiums()[120:].eval("y = y ** 2")
    defense = sr.defend(data, ["y ~ x"], test_data=test, subsamples=20, **QUICK)
    power = defense.record.response.power
    assert power == power_of(data)
    path = defense.save(tmp_path / "results.json")
    assert sr.verify(path, data, test_data=test).ok
    given = sr.compare(data, ["y ~ x"], power=power.estimate, **QUICK)
    ends = [one.predict(data, interval="prediction") for one in (sr.load(path), given)]
    pd.testing.assert_frame_equal(*ends)


def test_a_level_without_amounts_and_the_units_leave_it_alone():
    data = premiums().assign(g="a")
    more = pd.concat([data, data[:8].assign(g="b", y=0)], ignore_index=True).eval("y = y * 1e6")
    assert power_of(more, ["y ~ x + g"]).estimate == pytest.approx(power_of(data).estimate, abs=1e-3)


def test_sampling_weights_count_rows_as_copies_do():
    data = premiums()
    assert power_of(data, sampling_weights="w").estimate == pytest.approx(
        power_of(data, frequency="w").estimate, abs=1e-3
    )


def test_a_power_at_the_end_of_its_range_has_no_interval(rng):
    data = premiums().assign(y=rng.poisson(3, 150))
    assert power_of(data).low is None


def test_too_few_amounts_are_refused():
    with pytest.raises(sr.SelreportError, match="set 'power'"):
        power_of(premiums(12).assign(y=np.resize([0, 1.5, 0, 2.5], 12)))
