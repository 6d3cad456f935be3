"""Building the designs of many formulas over one set of rows."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd

from selreport.arrays import Floats, Ints
from selreport.data import Columns
from selreport.errors import FitError, FormulaError
from selreport.formula import limits
from selreport.formula.blocks import Blocks, Group, code_terms, group_width, groups_of, term_positions
from selreport.formula.design import Design, DesignTerm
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
from selreport.formula.values import Categories, Value, kind_of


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


def constant_design(design: Design) -> Design:
    """An intercept alone, on as many rows."""
    formula = replace(design.formula, offsets=(), second=None).without_predictors()
    return Designs({}, pd.RangeIndex(design.n_rows)).build(formula)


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
