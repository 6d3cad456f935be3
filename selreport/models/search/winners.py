"""Fitting the subsets that a search has chosen on one training set."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from selreport.arrays import Floats, Ints, Mask
from selreport.core.learner import Resamples
from selreport.errors import FitError
from selreport.models.glm.firth import firth
from selreport.models.glm.newton import Separation, Solution, maximise
from selreport.models.glm.regression import Regression
from selreport.models.paths import Trail
from selreport.models.search.likelihood import Likelihood
from selreport.models.search.squares import Squares, Training


def fit_winners(
    judge: Squares | Likelihood, subsets: Mask, training: Training, own: Callable[[Mask], Regression]
) -> Trail:
    """`own` gives a subset's own learner, which knows what to do about columns that are left undetermined."""
    squares = judge if isinstance(judge, Squares) else judge.flat_squares
    covered = squares.menu.covered(subsets)
    counts = covered.sum(axis=1)
    trail = Trail(training.values, np.zeros(covered.shape), counts * 1.0, np.full(len(covered), np.inf))
    # Along a run of nested subsets, with the columns in order of entry, one factor serves them all.
    breaks = np.flatnonzero((subsets[:-1] & ~subsets[1:]).any(axis=1)) + 1
    for first, stop in pairwise([0, *breaks.tolist(), len(subsets)]):
        columns = np.argsort(-covered[first:stop].sum(axis=0), kind="stable")[: counts[stop - 1]]
        (factor,) = squares.factors(columns[None])
        sure = int(np.argmin(np.append(np.abs(factor.diagonal()[:-1]) > 1e-6, False)))
        transform: Floats = np.linalg.inv(factor[:sure, :sure])
        solution = None
        for step in range(first, stop):
            count = counts[step]
            try:
                if count > sure:
                    _borrow(trail, step, np.flatnonzero(covered[step]), own(subsets[step]), training)
                    continue
                if count >= squares.rows:
                    raise FitError("it has as many coefficients as training rows")
                coordinates = factor[:count, -1]
                if isinstance(judge, Likelihood):
                    matrix = judge.values[columns[:count]].T @ transform[:count, :count]
                    solution = _maximise(trail, matrix, judge, solution)
                    coordinates, trail.theta[step] = solution.coordinates, solution.theta
                trail.coefficients[step, columns[:count]] = transform[:count, :count] @ coordinates
            except FitError as error:
                trail.coefficients[step], trail.rank[step], trail.failure = np.nan, np.nan, str(error)
    return trail


def _maximise(trail: Trail, matrix: Floats, judge: Likelihood, smaller: Solution | None) -> Solution:
    """`smaller` is the fit on the first few of these columns."""
    start = None
    if smaller is not None:
        start = np.append(smaller.coordinates, np.zeros(matrix.shape[1] - len(smaller.coordinates)))
    try:
        return maximise(matrix, judge.outcome, judge.offset, start)
    except Separation:
        trail.remarks.add("separated")
        return firth(matrix, judge.outcome, judge.offset)


def _borrow(trail: Trail, step: int, columns: Ints, regression: Regression, training: Training) -> None:
    train, scaled, family = training.rows, training.scaled, regression.outcome.family
    (refits,) = regression.refit(Resamples.to_fit(train[None]), coefficients_of=0)
    if refits.failure or refits.coefficients is None:
        raise FitError(refits.failure)
    original = np.zeros(len(training.values))
    original[columns] = np.nan_to_num(refits.coefficients[0])
    trail.coefficients[step], trail.rank[step] = (
        scaled.from_original(original),
        refits.k[0, 0] - family.nuisance,
    )
    trail.remarks.update(remark for remark, count in refits.remarks.items() if count)
    if regression.separated:
        trail.remarks.add("separated")
    if family.name == "negbin":
        eta = trail.coefficients[step] @ training.values + regression.offset
        trail.theta[step] = maximise(
            np.ones((train.sum(), 1)), regression.outcome.take(train), eta[train]
        ).theta
