"""Sums over risk sets, with Efron's handling of ties, for many fits at once.

Rows are sorted once, by stratum and from the latest time, so that a risk set is a cumulative sum.
"""

from copy import copy
from itertools import pairwise

import numpy as np

from selreport.arrays import Floats, Ints


class RiskSets:
    """Values are fits x rows, in the rows' own order, or fits x events, in the sorted order."""

    def __init__(self, times: Floats, status: Floats, strata: Ints, weights: Floats) -> None:
        self.order = np.lexsort([status, -times, strata])
        at, within = times[self.order], strata[self.order]
        moment = np.append(0, np.cumsum((np.diff(at) != 0) | (np.diff(within) != 0)))
        places = np.flatnonzero(status[self.order])
        self.events, self.times, self.strata = self.order[places], at[places], within[places]
        self.ends = np.searchsorted(moment, moment[places], "right") - 1
        bounds = np.arange(strata.max() + 2)
        self.row_runs, self.event_runs = (
            [slice(*ends) for ends in pairwise(np.searchsorted(codes, bounds))]
            for codes in (within, self.strata)
        )
        # The latest event that each row was at risk for; one past the last if there is none.
        latest = np.searchsorted(moment[places], np.arange(moment[-1] + 1))[moment]
        self.latest = np.empty(len(times), dtype=np.intp)
        self.latest[self.order] = np.where(np.append(self.strata, -1)[latest] == within, latest, len(places))
        _, self.firsts, self.tie = np.unique(moment[places], return_index=True, return_inverse=True)
        self.tied = len(self.firsts) < len(places)
        self._weigh(weights)

    def with_weights(self, weights: Floats) -> "RiskSets":
        other = copy(self)
        other._weigh(weights)
        return other

    def _weigh(self, weights: Floats) -> None:
        """The j-th of d tied events has their mean weight, and j / d of each has left its risk set."""
        self.counts = own = weights.take(self.events, axis=1)
        if self.tied:
            present = (own > 0) * 1.0
            before, sizes = present.cumsum(axis=1) - present, np.maximum(self.over_ties(present), 1)
            self.gone = present * (before - before.take(self.firsts[self.tie], axis=1)) / sizes
            self.counts = present * self.over_ties(own) / sizes

    def over_ties(self, values: Floats) -> Floats:
        """For each event, the sum over those at the same time."""
        return np.add.reduceat(values, self.firsts, axis=1).take(self.tie, axis=1) if self.tied else values

    def totals(self, values: Floats) -> Floats:
        """From rows to events: the sum over each risk set."""
        running = values.take(self.order, axis=1)
        for run in self.row_runs:
            np.cumsum(running[:, run], axis=1, out=running[:, run])
        totals = running.take(self.ends, axis=1)
        if self.tied:
            totals -= self.gone * self.over_ties(values.take(self.events, axis=1))
        return totals

    def accumulated(self, values: Floats) -> Floats:
        """From events to rows: the sum over the risk sets that each row was in."""
        running = np.zeros((len(values), values.shape[1] + 1))
        for run in self.event_runs:
            np.cumsum(values[:, run][:, ::-1], axis=1, out=running[:, run][:, ::-1])
        sums = running.take(self.latest, axis=1)
        if self.tied:
            sums[:, self.events] -= self.over_ties(values * self.gone)
        return sums

    def by_stratum(self, values: Floats) -> Floats:
        return np.column_stack([values[:, run].sum(axis=1) for run in self.event_runs])
