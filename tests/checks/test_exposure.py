"""A study that defends an estimate. All data are simulated."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import selreport as sr
from selreport.checks import finding
from selreport.checks.estimate.form import estimate_form

MODELS = {"crude": "y ~ t", "partly": "y ~ t + a", "full": "y ~ t + a + z"}


@pytest.fixture
def observed(rng):
    """z drives the exposure and hardly moves the outcome."""

    def make(rows=200, effect=0.5):
        a, z, noise = rng.normal(size=(3, rows))
        t = 1 * (rng.logistic(size=rows) < 1.5 * z)
        return pd.DataFrame({"t": t, "a": a, "z": z, "y": effect * t + a + 0.05 * z + noise})

    return make


def defend(data, models=MODELS, **options):
    return sr.defend(data, models, **{"exposure": "t", "folds": 5, "repeats": 1} | options)


def test_the_fullest_candidate_is_defended_and_each_gives_its_estimate(observed):
    data = observed()
    defense = defend(data, MODELS | {"without": "y ~ a"})
    assert (defense.evidence.bic.idxmin(), defense.selected) == ("partly", "full")
    assert (defense.verdict, defense.record.study.options.goal) == ("defensible", "explanation")
    for name, formula in MODELS.items():
        fit = smf.ols(formula, data).fit()
        found = defense.exposure.loc[name, ["estimate", "low", "high"]]
        assert_allclose(found, [fit.params["t"], *fit.conf_int().loc["t"]])
    assert defense.exposure.loc["without"].isna().all()
    pd.testing.assert_frame_equal(sr.compare(data, MODELS, exposure="t").exposure, defense.exposure[:3])


def test_a_small_arm_with_a_wider_spread_gets_robust_errors(rng):
    t = 1 * (np.arange(200) < 25)
    data = pd.DataFrame({"t": t, "y": rng.normal(size=200) * (1 + 0.5 * t)})
    defense, fit = defend(data, ["y ~ t"]), smf.ols("y ~ t", data).fit(cov_type="HC3")
    assert defense.checks.status["unequal-variance"] != "fail"
    for found in (defense, sr.compare(data, ["y ~ t"], exposure="t")):
        assert_allclose([*found.exposure.std_error, *found.effects.std_error], fit.bse["t"])


def test_a_null_trial_is_defensible_and_its_report_verifies(rng, tmp_path):
    data = pd.DataFrame({"t": np.resize(["placebo", "drug"], 400), "y": rng.binomial(1, 0.3, 400)})
    defense = defend(data, ["y ~ t"])
    assert defense.verdict == "defensible"
    assert "The interval includes zero" in defense.paragraphs[0]
    page = defense.save(tmp_path / "report.html").read_text()
    assert "is not clearly different" in page
    assert "Monitoring" not in page
    assert sr.verify(defense.save(tmp_path / "results.json"), data).ok


def test_nobody_is_told_to_drop_a_confounder(observed, rng):
    data = observed(40).assign(twin=lambda d: d.z + rng.normal(0, 0.01, 40), y=lambda d: 1 * (d.y > 0))
    data = data.assign(**{f"idle{n}": rng.normal(size=40) for n in range(4)})
    defense = defend(data, ["y ~ t", "y ~ ."])
    remedies = " ".join(defense.checks.remedy.dropna()).lower()
    assert "keep the confounders" in remedies
    assert not any(word in remedies for word in ("drop", "remove", "fewer", "ridge"))
    assert not {"baseline", "collinearity", "coefficient-stability"} & set(defense.checks.index)


def test_confounding_that_the_form_misses_decides_the_verdict(observed, rng):
    data = observed(1000).assign(t=lambda d: 1 * (rng.logistic(size=1000) < d.z**2 - 1))
    defense = defend(data.assign(y=data.z**2 + rng.normal(size=1000)))
    assert (defense.verdict, defense.record.grounds) == ("not defensible", ["estimate-form"])
    flexible = defense.record.exposure.estimates[0].flexible.change
    assert flexible.low < 0 < flexible.high < defense.exposure.low["full"]


@pytest.mark.parametrize("group", [None, "site"])
def test_the_unit_that_moves_the_estimate_most_is_found(observed, group):
    data = observed(120).assign(site=np.arange(120) // 4)
    data.loc[50, ["t", "z", "y"]] = 1, -1, 100
    defense = defend(data if group else data.drop(columns="site"), group=group)
    without = data[data.site != 12] if group else data.drop(index=50)
    change = smf.ols(MODELS["full"], without).fit().params["t"] - defense.exposure.estimate["full"]
    assert defense.record.exposure.estimates[0].shifted_by == ("12" if group else "50")
    # Exact for a row; a group's rows are left out one at a time.
    assert defense.record.exposure.estimates[0].shift == pytest.approx(change, rel=0.1 if group else 1e-8)
    assert defense.checks.status["estimate-rows"] == "caution"


@pytest.mark.parametrize(
    ("change", "models", "options", "status", "words"),
    [
        ({"z": lambda d: d.t}, MODELS, {}, "fail", "cannot determine"),
        ({}, [sr.Ridge("y ~ t + a", penalties=[0.1])], {}, "fail", "no interval"),
        ({}, MODELS, {"rule": "bic"}, "caution", "does not adjust for z"),
        ({}, ["y ~ t + a", "y ~ t + z"], {}, "caution", "does not adjust for z"),
        ({}, MODELS, {"choose": "partly", "reason": "z is a mediator."}, "pass", "enough data"),
        ({}, [sr.Search("y ~ t + a + z")], {}, "caution", "chosen by their fit"),
        ({"t": lambda d: 1 * (d.index < 3)}, MODELS, {}, "caution", "only 3 rows"),
        ({"site": lambda d: d.index // 20}, MODELS, {"group": "site"}, "caution", "only 10 groups"),
        ({"t": lambda d: d.z + np.sin(d.index) / 20}, MODELS, {}, "caution", "nearly determine t"),
    ],
)
def test_an_interval_that_cannot_be_trusted_is_named(observed, change, models, options, status, words):
    check = defend(observed().assign(**change), models, **options).checks.loc["estimate-interval"]
    assert (check.status, words in check.message) == (status, True), check.message


def test_every_level_is_compared_alike_and_checked(observed, rng):
    data = observed(240).assign(t=np.resize(["a", "b", "c"], 240))
    data["y"] = data.a + 3 * (data.t == "c") + rng.normal(size=240)
    data.loc[2, "y"] += 100
    defense = defend(data, {"other reference": "y ~ relevel(t, 'c')", "full": "y ~ t + a"})
    means = data.groupby("t").y.mean()
    crude = [one.candidates["other reference"].change.estimate for one in defense.record.exposure.estimates]
    assert_allclose(crude, means[["b", "c"]] - means["a"])
    assert "where t is c rather than a" in defense.paragraphs[0]
    assert "row 2 alone moves the estimate for c" in defense.checks.message["estimate-rows"]


@pytest.mark.parametrize(("wider", "status"), [(1.2, "caution"), (3, "pass")])
def test_a_large_change_without_a_better_fit_counts_unless_it_is_noise(observed, wider, status):
    defense = defend(observed(), ["y ~ t + a"])
    exposure = defense.record.exposure
    own = exposure.estimates[0].candidates["m1"]
    moved = {
        "estimate": own.change.estimate + 2.5 * own.change.std_error,
        "std_error": wider * own.change.std_error,
    }
    flexible = own.model_copy(update={"change": own.change.model_copy(update=moved)})
    planted = exposure.model_copy(
        update={"estimates": [exposure.estimates[0].model_copy(update={"flexible": flexible})]}
    )
    findings = {"challenger": finding("pass"), "nonlinearity": finding("pass")}
    assert estimate_form(planted, defense._summary.results, 0, findings).status == status


def test_a_fuller_candidate_that_could_not_be_fitted_is_a_condition(observed):
    defense = defend(observed().assign(copy=lambda d: d.y), MODELS | {"more": "y ~ t + a + z + copy"})
    assert (defense.verdict, defense.record.grounds) == ("conditional", ["lost-candidate"])


@pytest.mark.parametrize(
    ("models", "options", "words"),
    [
        (MODELS, {"exposure": "tt"}, "Option 'exposure'"),
        (MODELS, {"goal": "prediction"}, "makes the goal explanation"),
        (["y ~ a + offset(t)"], {}, "has a term in the exposure"),
        ({"with": "y ~ t", "without": "y ~ a"}, {"rule": "bic"}, "lacks the exposure"),
    ],
)
def test_a_study_that_cannot_estimate_its_exposure_is_refused(observed, models, options, words):
    with pytest.raises(sr.SelreportError, match=words):
        defend(observed(), models, **options)


def test_a_mediator_that_was_left_out_is_not_put_back_as_a_curve(rng):
    data = pd.DataFrame(rng.normal(size=(400, 4)), columns=["dose", "age", "m", "y"])
    data = data.eval("m = m + dose").eval("y = y + 2 * m + age")
    models = {"total": "y ~ dose + age", "direct": "y ~ dose + age + m"}
    defense = sr.defend(data, models, exposure="dose", choose="total", reason="m is a mediator.", repeats=1)
    assert (defense.checks.status["estimate-form"], defense.verdict) == ("pass", "defensible")


@pytest.mark.parametrize("curved", [False, True])
def test_the_form_is_not_blamed_for_a_variable_that_only_a_rival_has(rng, curved):
    data = pd.DataFrame(rng.normal(size=(400, 5)), columns=list("tzaby")).eval("z = z + t")
    data = data.assign(t=data.t + curved * data.a**2).eval(f"y = y + t + z + a + {2 * curved} * a**2")
    defense = defend(data, {"wider": "y ~ t + a + b", "other": "y ~ t + z"})
    assert "does not adjust for z" in defense.checks.message["estimate-interval"]
    assert "z" not in defense.record.performance.challenger.formula
    expected = ("fail", "not defensible") if curved else ("pass", "conditional")
    assert (defense.checks.status["estimate-form"], defense.verdict) == expected
