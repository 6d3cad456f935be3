"""Kaplan and Meier's curve, and the weights by which rows that were followed stand in for those censored."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import scipy

from selreport.arrays import Floats, Ints, Mask, sums_by, thinned
from selreport.data import Column

BINS = 10  # of a number, between which the rows may be split
SPLIT_P = 0.01  # after multiplying by the splits that were tried
# Each part needs rows that passed the horizon: a count, and a share of those without an event.
FEWEST_PASSED, LEAST_PASSED = 10, 0.15


class KaplanMeier(NamedTuple):
    times: Floats  # the distinct ones
    at_risk: Floats
    events: Floats
    places: Ints  # of each row's time

    @classmethod
    def of(cls, follow_up: Floats, weights: Floats) -> Self:
        times, places = np.unique(follow_up[:, 0], return_inverse=True)
        at_risk = sums_by(places, weights)[::-1].cumsum()[::-1]
        return cls(times, at_risk, sums_by(places, weights * follow_up[:, 1]), places)

    @property
    def survival(self) -> Floats:
        return np.cumprod((1 - self.events / self.at_risk).clip(0))

    def at(self, times: Floats | float) -> Floats:
        """NaN past the last time, unless no row was left."""
        values = np.append(1, self.survival)[np.searchsorted(self.times, times, "right")]
        return np.where((times > self.times[-1]) & (values > 1e-12), np.nan, values)

    @property
    def median(self) -> float | None:
        """As R's: midway along a stretch that is at one half exactly."""
        reached, passed = (self.times[self.survival < 0.5 + nudge] for nudge in (1e-9, -1e-9))
        return float(reached[0] + (passed if len(passed) else reached)[0]) / 2 if len(reached) else None


def risk_by(follow_up: Floats, weights: Floats, horizon: float) -> tuple[float, Floats]:
    """Kaplan and Meier's risk, and each row's influence on it; their squares sum to Greenwood's variance."""
    curve = KaplanMeier.of(follow_up, weights)
    survival, left = float(curve.at(horizon)), curve.at_risk - curve.events
    jumps = np.divide(
        curve.times <= horizon, left, out=np.zeros(len(left)), where=left > 1e-9 * weights.min()
    )
    expected = np.cumsum(jumps * curve.events / curve.at_risk)
    return 1 - survival, survival * weights * (follow_up[:, 1] * jumps[curve.places] - expected[curve.places])


def standing_in(follow_up: Floats, weights: Floats, horizon: float, parts: Ints) -> Floats:
    """The inverse of each row's chance of a known outcome, by Kaplan and Meier's curve within its part.

    At equal times events come first, so a row that is censored at the horizon itself is known to have passed
    it. All are 0 in a part whose follow-up ends before the horizon.
    """
    times, status = follow_up.T
    known = (status == 1) | (times >= horizon)
    moments = np.unique(np.minimum(times, horizon), return_inverse=True)[1]
    cells, place = np.unique(parts * len(times) + moments, return_inverse=True)
    owners = cells // len(times)
    first, last = np.searchsorted(owners, owners), np.searchsorted(owners, owners, "right") - 1
    ended, censored = sums_by(place, weights).cumsum(), sums_by(place, weights * ~known)
    later = ended[last] - ended
    steps = np.log1p(np.divide(censored, later, out=np.zeros(len(cells)), where=later > 0))
    before = steps.cumsum() - steps
    return known * (np.exp(before - before[first]) * (censored[last] == 0))[place]


@dataclass(frozen=True)
class CensoringFactors:
    """The columns on which censoring may depend, each in a few bins."""

    names: list[str]
    codes: list[Ints]
    ordered: list[bool]

    @classmethod
    def of(cls, columns: dict[str, Column]) -> Self:
        ordered = [not isinstance(column, pd.Categorical) for column in columns.values()]
        return cls(list(columns), list(map(_bins, columns.values())), ordered)

    def take(self, rows: Ints | Mask) -> Self:
        return replace(self, codes=[codes[rows] for codes in self.codes])

    def parts(self, follow_up: Floats, horizon: float) -> tuple[Ints, list[str]]:
        """Sets of rows that are censored alike, and the columns that tell them apart.

        One curve for all would let a wrong model win, if those at high risk are lost sooner. So the rows are
        split in two for as long as a log-rank test finds that censoring differs.
        """
        parts, used = np.zeros(len(follow_up), dtype=np.intp), {}
        waiting = [np.arange(len(follow_up))]
        while waiting:
            rows = waiting.pop()
            if split := self.take(rows)._best_split(follow_up[rows], horizon):
                used[split[0]], side = True, split[1]
                parts[rows[side]] = parts.max() + 1
                waiting += [rows[side], rows[~side]]
        return parts, list(used)

    def _best_split(self, follow_up: Floats, horizon: float) -> tuple[str, Mask] | None:
        times, status = follow_up.T
        passed = times >= horizon
        if not (lost := ~passed & (status == 0)).any():
            return None
        curve = KaplanMeier.of(np.column_stack([times, lost]), np.ones(len(times)))
        expected = np.cumsum(curve.events / curve.at_risk)[curve.places]
        least, best = SPLIT_P / (BINS * max(1, len(self.names))), None
        for name, codes, ordered in zip(self.names, self.codes, self.ordered, strict=True):
            sums = np.array([np.bincount(codes, values) for values in (lost, expected, passed)])
            order = np.arange(sums.shape[1]) if ordered else np.argsort(sums[0] / (sums[1] + 1e-9))
            below = sums[:, order].cumsum(axis=1)
            seen, due, through = np.stack([below, below[:, -1:] - below], axis=1)
            enough = (through >= np.maximum(FEWEST_PASSED, LEAST_PASSED * (through + seen))).all(axis=0)
            deviances = 2 * scipy.special.xlogy(seen, seen / (due + 1e-9)).sum(axis=0) * enough
            # Levels were sorted by their censoring, which uses up a degree of freedom for each.
            df = 1 if ordered else max(1, np.count_nonzero(sums[1]) - 1)
            if (p := scipy.special.chdtrc(df, max(0, deviances.max()))) < least:
                least, best = p, (name, np.isin(codes, order[: deviances.argmax() + 1]))
        return best


def _bins(column: Column) -> Ints:
    if isinstance(column, pd.Categorical):
        return column.codes.astype(np.int32) + 1
    values = np.asarray(column, dtype=float)
    some = np.sort(values[thinned(len(values), 2_000)])
    return np.searchsorted(some[np.arange(1, BINS) * len(some) // BINS], values).astype(np.int8)
