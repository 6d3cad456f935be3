"""Searches, repairs and the checks of form and influence for joint families, on simulated rows."""

import json
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import selreport as sr
from selreport.checks.fitness.baseline import _likelihood_ratio
from selreport.checks.inputs import CheckInputs
from selreport.checks.registry import registry
from selreport.checks.repair import smallest_repair
from selreport.core import Resamples
from selreport.findings.classical import classical_statistics
from selreport.validation.workers import numerics

FAMILIES = ("cox", "ordinal", "multinomial", "zip", "zinb")
each_family = pytest.mark.parametrize("family", FAMILIES)


@pytest.fixture(autouse=True)
def as_in_a_study():
    with numerics():
        yield


def simulate(family, rows=200, extra=lambda d: 0, second=lambda d: 0):
    """`second` adds to the zeros' predictor, or the reference class's."""
    rng = np.random.default_rng(4)
    data = pd.DataFrame(rng.normal(size=(rows, 3)), columns=[*"xzu"]).assign(g=rng.choice([*"abc"], rows))
    signal = (data.x - 0.5 * data.z + 0.4 * (data.g == "b") + extra(data)).to_numpy()
    if family == "cox":
        lived, seen = rng.exponential(np.exp(-signal)), rng.uniform(0, 4, rows)
        return data.assign(time=np.minimum(lived, seen), y=lived <= seen)
    if family == "ordinal":
        return data.assign(y=np.digitize(1.5 * signal + rng.logistic(size=rows), [-1, 1]))
    if family == "multinomial":
        odds = np.c_[second(data) + 0 * signal, 1.5 * signal, data.z]
        return data.assign(y=np.array([*"pqr"])[(odds + rng.gumbel(size=odds.shape)).argmax(axis=1)])
    mean = np.exp(1.5 + signal / 2) * (1 if family == "zip" else rng.gamma(4, 1 / 4, rows))
    return data.assign(y=rng.poisson(mean) * (rng.random(rows) > special.expit(data.z - 1 + second(data))))


def formula(family, terms):
    return f"{'Surv(time, y)' if family == 'cox' else 'y'} ~ {terms}{' | z' * family.startswith('zi')}"


def inputs_of(data, family, *models, **options):
    summary = sr.compare(data, models, family=family, folds=3, repeats=1, **options).parts
    return CheckInputs(summary, summary.index, {})


def run(code, inputs):
    return registry()[code].run(inputs)


@pytest.mark.parametrize(
    ("family", "method"),
    [
        *zip(FAMILIES, ["forward", "backward", "exhaustive", "backward", "forward"], strict=True),
    ],
)
def test_a_search_equals_brute_force_on_each_training_set(family, method):
    data, terms = simulate(family, 120), ["z", "u", "g", "u:g"]
    search = sr.Search(formula(family, "x + z + u * g"), method=method, force="x", max_terms=4)
    learner = inputs_of(data, family, search).results.learner(0)
    train = np.arange(120) % 3 != 0
    rest = inputs_of(data[train], family, formula(family, "x + z + u + g"))
    subsets = [
        frozenset(one)
        for size in range(5)
        for one in combinations(terms, size)
        if "u:g" not in one or {*"ug"} < {*one}
    ]
    fits = {
        one: rest.validator.fit_other(formula(family, " + ".join(["x", *sorted(one)])), rest.model).step
        for one in subsets
    }
    path = [subsets[-1 if method == "backward" else 0]]
    for size in range(3, -1, -1) if method == "backward" else range(1, 4):
        offered = [
            one
            for one in subsets
            if len(one) == size and (method == "exhaustive" or len(one ^ path[-1]) == 1)
        ]
        path.append(min(offered, key=lambda one: fits[one].k - fits[one].loglik))
    (refits,) = learner.refit(Resamples.to_fit(train[None]), likelihood=True)
    assert [step.label for step in learner.steps] == [*"1234"]
    assert_allclose(refits.loglik[:, 0], [fits[one].loglik for one in sorted(path, key=len)[:4]], rtol=1e-6)


def test_a_search_keeps_the_strata_and_what_cannot_be_done_is_refused():
    data = simulate("cox", 80)
    found = inputs_of(data, "cox", sr.Search("Surv(time, y) ~ u + x + strata(g)")).results.learner(0)
    assert found.steps[0].formula == "Surv(time, y) ~ x + strata(g)"
    wide = data.assign(**{f"v{power}": np.sin(power * data.u) for power in range(1, 6)})
    for candidate in (sr.Search("Surv(time, y) ~ ."), sr.Lasso("Surv(time, y) ~ x + z")):
        with pytest.raises(sr.SelreportError, match="method='forward'"):
            sr.compare(wide, [candidate])


@each_family
def test_a_missed_interaction_is_sized_by_a_refit_and_repaired(family):
    inputs = inputs_of(simulate(family, 300, lambda d: 1.2 * d.x * d.z), family, formula(family, "x + z"))
    found = inputs.findings["nonlinearity"] = run("nonlinearity", inputs)
    assert (found.status, found.facts["add"]["of"]) == ("fail", ["x", "z"])
    mended = inputs.validator.fit_other(formula(family, "x * z"), inputs.model)
    drop = 2 * (mended.step.loglik - inputs.model.step.loglik) - (family == "multinomial")
    assert found.facts["share"] == pytest.approx(drop / inputs.residuals.deviances.sum(), rel=1e-5)
    repair = smallest_repair(inputs.summary, inputs, inputs.findings)
    assert repair.formula == formula(family, "x + z + x:z")


@pytest.mark.parametrize("family", ["zip", "multinomial"])
def test_a_curve_is_found_in_the_zeros_and_in_the_reference_class(family):
    data = simulate(family, 500, second=lambda d: 1.5 * (1 - d.z**2))
    inputs = inputs_of(data, family, formula(family, "x + z + g"))
    found = run("nonlinearity", inputs)
    assert (found.status, found.facts["add"]["after_bar"]) == ("fail", family == "zip")
    if family == "zip":
        assert smallest_repair(inputs.summary, inputs, {"nonlinearity": found}).reason == "after the bar"


@each_family
def test_a_gross_row_has_the_influence_that_deleting_it_shows(family):
    data, text = simulate(family), formula(family, "x + z")
    assert run("influence", inputs_of(data, family, text)).status == "pass"
    row = (
        data.y / data.time if family == "cox" else data.y == "q" if family == "multinomial" else data.y
    ).idxmax()
    data.loc[row, "x"] = -30
    inputs, without = inputs_of(data, family, text), inputs_of(data.drop(row), family, text)
    found, errors = run("influence", inputs), inputs.model.uncertainty(inputs.sample)
    assert (found.status, inputs.residuals.cooks.argmax()) == ("fail", row)
    if family in ("multinomial", "zip"):  # whose coefficients are all that they estimate
        move = np.linalg.solve(errors.transform, inputs.coefficients - without.coefficients)
        assert inputs.residuals.cooks[row] == pytest.approx(move @ move / len(move), rel=1e-4)
    if family in ("ordinal", "multinomial"):
        fall = inputs.model.step.deviance - without.model.step.deviance
        assert found.facts["studentised"] ** 2 == pytest.approx(fall, rel=1e-5)


def test_cox_influence_and_inflation_agree_with_r():
    r = json.loads((Path(__file__).parents[1] / "reference" / "joint_influence.json").read_text())
    rows = pd.DataFrame(r["rows"])
    inputs = inputs_of(rows, "cox", "Surv(time, status) ~ x + z + w + strata(g)")
    model, own = inputs.model, inputs.residuals
    errors = model.uncertainty(inputs.sample)
    # R's dfbeta is one Newton step; these also allow for the row's leverage, or refit.
    moves = [model.pulls(loadings) * own.one_minus_leverage for loadings in errors.transform[:3]]
    assert_allclose(moves, r["dfbeta"], atol=1e-6)
    stepped = np.argsort(rows.cooks / own.one_minus_leverage**2)[:-3]
    assert_allclose((own.cooks * own.one_minus_leverage**2)[stepped], rows.cooks[stepped], atol=1e-7)
    assert_allclose(list(classical_statistics(model, inputs.sample)["gvif"].values()), r["vif"], rtol=1e-5)


@pytest.mark.parametrize("family", ["zip", "cox"])
def test_outliers_that_decide_the_choice_fail(family):
    data = simulate(family, 300)
    if family == "cox":  # the one who should have died first outlives all, and hides the effect of x
        data.loc[7, ["x", "time", "y"]] = 60, 5, False
    else:
        data.loc[[7, 8], ["u", "y"]] = 6, 500
    models = [
        formula(family, terms) for terms in (["z", "z + x"] if family == "cox" else ["x + z", "x + z + u"])
    ]
    found = run("few-rows", inputs_of(data, family, *models, goal="explanation"))
    assert (found.status, found.effect) == ("fail", 1 if family == "cox" else 2)


@each_family
def test_stability_names_every_coefficient_as_the_table_does(family):
    inputs = inputs_of(simulate(family), family, formula(family, "x + g"))
    spreads = run("coefficient-stability", inputs).facts["spreads"]
    rows = inputs.model.record(inputs.designs, None).coefficients
    assert {one.term: one.estimate for one in spreads} == {
        one.term: one.estimate for one in rows if one.readable
    }
    assert all(one.fold_low - one.fold_sd < one.estimate < one.fold_high + one.fold_sd for one in spreads)


def test_a_model_is_refitted_in_other_rows_and_in_another_family():
    data, text = simulate("zinb"), "y ~ x | z"
    model, rows = inputs_of(data, "zip", text).model, np.arange(150)
    other = inputs_of(data[:150], "zinb", text).model
    refitted = model.refitted(model.design.take(rows), model.outcome.take(rows)).in_family(other.family)
    assert_allclose(refitted.coefficients, other.coefficients, rtol=1e-6)


def test_collinearity_looks_after_the_bar_and_within_strata():
    data = simulate("zip").assign(twin=lambda d: d.z + d.u / 10)
    found = run("collinearity", inputs_of(data, "zip", "y ~ x + g | z + twin", goal="explanation"))
    assert sorted(found.facts["high"]) == ["twin", "z"]
    data = simulate("cox").assign(first=lambda d: (d.g == "a") * 1)
    facts = run("collinearity", inputs_of(data, "cox", "Surv(time, y) ~ x + first + strata(g)")).facts
    assert (facts["aliased"], facts["determined_by"]) == (["first"], ["strata(g)"])


@pytest.mark.parametrize(
    ("family", "text", "null", "df"),
    [
        ("cox", "Surv(time, y) ~ z + strata(g)", "Surv(time, y) ~ strata(g)", 1),
        ("multinomial", "y ~ z", "y ~ 1", 2),
        ("zinb", "y ~ z | u + offset(z)", "y ~ 1 | offset(z)", 2),
    ],
)
def test_the_likelihood_ratio_is_against_the_same_strata_and_offsets(family, text, null, df):
    inputs = inputs_of(simulate(family), family, text)
    model, own = inputs.model, inputs.residuals
    gain = 2 * (model.step.loglik - inputs.validator.fit_other(null, model).step.loglik) / own.overdispersion
    assert _likelihood_ratio(model, inputs.null, inputs.results, 0) == pytest.approx(stats.chi2.sf(gain, df))


def test_an_ordinary_row_of_rare_counts_is_judged_by_the_likelihood_that_it_displaces():
    data = simulate("zip", extra=lambda d: -5)
    inputs = inputs_of(data, "zip", "y ~ x | z")
    row = inputs.residuals.cooks.argmax()
    a, b, c, d = inputs_of(data.drop(row), "zip", "y ~ x | z").coefficients
    share = special.expit(c + d * data.z)
    moved = np.log(
        share * (data.y == 0) + (1 - share) * stats.poisson.pmf(data.y, np.exp(a + b * data.x))
    ).sum()
    assert inputs.residuals.cooks[row] == pytest.approx(2 * (inputs.model.step.loglik - moved) / 4, rel=1e-4)


def test_a_gross_row_that_statsmodels_rounds_away_does_not_stop_an_ordinal_report():
    data = simulate("ordinal", 1_000)
    data.loc[0, ["x", "y"]] = -60, 2
    assert inputs_of(data, "ordinal", "y ~ x + z").model.independent_gap() == "no such model"
