"""Predictions for a table in which a faulty row gets a reason, and does not stop the others."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from selreport.arrays import Floats, Ints, Mask
from selreport.data import Column, Columns, Table, clock
from selreport.data.tolerant import Expected, Unsettled
from selreport.errors import DataError, listing
from selreport.formula.prediction import require_kind, why_undefined
from selreport.models.prediction import predict, read_filled
from selreport.numbers import counted
from selreport.record.blueprint import Blueprint, Kind
from selreport.record.results import Results

Texts = NDArray[np.object_]  # one for each row; None where there is nothing to say

MOST_CELLS = 2_000_000  # of the design matrix at one time
_UNREAD = {
    "numbers": "could not be read as a number",
    "dates": "could not be read as a date",
    "true/false values": "could not be read as true or false",
    "categories": "differs from a known level only in letter case",
}


class ScoredRows(NamedTuple):
    predicted: Floats  # one for each row, or rows x classes; NaN where there is a reason
    reasons: Texts  # why the row has no prediction
    outside: Texts  # of a predicted row, the inputs that lie outside their training range
    inputs: Columns  # as read and before any fill, by the model's names; an unreadable cell is a gap
    unread: dict[str, Mask]  # by input, the cells that held something of another kind
    beyond: dict[str, Mask]  # by input whose range is known, the rows outside it, predicted or not

    @property
    def refused(self) -> Mask:
        return np.asarray(pd.notna(self.reasons))


def score_rows(record: Results, table: Table) -> ScoredRows:
    """A whole table. It is refused only if it lacks a column, or if none of its rows can be predicted."""
    scorer = Scorer(record)
    scored = scorer.score(table)
    scorer.require_any()
    return scored


class Scorer:
    """Scores the batches of one file in turn, reading each as the first was read."""

    def __init__(self, record: Results) -> None:
        self.model, power = record.model, record.response.power
        self.options = record.study.options.with_estimated_power(power.estimate if power else None)
        self.rows = self.refused = self.outside = 0
        self.batches: Callable[[], Iterable[Table]] = tuple  # the whole file again, to settle a spelling
        self.first_reasons: Counter[str] = Counter()  # of the first batch that had any
        model, levels = self.model, {one.name: one.levels for one in record.limits.variables}
        sides = [model.second.blueprint] if model.second else []
        self._blueprints = [model.blueprint, *sides, *(term.blueprint for term in model.random)]
        kinds = {name: one.kinds.get(name, "numbers") for one in self._blueprints for name in one.variables}
        self._inputs, self._ranges, limits = list(kinds), dict(_ranges(record, kinds)), record.limits
        self._unranged = limits.variable_count - len(limits.variables) - len(limits.other_ranges)
        kinds |= {one.name: one.kind for one in (model.filling.columns if model.filling else ())}
        self.expected = {
            name: Expected(kind, model.blueprint.levels.get(name) or levels.get(name, ()), more_rows=True)
            for name, kind in kinds.items()
        }
        for name, expected in self.expected.items():
            if expected.kind == "categories":
                known = chain(_levels_in_calls(model.blueprint, name), expected.levels)
                expected.spelt = {level.lower(): level for level in known}
        self.groupings = list(dict.fromkeys(name for term in model.random for name in term.grouping))
        self._ungrouped: list[str] = []
        self._empty = set(self._inputs)
        for term in model.random:
            self.expected = {name: Expected("categories") for name in term.texts} | self.expected

    def score(
        self, table: Table, compute: Callable[[Table], Floats] | None = None, width: int = 1
    ) -> ScoredRows:
        """`compute` stands in for the prediction. Of its `width` columns, the first is a prediction."""
        inputs, unread, reasons, table = self._read(table)
        count, width = len(reasons), max(width, len(self.model.classes))
        predicted = np.full((count, width) if width > 1 else count, np.nan)
        compute = compute or (lambda rows: predict(self.model, rows, self.options.functions))
        size = max(100, MOST_CELLS // (width + sum(one.width for one in self._blueprints)))
        with np.errstate(all="ignore"):
            for start in range(0, count, size):
                _predict_into(predicted, reasons, np.arange(start, min(start + size, count)), table, compute)
            finite = np.isfinite(predicted.reshape(count, -1)[:, 0])
            if len(lacking := np.flatnonzero(~finite & pd.isna(reasons))):
                reasons[lacking], predicted[lacking] = self._explain(table.take(lacking)), np.nan
        refused = np.asarray(pd.notna(reasons))
        beyond = {}
        for name, (low, high) in self._ranges.items():
            if isinstance(column := inputs.get(name), np.ndarray):
                column = clock(np.asanyarray(column)).astype("M8[D]") if column.dtype.kind == "M" else column
                beyond[name] = (column < low) | (column > high)
        outside = _names({name: rows & ~refused for name, rows in beyond.items()}, len(reasons))
        self._empty = {name for name in self._empty if pd.isna(inputs[name]).all()}
        self.rows += len(reasons)
        self.refused += int(refused.sum())
        self.outside += int(pd.notna(outside).sum())
        self.first_reasons = self.first_reasons or Counter(reasons[refused])
        return ScoredRows(predicted, reasons, outside, inputs, unread, beyond)

    def require_any(self) -> None:
        if self.rows and self.refused == self.rows:
            raise DataError(
                f"No row can be predicted, of {counted(self.rows, 'row')}. The commonest reason: "
                f"{self.first_reasons.most_common(1)[0][0]}. Check that these are the data for this model."
            )

    def cautions(self) -> Iterator[str]:
        if empty := [repr(name) for name in self._inputs if name in self._empty]:
            yield f"No row has a value of {listing(empty)}, so every prediction rests on a gap there."
        if self._ungrouped:
            yield f"There is no column {listing(self._ungrouped)}, so each row is taken to be in a new group."
        if self._unranged:
            yield (
                f"This record lacks the training range of {counted(self._unranged, 'input')}, so rows "
                "outside those are not marked. Run the study again for them."
            )

    def _read(self, table: Table) -> tuple[Columns, dict[str, Mask], Texts, Table]:
        """The inputs, their unreadable cells, the reasons that those give, and a table of what was read."""
        names = {name: table.require(name, "The model") for name in self._inputs}
        names |= {name: found for name in self.expected if (found := table.find(name))}
        columns, unread, reasons = {}, {}, np.full(len(table.rows), None, dtype=object)
        reasons[list(table.faults)] = list(table.faults.values())
        for name, exact in names.items():
            columns[name], unread[name] = self._read_column(table, exact, self.expected[name])
        inputs = {name: columns[name] for name in self._inputs}
        for name, column in inputs.items():
            require_kind(name, self.expected[name].kind, column, table.rows)
        for name in names:
            if (rows := unread[name]).any():
                if name not in inputs:  # it is read only to fill a gap
                    rows = rows & np.any([pd.isna(column) for column in inputs.values()], axis=0)
                places = np.flatnonzero(rows & pd.isna(reasons))
                why = f"which {_UNREAD[self.expected[name].kind]}"
                reasons[places] = [f"{name} is {cell}, {why}" for cell in table.quote(names[name], places)]
        read = {names[name]: column for name, column in columns.items()}
        self._ungrouped = [repr(name) for name in self.groupings if not table.find(name)]
        for name in self.groupings:
            if name not in names and (grouping := table.find(name)):
                read[grouping] = self._groups(table, grouping)
        return inputs, {name: unread[name] for name in inputs}, reasons, table.holding(read)

    def _read_column(self, table: Table, name: str, expected: Expected) -> tuple[Column, Mask]:
        with suppress(Unsettled):
            return table.read_as(name, expected)
        for batch in self.batches():
            with suppress(Unsettled):
                batch.read_as(name, expected)
            if expected.mark or expected.order:
                break
        expected.more_rows = False
        return table.read_as(name, expected)

    @staticmethod
    def _groups(table: Table, name: str) -> Column:
        """Groups that had numbers for names. A word among them is one more group that was not seen."""
        table.take_as_levels([name])
        try:
            found = table.columns([name])[name]
            if isinstance(found, np.ndarray) or found.categories.dtype == bool:
                return found
        except DataError:
            pass
        return table.read_as(name, Expected("categories", figures=True))[0]

    def _explain(self, table: Table) -> Texts:
        """Why these rows have no finite prediction, though nothing in them was refused."""
        columns, reasons = read_filled(self.model, table)[0], np.full(len(table.rows), None, dtype=object)
        for blueprint in self._blueprints:
            for reason, rows in why_undefined(blueprint, columns, table.rows, self.options.functions):
                reasons[rows & pd.isna(reasons)] = reason
        reasons[pd.isna(reasons)] = "the model gives no finite prediction for these values"
        return reasons


def _predict_into(
    predicted: Floats, reasons: Texts, rows: Ints, table: Table, compute: Callable[[Table], Floats]
) -> None:
    """Gives each of these rows a value or a reason. A refusal names all the rows with its fault."""
    while len(rows := rows[pd.isna(reasons[rows])]):
        try:
            predicted[rows] = compute(table if len(rows) == len(reasons) else table.take(rows))
            return
        except DataError as error:
            if error.faults is None:
                raise
            reasons[error.faults.index] = error.faults.to_numpy()


def _levels_in_calls(blueprint: Blueprint, name: str) -> Iterator[str]:
    """The levels that lump(g) and the like know, which may be more than the report lists for g."""
    call = re.compile(rf"(?:factor|C|addNA|relevel|lump|woe)\(`?{re.escape(name)}`?(?:, (?!.*labels).*)?\)")
    for key in filter(call.fullmatch, [*blueprint.levels, *blueprint.learned]):
        yield from map(str, blueprint.learned.get(key, {}).get("levels") or blueprint.levels.get(key, []))


def _ranges(record: Results, kinds: Mapping[str, Kind]) -> Iterator[tuple[str, tuple[Any, Any]]]:
    for one in record.limits.variables:
        if one.low is not None:
            yield one.name, (one.low, one.high)
        elif kinds.get(one.name) == "dates" and " to " in one.levels[0]:
            first, last = one.levels[0].split(" to ")
            yield one.name, (np.datetime64(first), np.datetime64(last))
    for name, ends in record.limits.other_ranges.items():
        if ends and kinds.get(name) == "dates":
            yield name, (np.datetime64(int(ends[0]), "D"), np.datetime64(int(ends[1]), "D"))
        elif ends:
            yield name, ends


def _names(marked: dict[str, Mask], count: int) -> Texts:
    names = np.full(count, None, dtype=object)
    for name, mask in marked.items():
        rows = np.flatnonzero(mask)
        names[rows] = [name if earlier is None else f"{earlier}, {name}" for earlier in names[rows]]
    return names
