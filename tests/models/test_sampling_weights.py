import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import selreport as sr


@pytest.mark.parametrize(
    ("case", "formula", "family"),
    [
        ("linear", "y ~ x + z", None),
        ("logit", "answer ~ x + z", None),
        ("poisson", "count ~ x + z", "poisson"),
    ],
)
def test_estimates_and_errors_are_svyglms_at_any_scale(case, formula, family, simulated, r_answers):
    theirs = r_answers["tests"][f"survey_{case}"]
    small, large = (
        sr.compare(simulated.eval(f"s = exposure * {scale}"), [formula], family=family, sampling_weights="s")
        for scale in (0.001, 5000)
    )
    assert_allclose(large.coefficients.estimate, theirs["estimates"], rtol=1e-7)
    # R's small-sample factor is n / (n - 1), and ours is n / (n - k), as in Stata.
    assert_allclose(large.coefficients.std_error * np.sqrt(117 / 119), theirs["std_errors"], rtol=1e-6)
    assert_allclose(small.coefficients, large.coefficients, rtol=1e-6)
    assert_allclose(small.evidence.cv_mean, large.evidence.cv_mean)


def test_criteria_are_withheld_and_the_dot_skips_the_weights(simulated):
    data = simulated[["y", "x", "z", "exposure"]]
    found = sr.compare(data, ["y ~ x", "y ~ ."], sampling_weights="exposure", goal="explanation")
    assert found.evidence[["loglik", "aic", "bic", "cp"]].isna().all(axis=None)
    assert "sampling weights" in found.parts.choice.rule_replaced
    assert found.evidence.k["m2"] == 4


@pytest.fixture
def undersampled(line, rng):
    """All the defaults, and one in twenty of the other loans."""
    data = line(20_000).assign(y=lambda d: 1 * (rng.random(20_000) < expit(d.a - 4.5)))
    return data[(data.y == 1) | (rng.random(20_000) < 0.05)].eval("w = 20 - 19 * y")


def test_an_undersampled_table_gives_the_populations_model(undersampled, tmp_path):
    defense = sr.defend(undersampled, ["y ~ a", "y ~ a + b"], sampling_weights="w", test_size=0.25, repeats=2)
    assert defense.verdict == "defensible"
    assert (defense.coefficients.low[:2] < [-4.5, 1]).all()
    assert (defense.coefficients.high[:2] > [-4.5, 1]).all()
    assert defense.record.response.mean == pytest.approx(0.018, abs=0.004)
    assert sr.verify(defense.save(tmp_path / "results.json"), undersampled).ok


@pytest.mark.parametrize("weight", ["20 - 19 * y", "2 - y", "1000 + 100 * a * a"])
def test_population_weights_on_a_binary_outcome_are_refused(weight, undersampled):
    with pytest.raises(sr.SelreportError, match="sampling_weights = 'w'"):
        sr.compare(undersampled.eval(f"w = {weight}"), ["y ~ a"], weights="w")


def test_an_undersampled_table_given_as_counts_is_pointed_to_sampling_weights(undersampled):
    checks = sr.defend(undersampled, ["y ~ a"], frequency="w", repeats=1).checks
    assert checks.status["leakage"] == "caution"
    assert "'sampling_weights'" in checks.remedy["leakage"]


def test_counted_copies_that_favour_a_large_model_are_found_but_a_real_table_passes(line, rng):
    data = line(150).assign(n=rng.integers(10, 30, 150), **{f"x{j}": rng.normal(size=150) for j in range(12)})
    defense = sr.defend(data, ["y ~ a + b", "y ~ ."], frequency="n", repeats=1, subsamples=20)
    assert defense.selected == "m2"
    assert "the rule picks “m1”" in defense.checks.message["leakage"]
    table = (line(2_000)[["y", "a", "b"]] > 0).value_counts().reset_index()
    assert sr.defend(table, ["y ~ a + b"], frequency="count", repeats=1).checks.status["leakage"] == "pass"


def test_proportions_rounded_to_three_places_are_their_counts(simulated):
    rounded = simulated.assign(share=(simulated.hits / simulated.trials).round(3))
    found = sr.compare(rounded, ["share ~ x"], family="binomial", weights="trials")
    exact = sr.compare(simulated, ["cbind(hits, trials - hits) ~ x"])
    assert found.evidence.loglik.iloc[0] == pytest.approx(exact.evidence.loglik.iloc[0], rel=1e-12)
    with pytest.raises(sr.SelreportError, match="trials as 'weights'"):
        sr.compare(rounded.eval("share = share * 0.97"), ["share ~ x"], family="binomial", weights="trials")
