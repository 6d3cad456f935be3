"""The independent unit (a row, a group or a block of time) behind every standard error and subsample."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from selreport.arrays import Floats, Ints, Mask, stream, sums_by
from selreport.core import Sample, two_sided

MOST_POOLS = 1_000
SAME_MEAN, SAME_UNITS = 1e-6, 1e-5  # relative differences in loss that a solver's tolerance can leave


@dataclass(frozen=True)
class Units:
    kind: Literal["row", "group", "time block"]
    of: Ints  # each row's unit
    count: int

    @classmethod
    def rows(cls, count: int) -> "Units":
        return cls("row", np.arange(count), count)

    def totals(self, values: Floats) -> Floats:
        """Sums within units, along the last axis."""
        if self.kind == "row" and self.count == len(self.of):
            return values
        sums = [np.bincount(self.of, row, self.count) for row in values.reshape(-1, len(self.of))]
        return np.reshape(sums, (*values.shape[:-1], self.count))

    def totals_within(self, classes: Ints, values: Floats) -> tuple[Floats, Ints]:
        """Sums over the rows that share both a unit and a class, and the class of each sum."""
        if self.kind == "row":
            return values, classes
        cells, place = np.unique(classes * self.count + self.of, return_inverse=True)
        return sums_by(place, values), cells // self.count

    def take(self, rows: Ints | Mask) -> "Units":
        if self.kind == "row":
            return Units.rows(len(self.of[rows]))
        present, of = np.unique(self.of[rows], return_inverse=True)
        return Units(self.kind, of, len(present))

    def pooled(self) -> "Units":
        """Units merged at random into a bounded number. Pools are as independent as their members."""
        if self.count <= MOST_POOLS:
            return self
        pools = stream(0, "pools").permutation(self.count) % MOST_POOLS
        return Units(self.kind, pools[self.of], MOST_POOLS)

    def draw(self, removed: float, draws: int, rng: np.random.Generator) -> Mask:
        """Draws x rows: the rows kept when this share of the units is removed at random."""
        kept = np.arange(self.count) >= self.removing(removed)
        return rng.permuted(np.tile(kept, (draws, 1)), axis=1).take(self.of, axis=1)

    def design_effect(self, values: Floats, weights: Floats) -> float:
        """How many times dependence within units multiplies the variance of the mean; at least 1."""
        alone, together = (UnitLosses.of(values[None], weights, u) for u in (Units.rows(len(values)), self))
        return float(np.fmax(1, together.errors()[0] / alone.errors()[0]) ** 2)

    def dependent_p(self, p: float, contributions: Floats) -> float:
        """With groups or time, the larger of `p` and that of a t-test on the units' summed contributions."""
        if self.kind == "row":
            return p
        sums = UnitLosses.of(contributions[None], np.ones(len(contributions)), self)
        return float(np.fmax(p, two_sided(sums.means[0] / sums.errors()[0], self.count - 1)))

    def removing(self, share: float) -> int:
        return min(math.ceil(share * self.count - 1e-9), self.count - 1)


def make_units(sample: Sample) -> Units:
    if sample.groups is not None:
        present, of = np.unique(sample.groups.codes, return_inverse=True)
        return Units("group", of, len(present))
    if sample.times is not None:
        # Blocks grow with the series, so that neighbouring blocks are nearly independent.
        moments, of = np.unique(sample.times.values, return_inverse=True)
        count = max(min(len(moments), 12), round(len(moments) ** 0.6))
        return Units("time block", of * count // len(moments), count)
    return Units.rows(len(sample))


def _without_solver_noise(totals: Floats) -> Floats:
    """Gives candidates that predict alike the very same losses, so that they tie under every rule.

    In balanced data, a mixed model predicts new groups as least squares does. The gap that the solver leaves
    has a standard error as small as itself, and would be judged as any other.
    """
    sums = totals.sum(axis=1)
    order = np.argsort(sums, kind="stable")
    steps = np.diff(sums[order])
    close = np.flatnonzero(steps <= SAME_MEAN * sums[order[1:]])
    if steps[close].any():
        totals = totals.copy()
        for lower, higher in zip(order[close], order[close + 1], strict=True):
            if np.abs(totals[higher] - totals[lower]).sum() <= SAME_UNITS * sums[lower]:
                totals[higher] = totals[lower]
    return totals


@dataclass(frozen=True)
class UnitLosses:
    """Held-out losses, averaged over repeats and summed within units. A failed candidate's are NaN."""

    totals: Floats  # candidates x units
    weights: Floats  # of the scored rows in each unit; all positive

    @classmethod
    def of(cls, losses: Floats, weights: Floats, units: Units) -> "UnitLosses":
        """From candidates x rows; rows that are never scored have weight 0 and loss 0."""
        return cls.scored(
            units.totals(losses if (weights == 1).all() else losses * weights), units.totals(weights)
        )

    @classmethod
    def scored(cls, totals: Floats, weights: Floats) -> "UnitLosses":
        present, totals = weights > 0, _without_solver_noise(totals)
        return cls(totals, weights) if present.all() else cls(totals[:, present], weights[present])

    def take(self, units: Ints | Mask) -> "UnitLosses":
        return UnitLosses(self.totals[:, units], self.weights[units])

    @cached_property
    def means(self) -> Floats:
        return self.totals.sum(axis=1) / self.weights.sum()

    def errors(self, against: int | None = None) -> Floats:
        """The standard error of each mean or, paired, of its gap to one candidate's.

        Both face the same folds, so a hard unit hurts both; the paired difference cancels that out.
        """
        totals = self.totals if against is None else self.totals - self.totals[against]
        weight, count = self.weights.sum(), len(self.weights)
        deviations = totals - np.outer(totals.sum(axis=1) / weight, self.weights)
        return np.sqrt(np.einsum("ij,ij->i", deviations, deviations) * count / max(count - 1, 1)) / weight

    def tie_errors(self, against: int) -> Floats:
        """The standard error by which each gap to one candidate is judged.

        When one row dominates a loss, the paired gap is about one standard error whatever its size. So the
        better model's own error caps it, which a wild rival cannot widen, and so does half its loss.
        """
        own = np.minimum(self.errors(), self.means / 2)
        return np.minimum(self.errors(against), np.where(self.means < self.means[against], own, own[against]))
