"""Plausible values for one predictor, given the other predictors. Every one is a value that was observed."""

import numpy as np
import pandas as pd

from selreport.arrays import Floats, Ints
from selreport.core.basis import gram
from selreport.formula.filling import MOST_LEVELS, Filler, distinct

SKEWED = 1.0
HEAP = 0.1  # of the rows, at one value
NEIGHBOURS, FEWEST_NEIGHBOURS = 0.1, 20  # a share of the rows, and a count


class Predictor:
    """One column, as each row's place among the distinct values that were observed."""

    def __init__(self, filler: Filler, name: str) -> None:
        observed = filler.observed[name]
        seen = ~pd.isna(observed)
        self.gaps, self.places = np.flatnonzero(~seen), np.zeros(len(seen), dtype=np.intp)
        self.places[seen], self.values = distinct(observed[seen])
        self.counts = np.bincount(self.places[seen])
        self.has_levels = filler.has_levels(name, self.values)
        filled = filler.filled[name][self.gaps]
        if self.has_levels:
            commonest = np.argsort(-self.counts, kind="stable")[:MOST_LEVELS]
            self.scores = 2.0 * (np.arange(len(self.values))[:, None] == commonest)
            self.places[self.gaps] = pd.Index(self.values.tolist()).get_indexer(pd.Index(filled.tolist()))
        else:
            self.scores = _number_scores(np.asarray(self.values), self.counts)
            self.places[self.gaps] = _nearest(np.asarray(self.values), np.asarray(filled))

    def propose(self, others: Floats, weights: Floats, count: int, rng: np.random.Generator) -> Ints:
        """Gaps x count: places drawn from a model that is fitted to all rows as they now stand."""
        weights = weights / weights.sum()
        others = others - weights @ others
        covariance = gram(others, weights) + np.eye(others.shape[1]) / (4 * len(others))
        draw = self._levels if self.has_levels else self._numbers
        return draw(others, covariance, weights, rng.random((len(self.gaps), count)), rng)

    def _numbers(
        self, others: Floats, covariance: Floats, weights: Floats, chance: Floats, rng: np.random.Generator
    ) -> Ints:
        """A regression, plus the residual of a row with a similar prediction: so skew and spread are kept."""
        scale, rows = self.scores[:, 0], len(others)
        predicted = others @ np.linalg.solve(covariance, (weights * scale[self.places]) @ others)
        order = np.argsort(predicted + 1e-6 * rng.random(rows))  # ties fall alike on every machine
        ranks = np.empty_like(order)
        ranks[order] = np.arange(rows)
        width = min(rows, max(FEWEST_NEIGHBOURS, int(NEIGHBOURS * rows)))
        first = (ranks[self.gaps, None] - width // 2).clip(0, rows - width)
        ends = np.append(0, weights[order].cumsum())
        drawn = ends[first] + chance * (ends[first + width] - ends[first])
        donors = order[(np.searchsorted(ends, drawn) - 1).clip(0, rows - 1)]
        given = self.places[donors]
        moved = _nearest(scale, scale[given] + predicted[self.gaps, None] - predicted[donors])
        # A heap, such as the zeros of an amount, is a state and not a point on a scale.
        return np.where(self.counts[given] > HEAP * self.counts.sum(), given, moved)

    def _levels(
        self, others: Floats, covariance: Floats, weights: Floats, chance: Floats, rng: np.random.Generator
    ) -> Ints:
        """Linear discriminants, with the means of rare levels drawn in."""
        shares, levels = np.bincount(self.places, weights), len(self.values)
        sums = np.array([np.bincount(self.places, weights * column) for column in others.T])
        means = sums.reshape(-1, levels) / (shares + 1 / len(others))
        slopes = np.linalg.solve(covariance - (means * shares) @ means.T, means)
        intercepts = np.log(shares) - (means * slopes).sum(axis=0) / 2
        drawn = []
        for start in range(0, len(self.gaps), size := 1 + 1_000_000 // (levels * chance.shape[1])):
            logits = others[self.gaps[start : start + size]] @ slopes + intercepts
            ends = np.exp(logits - logits.max(axis=1, keepdims=True)).cumsum(axis=1)
            points = chance[start : start + size] * ends[:, -1:]
            drawn.append((ends[:, None, :-1] < points[:, :, None]).sum(axis=2))
        return np.concatenate(drawn)


def _number_scores(values: Floats, counts: Ints) -> Floats:
    """Values x one score, or two if they are skewed: first a logarithm, on which they are predicted."""

    def standard(x: Floats) -> Floats:
        centred = x - np.average(x, weights=counts)
        return centred / np.sqrt(np.average(centred**2, weights=counts))

    plain = standard(values)
    skew = np.average(plain**3, weights=counts)
    if skew > SKEWED:
        above = values - values[0]
        for shifted in (values, above + np.median(above[1:]) / 4):
            if shifted[0] > 0 and abs(np.average(standard(np.log(shifted)) ** 3, weights=counts)) < skew / 2:
                return np.column_stack([standard(np.log(shifted)), plain])
    return plain[:, None]


def _nearest(ascending: Floats, wanted: Floats) -> Ints:
    return np.searchsorted((ascending[1:] + ascending[:-1]) / 2, wanted)
