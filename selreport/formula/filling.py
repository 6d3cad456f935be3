"""Filling a gap with its best linear prediction from the row's other predictors. No outcome is read."""

from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from selreport.arrays import Floats, Ints, Mask, thinned
from selreport.data import Column, Columns
from selreport.formula.values import kind_of
from selreport.record.filling import FillColumn, Filling

MOST_LEVELS = 12  # of one factor; the rarer ones are never its likeliest, and count as one
MOST_ROWS = 5_000  # enough to learn a covariance from
EM_STEPS = 4
_REMEMBERED = 2_000_000  # filled values, kept because every candidate asks for the same folds


class Filler:
    """The predictors of one set of rows as observed, and their fills as any training set would have them."""

    def __init__(
        self, observed: Columns, factored: Collection[str], logged: Collection[str], never: Collection[str]
    ) -> None:
        """The formulas take `factored` numbers as levels, and the logarithm of those that are `logged`."""
        self.observed, self.factored, self.logged, self.never = observed, factored, logged, never
        self.gaps = {name: rows for name, one in observed.items() if (rows := pd.isna(one)).any()}
        self._fills: dict[bytes, Columns] = {}

    @cached_property
    def filling(self) -> Filling:
        return self._learn(self.observed)

    @cached_property
    def filled(self) -> Columns:
        return with_fills(self.observed, self.gaps, fills(self.filling, self.observed))

    def take(self, rows: Ints) -> "Filler":
        observed = {name: column[rows] for name, column in self.observed.items()}
        return Filler(observed, self.factored, self.logged, self.never)

    def filled_from(self, train: Mask) -> Columns:
        """Every row, filled by what these rows teach. A column that they never show keeps its gaps."""
        key = np.packbits(train).tobytes()
        if (found := self._fills.get(key)) is None:
            filling = self._learn({name: column[train] for name, column in self.observed.items()})
            found = fills(filling, self.observed)
            if len(self._fills) * (100 + len(key) + sum(map(len, found.values()))) > _REMEMBERED:
                self._fills = {}
            self._fills[key] = found
        return with_fills(self.observed, self.gaps, found)

    def _learn(self, columns: Columns) -> Filling:
        seen = {name: column[~pd.isna(column)] for name, column in columns.items()}
        described = [self._describe(name, values) for name, values in seen.items() if len(values)]
        if not described:
            return Filling(columns=[], means=[], covariance=[])
        scores = _scores(described, columns)
        means, covariance = _moments(scores[thinned(len(scores), MOST_ROWS)])
        return Filling(columns=described, means=means.tolist(), covariance=covariance.tolist())

    def _describe(self, name: str, values: Column) -> FillColumn:
        known: dict[str, Any] = {"name": name, "kind": kind_of(values), "filled": name not in self.never}
        if self.has_levels(name, values):
            codes, levels = distinct(values)
            commonest = np.argsort(-np.bincount(codes), kind="stable")[:MOST_LEVELS]
            return FillColumn(**known, levels=levels[commonest].tolist())
        numbers = np.asarray(values, dtype=float)
        low, high, whole = numbers.min(), numbers.max(), not (numbers % 1).any()
        if log := bool(name in self.logged and low > 0):
            numbers = np.log(numbers)
        centre, scale = numbers.mean(), numbers.std() or 1
        return FillColumn(**known, log=log, centre=centre, scale=scale, low=low, high=high, whole=whole)

    def has_levels(self, name: str, values: Column) -> bool:
        """Whether nothing between these observed values would do."""
        if isinstance(values, pd.Categorical) or name in self.factored:
            return True
        return bool(((values == values.min()) | (values == values.max())).all())


def distinct(values: Column) -> tuple[Ints, Column]:
    """Each value's place among the distinct ones, and those in order."""
    keys = values.codes if isinstance(values, pd.Categorical) else values
    _, first, places = np.unique(keys, return_index=True, return_inverse=True)
    return places, values[first]


def fills(filling: Filling, columns: Columns) -> Columns:
    """For each column with gaps, the values that go into them."""
    if not filling.columns:
        return {}
    scores = _scores(filling.columns, columns)
    unknown = np.isnan(scores)
    _expect(scores, list(_patterns(unknown)), np.array(filling.means), np.array(filling.covariance))
    found: Columns = {}
    end = 0
    for one in filling.columns:
        start, end = end, end + max(1, len(one.levels))
        own = scores[unknown[:, start], start:end]
        if not (one.filled and len(own)):
            continue
        if one.levels:  # rounded, so that a tie goes to the commoner level on every machine
            levels = np.array(one.levels, dtype=float if one.kind == "numbers" else object)
            found[one.name] = levels[own.round(9).argmax(axis=1)]
            continue
        values = own[:, 0] * one.scale + one.centre
        values = (np.exp(values.clip(max=700)) if one.log else values).clip(one.low, one.high)
        found[one.name] = np.floor(values + 0.500001) if one.whole else values
    return found


def with_fills(columns: Columns, gaps: Mapping[str, Mask], values: Columns) -> Columns:
    """The columns with these values in their gaps."""
    filled = dict(columns)
    for name, own in values.items():
        column = columns[name]
        if isinstance(column, pd.Categorical):
            places = {level: place for place, level in enumerate(column.categories.tolist())}
            codes = column.codes.astype(np.intp)
            codes[gaps[name]] = [places.setdefault(level, len(places)) for level in own.tolist()]
            filled[name] = pd.Categorical.from_codes(codes, pd.Index(list(places)))
        else:
            filled[name] = column.copy()
            filled[name][gaps[name]] = own
    return filled


def _scores(described: list[FillColumn], columns: Columns) -> Floats:
    """Rows x scores; NaN in a gap."""
    parts = []
    for one in described:
        column = columns[one.name]
        if isinstance(column, pd.Categorical):
            places = {level: place for place, level in enumerate(column.categories.tolist())}
            held = column.codes == np.array([[places.get(level, -2)] for level in one.levels])
            parts.append(np.where(column.codes < 0, np.nan, 2.0 * held))
        elif one.levels:
            parts.append(np.where(np.isnan(column), np.nan, 2.0 * (column == np.array(one.levels)[:, None])))
        else:
            values = np.asarray(column, dtype=float)
            values = np.log(np.where(values <= 0, one.low, values)) if one.log else values
            parts.append((values[None] - one.centre) / one.scale)
    return np.concatenate(parts).T.copy()


def _patterns(unknown: Mask) -> Iterator[tuple[Ints, Ints]]:
    """Runs of rows that lack equally many scores, and so can be solved together; with the scores lacked."""
    counts = unknown.sum(axis=1)
    for count in np.unique(counts[counts > 0]).tolist():
        rows, size = np.flatnonzero(counts == count), max(1, 1_000_000 // count**2)
        for start in range(0, len(rows), size):
            some = rows[start : start + size]
            yield some[:, None], np.nonzero(unknown[some])[1].reshape(-1, count)


def _expect(scores: Floats, patterns: list[tuple[Ints, Ints]], means: Floats, covariance: Floats) -> Floats:
    """Writes each unknown score's expectation in place, and returns the sum of their covariances."""
    precision, doubt = np.linalg.inv(covariance), np.zeros(covariance.size)
    for rows, lacked in patterns:
        scores[rows, lacked] = means[lacked]
        pull = np.take_along_axis((scores[rows[:, 0]] - means) @ precision, lacked, axis=1)
        cells = lacked[:, :, None] * len(means) + lacked[:, None, :]
        block = precision.take(cells)
        spread = 1 / block if lacked.shape[1] == 1 else np.linalg.inv(block)
        scores[rows, lacked] -= (spread @ pull[:, :, None])[:, :, 0]
        doubt += np.bincount(cells.ravel(), spread.ravel(), len(doubt))
    return doubt.reshape(covariance.shape)


def _moments(scores: Floats) -> tuple[Floats, Floats]:
    """Means and covariance, by a few steps of EM. A ridge keeps many columns in few rows from overfitting."""
    (rows, width), unknown = scores.shape, np.isnan(scores)
    patterns, ridge = list(_patterns(unknown)), np.eye(width) * width / (4 * rows)
    scores[unknown] = 0
    means = scores.sum(axis=0) / (~unknown).sum(axis=0).clip(1)
    scores += unknown * means
    doubt = np.diag(unknown.sum(axis=0) * 1.0)
    for step in range(EM_STEPS + 1):
        means = scores.mean(axis=0)
        centred = scores - means
        covariance = (centred.T @ centred + doubt) / rows + ridge
        if step < EM_STEPS:
            doubt = _expect(scores, patterns, means, covariance)
    return means, covariance
