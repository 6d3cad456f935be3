"""What more rows would buy, and how much of each candidate's error is variance."""

import numpy as np

from selreport.arrays import Bits, Floats, Ints, Mask, true_counts
from selreport.checks.inputs import Case
from selreport.core.learner import FEWEST_TRAINING_ROWS, Resamples
from selreport.core.metrics import BRIER, SQUARED_ERROR, Loss
from selreport.findings.perturbation import SUBSAMPLE
from selreport.record.findings import LearningPoint, VariancePoint
from selreport.validation.crossvalidation import LARGEST_LOSS, Bench
from selreport.validation.units import stream
from selreport.validation.workers import Task

SHARES = (0.15, 0.3, 0.5, 0.75, 1.0)  # of each fold's training units
PROBE_ROWS = 2_000
_SECONDS = 2.0


def learning_curve(case: Case) -> list[LearningPoint]:
    """The same held-out rows at every size, so that the curve shows the size and not the luck of the rows."""
    contest, work = case.contest, case.fixed_form[0].work
    count, rows = contest.splits.count, len(contest.sample)
    repeats = int(np.clip(_SECONDS / len(SHARES) / work // count, 1, 3))
    folds = case.folds[: repeats * count] if len(case.folds) > count > 2 else case.folds
    rng = stream(contest.options.seed, "learning curve")
    spread = contest.losses.errors()[case.index] * np.sqrt(contest.splits.scored.sum())
    smallest = 0 if case.fit.origin == "penalty" else 2 * contest.k[case.index] + 5
    points: dict[int, LearningPoint] = {}
    for share in SHARES:
        train = folds.train & contest.splits.pools.draw(1 - share, len(folds), rng)
        sizes = true_counts(train)
        if (size := round(sizes.mean())) < smallest or sizes.min() < FEWEST_TRAINING_ROWS or size in points:
            continue
        trained, tested = _losses(case, train, folds.test)
        if abs(trained + tested) < LARGEST_LOSS:
            test_se = spread / np.sqrt(rows - size)
            points[size] = LearningPoint(rows=size, train_loss=trained, test_loss=tested, test_se=test_se)
    return list(points.values())


def _losses(case: Case, train: Mask, test: Mask) -> tuple[float, float]:
    """The mean training and held-out loss."""
    target, (learner, step) = case.contest.target, case.fixed_form
    full = target.losses(case.contest.step(case.index).fitted)
    totals, weights = np.zeros((2, 2))
    for run in learner.refit(Resamples(train, train | test)):
        held_out, weight = test[run.owners, run.rows], target.weights[run.rows]
        # Training rows are measured against the full fit on those same rows, which cancels their luck.
        losses = target.losses(run.predicted[step], run.rows) - full[run.rows] * ~held_out
        weights += np.bincount(held_out, weight, 2)
        totals += np.bincount(held_out, weight * losses, 2)
    return float(np.maximum(0, totals[0] / weights[0] + target.mean(full))), totals[1] / weights[1]


def doubling_gain(curve: list[LearningPoint], rows: int) -> float | None:
    """The gap between held-out and training loss is twice what estimation costs, which falls as 1 / rows."""
    if len(curve) < 3 or not curve[-1].test_loss > 0:
        return None
    last = curve[-1]
    by_gap = (last.test_loss - last.train_loss) / 2 * last.rows
    # Drift between periods also widens that gap, and more rows do not cure it, so the curve must fall too.
    slope = np.polyfit(
        [1 / point.rows for point in curve[-3:]], [point.test_loss for point in curve[-3:]], 1
    )[0]
    return float(np.clip(min(by_gap, 2 * slope) / (2 * rows) / last.test_loss, 0, 0.5))


def variance_loss(case: Case) -> Loss:
    """Absolute error and the error rate do not split into a variance and a rest."""
    target = case.contest.target
    if target.loss.name not in ("mae", "error_rate"):
        return target.loss
    return BRIER if target.binomial else SQUARED_ERROR


def variance_by_complexity(case: Case, shown: list[int]) -> list[VariancePoint]:
    """How far predictions move between subsamples, scaled to all rows: a delete-d jackknife."""
    contest, loss, target = case.contest, variance_loss(case), case.contest.target
    names = list(dict.fromkeys(contest.entries[index].candidate for index in shown))
    work = [contest.bench.learners[name].work for name in names]
    draws = int(np.clip(_SECONDS / 4 / sum(work), 6, 30))
    kept = contest.splits.pools.draw(SUBSAMPLE, draws, stream(contest.options.seed, "variance"))
    probe = np.sort(stream(0, "probe").permutation(len(target.y))[:PROBE_ROWS])
    if true_counts(kept).min() < FEWEST_TRAINING_ROWS:
        return []
    tasks = [
        Task(_predictions, (name, np.packbits(kept, axis=1), probe), seconds * draws)
        for name, seconds in zip(names, work, strict=True)
    ]
    predicted = dict(zip(names, contest.workers.run("Measuring variance", contest.bench, tasks), strict=True))
    share, points = kept.mean(), []
    for index in shown:
        entry = contest.entries[index]
        refits = predicted[entry.candidate][entry.step]
        refits = refits[np.isfinite(refits).all(axis=1)]
        if len(refits) < 3:
            continue
        centre = refits.mean(axis=0)
        spread = (loss.of(centre, refits) - loss.of(centre, centre)).sum(axis=0) / (len(refits) - 1)
        variance = np.average(spread, weights=target.weights[probe]) * share / (1 - share)
        error = contest.losses.means[index]
        if loss is not target.loss:
            held_out = np.nan_to_num(loss.of(target.y, contest.predicted(index))).mean(axis=0)
            error = np.average(held_out, weights=contest.scored_weights)
        if 0 <= variance < error:  # an erratic fit's variance is overstated beyond use
            points.append(VariancePoint(name=entry.name, variance=variance, remainder=error - variance))
    return points


def _predictions(bench: Bench, name: str, packed: Bits, probe: Ints) -> Floats:
    """Steps x draws x probed rows."""
    kept = bench.unpack(packed)
    test = np.zeros(kept.shape[1], dtype=bool)
    test[probe] = True
    runs = bench.learners[name].refit(Resamples(kept, np.broadcast_to(test, kept.shape)))
    return np.hstack([run.predicted for run in runs]).reshape(-1, len(kept), len(probe))
