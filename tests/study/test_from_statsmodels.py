import pickle
import subprocess
import sys
from typing import Literal

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from statsmodels.genmod.families import Binomial, Gamma, Gaussian, Poisson, links

import selreport as sr
from selreport.study import name_candidates

pytestmark = pytest.mark.filterwarnings("ignore:::statsmodels", "ignore:.*(link|alpha|converge)")
QUICK = {"folds": 3, "repeats": 1, "subsamples": 20, "jobs": 1}
RIGHT = "np.log(x) + C(g) + I(z ** 2)"


@pytest.fixture(scope="module")
def data():
    rng, rows = np.random.default_rng(8), 150
    frame = pd.DataFrame({"x": rng.uniform(1, 5, rows), "z": rng.random(rows), "g": np.arange(rows) % 3})
    mean = 2 * frame.x**0.7 + frame.g / 2
    frame["y"] = rng.gamma(12, mean / 12)
    frame["count"] = rng.negative_binomial(3, 3 / (3 + mean))
    frame["won"], frame["n"] = rng.binomial(6, mean / 9), 6
    frame["event"] = rng.binomial(1, mean / 9)
    frame.loc[5, "z"] = np.nan
    return frame.assign(answer=np.where(frame.event, "yes", "no"), flag=frame.event > 0)


@pytest.mark.parametrize(
    ("make", "left", "family", "expected"),
    [
        (smf.ols, "y", None, "gaussian identity"),
        (smf.ols, "event", None, "gaussian identity"),
        (smf.ols, "np.log(y)", None, "gaussian identity"),
        (smf.ols, "y - count", None, "gaussian identity"),  # to patsy, plain y
        (smf.logit, "event", None, "binomial logit"),
        (smf.probit, "event", None, "binomial probit"),
        (smf.poisson, "count", None, "poisson log"),
        (smf.negativebinomial, "count", None, "negbin log"),
        (smf.glm, "y", Gaussian(), "gaussian identity"),
        (smf.glm, "y", Gaussian(links.Log()), "gaussian log"),
        (smf.glm, "y", Gamma(), "gamma inverse"),
        (smf.glm, "y", Gamma(links.Log()), "gamma log"),
        (smf.glm, "count", Poisson(), "poisson log"),
        (smf.glm, "event", Binomial(), "binomial logit"),
        (smf.glm, "event", Binomial(links.Probit()), "binomial probit"),
        (smf.glm, "event", Binomial(links.CLogLog()), "binomial cloglog"),
        (smf.glm, "won + I(n - won)", Binomial(), "binomial logit"),
    ],
)
def test_the_coefficients_are_those_of_statsmodels(data, make, left, family, expected):
    model = make(f"{left} ~ {RIGHT}", data, **({"family": family} if family else {}))
    result = model.fit(tol=1e-12) if family else model.fit()
    if make is smf.negativebinomial:  # its default optimiser stops early
        result = model.fit(result.params, method="newton")
    ours = sr.defend(data, result, **QUICK).record.model
    assert f"{ours.family} {ours.link}" == expected
    estimates = {one.term.replace(" ", ""): one.estimate for one in ours.coefficients}
    theirs = {term.replace(" ", ""): value for term, value in result.params.items() if term != "alpha"}
    assert_allclose(pd.Series(estimates)[list(theirs)], list(theirs.values()), rtol=1e-5)


def test_a_model_or_result_goes_alone_in_a_list_or_in_a_dict(data):
    model, same = smf.ols("y~x", data), sr.Model("y ~ x", family="gaussian", link="identity")
    assert name_candidates(model) == {"m1": same}
    assert name_candidates(["y ~ z", model.fit()]) == {"m1": sr.Model("y ~ z"), "m2": same}
    assert sr.compare(data, {"theirs": model, "ours": "y ~ z"}, **QUICK).selected == "theirs"


@pytest.mark.parametrize(
    ("typed", "options", "read"),
    [
        ("y ~ 1", {}, "y ~ 1"),
        ("y ~ x - 1", {}, "y ~ 0 + x"),
        ("y ~ x * z", {}, "y ~ x + z + x:z"),
        ("y ~ x + z + g", {"drop_cols": ["z"]}, "y ~ x + g"),
        ("y ~ x + z", {"drop_cols": ["Intercept"]}, "y ~ 0 + x + z"),
    ],
)
def test_the_formula_is_the_one_that_statsmodels_fits(data, typed, options, read):
    assert name_candidates(smf.ols(typed, data, **options))["m1"].formula == read


def test_a_result_that_was_saved_is_the_same_candidate(data):
    result = smf.ols("y ~ C(g) + z", data).fit()
    assert name_candidates(pickle.loads(pickle.dumps(result))) == name_candidates(result)


def without_data(result):
    result.remove_data()
    return result


class OwnLog(links.Log):
    pass


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda d: smf.wls("y ~ x", d, weights=d.x), "has weights.*option 'weights'"),
        (lambda d: smf.glm("y ~ x", d, var_weights=d.x), "var_weights.*option 'weights'"),
        (lambda d: smf.glm("y ~ x", d, freq_weights=d.n), "freq_weights.*option 'frequency'"),
        (lambda d: smf.glm("y ~ x", d, offset=d.x), r"an offset.*offset\(column\)"),
        (lambda d: smf.logit("event ~ x", d, offset=d.x), "an offset"),
        (lambda d: smf.poisson("count ~ x", d, exposure=d.n), r"an exposure.*offset\(log\(column\)\)"),
        (lambda d: sm.OLS(d.y, d.x).fit(), "not made from a formula"),
        (lambda d: smf.ols("y ~ x + C(g)", d, drop_cols=["C(g)[T.1]"]), "drops some columns"),
        (lambda d: without_data(smf.ols("y ~ x", d).fit()), "data removed"),
        (lambda d: smf.mixedlm("y ~ x", d, groups=d.g), "kind MixedLM.*'group'"),
        (lambda d: smf.gee("y ~ x", "g", d).fit(), "kind GEE"),
        (lambda d: smf.rlm("y ~ x", d), "kind RLM"),
        (lambda d: smf.quantreg("y ~ x", d), "kind QuantReg"),
        (lambda d: smf.gls("y ~ x", d), "kind GLS"),
        (lambda d: smf.mnlogit("g ~ x", d), "kind MNLogit"),
        (lambda d: smf.ols("y ~ x", d).fit_regularized(alpha=0.1), "penalty.*sr.Lasso"),
        (lambda d: smf.ols("y ~ x", d).fit_regularized(alpha=0.1, refit=True), "penalty"),
        (lambda d: smf.logit("event ~ x", d).fit_regularized(alpha=1), "penalty"),
        (lambda d: smf.glm("y ~ x + g", d).fit_constrained("g = 1"), "constraints"),
        (lambda d: smf.ols("y ~ x", d).fit(cov_type="HC3"), "cov_type='HC3'.*its .model"),
        (lambda d: smf.glm("count ~ x", d, family=Poisson()).fit(scale="X2"), "free scale"),
        (lambda d: smf.glm("y ~ x", d, family=sm.families.InverseGaussian()), "family 'inversegaussian'"),
        (lambda d: smf.glm("event ~ x", d, family=Binomial(links.Cauchy())), "link 'cauchy'"),
        (lambda d: smf.glm("count ~ x", d, family=Poisson(OwnLog())), "link 'custom ownlog'"),
        (lambda d: smf.glm("count ~ x", d, family=Poisson(links.Identity())), "no identity link"),
        (lambda d: smf.glm("count ~ x", d, family=sm.families.NegativeBinomial()), "alpha.*family='negbin'"),
        (lambda d: smf.negativebinomial("count ~ x", d, loglike_method="nb1"), "variance 'nb1'"),
        (lambda d: smf.glm("answer ~ x", d, family=Binomial()), r"first level, answer\[no\].*'event'"),
        (lambda d: smf.glm("flag ~ x", d, family=Binomial()), r"first level, flag\[False\]"),
        (lambda d: smf.glm("I(0.2 + event / 2) ~ x", d, family=Binomial()), "other than 0 and 1"),
        (lambda d: smf.glm("won + n ~ x", d), "2 columns"),
        (lambda d: smf.ols("y ~ x", d, subset=d.g > 0), "made from 100 rows, and the table has 150"),
    ],
)
def test_what_would_be_lost_is_refused(data, make, message):
    entry = make(data)
    for run in (sr.compare, sr.defend):
        with pytest.raises(sr.StudyError, match=message):
            run(data, entry, **QUICK)


def test_a_fixed_tweedie_power_is_not_lost(data, monkeypatch):
    monkeypatch.setattr("selreport.study.from_statsmodels.FamilyName", Literal["tweedie"])
    with pytest.raises(sr.StudyError, match=r"var_power.*family='tweedie', and the option 'power'"):
        name_candidates(smf.glm("y ~ x", data, family=sm.families.Tweedie(var_power=1.5)))


def test_statsmodels_is_not_imported_to_find_out():
    script = "import sys, selreport.study as s; s.name_candidates([{'formula': 'y~x'}]); print(*sys.modules)"
    assert "statsmodels" not in subprocess.check_output([sys.executable, "-c", script], text=True).split()
