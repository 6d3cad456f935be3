"""The joint families' refits, on awkward simulated tables: they equal fresh fits, and never peek."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import selreport as sr
from selreport.core import LeaveOneOut, Resamples
from selreport.models.joint.likelihood import JointLikelihood
from selreport.models.joint.newton import maximise, maximise_each
from selreport.models.joint.problem import Problem
from selreport.validation.workers import numerics

FAMILIES = ["cox", "ordinal", "multinomial", "zip", "zinb"]
ROWS = 120
each_family = pytest.mark.parametrize("family", FAMILIES)


def outcomes(family, eta, rng):
    eta = np.clip(eta, -4, 4)
    if family == "cox":
        lived, followed = np.ceil(rng.exponential(10 / np.exp(eta))), rng.integers(2, 40, len(eta))
        return {"y": np.minimum(lived, followed), "died": 1 * (lived <= followed)}
    if family in ("ordinal", "multinomial"):
        return {"y": np.digitize(2 * eta + rng.logistic(size=len(eta)), [-1, 1])}
    spread = rng.gamma(2, 0.5, len(eta)) if family == "zinb" else 1
    return {"y": rng.poisson(np.exp(1.8 + eta / 2) * spread) * (rng.random(len(eta)) > 0.35)}


def table(family, trouble, seed):
    """The first row is the odd one, where there is one."""
    rng = np.random.default_rng(seed)
    x, z, g = rng.normal(size=ROWS), rng.normal(size=ROWS), rng.choice(["a", "b", "c"], ROWS)
    if trouble == "skewed":
        x = rng.lognormal(0, 2, ROWS) / 8
    data = pd.DataFrame({"x": x, "z": z, "g": g} | outcomes(family, 0.7 * x - 0.4 * z, rng))
    highest = {"cox": 0.5, "ordinal": 2, "multinomial": 2}.get(family, 0)
    if trouble == "wild row":
        data.loc[0, ["x", "y"]] = 1e5 * (-1 if family.startswith("z") else 1), highest
        data = data.assign(died=[1, *data.died[1:]]) if family == "cox" else data
    elif trouble == "huge units":
        data = data.assign(x=1e12 + 1e9 * x, z=z / 1e9)
    elif trouble == "rare level":
        data.loc[:3, "g"] = "rare"
    elif trouble == "lone level":
        data.loc[0, "g"] = "lone"
    elif trouble in ("no maximum", "no maximum in a fold"):
        data = data.astype({"y": float})
        data.loc[(trouble != "no maximum") * 1 : 9, "y"] = highest
        data.loc[:9, "g"] = "sure"
        data = data.assign(died=data.died | (data.g == "sure")) if family == "cox" else data
    return data.astype({"y": float})


def compare(data, family, terms):
    left, more = ("Surv(y, died)", {"horizon": 6}) if family == "cox" else ("y", {})
    formula = f"{left} ~ {terms}{' | z' if family.startswith('z') and terms != '1' else ''}"
    return sr.compare(data, [formula], family=family, folds=2, repeats=1, **more)


def refits(found, resamples):
    with numerics():
        runs = list(found.parts.results.learner(0).refit(resamples))
    assert [run.failure for run in runs] == [None] * len(runs)
    return (
        np.concatenate([np.squeeze(getattr(run, name)) for run in runs]) for name in ("owners", "predicted")
    )


def folds(seed):
    """One holds the odd row out, and one trains on it."""
    train = np.random.default_rng(seed).random((2, ROWS)) < 0.8
    train[:, :4] = [False, True, True, True], [True, True, False, True]
    return Resamples(train, ~train)


@each_family
@pytest.mark.parametrize(
    "trouble",
    ["skewed", "wild row", "huge units", "rare level", "no maximum", "no maximum in a fold", "no predictors"],
)
def test_refits_equal_fresh_fits(family, trouble, seed=1):
    data, resamples = table(family, trouble, seed), folds(seed)
    terms = "1" if trouble == "no predictors" else "x + z + g"
    owners, predicted = refits(compare(data, family, terms), resamples)
    for number, rows in enumerate(resamples.train):
        fresh = compare(data[rows], family, terms).predict(data[~rows])
        assert_allclose(predicted[owners == number], fresh, rtol=2e-4, atol=2e-5)


def assert_no_peeking(data, family, terms, changed, seed=1):
    resamples = folds(seed)[:1]
    first, second = ([*refits(compare(one, family, terms), resamples)][1] for one in (data, changed))
    assert np.isfinite(first).all()
    assert_allclose(first, second, rtol=2e-4, atol=2e-5)


@each_family
@pytest.mark.parametrize("trouble", ["lone level", "no maximum in a fold"])
def test_a_held_out_outcome_never_reaches_a_prediction(family, trouble, seed=1):
    data = table(family, trouble, seed)
    changed = data.assign(y=[(data.y[0] + 1) % 3 + (family == "cox") / 4, *data.y[1:]])
    assert_no_peeking(data, family, "x + z + g", changed, seed)


@pytest.mark.parametrize("family", ["ordinal", "multinomial"])
@pytest.mark.parametrize("lone", [-1, 0.5, 3])
def test_nor_where_the_training_rows_lack_a_class(family, lone, seed=1):
    data = table(family, "", seed)
    first, second, third = np.flatnonzero(folds(seed).test[0])[:3]
    data.loc[[first, second], "y"], changed = lone, data.copy()
    changed.loc[[second, third], "y"] = lone
    assert_no_peeking(data, family, "x + z", changed, seed)


@pytest.mark.parametrize("case", ["lone stratum", "varies within a stratum", "at risk for one event"])
def test_nor_where_only_that_row_tells_of_a_hazard(case, seed=1):
    data = table("cox", "", seed).assign(treated=lambda data: 1 * (data.g == "a"))
    if case == "lone stratum":
        data.loc[0, "g"], terms = "lone", "x + strata(g)"
    elif case == "varies within a stratum":
        data.loc[0, ["g", "treated"]], terms = ("b", 1), "x + treated + strata(g)"
    else:
        # Row 2 is censored before every event but row 0's, and it alone is treated.
        data["treated"], terms = 1 * data.index.isin([0, 2]), "x + treated"
        data.loc[2, ["y", "died"]] = 0.5, 0
    first, second = data.copy(), data.copy()
    first.loc[0, ["y", "died"]], second.loc[0, ["y", "died"]] = (3, 1), (12, 1)
    if case == "at risk for one event":
        first.loc[[0, 1], ["y", "died"]] = second.loc[[0, 1], ["y", "died"]] = [(0.25, 1), (0.25, 0)]
        second.loc[0, "y"] = 12
    assert_no_peeking(first, "cox", terms, second, seed)


@each_family
def test_leaving_out_each_row_equals_fresh_fits(family):
    data = table(family, "skewed", 2)
    _, predicted = refits(compare(data, family, "x + g"), LeaveOneOut(ROWS))
    row = data.x.argmax()
    fresh = compare(data.drop(index=row), family, "x + g").predict(data.loc[[row]])
    assert_allclose(predicted[[row]], fresh, rtol=2e-4, atol=2e-5)


@pytest.mark.parametrize("family", ["multinomial", "zip", "zinb"])
def test_exact_curvatures_equal_those_by_differences(family):
    fit = compare(table(family, "", 1), family, "x + z").parts.results.model(0)
    likelihood, etas = fit.problem.likelihood, [eta + 0.3 for eta in fit.etas]
    exact, nudged = likelihood.curvatures(etas), JointLikelihood.curvatures(likelihood, etas)
    assert_allclose([*exact], [*nudged], rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("family", FAMILIES[1:])
def test_training_sets_that_climb_together_end_where_each_would_alone(family):
    whole = compare(table(family, "no maximum in a fold", 1), family, "x + g").parts.results.model(0).problem
    columns = [one.take([0, 0]) for one in whole.columns]
    with numerics():
        both = Problem.of(whole.likelihood, columns, folds(1).train)
        for number, together in enumerate(maximise_each(both)):
            alone = maximise(both.take([number]))
            assert together.held == alone.held
            assert alone.held or number == 1
            assert_allclose(
                [together.loglik, *together.coordinates], [alone.loglik, *alone.coordinates], atol=1e-6
            )
