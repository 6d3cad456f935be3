"""The whole rule, run again on subsets of the rows with the fold labels kept."""

from typing import Literal

import numpy as np

from selreport.arrays import Bits, Floats, Ints, Mask
from selreport.core.learner import Resamples
from selreport.validation.crossvalidation import Bench
from selreport.validation.results import Contest
from selreport.validation.rules import CRITERIA, lowest, pick_by_error
from selreport.validation.units import UnitLosses
from selreport.validation.workers import Task, pieces

# How held-out losses on a subset are had: by every split, by the first repeat's, or from a single refit.
Method = Literal["exact", "one repeat", "one refit"]

_EXACT_SECONDS = 0.01  # for one cross-validation of all candidates
_ROWS_PER_PARAMETER = 10


def method_for(contest: Contest, removed: float) -> Method:
    """Exact where it is cheap. One refit serves when rows are plenty, or when few are removed."""
    if contest.rule in CRITERIA:
        return "exact"
    if contest.splits.single_rows:
        return "one refit"
    if contest.seconds <= _EXACT_SECONDS:
        return "exact"
    widest = max(len(learner.design.columns) for learner in contest.bench.learners.values())
    if removed <= 0.01 or len(contest.sample) >= _ROWS_PER_PARAMETER * widest:
        return "one refit"
    return "one repeat" if contest.splits.repeats > 1 else "exact"


def seconds_per_rerun(contest: Contest, method: Method) -> float:
    work = sum(learner.work for learner in contest.bench.learners.values())
    return work * _refits(contest, method)


def rerun(contest: Contest, kept: Mask, method: Method, label: str) -> Ints:
    """The rule's pick on each row of `kept` (draws x rows); -1 where nothing could be fitted."""
    size = max(1, 20_000_000 // (len(contest.entries) * contest.splits.pools.count))
    batches = (kept[start : start + size] for start in range(0, len(kept), size))
    return np.concatenate([_rerun(contest, batch, method, label) for batch in batches])


def _refits(contest: Contest, method: Method) -> int:
    if contest.rule in CRITERIA or method == "one refit":
        return 1
    return contest.splits.count * (contest.splits.repeats if method == "exact" else 1)


def _rerun(contest: Contest, kept: Mask, method: Method, label: str) -> Ints:
    by_criterion, refits = contest.rule in CRITERIA, _refits(contest, method)
    function = (
        _likelihoods if by_criterion else _training_losses if method == "one refit" else _held_out_losses
    )
    packed = np.packbits(kept, axis=1)
    tasks = [
        Task(function, (name, packed[piece], refits), learner.work * refits * (piece.stop - piece.start))
        for name, learner in contest.bench.learners.items()
        for piece in pieces(len(kept), learner.work * refits)
    ]
    parts: dict[str, list[Floats]] = {name: [] for name in contest.bench.learners}
    for task, part in zip(tasks, contest.workers.run(label, contest.bench, tasks), strict=True):
        parts[task.arguments[0]].append(part)
    results = contest.stack({name: np.concatenate(part, axis=1) for name, part in parts.items()})

    if by_criterion:
        loglik, k = results[..., 0], results[..., 1]
        values = CRITERIA[contest.rule](loglik, k, kept.sum(axis=1))
        values[~np.isfinite(values)] = np.nan
        return np.array([lowest(*draw) for draw in zip(values.T, k.T, strict=True)], dtype=np.intp)

    pools, weights = contest.splits.pools, contest.scored_weights
    optimism = _optimism(contest) if method == "one refit" else None
    picks = []
    for totals, rows in zip(results.swapaxes(0, 1), kept, strict=True):
        pooled_weights = pools.totals(weights * rows)
        if optimism is not None:
            # Optimism grows as the rows shrink; drift between periods does not.
            share = rows.mean() if contest.splits.times is None else 1
            totals = totals + optimism / share
        totals[~np.isfinite(totals).all(axis=1)] = np.nan
        picks.append(pick_by_error(contest.rule, UnitLosses.scored(totals, pooled_weights), contest.k))
    return np.array(picks, dtype=np.intp)


def _optimism(contest: Contest) -> Floats:
    """Entries x pools: held-out loss minus training loss, on all the data. Draws keep or drop whole pools."""
    totals = np.full((len(contest.entries), contest.splits.pools.count), np.nan)
    for index in contest.fitted:
        excess = contest.row_losses[index] - contest.target.losses(contest.step(index).fitted)
        totals[index] = contest.splits.pools.totals(excess * contest.scored_weights)
    return totals


def _likelihoods(bench: Bench, name: str, packed: Bits, refits: int) -> Floats:
    """Steps x draws x (log-likelihood, k)."""
    kept = bench.unpack(packed)
    runs = bench.learners[name].refit(Resamples.to_fit(kept), likelihood=True)
    return np.concatenate([np.stack([np.asarray(run.loglik), run.k], axis=2) for run in runs], axis=1)


def _training_losses(bench: Bench, name: str, packed: Bits, refits: int) -> Floats:
    kept = bench.unpack(packed)
    scored = kept if bench.splits.scored.all() else kept & bench.splits.scored
    return _pooled_losses(bench, name, Resamples(kept, scored), 1)


def _held_out_losses(bench: Bench, name: str, packed: Bits, refits: int) -> Floats:
    kept, splits = bench.unpack(packed)[:, None], bench.splits.resamples[:refits]
    rows, parts = kept.shape[2], []
    for start in range(0, len(kept), size := max(1, 20_000_000 // (refits * rows))):
        parts.append(_pooled_losses(bench, name, splits.within(kept[start : start + size]), refits))
    return np.concatenate(parts, axis=1) / (refits / bench.splits.count)


def _pooled_losses(bench: Bench, name: str, resamples: Resamples, per_draw: int) -> Floats:
    """Steps x draws x pools: the weighted loss of the test rows."""
    learner, target, pools = bench.learners[name], bench.target, bench.splits.pools
    totals = np.zeros((len(learner.steps), len(resamples) // per_draw * pools.count))
    starts = np.arange(len(resamples)) // per_draw * pools.count
    for run in learner.refit(resamples):
        cells = starts[run.owners] + pools.of[run.rows]
        losses = target.losses(run.predicted, run.rows) * target.weights[run.rows]
        for total, loss in zip(totals, losses, strict=True):
            np.add.at(total, cells, loss)
    return totals.reshape(len(totals), -1, pools.count)
