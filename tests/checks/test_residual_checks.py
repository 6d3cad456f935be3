"""Each check against a planted fault."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import signal

import selreport as sr
from selreport.checks.registry import registry
from selreport.checks.residuals import unequal_variance


def respond(family, eta, rng):
    mean = np.exp(1 + eta / 3)
    return {
        "gaussian": eta + rng.normal(size=len(eta)),
        "binomial": (rng.logistic(size=len(eta)) < eta) * 1,
        "poisson": rng.poisson(mean),
        "negbin": rng.negative_binomial(5, 5 / (5 + mean)),
        "gamma": rng.gamma(4, mean / 4),
    }[family]


FAMILIES = ["gaussian", "binomial", "poisson", "negbin", "gamma"]


@pytest.mark.parametrize("family", FAMILIES)
def test_a_correct_model_is_defensible_and_every_check_reports(family, line, rng, defend):
    data = line(500)
    defense = defend(
        data.assign(y=respond(family, 1.5 * data.a - data.b, rng)), ["y ~ a", "y ~ a + b"], family=family
    )
    assert (defense.selected, defense.verdict) == ("m2", "defensible")
    checks = defense.checks
    assert set(checks.index) == {
        code for code, one in registry().items() if one.with_exposure != "only" and not one.only_with
    }
    assert set(checks.status) == {"pass", "not assessed"}
    assert checks.message[checks.status == "pass"].str.startswith("No problem detected").all()
    assert checks.remedy.isna().all()


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(("missing", "remedy"), [("b * b - 1", "I(b^2)"), ("a * b", "a:b")])
def test_a_missing_term_is_named_and_the_challenger_can_be_pasted(family, missing, remedy, line, rng, defend):
    data = line(600)
    data["y"] = respond(family, data.a - data.b + 1.2 * data.eval(missing), rng)
    defense = defend(data, family=family)
    assert defense.verdict == "not defensible"
    assert set(defense.record.grounds) == {"challenger", "nonlinearity"}
    assert remedy in defense.checks.remedy["nonlinearity"]
    challenger = defense.record.performance.challenger
    assert defense.checks.remedy["challenger"].endswith(defense.suggestion)
    pasted = sr.compare(data, [challenger.formula], family=family, repeats=2)
    assert pasted.evidence.cv_mean.iloc[0] == pytest.approx(challenger.cv_mean)


def test_the_curvature_effect_is_the_partial_r_squared(line, defend):
    data = line().eval("y = y + 0.8 * a * b")
    plain, added = (smf.ols(formula, data).fit() for formula in ("y ~ a + b", "y ~ a * b"))
    assert defend(data).checks.effect["nonlinearity"] == pytest.approx(1 - added.ssr / plain.ssr)


def test_among_many_variables_the_challenger_is_screened_on_half_of_the_rows(line, rng, defend):
    data = line(400).assign(**{f"x{j}": rng.normal(size=400) for j in range(15)})
    assert defend(data, ["y ~ ."]).checks.status["challenger"] == "pass"
    defense = defend(data.eval("y = y + x3 * x11"), ["y ~ ."])
    assert defense.checks.status["challenger"] == "fail"
    assert "x3:x11" in defense.record.performance.challenger.formula


def test_a_trifle_in_a_large_sample_passes(line, defend):
    checks = defend(line(30_000).eval("y = y + 0.04 * a * a"), repeats=1).checks
    assert checks.p_value["nonlinearity"] < 0.001
    assert checks.status["nonlinearity"] == "pass"


def test_unequal_variance_makes_the_intervals_robust(line, rng, defend, monkeypatch):
    data = line(600).assign(y=lambda d: 2 * d.a - d.b + np.exp(d.b / 2) * rng.normal(size=600))
    defense = defend(data)
    assert defense.checks.status["unequal-variance"] == "fail"
    assert "at high b as at low b" in defense.checks.message["unequal-variance"]
    assert defense.verdict == "conditional"
    assert_allclose(defense.coefficients.std_error, smf.ols("y ~ a + b", data).fit(cov_type="HC3").bse)
    assert defend(data.assign(w=np.exp(-data.b)), weights="w").checks.status["unequal-variance"] == "pass"

    monkeypatch.setattr(unequal_variance, "_MOST_ROWS", 300)
    thinned = defend(data)
    assert thinned.checks.effect["unequal-variance"] == pytest.approx(
        defense.checks.effect["unequal-variance"], rel=0.2
    )
    assert "300 evenly spaced rows" in " ".join(thinned.record.validation.approximations)


def test_order_is_tested_only_when_it_is_declared(line, rng, defend):
    data = line().assign(day=range(300))
    assert defend(data.sort_values("y")).checks.status["autocorrelation"] == "not assessed"
    assert defend(data, time="day").checks.status["autocorrelation"] == "pass"
    data["y"] = 2 * data.a - data.b + signal.lfilter([1], [1, -0.6], rng.normal(size=300))
    check = defend(data.sample(frac=1, random_state=0), time="day").checks.loc["autocorrelation"]
    errors = smf.ols("y ~ a + b", data).fit().resid.to_numpy()
    assert check.status == "fail"
    assert check.effect == pytest.approx(errors[1:] @ errors[:-1] / (errors @ errors))


def test_morans_i_equals_its_definition(line, rng, defend):
    data = line().assign(east=rng.random(300), north=rng.random(300))
    assert defend(data, coordinates=["east", "north"]).checks.status["autocorrelation"] == "pass"
    data["y"] += 2 * np.sin(6 * data.east)
    check = defend(data, coordinates=["east", "north"]).checks.loc["autocorrelation"]
    places, errors = data[["east", "north"]].to_numpy(), smf.ols("y ~ a + b", data).fit().resid.to_numpy()
    nearest = np.linalg.norm(places[:, None] - places, axis=2).argsort(axis=1)[:, 1:9]
    assert check.status == "fail"
    assert check.effect == pytest.approx(errors @ errors[nearest].mean(axis=1) / (errors @ errors))


def test_an_influential_row_is_named_by_its_label(line, defend):
    data = line(100).rename(index="case-{}".format)
    data.loc["case-41", ["a", "y"]] = 8, -15
    check = defend(data).checks.loc["influence"]
    assert check.status == "fail"
    assert check.message.startswith("Row case-41 ")


def test_skewed_errors_caution_and_leave_the_verdict_alone(line, rng, defend):
    defense = defend(line(500).assign(y=lambda d: 2 * d.a - d.b + rng.exponential(size=500)))
    assert defense.checks.status["normality"] == "caution"
    assert defense.verdict == "defensible"


def test_collinearity_bears_on_explanation_only_and_spares_a_variables_own_square(line, defend):
    data = line().eval("c = a + c / 10").eval("age = 50 + 5 * b")
    assert defend(data, ["y ~ a + b + c"]).checks.status["collinearity"] == "not assessed"
    check = defend(data, ["y ~ a + b + c"], goal="explanation").checks.loc["collinearity"]
    assert check.status == "caution"
    assert check.effect == pytest.approx(
        max(1 / (1 - smf.ols(f, data).fit().rsquared) for f in ("a ~ b + c", "c ~ a + b"))
    )
    assert (
        defend(data, ["y ~ a + age + I(age^2)"], goal="explanation").checks.status["collinearity"] == "pass"
    )


def test_overdispersed_counts_fail_as_poisson_and_pass_as_negative_binomial(line, rng, defend):
    data = line().assign(y=lambda d: rng.negative_binomial(2, 2 / (2 + np.exp(1.5 + d.a / 2))))
    poisson = defend(data, ["y ~ a"], family="poisson")
    assert poisson.checks.status["dispersion"] == "fail"
    assert poisson.record.model.errors == "robust"
    assert defend(data, ["y ~ a"], family="negbin").checks.status["dispersion"] == "pass"


@pytest.mark.parametrize(("noise", "status"), [(0, "pass"), (1, "fail")])
def test_trials_are_checked_for_dispersion(noise, status, line, rng, defend):
    data = line().assign(y=lambda d: rng.binomial(20, 1 / (1 + np.exp(-d.a - noise * d.c))))
    assert defend(data, ["cbind(y, 20 - y) ~ a"]).checks.status["dispersion"] == status


def test_an_overfitted_classifier_is_miscalibrated(line, rng, defend):
    data = line(120).assign(
        y=lambda d: respond("binomial", d.a, rng), **{f"x{j}": rng.normal(size=120) for j in range(15)}
    )
    check = defend(data, ["y ~ ."]).checks.loc["calibration"]
    assert check.status == "caution"
    assert check.effect < 0.8
    assert "too extreme" in check.message
