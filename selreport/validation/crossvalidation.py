"""Held-out predictions and losses for every learner, on the same splits."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from selreport.arrays import Floats, Mask
from selreport.core import Learner, Refits, Remark, Response
from selreport.errors import StudyError
from selreport.validation.splits import Splits
from selreport.validation.workers import Task, Workers, pieces

MOST_SIZE = 3e10
LARGEST_LOSS = 1e150  # its square must still be a number


@dataclass(frozen=True)
class RefitInputs:
    """All that a worker needs. It travels to a cluster once."""

    learners: Mapping[str, Learner]
    response: Response
    splits: Splits

    def size(self, name: str) -> float:
        """The size of one learner's cross-validation."""
        refits = 10 if self.in_one_step(name) else self.splits.repeats * self.splits.count
        return self.learners[name].size * refits

    @cached_property
    def split_weights(self) -> Floats:
        return self.splits.totals(np.broadcast_to(self.response.weights, self.splits.folds.shape))

    def pieces(self, name: str, count: int, size_each: float) -> list[slice]:
        return pieces(count, size_each * self.learners[name].pace)

    def in_one_step(self, name: str) -> bool:
        return self.splits.single_rows and self.learners[name].leaves_out_in_one_step


@dataclass(frozen=True)
class FoldResults:
    """One learner's results. A step that failed in any split has NaN losses: no split is ever skipped."""

    predicted: Floats  # steps x repeats x rows; NaN where a row is never held out
    losses: Floats  # steps x rows, averaged over repeats; 0 where a row is never held out
    fold_losses: Floats  # steps x splits
    k: Floats  # steps x splits
    loglik: Floats | None  # steps x splits, of the training rows
    remarks: Counter[Remark]
    failure: str | None


def cross_validate(
    inputs: RefitInputs, workers: Workers, *, likelihood: bool = False
) -> dict[str, FoldResults]:
    if (size := sum(map(inputs.size, inputs.learners))) > MOST_SIZE:
        raise StudyError(
            f"Cross-validation would take a day or more: its size is {size:.1e}, past the limit of "
            f"{MOST_SIZE:.0e}. Use fewer folds, repeats or candidates."
        )
    count = inputs.splits.repeats * inputs.splits.count
    if not all(map(inputs.in_one_step, inputs.learners)):
        inputs.splits.require_size()
    tasks = [
        Task(_predict, name, (piece, likelihood), size * (piece.stop - piece.start) / count)
        for name, size in ((name, inputs.size(name)) for name in inputs.learners)
        for piece in (
            [slice(0, count)] if inputs.in_one_step(name) else inputs.pieces(name, count, size / count)
        )
    ]
    parts = workers.run("Cross-validating", inputs, tasks)
    inputs.splits.release()
    return {name: _score(parts.pop(name), inputs) for name in inputs.learners}


def on_subsets(
    function: Callable[[RefitInputs, str, Mask], Floats],
    kept: Mask,
    sizes: Mapping[str, float],
    inputs: RefitInputs,
    workers: Workers,
    label: str,
) -> dict[str, Floats]:
    """Steps x subsets x ...: what `function` gives for each learner in `sizes`, the size of one subset."""
    packed = np.packbits(kept, axis=1)  # to travel to workers
    tasks = [
        Task(_unpacked, name, (function, packed[piece]), size * (piece.stop - piece.start))
        for name, size in sizes.items()
        for piece in inputs.pieces(name, len(kept), size)
    ]
    return {name: np.concatenate(parts, axis=1) for name, parts in workers.run(label, inputs, tasks).items()}


def _unpacked(inputs: RefitInputs, name: str, function: Callable[..., Floats], packed: np.ndarray) -> Floats:
    return function(inputs, name, np.unpackbits(packed, axis=1, count=len(inputs.response.y)).view(bool))


@dataclass(frozen=True)
class _Part:
    first_repeat: int
    predicted: Floats  # steps x the repeats that its splits touch x rows; 0 outside those splits
    runs: list[Refits]  # without their predictions


def _predict(inputs: RefitInputs, name: str, piece: slice, likelihood: bool) -> _Part:
    learner, splits = inputs.learners[name], inputs.splits
    steps, rows, shape = len(learner.steps), len(inputs.response.y), inputs.response.prediction_shape
    repeats = np.arange(piece.start, piece.stop) // splits.count
    resamples = splits.resamples if len(repeats) == len(splits.resamples) else splits.resamples[piece]
    firsts = np.searchsorted(repeats, np.arange(repeats[0], repeats[-1] + 2))  # of each repeat's resamples
    predicted, runs, none = np.zeros((steps, len(firsts) - 1, rows, *shape)), [], repeats[:0]
    for run in learner.refit(resamples, likelihood=likelihood):
        ends = np.searchsorted(run.owners, firsts)
        for repeat in np.flatnonzero(np.diff(ends)):
            own = slice(ends[repeat], ends[repeat + 1])
            for step, values in zip(predicted, run.predicted, strict=True):
                step[repeat][run.rows[own]] = values[own]
        runs.append(replace(run, owners=none, rows=none, predicted=np.empty((steps, 0))))
    return _Part(repeats[0], predicted, runs)


def _score(parts: list[_Part], inputs: RefitInputs) -> FoldResults:
    response, splits, predicted = inputs.response, inputs.splits, parts[0].predicted
    if len(parts) > 1:
        predicted = np.zeros((len(predicted), *splits.folds.shape, *response.prediction_shape))
        for part in parts:
            predicted[:, part.first_repeat : part.first_repeat + part.predicted.shape[1]] += part.predicted
    unscored = np.flatnonzero(~splits.scored)
    predicted[:, :, unscored] = np.nan
    losses = np.empty((len(predicted), len(response.y)))
    weighty = inputs.split_weights > 0  # a fold of censored rows has nothing to score
    fold_losses = np.empty((len(predicted), weighty.sum()))
    for step, values in enumerate(predicted):
        loss = response.losses(values)
        loss[:, unscored] = 0
        losses[step] = loss.mean(axis=0) if np.abs(loss.sum()) < LARGEST_LOSS else np.nan
        fold_losses[step] = splits.totals(loss * response.weights)[weighty] / inputs.split_weights[weighty]
    runs = [run for part in parts for run in part.runs]
    logliks = [run.loglik for run in runs if run.loglik is not None]
    return FoldResults(
        predicted,
        losses,
        fold_losses,
        np.hstack([run.k for run in runs]),
        np.hstack(logliks) if logliks else None,
        sum((Counter(run.remarks) for run in runs), Counter()),
        next((run.failure for run in runs if run.failure), None),
    )
