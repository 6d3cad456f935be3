"""The coarse distributions that a defense records, so that new rows can be held against them."""

import numpy as np
import pandas as pd

from selreport.arrays import Floats, Ints, thinned
from selreport.core import Copies, FittedModel, Response, Sample
from selreport.core.response import spell
from selreport.data import Column, Columns, clock
from selreport.findings.agreement import Agreement
from selreport.formula import LeftSide
from selreport.models.cox.fitted import CoxFit
from selreport.record.model import ChosenModel
from selreport.record.reference import Distribution, HazardCourse, Reference
from selreport.validation import Units
from selreport.validation.units import make_units

MOST_INPUTS = 200
BINS = 10
MOST_LEVELS = 20
FEWEST_IN_BIN = 5  # rows
CUTTING_ROWS = 5_000  # from which the cuts are taken
KNOTS = 20
MOST_STEPS, TIED = 120, 3  # a hazard is kept as steps if its times are this few, and this often shared


def describe_reference(
    model: FittedModel, chosen: ChosenModel, response: Response, agreement: Agreement, sample: Sample
) -> Reference:
    units, shares, observed = make_units(sample.clustered), model.outcome.shares, sample.observed
    grouping = {name for one in sample.random for name in one}
    names = [name for name in model.step.variables if name not in grouping][:MOST_INPUTS]
    scores = model.step.fitted
    if chosen.random:  # whether a batch's groups are known says nothing of its inputs
        weights = [one.in_equation for one in chosen.coefficients]
        scores = model.design.matrix() @ weights + model.design.offset_or_zeros
    named = zip(response.levels or [""], np.atleast_2d(scores.T), strict=True) if names else ()
    inputs = [_distribution(name, observed[name], shares, units) for name in names]
    residuals = response.residuals(model.step.fitted)
    return Reference(
        inputs=[_unnamed(one) if _names_groups(observed[one.name], sample) else one for one in inputs],
        scores=[_distribution(name, score, shares, units) for name, score in named],
        outcomes=_outcomes(model.formula.response, response, sample.columns),
        shape=float(model.family.shape),
        dispersion=np.nan_to_num(getattr(agreement, "followed", agreement).dispersion, posinf=0),
        dependence=1 if units.kind == "row" else units.design_effect(residuals, shares * response.precisions),
        hazards=_hazards(model) if isinstance(model, CoxFit) else {},
    )


def as_numbers(column: Column) -> Floats:
    """Dates count days from 1970."""
    values: np.ndarray = np.asanyarray(column)
    if values.dtype.kind == "M":
        return np.asarray((clock(values) - np.datetime64(0, "D")) / np.timedelta64(1, "D"))
    return values


def bins_of(column: Column, cuts: list[float], levels: list[str] | None) -> Ints:
    """Each row's bin; -1 for a gap."""
    if levels is None:
        values = as_numbers(column)
        return np.where(np.isnan(values), -1, np.searchsorted(cuts, values))
    column, places = pd.Categorical(column), {level: place for place, level in enumerate(levels)}
    return np.array([*(places.get(spell(one), len(levels)) for one in column.categories), -1])[column.codes]


def tally(bins: Ints, count: int, weights: Floats, units: Units) -> tuple[Floats, float, float]:
    """The bins' shares, the rows by Kish's rule, and the design effect in the direction where it is largest.

    Groups differ mostly in one way, such as their mean, so an average over the bins would understate it.
    """
    weights = weights * (bins >= 0)
    if not (total := weights.sum()):
        return np.zeros(count), 0, 1
    shares, rows = np.bincount(bins.clip(0), weights, count) / total, total**2 / units.copies.squares(weights)
    if units.kind == "row" or units.count < 2:
        return shares, rows, 1
    cells = np.bincount(units.of * count + bins.clip(0), weights, units.count * count).reshape(-1, count)
    apart = (cells - np.outer(cells.sum(axis=1), shares))[:, shares > 0] / np.sqrt(shares[shares > 0]) / total
    return shares, rows, max(1, rows * np.linalg.eigvalsh(apart.T @ apart)[-1] / (1 - 1 / units.count))


def _distribution(name: str, column: Column, weights: Floats, units: Units) -> Distribution:
    cuts, levels, complete, singles = list[float](), None, False, 0
    if isinstance(column, pd.Categorical):
        sizes = units.copies.tally(column.codes + np.intp(1), len(column.categories) + 1)[1:]
        common = [code for code in np.argsort(-sizes, kind="stable") if sizes[code] >= FEWEST_IN_BIN]
        levels = [spell(column.categories[code]) for code in sorted(common[:MOST_LEVELS])]
        complete, singles = len(levels) == np.count_nonzero(sizes), int((sizes == 1).sum())
    else:
        cuts = _cuts(as_numbers(column), units.copies)
    bins = bins_of(column, cuts, levels)
    shares, rows, dependence = tally(bins, len(levels or cuts) + 1, weights, units)
    return Distribution(
        name=name,
        cuts=cuts,
        levels=levels,
        shares=shares.tolist(),
        rows=rows,
        dependence=dependence,
        complete=complete,
        singles=singles,
        gaps=weights @ (bins < 0) / weights.sum(),
    )


def _cuts(values: Floats, copies: Copies) -> list[float]:
    """About the deciles, each between two values, so that no row lies on a cut and rounding moves none."""
    known = ~np.isnan(values)
    values = np.sort(values[known][copies.take(known).spaced(CUTTING_ROWS)])
    if len(values) < 2 * FEWEST_IN_BIN:
        return []
    ends = np.flatnonzero(np.diff(values) > 1e-9 * np.maximum(np.abs(values[1:]), np.ptp(values))) + 1
    count = min(BINS, len(values) // FEWEST_IN_BIN)
    if len(ends) >= count:  # a value that spans a decile gets a bin of its own
        wanted = np.arange(1, count) * len(values) // count
        after = np.searchsorted(ends, wanted).clip(max=len(ends) - 1)
        before = (after - 1).clip(0)
        wide = ends[after] - ends[before] >= len(values) / count
        ends = ends[np.union1d(after, before[wide])]
    kept = [0]
    for end in ends.tolist():
        if min(end - kept[-1], len(values) - end) >= FEWEST_IN_BIN:
            kept.append(end)
    return [float(values[end - 1] / 2 + values[end] / 2) for end in kept[1:]]


def _names_groups(column: Column, sample: Sample) -> bool:
    """Whether a factor's levels are the labels of the study's groups."""
    if sample.groups is None or not isinstance(column, pd.Categorical):
        return False
    return column.categories.equals(sample.groups.categories) and bool(
        (column.codes == sample.groups.codes).all()
    )


def _unnamed(one: Distribution) -> Distribution:
    return one.model_copy(update={"levels": [], "shares": [1.0], "complete": False})


def _outcomes(left: LeftSide, response: Response, columns: Columns) -> list[str]:
    if not response.is_binary and (response.event is None or response.levels):
        return []
    if left.pair == "Surv":
        if len(left.parts) == 1:
            return []
        values, happened = left.evaluate_part(1, columns), response.counted
    else:
        values, happened = (
            columns[response.name] if response.mixed_scales else left.evaluate(columns),
            response.y,
        )
    spelt = [spell(values[[place]].tolist()[0]) for place in (happened.argmin(), happened.argmax())]
    return spelt if spelt[0] != spelt[1] else []


def _hazards(model: CoxFit) -> dict[str, HazardCourse]:
    found, horizon = {}, model.likelihood.horizon
    for name, moments, totals in model.baseline_courses():
        if not (count := int(np.searchsorted(moments, horizon, "right"))):
            continue
        times = np.unique(moments[:count])
        if not (steps := len(times) <= MOST_STEPS and count >= TIED * len(times)):
            knots = {float(f"{time:.2g}") for time in moments[thinned(count, KNOTS + 1)[1:]]}
            times = np.array([*sorted(time for time in knots if 0 < time < horizon), horizon])
        shares = totals[np.searchsorted(moments, times, "right")] / totals[count]
        found[name] = HazardCourse(times=times.tolist(), shares=shares.tolist(), steps=steps)
    return found
