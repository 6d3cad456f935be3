"""What more rows would buy, and how much of each candidate's error is variance."""

from functools import partial

import numpy as np

from selreport.arrays import Floats, Mask, stream, thinned, true_counts
from selreport.core import Learner, Resamples, Response, Sample
from selreport.core.metrics import BRIER, CLASS_BRIER, SQUARED_ERROR, Metric
from selreport.core.resamples import FEWEST_TRAINING_ROWS
from selreport.findings.perturbation import SUBSAMPLE, draw_without
from selreport.record.findings import LearningPoint, VariancePoint
from selreport.study import Options
from selreport.validation import CVResults, affordable
from selreport.validation.crossvalidation import LARGEST_LOSS, RefitInputs, on_subsets
from selreport.validation.shortcuts import CURVES
from selreport.validation.splits import other_splits
from selreport.validation.workers import Workers

SHARES = (0.15, 0.3, 0.5, 0.75, 1.0)  # of each fold's training units
PROBE_ROWS = 2_000
MOST_VARIANCE_POINTS = 24


def learning_curve(results: CVResults, index: int, folds: Resamples, seed: int) -> list[LearningPoint]:
    """The loss by training size, on the same held-out rows at every size so that their luck cancels."""
    (learner, step), count, rows = (
        results.fixed_form(index),
        results.splits.count,
        results.response.copies.total,
    )
    if len(folds) > count > 2:
        folds = folds[: count * affordable(learner.size * count, 1, 3, CURVES)]
    rng = stream(seed, "learning curve")
    spread = results.losses.errors()[index] * np.sqrt(results.splits.rows_scored)
    smallest = 2 * results.k[index] + 5 if results.step(index).penalty is None else 0
    points: dict[int, LearningPoint] = {}
    for share in SHARES:
        train = folds.train & results.splits.pools.draw(1 - share, len(folds), rng)
        sizes = results.response.copies.count(train, by_set=True)
        if (size := round(sizes.mean())) < smallest or sizes.min() < FEWEST_TRAINING_ROWS or size in points:
            continue
        trained, tested = _losses(learner, step, results.response, train, folds.test)
        if abs(trained + tested) < LARGEST_LOSS:
            test_se = spread / np.sqrt(rows - size)
            points[size] = LearningPoint(rows=size, train_loss=trained, test_loss=tested, test_se=test_se)
    return list(points.values())


def _losses(learner: Learner, step: int, response: Response, train: Mask, test: Mask) -> tuple[float, float]:
    """The mean training and held-out loss."""
    full = response.losses(learner.steps[step].fitted)
    totals, weights = np.zeros((2, 2))
    for run in learner.refit(Resamples(train, train | test)):
        held_out, weight = test[run.owners, run.rows], response.weights[run.rows]
        # Training rows are measured against the full fit on those same rows, which cancels their luck.
        losses = response.losses(run.predicted[step], run.rows) - full[run.rows] * ~held_out
        weights += np.bincount(held_out, weight, 2)
        totals += np.bincount(held_out, weight * losses, 2)
    return float(np.maximum(0, totals[0] / weights[0] + response.mean(full))), totals[1] / weights[1]


def doubling_gain(curve: list[LearningPoint], rows: int) -> float | None:
    """The share of the loss that twice the rows would remove: half of the estimation error."""
    if len(curve) < 3 or not curve[-1].test_loss > 0:
        return None
    last = curve[-1]
    by_gap = (last.test_loss - last.train_loss) / 2 * last.rows
    # Drift between periods also widens that gap, and more rows do not cure it, so the curve must fall too.
    slope = np.polyfit(
        [1 / point.rows for point in curve[-3:]], [point.test_loss for point in curve[-3:]], 1
    )[0]
    return float(np.clip(min(by_gap, 2 * slope) / (2 * rows) / last.test_loss, 0, 0.5))


def variance_metric(response: Response) -> Metric:
    """The study's metric if it splits into a variance and a rest, else squared error."""
    if response.metric.scores_mean:
        return response.metric
    if response.levels:
        return CLASS_BRIER
    return BRIER if response.is_probability else SQUARED_ERROR


def variance_by_complexity(
    results: CVResults, index: int, workers: Workers, seed: int
) -> list[VariancePoint]:
    """How far predictions move between subsamples, scaled to all rows: a delete-d jackknife."""
    response, loss = results.response, variance_metric(results.response)
    by_size = sorted(results.fitted, key=lambda one: results.k[one])
    wanted = {index, *(by_size[place] for place in thinned(len(by_size), MOST_VARIANCE_POINTS))}
    shown = [one for one in by_size if one in wanted]
    sizes = {results.entries[one].candidate: results.learner(one).size for one in shown}
    draws = affordable(sum(sizes.values()), 6, 30, CURVES)
    kept = draw_without(results, SUBSAMPLE, draws, seed)
    probe = np.zeros(len(response.y), dtype=bool)
    probe[stream(0, "probe").permutation(len(probe))[:PROBE_ROWS]] = True
    if true_counts(kept).min() < FEWEST_TRAINING_ROWS:
        return []
    predict = partial(_predictions, probe)
    predicted = on_subsets(predict, kept, sizes, results.inputs, workers, "Measuring variance")
    share, points = response.copies.mean(kept.mean(axis=0)), []
    for index in shown:
        entry = results.entries[index]
        refits = predicted[entry.candidate][entry.step]
        refits = refits[np.isfinite(refits).reshape(len(refits), -1).all(axis=1)]
        if len(refits) < 3:
            continue
        centre = refits.mean(axis=0)
        spread = (loss.of(centre, refits) - loss.of(centre, centre)).sum(axis=0) / (len(refits) - 1)
        variance = np.average(spread, weights=response.weights[probe]) * share / (1 - share)
        error = results.losses.means[index]
        if loss is not response.metric:
            held_out = np.nan_to_num(loss.of(response.y, results.held_out(index).predicted)).mean(axis=0)
            error = np.average(held_out, weights=results.scored_weights)
        if 0 <= variance < error:  # an erratic fit's variance is overstated beyond use
            points.append(VariancePoint(name=entry.name, variance=variance, remainder=error - variance))
    return points


def _predictions(probe: Mask, inputs: RefitInputs, name: str, kept: Mask) -> Floats:
    """Steps x draws x probed rows."""
    runs = inputs.learners[name].refit(Resamples(kept, np.broadcast_to(probe, kept.shape)))
    predicted = np.hstack([run.predicted for run in runs])
    return predicted.reshape(-1, len(kept), probe.sum(), *inputs.response.prediction_shape)


def ordinary_folds(results: CVResults, sample: Sample, options: Options) -> Resamples:
    """The study's own splits, or ten folds where it has very many or only one."""
    splits = results.splits
    if 3 <= splits.count <= 100 and isinstance(splits.resamples, Resamples):
        return splits.resamples
    return other_splits(sample, results.response, options, min(10, splits.units.count), 1).resamples[:]
