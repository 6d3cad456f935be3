"""Counts, means and quantiles over individuals, where one row of an array stands for several."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, overload

import numpy as np

from selreport.arrays import Floats, Ints, Mask, thinned, true_counts

MOST_SINGLED_OUT = 100_000


@dataclass(frozen=True)
class Copies:
    """Each method gives what numpy would if the rows were repeated. Without `counts` it is numpy's own.

    The weights of a fit hold the counts, so weighted sums and means need none of this.
    """

    rows: int
    counts: Floats | None = None  # whole and positive

    @cached_property
    def total(self) -> int:
        return self.rows if self.counts is None else int(self.counts.sum())

    def take(self, rows: Ints | Mask | slice) -> "Copies":
        if self.counts is None:
            return Copies(len(np.empty(self.rows, dtype=bool)[rows]))
        return Copies(len(counts := self.counts[rows]), counts)

    def times(self, values: Floats, power: float = 1) -> Floats:
        """From one individual's values to their rows' sums, along the last axis."""
        return values if self.counts is None else values * self.counts**power

    def each(self, sums: Floats, power: float = 1) -> Floats:
        """From rows' sums to one individual's values. A residual times its weight's root has power 0.5."""
        return sums if self.counts is None else sums / self.counts**power

    def squares(self, sums: Floats) -> float:
        """The sum of the individuals' squared values, from their rows' sums."""
        return sums @ self.each(sums)  # type: ignore[return-value]

    @overload
    def count(self, rows: Mask) -> int: ...
    @overload
    def count(self, rows: Mask, *, by_set: bool) -> Ints: ...
    def count(self, rows: Mask, *, by_set: bool = False) -> Any:
        """The individuals in these rows; `by_set`, in each of many sets of rows."""
        if self.counts is None:
            return true_counts(rows) if by_set else int(np.count_nonzero(rows))
        return (rows @ self.counts).astype(np.intp) if by_set else int(self.counts @ rows)

    def tally(self, codes: Any, length: int = 0) -> Ints:
        return np.bincount(codes, self.counts, length).astype(np.intp, copy=False)

    def sum(self, values: Any) -> Any:
        """Along the first axis, as are `mean` and `var`."""
        return values.sum(axis=0) if self.counts is None else self.counts @ values

    def mean(self, values: Any) -> Any:
        return self.sum(values) / self.total

    def var(self, values: Floats) -> Any:
        return values.var(axis=0) if self.counts is None else self.mean((values - self.mean(values)) ** 2)

    def std(self, values: Floats) -> Any:
        return np.sqrt(self.var(values))

    def quantile(self, values: Any, levels: Any) -> Any:
        if self.counts is None:
            return np.quantile(values, levels)
        (values, copies), places = self.in_order(values), np.multiply(levels, self.total - 1)
        below, above = values[copies.rows_of(np.array([np.floor(places), np.ceil(places)]))]
        return below + (above - below) * (places % 1)

    def median(self, values: Floats) -> float:
        return float(np.median(values) if self.counts is None else self.quantile(values, 0.5))

    def in_order(self, values: Any) -> tuple[Any, "Copies"]:
        """The values sorted, with their copies."""
        if self.counts is None:
            return np.sort(values), self
        return values[order := np.argsort(values)], self.take(order)

    def rows_of(self, individuals: Ints) -> Ints:
        return individuals if self.counts is None else self.counts.cumsum().searchsorted(individuals, "right")

    # Each of the rest picks individuals, and names a row once for each. They then count as one apiece.

    def spaced(self, most: int) -> Ints:
        """Evenly."""
        return self.rows_of(thinned(self.total, most))

    def drawn(self, most: int, rng: np.random.Generator) -> Ints:
        """At random, if there are more."""
        if self.total <= most:
            return self.rows_of(np.arange(self.total))
        return self.rows_of(np.sort(rng.choice(self.total, most, replace=False)))

    def singled_out(self) -> Ints:
        """For work that takes each individual's own random draw: all, unless the rows stand for many more."""
        return np.arange(self.rows) if self.counts is None else self.spaced(MOST_SINGLED_OUT)
