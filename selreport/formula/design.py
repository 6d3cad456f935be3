"""Design matrices for many formulas over one set of rows."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from selreport.arrays import Floats, Ints, Mask
from selreport.data import Columns
from selreport.errors import FitError, FormulaError
from selreport.formula import limits
from selreport.formula.blocks import Blocks, Group, code_terms, group_width, groups_of, term_positions
from selreport.formula.evaluation import Evaluator, Expression, errors_at, require_finite, total_offset
from selreport.formula.filling import Filler
from selreport.formula.from_patsy import chosen_level
from selreport.formula.groups import Groups
from selreport.formula.indicators import Indicator, Indicators
from selreport.formula.model import Formula
from selreport.formula.refilling import Refiller
from selreport.formula.relearning import Relearner, factors_to_relearn
from selreport.formula.syntax import quote
from selreport.formula.terms import Term
from selreport.formula.values import Categories, State, Value, kind_of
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

    def constant(self) -> "Design":
        """An intercept alone, on as many rows."""
        formula = replace(self.formula, offsets=(), second=None).without_predictors()
        return Designs({}, pd.RangeIndex(self.n_rows)).build(formula)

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


class Designs:
    """Builds designs over one set of usable rows. What two of them have in common is computed once."""

    def __init__(
        self,
        columns: Columns,
        rows: pd.Index,
        outcomes: Floats | None = None,
        filler: Filler | None = None,
        counts: Floats | None = None,
    ) -> None:
        """`outcomes` are for weights of evidence: see `Tally`.

        `filler` made any filled values in the columns, and makes them again for each training set.
        `counts` say how many individuals each row stands for.
        """
        self._columns, self._rows, self.filler = columns, rows, filler
        observed = columns | (filler.observed if filler else {})
        self._evaluator = Evaluator(observed, rows, fitting=True, outcomes=outcomes, counts=counts)
        self._on_fills = replace(self._evaluator, columns=columns, kept={}, orders={})  # they share states
        self._values: dict[str, Value] = {}
        self._groups: dict[tuple[str, ...], Groups] = {}
        self._blocks = Blocks(self._values, rows)
        self._ones = np.broadcast_to(1.0, len(rows))
        self._kinds = {
            name: kind for name, column in columns.items() if (kind := kind_of(column)) != "numbers"
        }

    def take(self, rows: Ints, *, singly: bool = False) -> "Designs":
        """Designs that know nothing of the other rows. `singly` takes one individual from each."""
        columns, outcomes = {name: one[rows] for name, one in self._columns.items()}, self._evaluator.outcomes
        if filler := self.filler and self.filler.take(rows):
            columns |= filler.filled
        counts = None if self._evaluator.counts is None else self._evaluator.counts[rows]
        outcomes = None if outcomes is None else outcomes[:, rows]
        if singly and counts is not None:
            outcomes, counts = None if outcomes is None else outcomes / counts, None
        return Designs(columns, self._rows[rows], outcomes, filler, counts)

    @np.errstate(all="ignore")
    def build(self, formula: Formula) -> Design:
        if not len(self._rows):
            raise FitError("No rows are left to build the model on.")
        factors = {factor.key: factor for term in formula.terms for factor in term.factors}
        calls = [part for factor in factors.values() if factor.args for part in factor.walk()]
        self._require_room(len(factors) + sum(part.width - 1 for part in set(calls)))
        values = {key: self.value(factor) for key, factor in factors.items()}
        coded = code_terms(formula.terms, formula.intercept, values)
        widths = (
            1 if groups is None else sum(group_width(group, values) for group in groups) for groups in coded
        )
        self._require_room(formula.intercept + sum(widths))

        changing = factors_to_relearn(formula) if any(part.learns for part in calls) else set()
        filled = {key for key, factor in factors.items() if self._reads_fills(factor)}
        changing |= filled
        interacts = bool(formula.terms) and len(formula.terms[-1].factors) > 1
        positions = term_positions(formula.terms) if interacts else {}
        names = ["Intercept"] if formula.intercept else []
        vectors: list[Floats | Indicator] = [self._ones] if formula.intercept else []
        terms: list[DesignTerm] = []
        relearned: list[int] = []
        redone: list[tuple[Term, Group, slice]] = []
        refilled: list[tuple[Term, Group, slice]] = []
        for term, groups in zip(formula.terms, coded, strict=True):
            start = len(names)
            if groups is None and (key := term.factors[0].key) not in changing:
                names.append(term.name)
                vectors.append(values[key])  # type: ignore[arg-type]
                terms.append(DesignTerm(term.name, slice(start, start + 1), term.variables, (), False))
                continue
            if groups and (marks := _indicators(term, groups, values, changing)):
                names += [term.factors[0].name + suffix for suffix in marks.suffixes]
                vectors += marks.columns()
                terms.append(DesignTerm(term.name, slice(start, len(names)), term.variables, (), True, marks))
                continue
            for group in groups_of(term, groups):
                vectors.extend(self._blocks.group(group, term))
                if len(vectors) > len(names) and any(factor.key in changing for factor, _ in group):
                    first = len(relearned)
                    relearned += range(len(names), len(vectors))
                    place = slice(first, len(relearned))
                    (refilled if any(one.key in filled for one, _ in group) else redone).append(
                        (term, group, place)
                    )
                names += self._blocks.names(group)
            categorical = all(isinstance(values[factor.key], Categories) for factor in term.factors)
            columns = slice(start, len(names))
            terms.append(
                DesignTerm(term.name, columns, term.variables, _margins(term, positions), categorical)
            )

        grouping = {factors[key]: value for key, value in values.items() if isinstance(value, Categories)}
        offset = total_offset(formula.offsets, self._evaluator)
        states = self._evaluator.states
        stateful = [*calls, *(part for offset in formula.offsets for part in offset.walk())]
        prefitted, reads_outcome = np.zeros(len(names), dtype=np.intp), np.zeros(len(names), dtype=bool)
        for term, built in zip(formula.terms, terms, strict=True) if changing else ():
            if bins := [states[call.key]["tried"][0] for call in term.evidence]:
                prefitted[built.columns] = math.prod(max(1, count - 1) for count in bins) - 1
                reads_outcome[built.columns] = True
        return Design(
            formula,
            len(self._rows),
            _unique(names),
            tuple(terms),
            offset,
            tuple(
                f"{factor.name} is {value.levels[0]!r} in every row used, so its effect cannot be estimated."
                for factor, value in grouping.items()
                if len(value.levels) == 1
            ),
            _reference_levels(coded, grouping),
            np.array(relearned, dtype=np.intp),
            prefitted,
            reads_outcome,
            vectors,
            Relearner(redone, changing, self._evaluator, self._blocks),
            {name: self._kinds[name] for name in formula.variables if name in self._kinds},
            {factor.key: value.levels for factor, value in grouping.items()},
            {part.key: states[part.key] for part in stateful if part.key in states},
            Refiller(refilled, filled, self.filler, self._evaluator, self._blocks)
            if self.filler and refilled
            else None,
            self.build(formula.second) if formula.second else None,
            tuple((self.build(one.effects), self.groups(one.grouping)) for one in formula.random),
            self._evaluator.counts,
        )

    def groups(self, columns: tuple[str, ...]) -> Groups:
        if columns not in self._groups:
            self._groups[columns] = Groups.of(columns, self._columns)
        return self._groups[columns]

    def _reads_fills(self, factor: Expression) -> bool:
        """Any other factor sees its columns as they were observed."""
        return self.filler is not None and any(name in self.filler.gaps for name in factor.variables)

    def value(self, factor: Expression) -> Value:
        value = self._values.get(factor.key)
        if value is None:
            value = (self._on_fills if self._reads_fills(factor) else self._evaluator).value(factor)
            if isinstance(value, Categories):
                value = self._categorical(factor, value)
            elif value.dtype.kind == "M":
                name = quote(factor.variables[0])
                raise factor.node.error(
                    f"{factor.name} holds dates. Use as.numeric({name}) for a trend in days, year({name}) or "
                    f"factor(month({name})); or leave it out with - {name}."
                )
            require_finite(value, factor.name, self._rows)
            self._values[factor.key] = value
        return value

    def _categorical(self, factor: Expression, value: Categories) -> Categories:
        if factor.learns and (value.origin == "listed" or not _learns_levels(factor)):
            raise factor.node.error(
                "Categories cannot depend on what is learned from the rows. Use fixed numbers, or make bin() "
                "or lump() the outermost function."
            )
        used = value.used()
        if len(used) > max(10, len(self._rows) / 2):
            raise factor.node.error(
                f"{factor.name} has {len(used):,} levels in {len(self._rows):,} rows, so it looks like an "
                f"ID. Leave it out with - {factor.name}, or use the group option if rows share it."
            )
        if len(used) > limits.LEVELS:
            raise factor.node.error(
                f"{factor.name} has {len(used):,} levels; the limit is {limits.LEVELS:,}. Merge rare levels, "
                f"leave it out with - {factor.name}, or use the group option."
            )
        value = value if used == value.levels else value.recoded(used)
        if used and value.contrast.name in ("Treatment", "Sum"):
            with errors_at(factor.node):
                chosen_level(value)
        return value

    def _require_room(self, columns: int) -> None:
        if columns > limits.COLUMNS or columns * len(self._rows) > limits.CELLS:
            raise FormulaError(
                f"The design needs {columns:,} columns for {len(self._rows):,} rows; the limits are "
                f"{limits.COLUMNS:,} columns and {limits.CELLS:,} cells. "
                "Use fewer interactions, levels or knots."
            )


def _indicators(
    term: Term, groups: list[Group], values: dict[str, Value], changing: set[str]
) -> Indicators | None:
    factor = term.factors[0]
    value = values[factor.key]
    if len(term.factors) > 1 or factor.key in changing or not isinstance(value, Categories):
        return None
    return Indicators.of(value, full=groups[0][0][1])


def _learns_levels(factor: Expression) -> bool:
    """Whether it is bin() or lump(), perhaps with another contrast or reference."""
    if factor.calls("C", "relevel"):
        return _learns_levels(factor.args[0])
    return bool(factor.operation and factor.operation.tallies and not factor.operation.reads_outcome)


def _margins(term: Term, positions: dict[frozenset[str], int]) -> tuple[int, ...]:
    keys = [factor.key for factor in term.factors]
    subsets = (frozenset(subset) for size in range(1, len(keys)) for subset in combinations(keys, size))
    return tuple(sorted(positions[subset] for subset in subsets if subset in positions))


def _reference_levels(
    coded: Sequence[list[Group] | None], grouping: dict[Expression, Categories]
) -> dict[str, str]:
    """The baseline of each treatment-coded factor, if some term leaves that level out."""
    reduced = {factor for groups in coded if groups for group in groups for factor, full in group if not full}
    return {
        factor.name: value.levels[chosen_level(value)]
        for factor, value in grouping.items()
        if factor in reduced and value.contrast.name == "Treatment" and len(value.levels) > 1
    }


def _unique(names: list[str]) -> tuple[str, ...]:
    """Adds ` #2`, ` #3` and so on to repeated names, which oddly spelt levels can cause."""
    if len(set(names)) == len(names):
        return tuple(names)
    seen: Counter[str] = Counter()
    for index, name in enumerate(names):
        seen[name] += 1
        names[index] = name if seen[name] == 1 else f"{name} #{seen[name]}"
    return tuple(names)
