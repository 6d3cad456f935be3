"""The error to expect on new data, corrected for having picked the winner."""

from typing import Literal

import numpy as np

from selreport.arrays import Floats, Ints, Mask
from selreport.core.inference import critical
from selreport.core.learner import LeaveOneOut
from selreport.core.metrics import Loss
from selreport.errors import StudyError
from selreport.record.findings import ExpectedError, Interval
from selreport.validation.reruns import rerun
from selreport.validation.results import Contest
from selreport.validation.rules import CRITERIA, lowest, pick_by_error
from selreport.validation.units import UnitLosses, stream

BOOTSTRAPS = 200
FEWEST_UNITS = 20  # for an interval that is not rough


def expected_error(contest: Contest, selected: int) -> ExpectedError:
    own = contest.summed(contest.row_losses[[selected]])
    # A rival that is far behind had no chance to win, however often a resample that misses its one wild row
    # would pick it.
    close = contest.losses.means <= own.means[0] + 2 * own.errors()[0]
    method: Literal["bootstrap", "in-fold", "nested"]
    if contest.rule in CRITERIA or contest.options.nested:
        method = "in-fold" if contest.rule in CRITERIA else "nested"
        picks = _picks_in_folds(contest) if method == "in-fold" else _nested(contest)
        losses = _losses_of(contest, np.where((picks >= 0) & close[picks], picks, selected))
        # An override is made in sight of the results, so it earns no discount on either figure.
        if selected != contest.pick() and own.means[0] > losses.means[0]:
            losses = own
        estimate = losses.means[0]
    else:
        method, losses, estimate = "bootstrap", own, max(_bootstrap(contest, close), own.means[0])
    target, rows = contest.target, len(contest.sample)
    events = target.events(contest.splits.scored)
    rough = rows < 10 * (contest.k[selected] - contest.learner(selected).outcome.family.nuisance)
    rough |= len(losses.weights) < FEWEST_UNITS or (target.binomial and events < 10)
    return ExpectedError(**dict(interval(estimate, losses, target.loss)), method=method, rough=bool(rough))


def interval(estimate: float, losses: UnitLosses, loss: Loss) -> Interval:
    """Symmetric on the log scale, since losses are skewed. The widening was found by simulation."""
    units = len(losses.weights)
    if not losses.means[0] > 0:  # not one mistake: the rule of three
        return Interval(estimate=estimate, low=0, high=min(1, estimate + 3 / units))
    relative = losses.errors()[0] / losses.means[0]
    factor = np.exp(critical(units - 1) * (1 + 1.5 / np.sqrt(units)) * relative)
    ceiling = max(1, estimate) if loss.name in ("error_rate", "brier") else np.inf
    return Interval(estimate=estimate, low=estimate / factor, high=min(estimate * factor, ceiling))


def _bootstrap(contest: Contest, close: Mask) -> float:
    """Pick on a bootstrap sample of the held-out losses, and score the pick on the units not drawn."""
    if close.sum() == 1:
        return 0.0
    losses = UnitLosses.of(contest.row_losses[close], contest.scored_weights, contest.splits.pools)
    units, rng = len(losses.weights), stream(contest.options.seed, "bootstrap")
    scores = []
    for drawn in rng.integers(units, size=(BOOTSTRAPS, units)):
        undrawn = np.bincount(drawn, minlength=units) == 0
        if undrawn.any():
            pick = pick_by_error(contest.rule, losses.take(drawn), contest.k[close])
            scores.append(losses.take(undrawn).means[pick])
    return float(np.mean(scores)) if scores else 0.0


def _picks_in_folds(contest: Contest) -> Ints:
    """The criterion's pick within each training fold."""
    validations, resamples = contest.validations.items(), contest.splits.resamples
    loglik = contest.stack({name: np.asarray(validation.loglik) for name, validation in validations})
    k = contest.stack({name: validation.k for name, validation in validations})
    rows = len(resamples) - 1 if isinstance(resamples, LeaveOneOut) else resamples.train.sum(axis=1)
    values = CRITERIA[contest.rule](loglik, k, rows)
    values[~np.isfinite(values)] = np.nan
    return np.array([lowest(*fold) for fold in zip(values.T, k.T, strict=True)])


def _nested(contest: Contest) -> Ints:
    """The rule's pick within each training fold, cross-validated there on the other folds."""
    resamples = contest.splits.resamples
    if isinstance(resamples, LeaveOneOut) or contest.splits.count < 3:
        raise StudyError("'nested' needs from 3 to 1,000 folds. Set folds to a number such as 10.")
    return rerun(contest, resamples.train, "exact", "Nested cross-validation")


def _losses_of(contest: Contest, picks: Ints) -> UnitLosses:
    """The held-out losses of each split's own pick."""
    splits = contest.splits
    picks = picks.reshape(splits.repeats, -1)
    by_row = np.take_along_axis(picks, splits.folds, axis=1)
    predicted: Floats = np.empty(by_row.shape)
    for index in np.unique(picks).tolist():
        np.copyto(predicted, contest.predicted(index), where=by_row == index)
    losses = np.where(splits.scored, contest.target.losses(predicted).mean(axis=0), 0)
    return contest.summed(losses[None])
