"""statsmodels as the independent fit, and as what `.to_statsmodels()` returns."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from statsmodels.stats import diagnostic

import selreport as sr
from selreport.models.glm import independent
from selreport.models.penalty import fitted


@pytest.mark.parametrize(
    "options", [{}, {"weights": "w"}, {"group": "fold"}, {"time": "fold"}, {"sampling_weights": "w"}]
)
@pytest.mark.parametrize(
    ("formula", "family"),
    [("y ~ x + g", "gaussian"), ("y ~ x + offset(z)", "gaussian"), ("count ~ x", "negbin")],
)
def test_the_result_has_the_reports_intervals(formula, family, options, simulated):
    found = sr.compare(simulated, [formula], family=family, **options)
    result, ours = found.to_statsmodels(), found.coefficients
    assert_allclose(result.bse, ours.std_error, rtol=1e-6)
    assert_allclose(result.pvalues, ours.p_value, rtol=1e-3, atol=1e-12)
    assert_allclose(result.conf_int(), ours[["low", "high"]], rtol=1e-5, atol=1e-7)
    assert formula.split()[0] in result.summary().as_text()


def test_a_linear_result_equals_statsmodels_own(simulated):
    ours = sr.compare(simulated, ["y ~ x + g + twice"]).to_statsmodels()
    theirs = smf.ols("y ~ x + g", simulated).fit()
    assert_allclose([ours.rsquared, ours.fvalue, ours.llf], [theirs.rsquared, theirs.fvalue, theirs.llf])
    assert_allclose(ours.bse[theirs.bse.index], theirs.bse)


@pytest.mark.parametrize("response", ["y", "answer"])
def test_large_units_cost_the_result_no_column(response, simulated):
    found = sr.compare(simulated.assign(x=simulated.x * 1e6 + 1e7), [f"{response} ~ x + I(x^2)"])
    result = found.to_statsmodels()
    assert_allclose(result.params, found.coefficients.estimate, rtol=1e-5)
    assert (result.df_model, result.df_resid) == (2, len(simulated) - 3)


def test_a_defense_passes_on_its_robust_errors(line, tmp_path):
    data = line().eval("y = y + (y - 2 * a + b) * 2 * (a > 0)")
    defense = sr.defend(data, ["y ~ a + b"])
    assert defense.record.model.errors == "robust"
    assert_allclose(defense.to_statsmodels().bse, smf.ols("y ~ a + b", data).fit(cov_type="HC3").bse)
    with pytest.raises(sr.SelreportError, match="holds no rows"):
        sr.load(defense.save(tmp_path / "results.json")).to_statsmodels()


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("kind", [sr.Lasso, sr.Ridge, sr.ElasticNet])
@pytest.mark.parametrize(
    ("response", "family"), [("y", "gaussian"), ("answer", "binomial"), ("count", "poisson")]
)
def test_statsmodels_confirms_a_penalty_and_would_catch_another(response, family, kind, weights, simulated):
    if (family, weights) == ("binomial", "w"):
        simulated["w"] = 1 + simulated.index % 2
    spec = kind(f"{response} ~ x + z + g + offset(z / 9)", penalties=[0.03], family=family)
    model = sr.compare(simulated, [spec], weights=weights).parts.results.model(0)
    assert model.independent_gap() < 1e-5
    with pytest.raises(sr.SelreportError, match="statsmodels fits"):
        replace(model, step=replace(model.step, penalty=0.06)).independent_gap()


def test_statsmodels_would_catch_a_wrong_theta(simulated):
    model = sr.compare(simulated, ["count ~ x"], family="negbin").parts.results.model(0)
    assert model.independent_gap() < 1e-6
    wrong = model.outcome.in_family(model.family.with_shape(2 * model.family.shape))
    with pytest.raises(sr.SelreportError, match="statsmodels fits"):
        replace(model, outcome=wrong).independent_gap()


def test_the_report_says_why_there_was_no_independent_fit(line, monkeypatch, tmp_path):
    def page(model):
        return (
            sr.defend(line(60), [model], repeats=1, subsamples=20).save(tmp_path / "report.html").read_text()
        )

    monkeypatch.setattr(fitted, "MOST_INDEPENDENT_COLUMNS", 2)
    assert "None: the model is too large for statsmodels" in page(sr.Lasso("y ~ a + b", penalties=[0.1]))
    monkeypatch.setattr(independent, "_fit", lambda fit: fit.eta * 2)
    assert "None: statsmodels did not reach as good a fit" in page("y ~ a + b")


def test_the_classical_tests_equal_statsmodels_on_the_whole_design(rng):
    data = pd.DataFrame({"x": rng.lognormal(size=200), "g": rng.choice(list("abcd"), 200)})
    data["y"] = np.sqrt(data.x) + rng.normal(size=200) * data.x
    ours, theirs = sr.defend(data, ["y ~ x * g"]).statistics, smf.ols("y ~ x * g", data).fit()
    reset = diagnostic.linear_reset(theirs, 3, use_f=True)
    assert_allclose([ours["reset"], ours["reset_p"]], [reset.fvalue, reset.pvalue], rtol=1e-6)
    pagan = diagnostic.het_breuschpagan(theirs.resid, theirs.model.exog)[:2]
    assert_allclose([ours["breusch_pagan"], ours["breusch_pagan_p"]], pagan, rtol=1e-6)
