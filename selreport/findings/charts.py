"""The points behind the figures.

With the coefficients, an exact fitted value and residual give a row back. So points lie on a grid as coarse
as the dots that show them, and are sorted, so that those of one chart cannot be matched to another's.
"""

import numpy as np
import scipy

from selreport.arrays import Floats, Ints, stream, thinned
from selreport.core import Copies, FittedModel, Residuals, Response, Sample
from selreport.core.metrics import roc_curve
from selreport.record.charts import Band, Charts, Influence, Points
from selreport.validation import CVResults, HeldOut, Units

MOST_POINTS = 600
# Steps of the grid. A chart is 190 points wide and 100 high; a dot takes 2, and a line 1.
ACROSS, UP, LINE = 100, 50, 200


def chart_points(
    model: FittedModel,
    response: Response,
    held_out: HeldOut,
    results: CVResults,
    shortlist: list[int],
    sample: Sample,
) -> Charts:
    """The points of every chart. `shortlist` starts with the model's own entry."""
    residuals = model.outcome_residuals
    scored = held_out.weights > 0
    units = held_out.units.take(scored)
    y, predicted, weights = response.y[scored], held_out.mean[scored], response.weights[scored]
    values: Floats
    shares: Floats
    if residuals is None:
        name, fitted = "out-of-fold residual, standardised", predicted
        values = (y - predicted) / np.sqrt(model.outcome.variance_at(held_out.mean)[scored])
        values, residual_units, shares = (
            values / (units.copies.std(values) or 1),
            units,
            (weights / model.outcome.precisions[scored]),
        )
    else:
        fitted, residual_units, shares = residuals.mean, held_out.units, residuals.outcome.shares
        quantile = not (response.is_binary or model.family.normal_errors)
        if quantile:
            values, rows = residuals.normal, residuals.copies.singled_out()
            fitted, shares = fitted[rows], residuals.outcome.singly(rows).shares
            residual_units = residual_units.singly(rows)
        else:
            values = residuals.standardised / np.sqrt(residuals.copies.each(shares))
        name = "quantile residual" if quantile else "standardised residual"
    values, binary = np.nan_to_num(values).clip(-1e6, 1e6), response.is_binary
    copies = residual_units.copies
    shown, bins = _shown(np.abs(values), copies), _bins(fitted, copies)
    means = _binned(fitted, values, shares, bins, residual_units, binary)
    spread = np.sqrt(np.bincount(bins, shares * values**2) / np.bincount(bins, shares))
    has_pairs = response.is_probability and not (results.splits.single_rows or model.outcome.levels)
    return Charts(
        fold_losses=_fold_losses(results, shortlist[:8]),
        residual_name=name,
        residuals=None if binary else _cloud(fitted[shown], values[shown]),
        residual_means=means,
        residual_spread=None if binary else Points(x=means.x, y=_coarse(spread, LINE, np.append(spread, 0))),
        quantiles=None if binary else _quantiles(values, copies),
        errors=None if binary else _histogram(y - predicted, units.copies),
        roc=_roc(y, held_out.predicted[0, scored], weights) if has_pairs else None,
        influence=model.residuals and _influence(model.residuals, sample),
    )


def _short(values: Floats) -> list[float]:
    """Rounds to six digits, for values that the text or the coefficients reveal anyway."""
    return [float(f"{value:.6g}") for value in values.tolist()]


def _step(span: Floats, steps: int) -> float:
    """A round grid step, which hides the exact range. The nudge settles ties alike on every machine."""
    width = max(np.ptp(span), 1e-9 * np.abs(span).max()) or 1
    return float(f"{width / steps * (1 + 1e-6):.2g}")


def _coarse(values: Floats, steps: int, span: Floats | None = None) -> list[float]:
    """On a grid of about this many steps over `span`, which is the values' own unless given."""
    step = _step(values if span is None else span, steps)
    return [float(f"{value:.14g}") for value in (np.floor(values / step + 0.500001) * step).tolist()]


def _cloud(x: Floats, y: Floats) -> Points:
    across, up = zip(*sorted(zip(_coarse(x, ACROSS), _coarse(y, UP), strict=True)), strict=True)
    return Points(x=list(across), y=list(up))


def _fold_losses(results: CVResults, shown: list[int]) -> dict[str, list[float]]:
    if results.splits.single_rows:  # each would be one row's error, and none is drawn
        return {}
    power = results.response.metric.power
    drawn = results.fold_losses[shown][:, thinned(results.fold_losses.shape[1], MOST_POINTS // 3)] ** power
    folds = {}
    for index, exact in zip(shown, drawn, strict=True):
        losses = np.array(_coarse(exact, ACROSS, drawn))
        if index == shown[0]:  # the text quotes its least and greatest
            losses = losses.clip(exact.min(), exact.max())
            losses[[exact.argmin(), exact.argmax()]] = exact.min(), exact.max()
        folds[results.name(index)] = _short(losses ** (1 / power))
    return folds


def _shown(importance: Floats, copies: Copies) -> Ints:
    """The most important rows first, then a random draw of the others."""
    order = np.argsort(-importance.astype(np.float32), kind="stable")  # like rows tie on every machine
    if len(importance) <= MOST_POINTS:
        return order
    others = copies.drawn(MOST_POINTS - 20, stream(0, "points"))
    return np.append(order[:20], np.setdiff1d(others, order[:20]))


def _bins(values: Floats, copies: Copies) -> Ints:
    """Bins of about equal size, numbered without holes. Values that differ only by rounding stay together."""
    count = int(np.clip(np.sqrt(copies.total) / 2, 2, 20))
    edges = copies.quantile(values, np.arange(1, count) / count) + 1e-9 * np.abs(values).max()
    bins = np.searchsorted(edges, values)
    return (np.cumsum(np.bincount(bins) > 0) - 1)[bins]


def _binned(x: Floats, y: Floats, weights: Floats, bins: Ints, units: Units, binary: bool) -> Band:
    """The mean of the residuals `y` in each bin."""
    totals = np.bincount(bins, weights)
    centres, means = (np.bincount(bins, weights * values) / totals for values in (x, y))
    scatter, sizes = units.scatter_within(bins, weights * (y - means[bins]))
    reach = 1.96 * np.sqrt(scatter * sizes / (sizes - 1).clip(1)) / totals
    at = _coarse(centres, LINE)
    if binary:  # a bin without events shows no scatter, and all are drawn on the logit scale
        reach = np.maximum(reach, 1.96 / np.sqrt(totals))
        at = scipy.special.expit(_coarse(scipy.special.logit(centres.clip(1e-5, 1 - 1e-5)), LINE)).tolist()
    low, high = means - reach, means + reach
    middle, lower, upper = (_coarse(line, LINE, np.append(low, high)) for line in (means, low, high))
    return Band(x=at, y=middle, low=lower, high=upper)


def _quantiles(values: Floats, copies: Copies) -> Points:
    (values, copies), count = copies.in_order(values), copies.total
    places = np.arange(min(count, MOST_POINTS // 3))
    if count > MOST_POINTS // 3:  # even steps along the normal axis keep the tails
        grid = np.linspace(-1, 1, MOST_POINTS // 3) * scipy.special.ndtri(1 - 0.5 / count)
        places = np.unique((scipy.special.ndtr(grid) * count).astype(np.intp).clip(0, count - 1))
    return _cloud(scipy.special.ndtri((places + 0.5) / count), values[copies.rows_of(places)])


def _histogram(errors: Floats, copies: Copies) -> Points:
    step = _step(errors, ACROSS)
    ends = step * np.floor(errors.min() / step - 1e-6), step * np.ceil(errors.max() / step + 1e-6)
    bars = int(np.clip(np.sqrt(copies.total), 5, 40))
    counts, edges = np.histogram(errors, bars, ends, weights=copies.counts)
    return Points(x=((edges[1:] + edges[:-1]) / 2).tolist(), y=(counts / copies.total).tolist())


def _roc(y: Floats, predicted: Floats, weights: Floats) -> Points | None:
    false, true = roc_curve(y, predicted, weights)
    if not np.isfinite(false + true).all():
        return None
    places = np.unique(
        np.searchsorted(false + true, np.linspace(0, 2, MOST_POINTS // 3)).clip(0, len(true) - 1)
    )
    return Points(x=_coarse(false[places], LINE), y=_coarse(true[places], LINE))


def _influence(residuals: Residuals, sample: Sample) -> Influence:
    shown = _shown(residuals.cooks, residuals.copies)
    (largest,) = _short(residuals.cooks[shown[:1]])  # the text quotes it
    cooks = [largest, *(min(one, largest) for one in _coarse(residuals.cooks[shown], UP)[1:])]
    points = list(zip(_coarse(residuals.leverage[shown], ACROSS), cooks, strict=True))
    across, up = zip(*points[:3], *sorted(points[3:]), strict=True)
    return Influence(leverage=list(across), cooks=list(up), named=sample.names(shown[:3]))
