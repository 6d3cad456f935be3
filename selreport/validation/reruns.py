"""The whole rule, run again on subsets of the rows with the fold labels kept."""

from functools import partial

import numpy as np

from selreport.arrays import Floats, Ints, Mask
from selreport.core import Resamples
from selreport.validation.crossvalidation import RefitInputs, on_subsets
from selreport.validation.results import CVResults
from selreport.validation.rules import CRITERIA, pick_by_error, picks_by_criterion
from selreport.validation.shortcuts import Method
from selreport.validation.units import UnitLosses
from selreport.validation.workers import Workers


def rerun_size(results: CVResults, method: Method) -> float:
    return sum(learner.size for learner in results.learners.values()) * _refits(results, method)


def rerun(results: CVResults, workers: Workers, kept: Mask, method: Method, label: str) -> Ints:
    """The rule's pick on each row of `kept` (draws x rows); -1 where nothing could be fitted."""
    size = max(1, 20_000_000 // (len(results.entries) * results.splits.pools.count))
    batches = (kept[start : start + size] for start in range(0, len(kept), size))
    return np.concatenate([_rerun(results, workers, batch, method, label) for batch in batches])


def _refits(results: CVResults, method: Method) -> int:
    if results.rule in CRITERIA or method == "one refit":
        return 1
    return results.splits.count * (results.splits.repeats if method == "exact" else 1)


def _rerun(results: CVResults, workers: Workers, kept: Mask, method: Method, label: str) -> Ints:
    refits = _refits(results, method)
    sizes = {name: learner.size * refits for name, learner in results.learners.items()}
    if results.rule in CRITERIA:
        stacked = results.stack(on_subsets(_likelihoods, kept, sizes, results.inputs, workers, label))
        counted = results.response.copies.count(kept & (results.response.counted > 0), by_set=True)
        return picks_by_criterion(results.rule, stacked[..., 0], stacked[..., 1], counted)

    losses = _training_losses if method == "one refit" else partial(_held_out_losses, refits)
    stacked = results.stack(on_subsets(losses, kept, sizes, results.inputs, workers, label))
    pools, weights = results.splits.pools, results.scored_weights
    optimism = _optimism(results) if method == "one refit" else None
    picks = []
    for totals, rows in zip(stacked.swapaxes(0, 1), kept, strict=True):
        if optimism is not None:
            # Optimism grows as the rows shrink; drift between periods does not.
            share = results.response.copies.mean(rows) if results.splits.times is None else 1
            totals = totals + optimism / share
        totals[~np.isfinite(totals).all(axis=1)] = np.nan
        scored = UnitLosses.scored(totals, pools.totals(weights * rows))
        picks.append(pick_by_error(results.rule, scored, results.k))
    return np.array(picks, dtype=np.intp)


def _optimism(results: CVResults) -> Floats:
    """Entries x pools: held-out loss minus training loss, on all the data. Draws keep or drop whole pools."""
    totals = np.full((len(results.entries), results.splits.pools.count), np.nan)
    for index in results.fitted:
        excess = results.row_losses[index] - results.response.losses(results.step(index).fitted)
        totals[index] = results.splits.pools.totals(excess * results.scored_weights)
    return totals


def _likelihoods(inputs: RefitInputs, name: str, kept: Mask) -> Floats:
    """Steps x draws x (log-likelihood, k)."""
    runs = inputs.learners[name].refit(Resamples.to_fit(kept), likelihood=True)
    return np.concatenate([np.stack([np.asarray(run.loglik), run.k], axis=2) for run in runs], axis=1)


def _training_losses(inputs: RefitInputs, name: str, kept: Mask) -> Floats:
    scored = kept if inputs.splits.scored.all() else kept & inputs.splits.scored
    return _pooled_losses(inputs, name, Resamples(kept, scored), 1)


def _held_out_losses(refits: int, inputs: RefitInputs, name: str, kept: Mask) -> Floats:
    splits, size = inputs.splits.resamples[:refits], max(1, 20_000_000 // (refits * kept.shape[1]))
    parts = [
        _pooled_losses(inputs, name, splits.within(kept[start : start + size, None]), refits)
        for start in range(0, len(kept), size)
    ]
    return np.concatenate(parts, axis=1) / (refits / inputs.splits.count)


def _pooled_losses(inputs: RefitInputs, name: str, resamples: Resamples, per_draw: int) -> Floats:
    """Steps x draws x pools: the weighted loss of the test rows."""
    learner, response, pools = inputs.learners[name], inputs.response, inputs.splits.pools
    totals = np.zeros((len(learner.steps), len(resamples) // per_draw * pools.count))
    starts = np.arange(len(resamples)) // per_draw * pools.count
    for run in learner.refit(resamples):
        cells = starts[run.owners] + pools.of[run.rows]
        losses = response.losses(run.predicted, run.rows) * response.weights[run.rows]
        for total, loss in zip(totals, losses, strict=True):
            np.add.at(total, cells, loss)
    return totals.reshape(len(totals), -1, pools.count)
