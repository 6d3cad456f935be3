"""is.na, addNA, lump, bin and woe, from the formula to the report. All data are simulated."""

import html
import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.special import expit
from scipy.stats import chi2
from sklearn.isotonic import IsotonicRegression

import selreport as sr
from selreport.core import Resamples
from selreport.report.documents import _write_html
from selreport.validation.workers import numerics

QUICK = {"folds": 3, "repeats": 1, "subsamples": 20}
BRIEF = {"folds": 2, "repeats": 1}


def simulated(rows=400, seed=1):
    rng = np.random.default_rng(seed)
    x, z, n = rng.normal(size=rows), rng.lognormal(size=rows), rng.poisson(0.7, rows)
    g = rng.choice(list("abcdefgh"), rows, p=[0.3, 0.25, 0.2, 0.1, 0.06, 0.05, 0.03, 0.01])
    no_x, no_h = rng.random((2, rows)) < 0.15
    eta = np.where(no_x, 1, x) - np.log(z) / 2 + (g == "b") - 0.5
    data = pd.DataFrame({"x": np.where(no_x, np.nan, x), "z": z, "n": n, "g": g})
    return data.assign(
        h=pd.Series(rng.choice(list("pq"), rows)).mask(no_h),
        y=1 * (rng.logistic(size=rows) < 1.5 * eta),
        amount=eta + rng.normal(size=rows),
        w=rng.uniform(1, 4, rows),
    )


@pytest.fixture(scope="module")
def data():
    return simulated()


def learner_of(data, candidate, **options):
    return sr.compare(data, [candidate], **BRIEF, **options).parts.results.learner(0)


def learned(data, formula, **options):
    (state,) = learner_of(data, formula, **options).design.blueprint.learned.values()
    return state


def refitted(learner, train):
    with numerics():
        (run,) = learner.refit(Resamples(train[None], ~train[None]))
    return run


def test_gaps_that_are_handled_cost_no_rows(data):
    fit = sr.compare(data, ["amount ~ ifelse(is.na(x), 0, x) + is.na(x) + addNA(h)"], **BRIEF)
    filled = data.assign(gap=data.x.isna(), x=data.x.fillna(0), h=data.h.fillna("none"))
    assert fit.evidence.n.iloc[0] == len(data)
    assert_allclose(fit.predict(data), smf.ols("amount ~ x + gap + h", filled).fit().fittedvalues)


@pytest.mark.parametrize(
    "terms", ["x + is.na(x)", "I(is.na(x) + x)", "ifelse(is.na(x), 0, scale(x))", "bin(x) + log(x + 9)"]
)
def test_a_gap_that_leaves_a_term_without_a_value_costs_its_row(data, terms):
    fit = sr.compare(data, [f"amount ~ {terms}"], **BRIEF)
    assert fit.evidence.n.iloc[0] == data.x.notna().sum()
    assert [one.reason for one in fit.parts.data.excluded] == ["x is missing"]
    assert fit.predict(data).isna().equals(data.x.isna())


def test_whether_a_value_is_missing_can_be_the_response(data):
    fit = sr.compare(data, ["is.na(x) ~ 1"], **BRIEF)
    assert_allclose(fit.predict(data), data.x.isna().mean())


def test_a_rival_that_needs_the_column_costs_every_candidate_those_rows(data):
    assert set(sr.compare(data, ["y ~ bin(x)", "y ~ x"], **BRIEF).evidence.n) == {data.x.notna().sum()}


def test_bins_are_pandas_quantile_bins_and_ties_leave_as_many(data):
    cuts = learned(data, "amount ~ bin(z, 4)")["cuts"]
    assert (np.searchsorted(cuts, data.z) == pd.qcut(data.z, 4, labels=False)).all()
    assert learned(data, "amount ~ bin(n, 4)")["cuts"] == [0, 1, 2]


def test_lump_keeps_common_levels_and_places_new_ones(data):
    sizes = data.g.value_counts()
    assert learned(data, "y ~ lump(g)")["levels"] == sorted(sizes.index[sizes >= 20])
    new = pd.DataFrame({"g": ["unseen", "h", sizes.index[0], None]})
    merged, whole = (
        sr.compare(data, [f"amount ~ lump(g, {option})"], **BRIEF).predict(new)
        for option in ("n = 3", "min = 1")
    )
    assert merged[0] == merged[1] == pytest.approx(data.amount[~data.g.isin(sizes.index[:3])].mean())
    assert whole[0] == whole[2]
    assert np.isnan(merged[3])


@pytest.mark.parametrize("weighted", [False, True])
def test_weights_of_evidence_are_the_textbook_ones(data, weighted):
    state = learned(data, "y ~ woe(x, 4)", **({"sampling_weights": "w"} if weighted else {}))
    bins = np.where(data.x.isna(), 4, np.searchsorted(state["cuts"], data.x))
    shares = pd.crosstab(bins, data.y, data.w**weighted, aggfunc="sum", normalize="columns")
    assert_allclose(state["weights"], np.log(shares[1] / shares[0]))
    assert state["trials"] == np.bincount(bins).tolist()


def test_trials_and_frequencies_give_the_weights_of_their_rows(data):
    cells = data.groupby("g").y.agg(s="sum", t="size").reset_index()
    counted = data.groupby(["g", "y"]).size().rename("f").reset_index()
    weights = learned(data, "y ~ woe(g)")["weights"]
    assert_allclose(learned(cells, "cbind(s, t - s) ~ woe(g)")["weights"], weights)
    assert_allclose(learned(counted, "y ~ woe(g)", frequency="f")["weights"], weights)


@pytest.mark.parametrize("seed", range(3))
def test_monotone_weights_are_the_isotonic_fit_to_the_bins(seed):
    data = simulated(seed=seed)
    bins = np.searchsorted(learned(data, "y ~ woe(z)")["cuts"], data.z)
    fitted = sr.compare(data, ["y ~ woe(z, monotone = TRUE)"], **BRIEF).predict(data)
    assert_allclose(fitted, IsotonicRegression(increasing=False).fit_transform(bins, data.y * 1.0), atol=1e-6)


def test_a_small_bin_without_a_rare_event_is_finite_and_not_risky():
    data = pd.DataFrame({"g": ["a"] * 25 + ["b"] * 500 + ["c"] * 500, "y": 0})
    data.loc[[*range(30, 34), *range(600, 606)], "y"] = 1
    assert -1 < learned(data, "y ~ woe(g)")["weights"][0] < 0


def test_what_was_never_seen_has_a_stated_value(data):
    whole = data.dropna()
    new = pd.DataFrame({"x": [np.nan], "g": ["unseen"], "h": [np.nan]})
    fit = sr.compare(whole, ["y ~ woe(x) + woe(g, min = 1) + woe(h)"], **BRIEF)
    assert fit.predict(new)[0] == pytest.approx(expit(fit.coefficients.estimate["Intercept"]))
    for terms in ("bin(x)", "addNA(h)", "is.na(x) + g"):
        assert sr.compare(whole, [f"y ~ {terms}"], **BRIEF).predict(new.assign(g="a")).isna().all()


TERMS = "woe(x, monotone = TRUE) + woe(g) + bin(z, 3) + addNA(h)"
KINDS = {
    "formula": f"y ~ {TERMS}",
    "merged levels": "amount ~ relevel(lump(g), 'b') + C(bin(n, 4), Sum) + bin(x):z",
    "commonest levels": "amount ~ 0 + lump(g, n = 5) + lump(addNA(h), min = 55)",
    "product": "y ~ woe(x) * scale(woe(z))",
    "exhaustive": sr.Search(f"y ~ {TERMS}"),
    "forward": sr.Search(f"y ~ {TERMS}", method="forward"),
    "lasso": sr.Lasso(f"y ~ {TERMS}", penalties=[0.05, 0.01]),
    "ridge": sr.Ridge("amount ~ lump(g) + bin(x)", penalties=[0.1]),
}


@pytest.mark.parametrize("kind", KINDS)
def test_fast_refits_equal_fresh_fits(data, kind):
    train = np.random.default_rng(2).random(len(data)) < 0.7
    run = refitted(learner_of(data, KINDS[kind]), train)
    assert not any(run.remarks.values())
    for step, name in enumerate(sr.compare(data[train], [KINDS[kind]], **BRIEF).evidence.index):
        fresh = sr.compare(data[train], [KINDS[kind]], choose=name, reason="To test.", **BRIEF)
        assert_allclose(run.predicted[step], fresh.predict(data[~train]), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("kind", ["formula", "product", "exhaustive", "lasso"])
def test_a_held_out_outcome_changes_no_prediction(data, kind):
    train = np.arange(len(data)) % 4 > 0
    flipped = data.assign(y=data.y.where(train, 1 - data.y))
    one, other = (refitted(learner_of(table, KINDS[kind]), train).predicted for table in (data, flipped))
    assert_allclose(one, other, atol=1e-5)


def test_k_and_the_p_value_count_every_bin(data):
    formulas = {
        "weighed": "y ~ woe(x, 6)",
        "binned": "y ~ bin(x, 6)",
        "monotone": "y ~ woe(x, 6, monotone = TRUE)",
    }
    paths = {"search": sr.Search("y ~ woe(x, 6)"), "lasso": sr.Lasso("y ~ woe(x, 6)", penalties=[0.01])}
    fit = sr.compare(data, formulas | paths, choose="weighed", reason="To test.", **BRIEF)
    assert_allclose(fit.evidence.k, 7)
    assert fit.evidence.bic["weighed"] == pytest.approx(fit.evidence.bic["binned"])
    for validation in fit.parts.results.validations.values():
        assert_allclose(validation.k, 7)
    row = fit.coefficients.iloc[1]
    assert np.isnan(row[["std_error", "low", "high"]].to_numpy(float)).all()
    column = fit.parts.results.learner(0).design.column(1)
    naive = smf.logit("y ~ column", data.assign(column=column)).fit(disp=False).tvalues["column"]
    assert row.p_value == pytest.approx(chi2.sf(naive**2, 6), rel=1e-4)


@pytest.mark.parametrize("method", ["exhaustive", "forward", "backward"])
def test_a_search_is_not_won_by_the_number_of_levels(method):
    rng = np.random.default_rng(3)
    data = pd.DataFrame(
        {"x": rng.normal(size=600), "z": rng.normal(size=600), "g": rng.integers(40, size=600)}
    )
    data["y"] = 1 * (rng.logistic(size=600) < 0.3 * data.x)
    search = sr.Search("y ~ z + x + woe(factor(g), min = 1)", method=method)
    assert learner_of(data, search).steps[0].variables == ("x",)


@pytest.mark.parametrize("goal", ["prediction", "explanation"])
def test_weights_of_evidence_on_noise_are_not_defensible(goal):
    rng = np.random.default_rng(4)
    data = pd.DataFrame({f"g{number}": rng.integers(25, size=500) for number in range(10)})
    formula = "y ~ " + " + ".join(f"woe(factor({name}), min = 1)" for name in data)
    defense = sr.defend(data.assign(y=rng.integers(2, size=500)), [formula], goal=goal, **QUICK)
    assert (defense.verdict, defense.checks.status["baseline"]) == ("not defensible", "fail")
    assert (
        "percentage points" not in re.search('id="summary">(.*?)id="summary-end', page_of(defense), re.S)[1]
    )


def page_of(defense):
    return html.unescape(_write_html(defense.record, {}))


@pytest.fixture(scope="module")
def scorecard(data):
    formula = "y ~ woe(x) + woe(g) + bin(z, 3) + lump(n) + addNA(h)"
    return sr.defend(data, [formula], test_size=80, **QUICK)


def test_the_findings_describe_gaps(scorecard):
    record, effects = scorecard.record, scorecard.effects.set_index("variable")
    sample = pd.DataFrame(scorecard._summary.validator.sample.columns)
    low = sample.x.quantile(0.25)
    gap = scorecard.predict(sample.assign(x=np.nan)).mean() - scorecard.predict(sample.assign(x=low)).mean()
    assert effects.contrast["x"].iloc[1].startswith("(missing) vs")
    assert effects.estimate["x"].iloc[1] == pytest.approx(gap)
    assert effects.contrast["h"].tolist() == ["q vs p", "(missing) vs p"]
    assert effects.contrast["g"].iloc[-1] == "(other) vs a"
    assert set(effects.index[effects.low.isna()]) == {"x", "g"}
    assert {one.term.split("(")[0] for one in record.stability.coefficients} == {"bin", "addNA"}
    limits, described = record.limits.variables[0], record.description.variables[0]
    assert (limits.low, limits.gaps) == (sample.x.min(), sample.x.isna().sum())
    assert described.lines[0].cells[0][0] == pytest.approx(sample.x.mean(), abs=0.006)
    assert (record.data.excluded, scorecard.checks.status["excluded-rows"]) == ([], "pass")
    with pytest.raises(sr.SelreportError, match="no confidence interval"):
        scorecard.predict(sample, interval="confidence")
    with pytest.warns(UserWarning, match="as given"):
        scorecard.to_statsmodels()


def test_a_gap_in_dates_with_a_zone_has_its_effect(data):
    days = pd.Series(pd.date_range("2015-01-01", periods=len(data), freq="7D", tz="UTC")).mask(data.x.isna())
    formula = "amount ~ ifelse(is.na(day), 2000, year(day))"
    defense = sr.defend(data.assign(day=days), [formula], **QUICK)
    years = 2000 - int(defense.effects.contrast[1].removeprefix("(missing) vs ")[:4])
    assert defense.effects.estimate[1] == pytest.approx(years * defense.coefficients.estimate.iloc[1])


def test_the_record_predicts_as_the_sealed_test_did_and_verifies(scorecard, data, tmp_path):
    path = scorecard.save(tmp_path / "results.json")
    predicted = sr.load(path).predict(data.loc[scorecard._summary.sealed.sample.rows])
    assert_allclose(predicted, scorecard.test_predictions.predicted, rtol=1e-5)
    assert sr.verify(path, data).ok


def test_the_model_can_be_rebuilt_from_the_page(scorecard):
    page, new = page_of(scorecard).replace("−", "-"), simulated(100, 9)
    new.loc[:3, ["g", "n"]] = ["unseen", 40]
    coefficients, weights = re.search(
        'id="equation"(.*?)id="weights-of-evidence"(.*?)</table>', page, re.S
    ).groups()
    kept = re.findall("“(.*?)”", re.search(r"lump\(n\) keeps (.*?);", coefficients)[1])

    def holds(values, name):
        if ends := re.fullmatch(r"\((.*),(.*)[\])]", name):
            return (float(ends[1]) < values) & (values <= float(ends[2]))
        return values.isna() if name == "(missing)" else values.astype(str) == name

    columns = {"Intercept": 1}
    for body in weights.split("<tbody>")[1:]:
        term, name = re.search(r"<b>(woe\((.)\))", body).groups()
        lines = dict(re.findall(r'"name">(.*?)</td>.*?\n *<td class="n">(?:\* )?(.*?)<', body))
        columns[term] = np.full(len(new), float(lines.pop("(other)", 0)))
        for level, weight in lines.items():
            columns[term][holds(new[name], level)] = float(weight)
    eta = 0
    for term, estimate in re.findall('"name">(.*?)</td><td class="n">(.*?)</td>', coefficients):
        if term not in columns:
            name, level = re.fullmatch(r"\w+\((.).*\) = (.*)", term).groups()
            columns[term] = ~new.n.astype(str).isin(kept) if level == "(other)" else holds(new[name], level)
        eta = eta + float(estimate) * columns[term]
    assert_allclose(expit(eta), scorecard.predict(new), atol=1e-5)


def test_bins_pass_unless_they_hide_much_and_the_remedy_is_more_of_them():
    rng = np.random.default_rng(6)
    x = rng.normal(size=2_000)
    data = pd.DataFrame(
        {"x": x, "line": x + rng.normal(size=2_000), "y": 1 * (rng.logistic(size=2_000) < x**2 + x - 1)}
    )
    assert sr.defend(data, ["line ~ bin(x)"], **QUICK).checks.status["nonlinearity"] in (
        "pass",
        "not assessed",
    )
    for formula, remedy in (
        ("line ~ bin(x, 2)", "bin(x, bins = 10)"),
        ("y ~ woe(x, monotone = TRUE)", "woe(x, bins = 20)"),
    ):
        check = sr.defend(data, [formula], **QUICK).checks.loc["nonlinearity"]
        assert check.status in ("caution", "fail")
        assert remedy in check.remedy


def test_the_challenger_curves_a_filled_variable_and_a_telling_gap_is_a_leak(data):
    bent = data.assign(amount=data.amount + data.x.fillna(0) ** 2)
    defense = sr.defend(bent, ["amount ~ ifelse(is.na(x), 0, x) + is.na(x)"], **QUICK)
    assert "ns(ifelse(is.na(x), 0, x), 3)" in defense.record.performance.challenger.formula
    assert "I(ifelse(is.na(x), 0, x)^2)" in defense.suggestion
    named = sr.defend(data.assign(id=data.index.map("u{}".format)), ["y ~ woe(x) + woe(id)"], **QUICK)
    assert named.checks.status["leakage"] == "pass"  # levels of one row each are merged, and foretell nothing
    leaky = data.assign(z=data.z.mask(data.y == 1))
    assert sr.defend(leaky, ["y ~ bin(z)"], **QUICK).checks.status["leakage"] == "fail"


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("amount ~ woe(x)", {}, "need a binomial model"),
        ("y ~ woe(g, monotone = TRUE)", {}, "monotone is for numbers"),
        ("y ~ bin(g)", {}, "use lump"),
        ("y ~ bin(x, 1)", {}, "bins must be a whole number"),
        ("y ~ woe(bin(x))", {}, "itself learned"),
        ("y ~ addNA(lump(g))", {}, "outermost"),
        ("y ~ z + offset(woe(x))", {}, "known in advance"),
        ("y ~ woe(x)", {"exposure": "x"}, "no valid interval"),
    ],
)
def test_refusals(data, formula, options, message):
    with pytest.raises(sr.SelreportError, match=message):
        sr.compare(data, [formula], **BRIEF, **options)
