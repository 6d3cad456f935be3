"""Mixed models against lme4 (see reference/mixed.R), and their refits against fresh fits."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import selreport as sr
from selreport.core import Resamples
from selreport.validation.workers import numerics

REFERENCE = Path(__file__).parents[1] / "reference"
TABLE = pd.read_csv(REFERENCE / "mixed.csv")
TABLE["flat"] = TABLE.y - 0.4 * TABLE.groupby("trials").y.transform("mean")
LME4 = json.loads((REFERENCE / "mixed.json").read_text())["models"]


def compare(formula, data=TABLE, **options):
    options = {"predict_for": "known-groups", "folds": 2, "repeats": 1, "jobs": 1} | options
    return sr.compare(data, [formula], **options)


@pytest.mark.parametrize("theirs", LME4, ids=[one["formula"] for one in LME4])
def test_a_fit_equals_lme4s(theirs):
    found = compare(theirs["formula"], family=theirs["family"], weights=theirs["weights"])
    model, record = found.parts.results.model(0), found.parts.model
    # lme4 stops at about 1e-6 in the likelihood, which leaves about a thousandth of a standard error.
    assert -1e-6 < model.step.loglik - theirs["loglik"] < 1e-3
    assert model.step.k == theirs["k"]
    if record.link == "identity" and not theirs["weights"] and record.back_transform is None:
        matrix = model.design.matrix()  # our criterion is for orthonormal columns
        constant = np.linalg.slogdet(matrix.T @ matrix / (2 * np.pi))[1] / 2
        assert model.maximum.loglik - constant == pytest.approx(theirs["restricted"], abs=1e-4)
    errors = model.uncertainty(found.parts.validator.sample)
    each = np.eye(len(errors.columns))
    assert np.abs((model.coefficients - theirs["estimates"]) / theirs["errors"]).max() < 2e-3
    assert_allclose(errors.of(each), theirs["errors"], rtol=5e-3)
    if theirs["df"]:
        assert_allclose(errors.df_of(each), theirs["df"], rtol=5e-3)
    variances = np.concatenate([np.diag(one.covariance) for one in record.random])
    assert_allclose(np.sort(variances), theirs["variances"], atol=2e-3)
    assert (record.dispersion or 1) ** 0.5 == pytest.approx(theirs["sigma"], rel=1e-3)
    assert any(one.singular for one in record.random) == theirs["singular"]
    if record.link == "identity":
        assert_allclose(found.predict(TABLE[:8].assign(a=-1, h=-1)), theirs["unseen"], atol=2e-3)
    assert_allclose(model.family.link.apply(found.predict(TABLE[:8]).to_numpy()), theirs["seen"], atol=2e-3)


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ x + v + (x | a) + (1 | h)",
        "flat ~ x + (1 | trials)",  # singular in all the rows, but not in every part of them
        "event ~ x + v + (1 | a)",
        "count ~ x + offset(log(w)) + (1 | a/b)",
    ],
)
def test_refits_equal_fresh_fits_and_never_read_a_held_out_outcome(formula, rng):
    family = {"y": "gaussian", "f": "gaussian", "e": "binomial", "c": "poisson"}[formula[0]]
    train, name = rng.random((4, len(TABLE))) < 0.7, formula.split()[0]

    def refits(data, train):
        learner = compare(formula, data, family=family).parts.results.learner(0)
        with numerics():
            return learner, next(learner.refit(Resamples(train, ~train), likelihood=True))

    learner, run = refits(TABLE, train)
    assert ("trials" in formula) == any("singular" in note for note in learner.steps[0].notes)
    for kept, loglik in zip(train, run.loglik[0], strict=True):
        fresh = compare(formula, TABLE[kept], family=family).parts.results.step(0)
        assert loglik == pytest.approx(fresh.loglik, abs=1e-5)
    altered = TABLE.assign(**{name: np.where(train[0], TABLE[name], rng.permutation(TABLE[name]))})
    assert_allclose(refits(altered, train[:1])[1].predicted[0], run.predicted[0, run.owners == 0], rtol=1e-4)


def test_large_counts_with_a_large_variance_converge(rng):
    effects = rng.normal(size=20) * 4
    data = pd.DataFrame({"g": np.arange(200) // 10, "x": rng.normal(size=200)})
    data["y"] = rng.poisson(np.exp(6 + effects[data.g] + 0.3 * data.x))
    record = compare("y ~ x + (1 | g)", data, family="poisson").parts.model
    assert record.coefficients[1].estimate == pytest.approx(0.3, abs=0.01)
    assert record.random[0].covariance[0][0] == pytest.approx(effects.var(), rel=0.1)
    assert not record.unbounded


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("log(size) ~ x + (1 | a)", {}),
        ("log(size) ~ x + (x | a)", {"predict_for": "known-groups"}),
        ("sqrt(size) ~ x + (1 | a) + (1 | h)", {"group": "a"}),
        ("count ~ x + (1 | a) + (1 | h)", {"group": "a", "family": "poisson"}),
    ],
)
def test_the_sealed_test_scores_the_recorded_model(formula, options):
    from selreport.findings.sealed_test import score_sealed
    from selreport.validation.expected import expected_error

    plain = formula.split()[0].removeprefix("log").removeprefix("sqrt").strip("()") + " ~ 1"
    sealed = (TABLE.a > 27) | (TABLE.index % 4 == 0) if "predict_for" in options else TABLE.a > 24
    found = sr.compare(
        TABLE[~sealed],
        {"mixed": formula, "plain": plain},
        test_data=TABLE[sealed],
        choose="mixed",
        reason="planned",
        folds=3,
        repeats=1,
        jobs=1,
        **options,
    )
    parts = found.parts
    with numerics():
        expected = expected_error(parts.results, 0, parts.options, parts.validator.workers)
        test = score_sealed(parts.results, 0, parts.validator, parts.sealed, expected)
    assert_allclose(test.agreement.predicted, found.predict(TABLE[sealed]), rtol=1e-5)


@pytest.mark.parametrize(
    "formula", ["y ~ x + v + (x | a)", "y ~ x + (1 | a/b)", "y ~ x + (1 | a) + (x || h)"]
)
def test_statsmodels_holds_the_same_linear_model(formula):
    found = compare(formula)
    assert found.parts.results.model(0).independent_gap() < 1e-5
    theirs = found.to_statsmodels()
    assert_allclose(theirs.fe_params, found.coefficients.estimate, rtol=1e-4)
    assert_allclose(theirs.bse_fe, found.coefficients.std_error, rtol=1e-4)


def test_statsmodels_is_refused_a_model_that_it_lacks():
    found = compare("event ~ x + (1 | a)")
    assert found.parts.results.model(0).independent_gap() == "no such model"
    with pytest.raises(sr.SelreportError, match="Bayesian"):
        found.to_statsmodels()


def test_confidence_intervals_match_hendersons_equations():
    found = compare("y ~ x + v + (1 | a)")
    record, critical = found.parts.model, found._intervals.covariance.critical
    columns = np.column_stack([np.ones(len(TABLE)), TABLE.x, TABLE.v, pd.get_dummies(TABLE.a)])
    prior = np.diag([0, 0, 0, *[1 / record.random[0].covariance[0][0]] * TABLE.a.nunique()])
    inverse = np.linalg.inv(columns.T @ columns / record.dispersion + prior)
    for rows, used, slack in ((TABLE, columns, 0.08), (TABLE.assign(a=-1), columns[:, :3], 1e-6)):
        ends, width = found.predict(rows, interval="confidence"), used.shape[1]
        exact = np.sqrt(np.einsum("ij,jk,ik->i", used, inverse[:width, :width], used))
        assert_allclose((ends.high - ends.predicted) / critical, exact, rtol=slack)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_prediction_intervals_cover_known_and_new_groups(family, rng):
    data = pd.DataFrame({"g": np.arange(12_000) % 600, "x": rng.normal(size=12_000)})
    eta = 2 + 0.4 * data.x + 0.7 * rng.normal(size=600)[data.g]
    data["y"] = rng.poisson(np.exp(eta)) if family == "poisson" else eta + rng.normal(size=len(data)) / 2
    found = compare("y ~ x + (1 | g)", data[:3_000].query("g < 300"), family=family)
    ends = found.predict(fresh := data[3_000:], interval="prediction")
    inside = fresh.y.between(ends.low, ends.high).groupby(fresh.g < 300).mean()
    assert inside.between(0.93, 0.975).all()
    widths = (ends.high - ends.low).groupby(fresh.g < 300).mean()
    assert widths[True] < 0.7 * widths[False]
