"""Estimates with 95% intervals that treat rows, groups or blocks of time as the independent units.

Each estimate is, to first order, a sum of one term for each row: its influence. Summing those within units
gives a standard error that allows for weights and for any dependence inside a unit, without resampling.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy

from selreport.arrays import Floats, Ints
from selreport.core import Copies, critical
from selreport.findings.agreement import Agreement
from selreport.validation import Units


@dataclass(frozen=True)
class Scored:
    """Rows with predictions that were made without them."""

    agreement: Agreement  # holds the outcomes, the weights, the units and the mean of `repeats`
    repeats: Floats  # repeats x rows: the predictions
    folds: Ints  # of the first repeat
    sampling: Floats  # the part of the weights that says how rows were drawn
    exposure: Floats
    ties: Ints  # from 1, the large sets of rows that the model cannot tell apart; 0 for a row in none
    dispersion: float  # of all rows, since a few rows without events show none
    independent: bool  # each row is one observation, unrelated to the others

    def __len__(self) -> int:
        return len(self.folds)

    @property
    def columns(self) -> tuple[Floats, Floats, Floats]:
        """Outcomes, predictions and weights."""
        return self.agreement.y, self.agreement.predicted, self.agreement.weights

    @property
    def units(self) -> Units:
        return self.agreement.units

    @property
    def copies(self) -> Copies:
        return self.units.copies

    def take(self, rows: Ints) -> "Scored":
        part = self.agreement.take(rows)
        names = "folds", "sampling", "exposure", "ties"
        columns = {name: getattr(self, name)[rows] for name in names}
        return replace(self, agreement=part, repeats=self.repeats[:, rows], **columns)


class Estimate(NamedTuple):
    """What is undefined is NaN."""

    value: float
    low: float
    high: float
    influence: Floats

    def scaled(self, factor: float, shift: float = 0) -> "Estimate":
        low, high = sorted((self.low * factor + shift, self.high * factor + shift))
        return Estimate(self.value * factor + shift, low, high, self.influence * factor)


def spread(influence: Floats, units: Units) -> tuple[float, float]:
    """The standard error, and the critical value of t to go with it.

    The degrees of freedom are Satterthwaite's, so they are few when a few units hold most of the variance.
    """
    if units.count < 2:
        return np.nan, np.nan
    squares = units.in_totals.each(units.totals(influence)) ** 2
    total = units.in_totals.sum(squares)
    unevenness = units.in_totals.sum((squares / total - 1 / units.count) ** 2)
    error = np.sqrt(total * units.count / (units.count - 1))
    return error, critical(np.fmin(2 / unevenness, units.count - 1))


def symmetric(value: float, influence: Floats, units: Units) -> Estimate:
    error, t = spread(influence, units)
    return Estimate(value, value - t * error, value + t * error, influence)


def positive(value: float, relative_influence: Floats, units: Units) -> Estimate:
    """With an interval that is symmetric on the log scale."""
    error, t = spread(relative_influence, units)
    return Estimate(value, value / np.exp(t * error), value * np.exp(t * error), value * relative_influence)


def mean(values: Floats, weights: Floats) -> tuple[float, Floats]:
    """A weighted mean and its influence."""
    parts = weights / weights.sum()
    value = parts @ values
    return value, parts * (values - value)


def wilson(rate: float, trials: float, t: float) -> tuple[float, float]:
    """Wilson's interval. Its end is too near after up to three hits or misses, and is then Poisson's."""

    def lower(part: float) -> float:
        pull, count = t**2 / trials, part * trials
        end = (part + pull / 2 - np.sqrt(pull * part * (1 - part) + pull**2 / 4)) / (1 + pull)
        if 0 < count < 3.001:
            end = np.minimum(end, scipy.special.gammaincinv(count, 0.05) / trials)
        return float(np.clip(end, 0, part))

    return lower(rate), 1 - lower(1 - rate)


def share(hits: Floats, misses: Floats, rows: Scored) -> Estimate:
    """Hits over hits and misses, both weighted. Wilson's interval, at the effective number of trials."""
    both, found, missed = hits + misses, hits.sum(), misses.sum()
    total = found + missed
    rate = found / total
    influence = (hits - rate * both) / total
    trials = total**2 / (both @ rows.sampling)
    if rows.independent and np.ptp(rows.sampling) == 0:
        return Estimate(rate, *wilson(rate, trials, critical()), influence)
    error, t = spread(influence, rows.units)
    if 0 < rate < 1:
        trials = np.fmin(trials, rate * (1 - rate) / error**2)
    else:  # no scatter shows how alike a unit's rows are, so each unit counts once
        trials = total**2 / rows.units.scatter(both)
    return Estimate(rate, *wilson(rate, trials, t), influence)


def gap(one: Estimate, other: Estimate, correlation: float) -> tuple[float, float, float]:
    """One minus the other, with an interval made from their own (Newcombe's), which keeps their skew."""

    def reach(first: float, second: float) -> float:
        return float(np.sqrt(first**2 + second**2 - 2 * correlation * first * second))

    difference = one.value - other.value
    below = reach(one.value - one.low, other.high - other.value)
    above = reach(one.high - one.value, other.value - other.low)
    return difference, difference - below, difference + above
