"""Reads a column of text as the kind that a model needs, and sets aside the cells that are something else."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from selreport.arrays import Floats, Mask
from selreport.data import dates, numbers
from selreport.data.text import Column, Context, TextColumn, booleans
from selreport.data.words import among, loose_name, matches
from selreport.data.zones import Dates
from selreport.record.blueprint import Kind


class Unsettled(Exception):
    """These cells can be read two ways, and other rows of the file may show which is meant."""


@dataclass
class Expected:
    """What a column should hold, and how it is spelt. The first rows to show a spelling settle it."""

    kind: Kind
    levels: Sequence[str] = ()  # some or all of those in training
    spelt: dict[str, str] = field(default_factory=dict)  # more of those, by their lower case
    mark: str | None = None
    unit: str | None = None
    iso: bool | None = None
    order: str | None = None
    figures: bool | None = None  # the levels are numbers, so 1.0 is 1 and NA is a gap
    more_rows: bool = False  # the file has rows that were not yet asked how it is spelt


class TolerantColumn(TextColumn):
    def __init__(self, name: str, cells: pa.ChunkedArray, context: Context, expected: Expected) -> None:
        settled = {"decimal": expected.mark, "date_order": expected.order}
        reading = context.reading.model_copy(update={key: one for key, one in settled.items() if one})
        super().__init__(name, cells, replace(context, reading=reading))
        self.expected = expected
        self.unread = np.zeros(len(cells), dtype=bool)

    def read(self, *, as_numbers: bool) -> Column:
        """The column, with a gap in each `unread` row."""
        if self.expected.kind == "numbers":
            return self._as_numbers(units=as_numbers)
        if self.expected.kind == "categories":
            return self._as_levels()
        if self.expected.kind == "dates":
            return self._as_dates()
        self._set_aside(~among(pc.ascii_lower(self._present.distinct), ["true", "false"]))
        truth = among(pc.ascii_lower(self._present.distinct), ["true"])
        return booleans(self._to_rows(truth.astype(np.int8), -1))

    def _set_aside(self, unread: Mask) -> None:
        self.unread |= self._present.spread(unread, False)
        self._present = self._present.without(unread)

    def _as_numbers(self, *, units: bool) -> Floats:
        expected = self.expected
        if expected.unit in (None, *"$€£¥₹", "") and (values := self._quick_numbers()) is not None:
            if expected.mark is None and (np.nan_to_num(values, posinf=0, neginf=0) % 1).any():
                expected.mark = self.mark or "."
            if expected.unit is None and not np.isnan(values).all():
                expected.unit = ""
            return values
        if not len(self._present.distinct):
            return self._to_rows(np.empty(0), np.nan)
        stripped = numbers.strip_units(self._present.distinct, units=units)
        values = self._under_one_mark(stripped.text)
        signs = np.array(["", *stripped.units])
        sign = np.zeros(len(values), dtype=np.intp)
        for place in np.argsort(np.char.str_len(signs), kind="stable")[1:]:  # "mg" also holds "g"
            sign[pc.match_substring(self._present.distinct, signs[place]).to_numpy(False)] = place
        if not expected.unit and not np.isnan(values).all():
            held = np.bincount(self._present.spread(np.where(np.isnan(values), -1, sign), -1) + 1)[1:]
            money = [place for place in np.flatnonzero(held) if place and signs[place] in "$€£¥₹"]
            if money or expected.unit is None:
                expected.unit = str(signs[max(money, key=held.__getitem__) if money else held.argmax()])
        # An amount may go without its currency, but 5% beside 0.05 is on another scale.
        allowed = [expected.unit or "", *[""] * ((expected.unit or "") in "$€£¥₹")]
        unread = np.isnan(values) | ~np.isin(signs, allowed)[sign]
        self._set_aside(unread)
        return self._to_rows(values[~unread], np.nan)

    def _under_one_mark(self, text: pa.Array) -> Floats:
        if self.reading.decimal:
            return numbers.parse(text, self.reading.decimal)
        parsed = {mark: numbers.parse(text, mark) for mark in numbers.MARKS}
        if np.array_equal(parsed["."], parsed[","], equal_nan=True):
            return parsed["."]
        lost = {mark: self._present.count(np.isnan(values)) for mark, values in parsed.items()}
        if lost[","] < lost["."] and "." in self.context.marks():  # other columns have a decimal point
            self.expected.mark = "."
            return np.where(matches(text, ","), np.nan, parsed["."])
        best = {mark: parsed[mark] for mark in parsed if lost[mark] == min(lost.values())}
        if len(best) > 1 and self.expected.more_rows:
            raise Unsettled
        self.expected.mark = self._choose_mark(best, text)
        return parsed[self.expected.mark]

    def _as_dates(self) -> Dates:
        expected, spelling, text = self.expected, self.reading.date_format, self._present.distinct
        if spelling and len(text) and not np.isnat(found := dates.formatted(text, spelling)).all():
            return self._known_dates(found)
        self._set_aside(~matches(text, dates.FULL_DATE))
        iso = matches(self._present.distinct, r"^\d{4}-\d\d-\d\d")
        if expected.iso is None and len(iso):
            expected.iso = self._present.count(iso) >= self._present.count(~iso)
        self._set_aside(iso != expected.iso)
        if not len(text := self._present.distinct):
            return self._to_rows(np.empty(0, "M8[us]"), "NaT")
        if (quick := dates.iso(text)) is not None:
            return self._to_rows(quick, "NaT")
        learned = self.context.learned_orders.get(loose_name(self.name))
        readings = dates.parse_in_each_order(text, self.reading.date_order, learned)
        if len(readings) > 1 and expected.more_rows and not np.isnat(next(iter(readings.values()))).all():
            raise Unsettled
        found = self._in_one_order(readings)
        expected.order = expected.order or self.date_order
        return self._known_dates(found, dates.unclear_century(text, found))

    def _known_dates(self, found: Dates, unsure: Mask | bool = False) -> Dates:
        self._set_aside(unread := np.isnat(found) | unsure)
        return self._to_rows(found[~unread], "NaT")

    def _as_levels(self) -> pd.Categorical:
        expected, words = self.expected, self._words
        if expected.figures is None and len(shown := expected.levels or self._present.distinct):
            expected.figures = numbers.plain_numbers(pa.array(shown, pa.large_string())) is not None
        if expected.figures:
            words = self._present.renamed(numbers.level_names(self._present.distinct))
        elif self.reading.letter_case == "merge":
            merged = [expected.spelt.setdefault(word.lower(), word) for word in words.distinct.to_pylist()]
            words = words.renamed(pa.array(merged, pa.large_string()))
        elif self.reading.letter_case == "refuse":  # lump() would take NORTH for a new level, and say nothing
            known = among(words.distinct, [*expected.levels, *expected.spelt.values()])
            respelt = among(pc.utf8_lower(words.distinct), list(expected.spelt)) & ~known
            self.unread, words = words.spread(respelt, False), words.without(respelt)
        return pd.Categorical.from_codes(words.codes, pd.Index(words.distinct, dtype="str"), validate=False)
