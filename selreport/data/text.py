"""Reads a column of text as numbers, booleans, dates or categories, and refuses what is ambiguous."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from selreport.arrays import Floats, Ints, Mask
from selreport.data import dates, numbers
from selreport.data.dates import Times
from selreport.data.grid import quoted
from selreport.data.words import (
    ABSENT,
    ERRORS,
    Words,
    alphabetical_order,
    among,
    as_mask,
    clean,
    holds,
    is_word,
    loose_name,
    matches,
)
from selreport.data.zones import Dates
from selreport.errors import DataError, listing
from selreport.numbers import counted
from selreport.study.reading import ReadingOptions

Column: TypeAlias = Floats | pd.Categorical | Dates

_ORDER_NAMES = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
_MOST_DOSES = 12  # "10 mg", "20 mg" are levels; many more such values are measurements


@dataclass(frozen=True)
class Context:
    """What the columns of one table share."""

    reading: ReadingOptions
    rows: pd.Index
    marks: Callable[[], set[str]]  # the decimal marks that the table shows; worked out when first needed
    point_is_usual: bool  # as in a comma-separated file
    learned_marks: frozenset[str]  # of new rows: the decimal marks of the training data
    learned_orders: Mapping[str, str]  # and the order of their dates, by the column's loose name


class TextColumn:
    def __init__(self, name: str, cells: pa.ChunkedArray, context: Context) -> None:
        self.name, self.cells, self.context, self.reading = name, cells, context, context.reading
        self.notes: list[str] = []
        self.mark: str | None = None  # the decimal mark, once one was used
        self.date_order: str | None = None  # once the dates proved one

    def values(self, *, as_numbers: bool) -> Column:
        values, cells = self._quick_numbers(), self.cells
        if values is None:
            if not len(self._present.distinct):
                return self._to_rows(np.empty(0), np.nan)
            if not as_numbers and (other := self._booleans_or_dates()) is not None:
                return other
            if (values := self._numbers(insist=as_numbers)) is None:
                return self.labels()
            cells = pc.ascii_ltrim_whitespace(cells)
        if not as_numbers and (code := _zero_padded(cells, values)):
            self._note(f"was read as categories, because values such as {quoted(code)} begin with a zero")
            return self.labels()
        return values

    def labels(self) -> pd.Categorical:
        text = self._present.distinct
        if len(text) and numbers.plain_numbers(text) is not None:
            self._note_gaps(self._absent)
            words = self._present.renamed(numbers.level_names(text))
            # Long identifiers can round to one float, so their text breaks the tie.
            keys = pa.table({"value": words.distinct.cast(pa.float64()), "text": words.distinct})
            order = pc.sort_indices(keys, [("value", "ascending"), ("text", "ascending")])
            return _categorical(words, order.to_numpy())
        if self._absent.any():
            kept = listing([quoted(word) for word in self._words.distinct.filter(self._absent).to_pylist()])
            self._note(f"holds text, so {kept} counted as a category, not as a missing value")
        words = self._apply_letter_case(self._words)
        return _categorical(words, alphabetical_order(words.distinct))

    def times(self) -> Times:
        text = self._present.distinct
        if not len(text):
            return dates.number_times(self._to_rows(np.empty(0), np.nan))
        advice = "Write times as numbers or as dates like 2020-03-04, or set date_format, such as '%b-%y'."
        if (found := self._dates(insist=self.reading.date_format is not None)) is not None:
            return dates.date_times(found)
        numeric = numbers.plain_numbers(text) is not None and not dates.dotted_months(text)
        if not numeric and (periods := dates.period_times(text)):
            self._refuse_any(np.isnan(periods.values), "which is not a period like the first", advice)
            return Times(self._to_rows(periods.values, np.nan), periods.show)
        self._refuse_any(
            dates.may_be_compact(text), "which may be a date", "Set date_format, such as '%d%m%Y'."
        )
        values = self._numbers(insist=False)
        if values is None:
            raise self._refusal(self._present, 0, "which is neither a number nor a known date", advice)
        return dates.number_times(values)

    @cached_property
    def _words(self) -> Words:
        """The cells, without those that are missing in a column of any kind."""
        words = Words.of(self.cells)
        stated = among(words.distinct, [*ERRORS, *map(clean, self.reading.missing)])
        self._note_gaps(stated, words)
        return words.without(stated | among(words.distinct, [""]))

    @cached_property
    def _absent(self) -> Mask:
        return among(pc.ascii_lower(self._words.distinct), ABSENT)

    @cached_property
    def _present(self) -> Words:
        return self._words.without(self._absent)

    def _to_rows(self, values: np.ndarray, missing: object) -> np.ndarray:
        """Turns one value for each word present into one for each row, and notes words like NA as missing."""
        self._note_gaps(self._absent)
        return self._present.spread(values, missing)

    def _quick_numbers(self) -> Floats | None:
        """The values if all cells are plain numbers or gaps, which is common and quick to find out."""
        if any(map(is_word, self.cells[:5].to_pylist())):
            return None
        stated = self.reading.decimal
        shown = {stated} if stated else self.context.marks() | self.context.learned_marks
        cells, mark = self.cells, "," if shown == {","} else "."
        point_is_sure = mark == "." and (shown == {"."} or self.context.point_is_usual)
        if not point_is_sure and holds(cells, b"."):
            return None
        if mark == "," and holds(cells, b","):
            cells = pc.replace_substring(cells, ",", ".", max_replacements=1)
        if (values := numbers.plain_numbers(cells)) is None:
            marked = pc.equal(cells, "NA")
            without_gaps = pc.if_else(pc.or_(marked, pc.equal(cells, "")), None, cells)
            if (values := numbers.plain_numbers(without_gaps)) is None:
                return None
            if count := pc.sum(marked).as_py():
                self._note(f"has {counted(count, 'cell')} of 'NA', read as missing")
        self.mark = mark if shown else None
        return values

    def _booleans_or_dates(self) -> Column | None:
        text = self._present.distinct
        if len(text) <= 8 and among(lowered := pc.ascii_lower(text), ["true", "false"]).all():
            return booleans(self._to_rows(among(lowered, ["true"]).astype(np.int8), -1))
        return self._dates(insist=False)

    def _numbers(self, *, insist: bool) -> Floats | None:
        """The column as numbers; None if it is plainly not numeric."""
        words = self._present
        if not insist and not self._mostly(matches(words.distinct, r"^[^\pL]*[\d０-９]|^[+-]?(?i:inf)")):
            return None
        stripped = numbers.strip_units(words.distinct, units=insist)
        marks = [self.reading.decimal] if self.reading.decimal else list(numbers.MARKS)
        parsed = {mark: numbers.parse(stripped.text, mark) for mark in marks}
        unread = min((np.isnan(values) for values in parsed.values()), key=np.sum)
        if unread.any():
            either = ~np.isnan(numbers.parse(stripped.text, ".")) | ~np.isnan(
                numbers.parse(stripped.text, ",")
            )
            if insist or self._mostly(either):
                raise self._not_a_number(unread, either)
            self._refuse_measurements()
            return None
        if len(stripped.units) > 1 or (
            stripped.units and stripped.mixed and stripped.units[0] not in "$€£¥₹"
        ):
            odd = ~as_mask(pc.match_substring(words.distinct, stripped.units[0]))
            why = f"while other values are in {stripped.units[0]}"
            self._refuse_any(odd, why, f"Use one unit, or set categories={self.name!r}.")
        if stripped.units:
            self._note(f"was read as numbers, without the {quoted(stripped.units[0])} beside them")
        whole = {mark: values for mark, values in parsed.items() if not np.isnan(values).any()}
        return self._to_rows(whole[self._choose_mark(whole, stripped.text)], np.nan)

    def _mostly(self, chosen: Mask) -> bool:
        """Whether the chosen words fill most rows or, as when "<LOD" fills them, are most of the words."""
        words = self._present
        return words.count(chosen) > words.count(~chosen) or int(chosen.sum()) > max(2, int((~chosen).sum()))

    def _choose_mark(self, parsed: dict[str, Floats], text: pa.Array) -> str:
        if len(parsed) == 2 and np.array_equal(parsed["."], parsed[","]):
            return "."
        shown = set() if self.reading.decimal else self.context.marks()
        commas = matches(text, ",")
        if list(parsed) == [","] and "." in shown:
            why = "while other columns have a decimal point"
            self._refuse_any(commas, why, f"Write all numbers one way, or set categories={self.name!r}.")
        shown = shown | self.context.learned_marks
        if len(parsed) == 1 or len(shown) == 1:
            self.mark = next(iter(parsed if len(parsed) == 1 else shown))
        elif self.context.point_is_usual and not commas.any():
            self.mark = "."
        else:
            place = np.argmax(parsed["."] != parsed[","])
            point, comma = (f"{parsed[mark][place]:.15g}" for mark in ".,")
            advice = f"Set decimal='.' to read it as {point}, or decimal=',' to read it as {comma}."
            if self.context.learned_marks:
                advice = "Use the training data's decimal mark in every column of the new rows."
            raise self._refusal(self._present, place, "which can be read two ways", advice)
        return self.mark

    def _not_a_number(self, unread: Mask, either: Mask) -> DataError:
        words, place = self._present, np.argmax(unread)
        if either[place]:
            why = "whose decimal mark is not that of the column's other numbers"
            if self.reading.decimal:
                why = f"which is not a number with decimal={self.reading.decimal!r}"
            advice = f"Write all numbers one way and set decimal to match, or set categories={self.name!r}."
            return self._refusal(words, place, why, advice)
        others = [quoted(word) for word in words.distinct.filter(unread)[1:4].to_pylist()]
        why = f"which is not a number ({counted(words.count(unread), 'such cell')} among numbers"
        why += f", also {listing(others)})" if others else ")"
        advice = (
            f"Correct it, or set missing={quoted(words[place])} if it means a missing value, "
            f"or categories={self.name!r} if the column holds categories."
        )
        return self._refusal(words, place, why, advice)

    def _refuse_measurements(self) -> None:
        text = self._present.distinct
        if len(text) > _MOST_DOSES:
            stripped = numbers.strip_units(text, units=True)
            if 0 < len(stripped.units) <= 3 and self._mostly(matches(stripped.text, r"^-?[\d.,]+$")):
                advice = f"Set numbers={self.name!r} to drop the unit, or categories={self.name!r}."
                raise self._refusal(self._present, 0, "which looks like a number with a unit", advice)

    def _dates(self, *, insist: bool) -> Dates | None:
        """The column as dates; None if it plainly holds none."""
        text, spelling = self._present.distinct, self.reading.date_format
        advice = f"Correct it, or set date_order, date_format, missing or categories={self.name!r}."
        if spelling and (insist or not np.isnat(dates.formatted(text[:1], spelling)).any()):
            found = dates.formatted(text, spelling)
            self._refuse_any(np.isnat(found), f"which does not fit date_format={spelling!r}", advice)
            return self._to_rows(found, "NaT")
        if matches(text[:100], dates.FULL_DATE).mean() <= 0.5:
            return None
        if (quick := dates.iso(text)) is not None:
            return self._to_rows(quick, "NaT")
        learned = self.context.learned_orders.get(loose_name(self.name))
        readings = dates.parse_in_each_order(text, self.reading.date_order, learned)
        found = next(iter(readings.values()))
        if np.isnat(found).mean() > 0.5 and not matches(text, r"\d{4}").any():  # versions, such as 1.14.20
            return None
        why = "which is not a date like the column's others"
        if learned:
            why = f"which is not a date with the {_ORDER_NAMES[learned]}, as in the training data"
            advice = "Write it that way, or write all dates like 2020-03-04."
        self._refuse_any(np.isnat(found), why, advice)
        self._in_one_order(readings)
        unsure = dates.unclear_century(text, found)
        self._refuse_any(unsure, "whose century is not clear", "Write the years with four digits.")
        return self._to_rows(found, "NaT")

    def _in_one_order(self, readings: dict[str, Dates]) -> Dates:
        """The dates, unless another order of day and month reads them as well, and differently."""
        (order, found), *rivals = readings.items()
        for rival, other in rivals:
            choice = (
                f"Set date_order={order!r} ({_ORDER_NAMES.get(order)}) or {rival!r} ({_ORDER_NAMES[rival]})."
            )
            self._refuse_any((found != other) & ~np.isnat(found), "which can be read as two dates", choice)
        if order:
            self._note(f"holds dates, read with the {_ORDER_NAMES[order]}")
            self.date_order = None if rivals else order
        return found

    def _apply_letter_case(self, words: Words) -> Words:
        if self.reading.letter_case == "keep":
            return words
        lowered = pc.utf8_lower(words.distinct)
        if lowered.equals(words.distinct) or pc.utf8_upper(words.distinct).equals(words.distinct):
            return words
        groups = pc.dictionary_encode(lowered).indices.to_numpy()
        first = np.unique(groups, return_index=True)[1][groups]
        if not (respelled := first != np.arange(len(groups))).any():
            return words
        place = respelled.argmax()
        if self.reading.letter_case == "refuse":
            why = f"which differs from {quoted(words[first[place]])} only in letter case"
            advice = "Set letter_case='merge' if they are one level, or letter_case='keep' if they are two."
            raise self._refusal(words, place, why, advice)
        self._note(f"had levels merged that differ only in letter case, such as {quoted(words[place])}")
        return words.renamed(words.distinct.take(first))

    def _note(self, predicate: str) -> None:
        self.notes.append(f"Column {self.name!r} {predicate}.")

    def _note_gaps(self, chosen: Mask, words: Words | None = None) -> None:
        if chosen.any():
            words = words or self._words
            spellings = listing([quoted(word) for word in words.distinct.filter(chosen).to_pylist()])
            self._note(f"has {counted(words.count(chosen), 'cell')} of {spellings}, read as missing")

    def _refuse_any(self, faulty: Mask, why: str, advice: str) -> None:
        if faulty.any():
            raise self._refusal(self._present, faulty.argmax(), why, advice)

    def _refusal(self, words: Words, place: int | np.integer, why: str, advice: str) -> DataError:
        row = self.context.rows[int(np.argmax(words.codes == place))]
        return DataError(f"Column {self.name!r} has {quoted(words[place])} in row {row}, {why}. {advice}")


def _zero_padded(cells: pa.ChunkedArray, values: Floats) -> str | None:
    """The first value such as 01000, if any. It is a code, which as a number would lose its zero."""
    if not np.array_equal(values[:100], np.floor(values[:100]), equal_nan=True):
        return None
    if not (zero_first := as_mask(pc.starts_with(cells, "0")) & (values >= 1)).any():
        return None
    suspects = cells.filter(zero_first)
    padded = matches(suspects, r"^0\d+\s*$")
    return suspects[int(padded.argmax())].as_py() if padded.any() else None


def booleans(codes: np.ndarray) -> pd.Categorical:
    return pd.Categorical.from_codes(codes, [False, True])


def _categorical(words: Words, order: Ints) -> pd.Categorical:
    ranks = np.empty(len(order), np.intp)
    ranks[order] = np.arange(len(order))
    levels = pd.Index(words.distinct.take(order), dtype="str")
    return pd.Categorical.from_codes(words.spread(ranks, -1), levels, validate=False)
