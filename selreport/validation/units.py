"""The independent unit (a row, a group or a block of time) behind every standard error and subsample."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from selreport.arrays import Floats, Ints, Mask, stream, sums_by
from selreport.core import Sample, two_sided
from selreport.core.copies import Copies

MOST_POOLS = 1_000
SAME_MEAN, SAME_UNITS = 1e-6, 1e-5  # relative differences in loss that a solver's tolerance can leave


@dataclass(frozen=True)
class Units:
    kind: Literal["row", "group", "time block"]
    of: Ints  # each row's unit
    count: int  # of bundled rows, the individuals
    counts: Floats | None = None  # the individuals in each row, if the rows are bundles
    pools: Ints | None = None  # into which those were dealt

    @classmethod
    def rows(cls, count: int, counts: Floats | None = None, pools: Ints | None = None) -> "Units":
        return cls("row", np.arange(count), Copies(count, counts).total, counts, pools)

    @cached_property
    def copies(self) -> Copies:
        return Copies(len(self.of), self.counts)

    @cached_property
    def in_totals(self) -> Copies:
        """The units behind each of the `totals`: one, unless it is a bundle's."""
        return self.copies if self.kind == "row" and self.counts is not None else Copies(self.count)

    def as_rows(self) -> "Units":
        return Units.rows(len(self.of), self.counts)

    def totals(self, values: Floats) -> Floats:
        """Sums within units, along the last axis."""
        if self.kind == "row" and self.count == self.copies.total:
            return values
        sums = [np.bincount(self.of, row, self.count) for row in values.reshape(-1, len(self.of))]
        return np.reshape(sums, (*values.shape[:-1], self.count))

    def scatter(self, values: Floats) -> float:
        """The sum of the units' squared totals."""
        return self.in_totals.squares(self.totals(values))

    def scatter_within(self, classes: Ints, values: Floats, power: int = 2) -> tuple[Floats, Ints]:
        """The same in each class, or with another power; and its count of units."""
        if self.kind == "row":
            return sums_by(classes, self.copies.each(values**power, power - 1)), self.copies.tally(classes)
        cells, place = np.unique(classes * self.count + self.of, return_inverse=True)
        return sums_by(owners := cells // self.count, sums_by(place, values) ** power), np.bincount(owners)

    def take(self, rows: Ints | Mask) -> "Units":
        counts = None if self.counts is None else self.counts[rows]
        if self.kind == "row":
            return Units.rows(len(self.of[rows]), counts, None if self.pools is None else self.pools[rows])
        present, of = np.unique(self.of[rows], return_inverse=True)
        return Units(self.kind, of, len(present), counts)

    def singly(self, rows: Ints) -> "Units":
        """Of one individual from each of these rows."""
        return replace(self, counts=None, pools=None).take(rows)

    def pooled(self) -> "Units":
        """Units merged at random into a bounded number. Pools are as independent as their members."""
        if self.pools is not None:
            present, of = np.unique(self.pools, return_inverse=True)
            return Units(self.kind, of, len(present))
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
        alone, together = (UnitLosses.of(values[None], weights, u) for u in (self.as_rows(), self))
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
        return Units("group", of, len(present), sample.counts)
    if sample.times is not None:
        # Blocks grow with the series, so that neighbouring blocks are nearly independent.
        moments, of = np.unique(sample.times.values, return_inverse=True)
        count = max(min(len(moments), 12), round(len(moments) ** 0.6))
        return Units("time block", of * count // len(moments), count, sample.counts)
    return Units.rows(len(sample), sample.counts, sample.pools)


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
    counts: Floats | None = None  # the units behind each total, if those are bundles'

    @classmethod
    def of(cls, losses: Floats, weights: Floats, units: Units) -> "UnitLosses":
        """From candidates x rows; rows that are never scored have weight 0 and loss 0."""
        totals = units.totals(losses if (weights == 1).all() else losses * weights)
        return cls.scored(totals, units.totals(weights), units.in_totals.counts)

    @classmethod
    def scored(cls, totals: Floats, weights: Floats, counts: Floats | None = None) -> "UnitLosses":
        present, losses = weights > 0, cls(_without_solver_noise(totals), weights, counts)
        return losses if present.all() else losses.take(present)

    def take(self, units: Ints | Mask) -> "UnitLosses":
        counts = None if self.counts is None else self.counts[units]
        return UnitLosses(self.totals[:, units], self.weights[units], counts)

    def among(self, candidates: list[int]) -> "UnitLosses":
        return replace(self, totals=self.totals[candidates])

    @cached_property
    def _copies(self) -> Copies:
        return Copies(len(self.weights), self.counts)

    @property
    def count(self) -> int:
        """Of units."""
        return self._copies.total

    @cached_property
    def means(self) -> Floats:
        return self.totals.sum(axis=1) / self.weights.sum()

    def errors(self, against: int | None = None) -> Floats:
        """The standard error of each mean or, paired, of its gap to one candidate's.

        Both face the same folds, so a hard unit hurts both; the paired difference cancels that out.
        """
        totals = self.totals if against is None else self.totals - self.totals[against]
        weight, count = self.weights.sum(), self.count
        deviations = np.outer(totals.sum(axis=1) / -weight, self.weights)
        deviations = self._copies.each(np.add(deviations, totals, out=deviations), 0.5)
        return np.sqrt(np.vecdot(deviations, deviations) * count / max(count - 1, 1)) / weight

    def tie_errors(self, against: int) -> Floats:
        """The standard error by which each gap to one candidate is judged.

        When one row dominates a loss, the paired gap is about one standard error whatever its size. So the
        better model's own error caps it, which a wild rival cannot widen, and so does half its loss.
        """
        own = np.minimum(self.errors(), self.means / 2)
        return np.minimum(self.errors(against), np.where(self.means < self.means[against], own, own[against]))
