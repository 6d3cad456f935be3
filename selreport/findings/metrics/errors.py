"""The size of the errors. As in the evidence matrix, each row's loss is averaged over the repeats."""

import numpy as np

from selreport.arrays import Floats
from selreport.core.metrics import BRIER, CLASS_BRIER, SQUARED_ERROR, Metric
from selreport.core.outcome import back_transform
from selreport.findings.metrics.estimates import Estimate, Scored, mean, positive, share
from selreport.formula import Scale
from selreport.validation import UnitLosses
from selreport.validation.expected import interval


def brier(rows: Scored) -> Estimate:
    return _loss(BRIER.of(rows.agreement.y, rows.repeats), rows, BRIER)


def class_brier(each: list[Scored]) -> Estimate:
    """Summed over the classes, so it runs from 0 to 2."""
    return _loss(
        np.sum([BRIER.of(one.agreement.y, one.repeats) for one in each], axis=0), each[0], CLASS_BRIER
    )


def sizes(rows: Scored) -> dict[str, Estimate]:
    """R², about these rows' own mean, then RMSE and MAE."""
    y, _, weights = rows.columns
    errors = y - rows.repeats
    found = {"rmse": _rmse(errors, rows), "mae": _loss(np.abs(errors), rows)}
    if np.ptp(y) == 0:
        return found
    left, of_left = mean((errors**2).mean(axis=0), weights)
    total, of_total = mean((y - mean(y, weights)[0]) ** 2, weights)
    unexplained = positive(left / total, of_left / left - of_total / total, rows.units)
    return {"r_squared": unexplained.scaled(-1, 1)} | found


def in_own_units(rows: Scored, scale: Scale) -> dict[str, Estimate]:
    """The errors once a transform that all candidates share is undone, with no correction to the mean."""
    y, predicted = _undone(rows, scale)
    errors = y - predicted
    return {"rmse_original": _rmse(errors, rows), "mae_original": _loss(np.abs(errors), rows)}


def in_percent(rows: Scored, scale: Scale | None) -> dict[str, Estimate]:
    """Absolute errors as a percentage of the outcome, in its own units. Every outcome must be above zero."""
    y, predicted = _undone(rows, scale) if scale else (rows.agreement.y, rows.repeats)
    if not y.min() > 1e-12 * y.max():  # a zero may come back from log(y + 1) as a rounding error
        return {}
    percents = 100 * np.abs(predicted / y - 1)
    return {
        "median_percent_error": _median(percents.mean(axis=0), rows),
        "mean_percent_error": _loss(percents, rows),
    }


def _undone(rows: Scored, scale: Scale) -> tuple[Floats, Floats]:
    neutral = float(scale.function == "log")
    return back_transform(rows.agreement.y, scale, neutral), back_transform(rows.repeats, scale, neutral)


def _loss(losses: Floats, rows: Scored, metric: Metric = SQUARED_ERROR) -> Estimate:
    """A mean loss, with the interval that the study's own loss gets. `metric` only sets its ceiling."""
    by_row, weights = losses.mean(axis=0), rows.agreement.weights
    value, influence = mean(by_row, weights)
    if not 0 < value < 1e100:
        return Estimate(value, np.nan, np.nan, influence)
    found = interval(value, UnitLosses.of(by_row[None], weights, rows.units), metric)
    return Estimate(value, found.low, found.high, influence)


def _rmse(errors: Floats, rows: Scored) -> Estimate:
    squared = _loss(errors**2, rows)
    value, low, high = np.sqrt(squared[:3])
    return Estimate(value, low, high, squared.influence / (2 * value))


def _median(values: Floats, rows: Scored) -> Estimate:
    """Woodruff's interval: that of the share below the median, read back through the quantiles."""
    weights, order = rows.agreement.weights, np.argsort(values)
    middles = np.cumsum(weights[order]) - weights[order] / 2
    half = (weights - rows.copies.each(weights))[order] / 2  # from there to a bundle's first and last
    places = np.column_stack([middles - half, middles + half]).ravel() / weights.sum()
    median = float(np.interp(0.5, places, ordered := values[order].repeat(2)))
    above = share(weights * (values > median), weights * (values <= median), rows)
    reach = (above.high - above.low) / 2
    low, high = np.interp([0.5 - reach, 0.5 + reach], places, ordered)
    return Estimate(median, low, high, above.influence)
