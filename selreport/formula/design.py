"""One formula's design matrix, held column by column."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from selreport.arrays import Floats, Ints, Mask
from selreport.data import Columns
from selreport.errors import FitError
from selreport.formula.groups import Groups
from selreport.formula.indicators import Indicator, Indicators
from selreport.formula.model import Formula
from selreport.formula.refilling import Refiller
from selreport.formula.relearning import Relearner
from selreport.formula.values import State
from selreport.record.blueprint import Blueprint, Kind


class DesignTerm(NamedTuple):
    name: str
    columns: slice
    variables: tuple[str, ...]
    margins: tuple[int, ...]  # the other terms whose factors are a proper subset of its own
    categorical: bool  # all its factors are
    indicators: Indicators | None = None  # if its columns only mark the levels of one factor


@dataclass(frozen=True, eq=False)
class Design:
    formula: Formula
    n_rows: int
    columns: tuple[str, ...] = field(repr=False)  # the intercept first, when there is one
    terms: tuple[DesignTerm, ...] = field(repr=False)  # without the intercept
    offset: Floats | None = field(repr=False)
    notes: tuple[str, ...]
    reference_levels: dict[str, str]
    relearned: Ints  # the columns whose learned state changes the fit
    # For each column, the parameters that went into it before its coefficient: a woe() has one for each bin.
    prefitted: Ints = field(repr=False)
    reads_outcome: Mask = field(repr=False)  # the columns that were learned from the outcome
    _vectors: list[Floats | Indicator] = field(repr=False)  # one per column; shared with the data
    _relearner: Relearner = field(repr=False)
    _kinds: dict[str, Kind] = field(repr=False)
    _levels: dict[str, tuple[str, ...]] = field(repr=False)
    _states: dict[str, State] = field(repr=False)
    _refiller: Refiller | None = field(default=None, repr=False)
    second: "Design | None" = field(default=None, repr=False)  # of the formula's own `second`
    random: tuple[tuple["Design", Groups], ...] = field(default=(), repr=False)  # for each of its `random`
    counts: Floats | None = field(default=None, repr=False)  # the individuals in each row, if not one

    @property
    def all_terms(self) -> tuple[DesignTerm, ...]:
        """Of both right sides. Each counts its columns within its own."""
        return self.terms + self.second.terms if self.second else self.terms

    @property
    def has_fills(self) -> bool:
        """Whether some column rests on filled values."""
        return self._refiller is not None

    def matrix(self, rows: slice | Ints = slice(None), columns: Ints | None = None) -> Floats:
        """A fresh Fortran-ordered array of rows by columns."""
        vectors = self._vectors if columns is None else [self._vectors[place] for place in columns.tolist()]
        count = len(range(self.n_rows)[rows]) if isinstance(rows, slice) else len(rows)
        transposed = np.empty((len(vectors), count))
        for index, vector in enumerate(vectors):
            transposed[index] = vector[rows]
        return transposed.T

    @property
    def offset_or_zeros(self) -> Floats:
        return np.zeros(self.n_rows) if self.offset is None else self.offset

    def column(self, place: int) -> Floats:
        """One column, as a view that must not be written to."""
        return self._vectors[place][:]

    def relearn(self, train: Mask) -> tuple[Floats, dict[int, str]]:
        """The `relearned` columns as each training set alone would have them, and the failures by number.

        `train` is resamples by rows, and the columns are resamples by len(relearned) by rows. A resample
        that fails gets the columns that all rows give.
        """
        columns = np.empty((len(train), len(self.relearned), self.n_rows))
        failures = self._refiller.fill(columns, train) if self._refiller else {}
        if failures := failures | self._relearner.fill(columns, train):
            columns[list(failures)] = [self.column(place) for place in self.relearned]
        return columns, failures

    def relearn_one(self, train: Mask) -> Floats:
        """As `relearn`, for one training set. A failure is raised."""
        columns, failures = self.relearn(train[None])
        if failures:
            raise FitError(failures[0])
        return columns[0]

    def columns_at(self, table: Columns, rows: Ints, variable: str | None = None) -> tuple[Ints, Floats]:
        """Which columns rest on filled values, or on this variable; and their values in these rows."""
        assert self._refiller
        parts = list(self._refiller.at(table, rows, self._states, variable))
        if not parts:  # a factor with one level
            return np.empty(0, dtype=np.intp), np.empty((0, len(rows)))
        return np.concatenate([self.relearned[at] for at, _ in parts]), np.vstack([one for _, one in parts])

    def at(self, table: Columns) -> "Design":
        """With other values in the gaps, and the same knots. It is for one fit, and not for resampling."""
        fresh = dict(zip(*self.columns_at(table, np.arange(self.n_rows)), strict=True))
        return replace(self, _vectors=[fresh.get(place, one) for place, one in enumerate(self._vectors)])

    def take(self, rows: Ints) -> "Design":
        """These rows, with the same knots. It is for one fit, and not for resampling."""
        offset = None if self.offset is None else self.offset[rows]
        random = tuple(
            (one.take(rows), groups._replace(codes=groups.codes[rows])) for one, groups in self.random
        )
        return replace(
            self,
            n_rows=len(rows),
            terms=tuple(term._replace(indicators=None) for term in self.terms),
            offset=offset,
            counts=None if self.counts is None else self.counts[rows],
            _vectors=[one[rows] for one in self._vectors],
            second=self.second and self.second.take(rows),
            random=random,
        )

    def reordered(self, order: Ints, known: dict[int, Any]) -> "Design":
        """Only for its `matrix`. `known` keeps the reordered columns for other designs that have them."""

        def moved(vector: Any) -> Any:
            if known.get(id(vector), [None])[0] is not vector:
                known[id(vector)] = vector, vector[order]
            return known[id(vector)][1]

        vectors = [
            Indicator(moved(one.codes), one.level) if isinstance(one, Indicator) else moved(one)
            for one in self._vectors
        ]
        return replace(self, _vectors=vectors)

    @cached_property
    def blueprint(self) -> Blueprint:
        formula = self.formula
        parts = (part for one in formula.expressions for part in one.walk())
        return Blueprint(
            formula=formula.text,
            variables=list(formula.variables),
            kinds=self._kinds,
            functions=sorted({part.value for part in parts if part.kind == "own"}),
            width=len(self.columns),
            intercept=formula.intercept,
            terms=[[factor.key for factor in term.factors] for term in formula.terms],
            offsets=[offset.key for offset in formula.offsets],
            levels={key: list(levels) for key, levels in self._levels.items()},
            learned=self._states,
        )
