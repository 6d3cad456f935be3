"""Held-out predictions and losses for every learner, on the same splits."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from selreport.arrays import Bits, Floats, Mask
from selreport.errors import StudyError
from selreport.fitting.learner import Learner, LeaveOneOut, Refits, Remark
from selreport.fitting.regression import Regression
from selreport.fitting.target import Target
from selreport.resampling.splits import Splits
from selreport.resampling.workers import Task, Workers, pieces

MOST_HOURS = 24


@dataclass(frozen=True)
class Bench:
    """All that a worker needs. It travels to a cluster once."""

    learners: Mapping[str, Learner]
    target: Target
    splits: Splits

    def seconds(self, name: str) -> float:
        """The estimated time to cross-validate one learner."""
        refits = 10 if self.in_one_step(name) else self.splits.repeats * self.splits.count
        return self.learners[name].work * refits

    def unpack(self, masks: Bits) -> Mask:
        return np.unpackbits(masks, axis=1, count=len(self.target.y)).view(bool)

    def in_one_step(self, name: str) -> bool:
        learner = self.learners[name]
        single_rows = isinstance(self.splits.resamples, LeaveOneOut)
        return single_rows and isinstance(learner, Regression) and learner.leaves_out_in_one_step


@dataclass(frozen=True)
class CrossValidation:
    """One learner's results. A step that failed in any split has NaN losses: no split is ever skipped."""

    predicted: Floats  # steps x repeats x rows; NaN where a row is never held out
    losses: Floats  # steps x rows, averaged over repeats; 0 where a row is never held out
    fold_losses: Floats  # steps x splits
    k: Floats  # steps x splits
    loglik: Floats | None  # steps x splits, of the training rows
    remarks: Counter[Remark]
    failure: str | None


def cross_validate(bench: Bench, workers: Workers, *, likelihood: bool = False) -> dict[str, CrossValidation]:
    if (hours := sum(map(bench.seconds, bench.learners)) / 3600) > MOST_HOURS:
        raise StudyError(
            f"Cross-validation would take about {hours:,.0f} hours, past the limit of {MOST_HOURS}. "
            "Use fewer folds, repeats or candidates."
        )
    count = len(bench.splits.resamples)
    tasks = [
        Task(_score, (name, piece, likelihood), seconds * (piece.stop - piece.start) / count)
        for name, seconds in ((name, bench.seconds(name)) for name in bench.learners)
        for piece in ([slice(0, count)] if bench.in_one_step(name) else pieces(count, seconds / count))
    ]
    parts: dict[str, list[CrossValidation]] = {name: [] for name in bench.learners}
    for task, part in zip(tasks, workers.run("Cross-validating", bench, tasks), strict=True):
        parts[task.arguments[0]].append(part)
    return {name: _join(parts.pop(name), bench.splits) for name in bench.learners}


def _score(bench: Bench, name: str, piece: slice, likelihood: bool) -> CrossValidation:
    """Some of the splits. Predictions are given for the repeats that they touch, and are 0 outside them."""
    learner, target, splits = bench.learners[name], bench.target, bench.splits
    steps, rows, count = len(learner.steps), len(target.y), piece.stop - piece.start
    resamples = splits.resamples if count == len(splits.resamples) else splits.resamples[piece]
    first = piece.start // splits.count
    predicted = np.zeros((steps, ((piece.stop - 1) // splits.count - first + 1) * rows))
    losses, totals, weights = np.zeros((steps, rows)), np.zeros((steps, count)), np.zeros(count)
    summaries: list[Refits] = []
    for refits in learner.refit(resamples, likelihood=likelihood):
        starts = ((piece.start + np.arange(count)) // splits.count - first) * rows
        predicted[:, starts[refits.owners] + refits.rows] = refits.predicted
        weight = target.weights[refits.rows]
        weights += np.bincount(refits.owners, weight, count)
        for step, loss in enumerate(target.losses(refits.predicted, refits.rows)):
            np.add.at(losses[step], refits.rows, loss)
            totals[step] += np.bincount(refits.owners, loss * weight, count)
        summaries.append(replace(refits, owners=starts[:0], rows=starts[:0], predicted=totals[:, :0]))
    return CrossValidation(
        predicted.reshape(steps, -1, rows),
        losses / splits.repeats,
        totals / weights,
        np.hstack([refits.k for refits in summaries]),
        _stack([refits.loglik for refits in summaries]),
        sum((Counter(refits.remarks) for refits in summaries), Counter()),
        next((refits.failure for refits in summaries if refits.failure), None),
    )


def _stack(logliks: list[Floats | None]) -> Floats | None:
    given = [loglik for loglik in logliks if loglik is not None]
    return np.hstack(given) if len(given) == len(logliks) else None


def _join(parts: list[CrossValidation], splits: Splits) -> CrossValidation:
    predicted, losses = parts[0].predicted, sum((part.losses for part in parts[1:]), parts[0].losses)
    if len(parts) > 1:
        predicted, done = np.zeros((len(losses), *splits.folds.shape)), 0
        for part in parts:
            first = done // splits.count
            predicted[:, first : first + part.predicted.shape[1]] += part.predicted
            done += part.k.shape[1]
    predicted[:, :, ~splits.scored] = np.nan
    losses[~(np.abs(losses).max(axis=1) < 1e150)] = np.nan
    return CrossValidation(
        predicted,
        losses,
        np.hstack([part.fold_losses for part in parts]),
        np.hstack([part.k for part in parts]),
        _stack([part.loglik for part in parts]),
        sum((part.remarks for part in parts), Counter()),
        next((part.failure for part in parts if part.failure), None),
    )
