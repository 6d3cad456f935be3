"""Plausible values for one predictor, given the other predictors."""

import numpy as np
import pandas as pd

from selreport.arrays import Floats, Ints
from selreport.core.basis import gram
from selreport.formula import Formula
from selreport.formula.evaluation import undefined, unlabelled
from selreport.formula.filling import MOST_LEVELS, Filler, distinct

SKEWED = 1.0
HEAP = 0.1  # of the rows, at one value
NEIGHBOURS, FEWEST_NEIGHBOURS = 0.1, 20  # a share of the rows, and a count
TAIL = 2.0  # standard deviations beyond the values observed
PILE = 0.01  # of the rows, at an end of the range, which is then a limit
BOUNDS = (0, 1, 100)  # not crossed unless an observed value does


class ImputedColumn:
    """One column, as each row's place among the values that it can take."""

    def __init__(self, filler: Filler, name: str, formula: Formula) -> None:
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
            self._set_scale(name, formula)
            self.places[self.gaps] = _nearest(np.asarray(self.values), np.asarray(filled))

    def _set_scale(self, name: str, formula: Formula) -> None:
        """Adds the tails, and scores each value. If they are skewed, a logarithm comes first."""
        seen = np.asarray(self.values, dtype=float)
        shift = _log_shift(seen, self.counts)
        tails = _tails(seen, self.counts, shift)
        own = (one for one in formula.expressions if one.variables == (name,))
        if len(tails):
            tails = tails[~undefined(own, unlabelled({name: tails}))]
        self.values = values = np.union1d(seen, tails)
        moved = np.searchsorted(values, seen)
        self.places, self.counts = (
            moved[self.places],
            np.bincount(moved.repeat(self.counts), minlength=len(values)),
        )
        scales = [values] if shift is None else [np.log(values + shift), values]
        self.scores = np.column_stack([_standard(one, self.counts) for one in scales])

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
        # Neighbours that are nearly all imputed would only copy each other, so there any row may give.
        imputed = np.append(0, np.isin(order, self.gaps).cumsum())
        anywhere = rng.random(chance.shape) < ((imputed[first + width] - imputed[first]) / width) ** 2
        drawn = np.where(anywhere, chance, ends[first] + chance * (ends[first + width] - ends[first]))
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


def _log_shift(values: Floats, counts: Ints) -> float | None:
    """What to add before taking logarithms, if these values are skewed and that mends it."""

    def skew(x: Floats) -> float:
        return float(np.average(_standard(x, counts) ** 3, weights=counts))

    if (plain := skew(values)) > SKEWED:
        for shift in (0, np.median(values[1:] - values[0]) / 4 - values[0]):
            if values[0] + shift > 0 and abs(skew(np.log(values + shift))) < plain / 2:
                return float(shift)
    return None


def _tails(values: Floats, counts: Ints, shift: float | None) -> Floats:
    """Values beyond the ends observed, since gaps may have taken a whole tail. None passes a likely bound."""
    scale = values if shift is None else np.log(values + shift)
    steps = np.linspace(0, TAIL, 21)[1:] * np.sqrt(np.cov(scale, fweights=counts))
    tails = [np.empty(0)]
    for end, direction in ((0, -1), (-1, 1)):
        if counts[end] <= max(2, PILE * counts.sum()):
            tail = scale[end] + direction * steps
            tail = tail if shift is None else np.exp(tail) - shift
            tail = tail if (values % 1).any() else np.floor(tail + 0.500001)
            for bound in BOUNDS:
                if direction * (bound - values[end]) >= 0:
                    tail = tail[direction * (bound - tail) > 0]
            tails.append(tail if shift is None else tail[tail + shift > 0])
    return np.setdiff1d(np.concatenate(tails), values)


def _standard(x: Floats, counts: Ints) -> Floats:
    centred = x - np.average(x, weights=counts)
    return centred / np.sqrt(np.average(centred**2, weights=counts))


def _nearest(ascending: Floats, wanted: Floats) -> Ints:
    return np.searchsorted((ascending[1:] + ascending[:-1]) / 2, wanted)
