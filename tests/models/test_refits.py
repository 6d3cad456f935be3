"""The refit engine against statsmodels, started from nothing in every resample."""

import gc
import weakref

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import selreport as sr
from selreport.core.basis import make_basis
from selreport.core.resamples import LeaveOneOut, Resamples
from selreport.models.glm import learner as regression
from selreport.models.glm.newton import maximise
from selreport.models.glm.streaming import streamed_fit
from selreport.validation.workers import numerics

LINKS = sm.families.links
FAMILIES = {
    ("y", "gaussian", "identity"): sm.families.Gaussian(),
    ("event", "binomial", "logit"): sm.families.Binomial(),
    ("event", "binomial", "cloglog"): sm.families.Binomial(LINKS.CLogLog()),
    ("count", "poisson", "log"): sm.families.Poisson(),
    ("size", "gamma", "log"): sm.families.Gamma(LINKS.Log()),
}


def table(rng, rows, columns):
    data = pd.DataFrame(rng.standard_t(6, size=(rows, columns))).add_prefix("x")
    eta = 0.5 * data.x0 - 0.3 * data.x1
    return data.assign(
        y=eta + rng.normal(size=rows),
        event=(rng.logistic(size=rows) < eta) * 1,
        count=rng.poisson(np.exp(eta)),
        size=rng.gamma(2, np.exp(eta)),
        w=rng.integers(1, 4, rows),
        shift=rng.normal(size=rows) / 5,
    )


def learner_for(data, response, family, link, columns):
    formula = f"{response} ~ {' + '.join(f'x{j}' for j in range(columns))} + offset(shift)"
    return sr.compare(
        data, [formula], family=family, link=link, weights="w", folds=2, repeats=1
    ).parts.results.learner(0)


# The small table stalls into full Newton steps; the large one takes the blockwise downdates.
@pytest.mark.parametrize(("rows", "columns", "share"), [(90, 3, 0.6), (6_000, 9, 0.9)])
@pytest.mark.parametrize("case", FAMILIES, ids="-".join)
def test_refits_equal_statsmodels(case, rows, columns, share, rng):
    data = table(rng, rows, columns)
    train = rng.random((12 if rows < 100 else 3, rows)) < share
    with numerics():
        learner = learner_for(data, *case, columns)
        runs = list(learner.refit(Resamples(train, ~train), likelihood=True, coefficients_of=0))
    matrix = sm.add_constant(data.iloc[:, :columns].to_numpy())
    predicted, logliks = [], []
    for kept, ours in zip(train, np.vstack([run.coefficients for run in runs]), strict=True):
        part = data[kept]
        model = sm.GLM(part[case[0]], matrix[kept], FAMILIES[case], offset=part["shift"], var_weights=part.w)
        theirs = model.fit(tol=1e-13)
        assert_allclose(ours, theirs.params, atol=1e-5)
        predicted.append(theirs.predict(matrix[~kept], offset=data["shift"][~kept]))
        scale = 1 if case[1] in ("binomial", "poisson") else theirs.deviance / len(part)
        logliks.append(FAMILIES[case].loglike(part[case[0]], theirs.mu, part.w, scale=scale))
    assert_allclose(np.hstack([run.predicted[0] for run in runs]), np.hstack(predicted), rtol=1e-4, atol=1e-6)
    assert_allclose(np.hstack([run.loglik[0] for run in runs]), logliks, rtol=1e-9)


@pytest.mark.parametrize(
    ("case", "rows", "tolerance"),
    [(("y", "gaussian", "identity"), 60, 1e-10), (("event", "binomial", "logit"), 900, 1e-3)],
)
def test_leaving_one_out_in_one_step_equals_refitting(case, rows, tolerance, rng, monkeypatch):
    monkeypatch.setattr(regression, "MOST_EXACT_ROWS", 100)
    learner = learner_for(table(rng, rows, 3), *case, 3)
    with numerics():
        (quick,) = learner.refit(LeaveOneOut(rows), likelihood=True)
        exact = list(learner.refit(LeaveOneOut(rows)[:], likelihood=True))
    assert_allclose(quick.predicted, np.hstack([run.predicted for run in exact]), atol=tolerance)
    assert_allclose(quick.loglik, np.hstack([run.loglik for run in exact]), atol=tolerance)


@pytest.mark.parametrize("level", ["a first", "z last"])
@pytest.mark.parametrize("folds", [{"fold_column": "fold"}, {"folds": "loo"}])
def test_a_level_absent_from_training_gets_the_average_effect(level, folds, simulated):
    simulated.loc[0, "g"] = level
    found = sr.compare(simulated, ["y ~ x + g"], **folds)
    train = simulated[1:] if "folds" in folds else simulated[simulated.fold != simulated.fold[0]]
    theirs = sm.formula.ols("y ~ x + g", train).fit()
    average = theirs.predict(simulated[1:].assign(x=simulated.x[0])).mean()
    assert found.predictions.predicted[0] == pytest.approx(average)
    assert "lacked a level" in found.evidence.notes.iloc[0]


def test_a_candidate_that_fails_in_one_fold_is_not_scored_on_the_others(simulated):
    simulated["fold"] = np.where(simulated.index < 115, 1, 2)
    evidence = sr.compare(
        simulated, {"big": "y ~ poly(x, 3) + z + w", "small": "y ~ x"}, fold_column="fold"
    ).evidence
    assert "cannot be scored in 1 of 2 folds" in evidence.failure["big"]
    assert np.isnan(evidence.cv_mean["big"])


def test_prediction_keeps_knots_and_marks_what_it_cannot_do(simulated):
    found = sr.compare(simulated, ["y ~ ns(x, 3) + g"])
    assert found.predict(simulated[["x", "g"]][5:6]).loc[5] == pytest.approx(found.predict(simulated).loc[5])
    assert np.isnan(found.predict(pd.DataFrame({"x": [np.nan], "g": ["a"]}))).all()
    with pytest.raises(sr.SelreportError, match="'d'"):
        found.predict(pd.DataFrame({"x": [0.0], "g": ["d"]}))


def test_a_cell_that_the_fit_never_saw_is_not_predicted(simulated):
    seen = (simulated.g != "c") | (simulated.answer == "no")
    found = sr.compare(simulated[seen], ["y ~ g * answer + x + twice"])
    theirs = sm.formula.ols("y ~ C(g + answer) + x", simulated[seen]).fit()
    assert_allclose(found.predict(simulated[seen]), theirs.fittedvalues)
    for rows in (simulated[~seen], simulated[seen].assign(twice=0.5)):
        with pytest.raises(sr.SelreportError, match="cannot be predicted"):
            found.predict(rows)


def test_a_lasso_predicts_from_the_variables_that_it_kept(simulated):
    found = sr.compare(simulated, [sr.Lasso("y ~ exposure + x + g + z + w", penalties=[0.5])])
    estimates = found.coefficients.estimate
    assert estimates["exposure"] == estimates["w"] == 0 != estimates["x"]
    assert_allclose(found.predict(simulated[["x", "g", "z"]]), found.parts.results.step(0).fitted)


def test_a_term_that_cannot_be_learned_in_a_fold_fails_its_own_candidate_only(simulated):
    # Without the low row the centre rises, and that row's term is then the log of a negative.
    simulated["z"] = np.append([-3.5], np.linspace(0, 1, 119))
    evidence = sr.compare(
        simulated, {"odd": "y ~ log(center(z) + 3.98)", "plain": "y ~ x"}, fold_column="fold"
    ).evidence
    assert list(evidence.failure.notna()) == [True, False]


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_folds_of_pooled_rows_on_a_large_table_equal_statsmodels(family, rng):
    data, response = table(rng, 21_000, 5), "y" if family == "gaussian" else "event"
    formula = f"{response} ~ x0 + x1 + x2 + x3 + x4"
    found = sr.compare(data, [formula], weights="w", repeats=2)
    assert found.parts.results.splits.resamples.cells is not None
    held_out = found.predictions.query("repeat == 2 and fold == 7")
    assert len(held_out) == 2_100
    train = data.drop(held_out.row)
    theirs = sm.formula.glm(
        formula, train, family=getattr(sm.families, family.title())(), var_weights=train.w
    ).fit()
    assert_allclose(held_out.predicted, theirs.predict(data.loc[held_out.row]), atol=1e-5)


@pytest.mark.parametrize("centre", [0, 1e6])
@pytest.mark.parametrize("piece", [slice(0, 20), slice(7, 14)])
@pytest.mark.parametrize("case", FAMILIES, ids="-".join)
def test_refits_by_cell_equal_those_on_the_formed_basis(case, piece, centre, rng, monkeypatch):
    """Cells of unequal size, left out by one fold of the piece or several; one fold alone has some level."""
    data, pools = table(rng, 6_000, 2), rng.integers(60, size=6_000)
    data = data.assign(x1=data.x1 + centre, x2=np.where(pools == 0, "rare", rng.choice(list("abc"), 6_000)))
    folds = np.array([rng.permutation(60) % 10 for _ in range(2)])[:, pools]
    test = (folds[:, None] == np.arange(10)[:, None]).reshape(20, -1)[piece]
    with numerics():
        learner = learner_for(data, *case, 3)
        (ours,) = learner.refit(by_cell := Resamples(~test, test))
        monkeypatch.setattr(Resamples, "tests_the_rest", False)
        (formed,) = learner.refit(Resamples(~test, test))
    assert by_cell.cells.columns
    assert ours.remarks == formed.remarks
    assert_allclose(ours.predicted, formed.predicted, rtol=1e-7, atol=1e-7)


def test_the_reordered_columns_go_with_their_folds_without_the_garbage_collector(rng):
    test = np.arange(6_000) % 10 == np.arange(10)[:, None]
    learner = learner_for(table(rng, 6_000, 2), "y", "gaussian", "identity", 2)
    folds = Resamples(~test, test)
    gc.disable()
    try:
        list(learner.refit(folds))
        copies = [weakref.ref(copy) for _, copy in folds.cells.columns.values()]
        del folds
        assert [copy() for copy in copies] == [None] * 3
    finally:
        gc.enable()


@pytest.mark.parametrize(("skew", "flagged", "streamed"), [(0.7, 0.2, True), (2, 0.004, False)])
@pytest.mark.parametrize("case", FAMILIES, ids="-".join)
def test_the_savings_on_many_rows_leave_fits_and_refits_as_they_are(case, skew, flagged, streamed, rng):
    """Against Newton's method from nothing, with a skewed predictor, large units and a rare flag."""
    data = table(rng, 7_000, 5).assign(x2=rng.lognormal(0, skew, 7_000), x3=rng.normal(2e3, 5, 7_000))
    data["x4"] = (rng.random(7_000) < flagged) * 1.0
    train = np.arange(7_000) % 5 != np.arange(5)[:, None]
    with numerics():
        learner, folds = learner_for(data, *case, 5), Resamples(train, ~train)
        (run,) = learner.refit(folds)
    assert folds.cells
    if streamed:
        assert streamed_fit(
            make_basis(learner.design, learner.outcome.weights), learner.outcome, learner.offset
        )
    matrix, outcome = np.linalg.qr(learner.design.matrix())[0], learner.outcome
    assert_allclose(learner.solution.eta, maximise(matrix, outcome, learner.offset).eta, atol=1e-8)
    for fold, kept in enumerate(train):
        alone = maximise(matrix[kept], outcome.take(kept), learner.offset[kept])
        eta = matrix[~kept] @ alone.coordinates + learner.offset[~kept]
        assert_allclose(outcome.family.link.apply(run.predicted[0, run.owners == fold]), eta, atol=5e-5)


def test_many_rows_of_ill_conditioned_columns_keep_their_digits(rng):
    x = rng.uniform(-9, -3, 7_000)
    data = pd.DataFrame({"x": x, "y": np.sin(x) + rng.normal(size=7_000) / 300})
    both = ["y ~ poly(x, 10)", "y ~ x + " + " + ".join(f"I(x**{power})" for power in range(2, 11))]
    orthogonal, raw = sr.compare(data, both, folds=2, repeats=1).evidence.loglik
    assert raw == pytest.approx(orthogonal, rel=1e-7)
