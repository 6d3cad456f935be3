"""The error to expect on new data, corrected for having picked the winner."""

from typing import Literal

import numpy as np

from selreport.arrays import Floats, Ints, Mask, stream
from selreport.core import LeaveOneOut, critical
from selreport.core.metrics import Metric
from selreport.core.survival import Survival
from selreport.errors import StudyError
from selreport.record.findings import ExpectedError, Interval
from selreport.study import Options
from selreport.validation.reruns import rerun
from selreport.validation.results import CVResults
from selreport.validation.rules import CRITERIA, pick_by_error, picks_by_criterion
from selreport.validation.units import UnitLosses
from selreport.validation.workers import Workers

BOOTSTRAPS = 200
FEWEST_UNITS = 20  # for an interval that is not rough


def expected_error(results: CVResults, selected: int, options: Options, workers: Workers) -> ExpectedError:
    own = results.summed(results.row_losses[[selected]])
    # A rival that is far behind had no chance to win, however often a resample that misses its one wild row
    # would pick it.
    close = results.losses.means <= own.means[0] + 2 * own.errors()[0]
    method: Literal["bootstrap", "in-fold", "nested"]
    if results.rule in CRITERIA or options.nested:
        method = "in-fold" if results.rule in CRITERIA else "nested"
        picks = _picks_in_folds(results) if method == "in-fold" else _nested(results, workers)
        losses = _losses_of(results, np.where((picks >= 0) & close[picks], picks, selected))
        # An override is made in sight of the results, so it earns no discount on either figure.
        if selected != results.pick() and own.means[0] > losses.means[0]:
            losses = own
        estimate = losses.means[0]
    else:
        method, losses = "bootstrap", own
        estimate = max(_bootstrap(results, close, options.seed), own.means[0])
    response = results.response
    rough = response.copies.total < 10 * results.coefficient_count(selected)
    rough |= losses.count < FEWEST_UNITS or response.events(results.splits.scored) < 10
    # Splitting the rows removes only a part of the bias of censoring that follows the predictors.
    biased = isinstance(response, Survival) and bool(set(response.censoring_by) - {options.time})
    return ExpectedError(
        **dict(interval(estimate, losses, response.metric)),
        method=method,
        rough=bool(rough) or biased,
        censoring_bias=biased,
    )


def interval(estimate: float, losses: UnitLosses, metric: Metric) -> Interval:
    """A 95% interval, symmetric on the log scale. Its widening was found by simulation."""
    units = losses.count
    if not losses.means[0] > 0:  # not one mistake: the rule of three
        return Interval(estimate=estimate, low=0, high=min(1, estimate + 3 / units))
    relative = losses.errors()[0] / losses.means[0]
    factor = np.exp(critical(units - 1) * (1 + 1.5 / np.sqrt(units)) * relative)
    return Interval(
        estimate=estimate, low=estimate / factor, high=min(estimate * factor, max(metric.ceiling, estimate))
    )


def _bootstrap(results: CVResults, close: Mask, seed: int) -> float:
    """Pick on a bootstrap sample of the held-out losses, and score the pick on the units not drawn."""
    if close.sum() == 1:
        return 0.0
    losses = UnitLosses.of(results.row_losses[close], results.scored_weights, results.splits.pools)
    units, rng = len(losses.weights), stream(seed, "bootstrap")
    scores = []
    for drawn in rng.integers(units, size=(BOOTSTRAPS, units)):
        undrawn = np.bincount(drawn, minlength=units) == 0
        if undrawn.any():
            pick = pick_by_error(results.rule, losses.take(drawn), results.k[close])
            scores.append(losses.take(undrawn).means[pick])
    return float(np.mean(scores)) if scores else 0.0


def _picks_in_folds(results: CVResults) -> Ints:
    """The criterion's pick within each training fold."""
    validations, resamples = results.validations.items(), results.splits.resamples
    loglik = results.stack({name: np.asarray(validation.loglik) for name, validation in validations})
    k = results.stack({name: validation.k for name, validation in validations})
    counted = results.response.counted > 0
    rows = (
        counted.sum() - counted
        if isinstance(resamples, LeaveOneOut)
        else results.response.copies.count(resamples.train & counted, by_set=True)
    )
    return picks_by_criterion(results.rule, loglik, k, rows)


def _nested(results: CVResults, workers: Workers) -> Ints:
    """The rule's pick within each training fold, cross-validated there on the other folds."""
    resamples = results.splits.resamples
    if isinstance(resamples, LeaveOneOut) or results.splits.count < 3:
        raise StudyError("'nested' needs from 3 to 1,000 folds. Set folds to a number such as 10.")
    return rerun(results, workers, resamples.train, "exact", "Nested cross-validation")


def _losses_of(results: CVResults, picks: Ints) -> UnitLosses:
    """The held-out losses of each split's own pick."""
    splits = results.splits
    picks = picks.reshape(splits.repeats, -1)
    by_row = np.take_along_axis(picks, splits.folds, axis=1)
    predicted: Floats = np.empty((*by_row.shape, *results.response.prediction_shape))
    for index in np.unique(picks).tolist():
        predicted[by_row == index] = results.held_out(index).predicted[by_row == index]
    losses = np.where(splits.scored, results.response.losses(predicted).mean(axis=0), 0)
    return results.summed(losses[None])
