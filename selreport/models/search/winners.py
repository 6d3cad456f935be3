"""Fitting the subsets that a search has chosen on one training set."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from selreport.arrays import Floats, Mask
from selreport.core import Resamples
from selreport.errors import FitError
from selreport.models.glm.firth import maximise_despite_separation
from selreport.models.glm.learner import Regression
from selreport.models.paths import PathFit
from selreport.models.search.deficient import DISTINCT, DeficientSquares
from selreport.models.search.likelihood import Likelihood, make_scorer
from selreport.models.search.pool import TermPool
from selreport.models.search.routes import Found
from selreport.models.search.squares import TrainingRows


def fit_winners(
    found: Found, steps: slice, pool: TermPool, regression: Callable[[bytes], Regression]
) -> PathFit:
    """`regression` gives a subset's learner as a plain formula, for when the rows leave it undetermined."""
    training, subsets = found.training, found.subsets[steps]
    covered = pool.covered(subsets)
    counts, shape = covered.sum(axis=1), np.zeros(len(covered))
    fit = PathFit(training.values, np.zeros(covered.shape), counts * 1.0, shape, training.scaled.to_original)
    estimates = np.full(covered.shape, np.nan) if found.estimates is None else found.estimates[steps]
    known = ~np.isnan(estimates.sum(axis=1))
    fit.coefficients[known] = estimates[known]
    if known.all():
        return fit
    scorer = found.scorer or make_scorer(pool, training)
    squares = scorer.flat_squares if isinstance(scorer, Likelihood) else scorer
    scaled = training.scaled
    plain = scorer is squares and scaled.design.formula.intercept and not len(scaled.design.relearned)
    # Along a run of nested subsets, with the columns in order of entry, one factor serves them all.
    breaks = np.flatnonzero((subsets[:-1] & ~subsets[1:]).any(axis=1)) + 1
    for first, stop in pairwise([0, *breaks.tolist(), len(subsets)]):
        columns = np.argsort(-covered[first:stop].sum(axis=0), kind="stable")[: counts[stop - 1]]
        factor = squares.factor(columns)
        pivots = np.abs(factor.diagonal()[:-1])
        sure = int(np.argmin(np.append(pivots > DISTINCT, False)))
        deficient = (
            DeficientSquares(squares, scaled, columns, pivots) if plain and sure < len(columns) else None
        )
        transform: Floats = np.linalg.inv(factor[:sure, :sure])
        smaller: Floats | None = None  # the fit on the first few of these columns
        for step in (first + np.flatnonzero(~known[first:stop])).tolist():
            count = counts[step]
            try:
                if count > sure and deficient and (own := deficient.fit(count)):
                    fit.coefficients[step, columns[:count]], fit.rank[step] = own.coefficients, own.rank
                    if own.undetermined:
                        fit.remarks.add("undetermined")
                    continue
                if count > sure:
                    _as_formula(fit, step, covered[step], regression(subsets[step].tobytes()), training)
                    continue
                if count >= squares.rows:
                    raise FitError("it has as many coefficients as training rows")
                coordinates = factor[:count, -1]
                if isinstance(scorer, Likelihood):
                    matrix = scorer.values[columns[:count]].T @ transform[:count, :count]
                    start = None if smaller is None else np.append(smaller, np.zeros(count - len(smaller)))
                    solution = maximise_despite_separation(matrix, scorer.outcome, scorer.offset, start)
                    coordinates = smaller = solution.coordinates
                    fit.shape[step] = solution.outcome.family.shape
                    if solution.separated:
                        fit.remarks.add("separated")
                fit.coefficients[step, columns[:count]] = transform[:count, :count] @ coordinates
            except FitError as error:
                fit.coefficients[step], fit.rank[step], fit.failure = np.nan, np.nan, str(error)
    return fit


def _as_formula(fit: PathFit, step: int, columns: Mask, plain: Regression, training: TrainingRows) -> None:
    train, family = training.rows, plain.outcome.family
    (refits,) = plain.refit(Resamples.to_fit(train[None]), coefficients_of=0)
    if refits.failure or refits.coefficients is None:
        raise FitError(refits.failure)
    original = np.zeros(len(columns))
    original[columns] = np.nan_to_num(refits.coefficients[0])
    fit.coefficients[step] = training.scaled.from_original(original)
    fit.rank[step] = refits.k[0, 0] - family.extra_parameters - plain.prefitted
    fit.remarks.update(remark for remark, count in refits.remarks.items() if count)
    if plain.separated:
        fit.remarks.add("separated")
    part, eta = plain.outcome.take(train), fit.coefficients[step] @ training.values + plain.offset
    fit.shape[step] = family.with_best_shape(part.y, part.weights, eta[train]).shape
