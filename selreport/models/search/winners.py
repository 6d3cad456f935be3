"""Fitting the subsets that a search has chosen on one training set."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from selreport.arrays import Floats, Ints, Mask
from selreport.core import Resamples
from selreport.errors import FitError
from selreport.models.glm.firth import firth
from selreport.models.glm.learner import Regression
from selreport.models.glm.newton import Separation, Solution, maximise
from selreport.models.paths import PathFit
from selreport.models.search.likelihood import Likelihood
from selreport.models.search.squares import SumsOfSquares, TrainingRows


def fit_winners(
    scorer: SumsOfSquares | Likelihood,
    subsets: Mask,
    training: TrainingRows,
    own: Callable[[Mask], Regression],
) -> PathFit:
    """`own` gives a subset's own learner, which knows what to do about columns that are left undetermined."""
    squares = scorer if isinstance(scorer, SumsOfSquares) else scorer.flat_squares
    covered = squares.pool.covered(subsets)
    counts = covered.sum(axis=1)
    path_fit = PathFit(training.values, np.zeros(covered.shape), counts * 1.0, np.zeros(len(covered)))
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
                    _borrow(path_fit, step, np.flatnonzero(covered[step]), own(subsets[step]), training)
                    continue
                if count >= squares.rows:
                    raise FitError("it has as many coefficients as training rows")
                coordinates = factor[:count, -1]
                if isinstance(scorer, Likelihood):
                    matrix = scorer.values[columns[:count]].T @ transform[:count, :count]
                    solution = _maximise(path_fit, matrix, scorer, solution)
                    coordinates, path_fit.shape[step] = solution.coordinates, solution.outcome.family.shape
                path_fit.coefficients[step, columns[:count]] = transform[:count, :count] @ coordinates
            except FitError as error:
                path_fit.coefficients[step], path_fit.rank[step], path_fit.failure = (
                    np.nan,
                    np.nan,
                    str(error),
                )
    return path_fit


def _maximise(path_fit: PathFit, matrix: Floats, scorer: Likelihood, smaller: Solution | None) -> Solution:
    """`smaller` is the fit on the first few of these columns."""
    start = None
    if smaller is not None:
        start = np.append(smaller.coordinates, np.zeros(matrix.shape[1] - len(smaller.coordinates)))
    try:
        return maximise(matrix, scorer.outcome, scorer.offset, start)
    except Separation:
        path_fit.remarks.add("separated")
        return firth(matrix, scorer.outcome, scorer.offset)


def _borrow(
    path_fit: PathFit, step: int, columns: Ints, regression: Regression, training: TrainingRows
) -> None:
    train, scaled, family = training.rows, training.scaled, regression.outcome.family
    (refits,) = regression.refit(Resamples.to_fit(train[None]), coefficients_of=0)
    if refits.failure or refits.coefficients is None:
        raise FitError(refits.failure)
    original = np.zeros(len(training.values))
    original[columns] = np.nan_to_num(refits.coefficients[0])
    path_fit.coefficients[step], path_fit.rank[step] = (
        scaled.from_original(original),
        refits.k[0, 0] - family.extra_parameters,
    )
    path_fit.remarks.update(remark for remark, count in refits.remarks.items() if count)
    if regression.separated:
        path_fit.remarks.add("separated")
    part, eta = (
        regression.outcome.take(train),
        path_fit.coefficients[step] @ training.values + regression.offset,
    )
    path_fit.shape[step] = family.with_best_shape(part.y, part.weights, eta[train]).shape
