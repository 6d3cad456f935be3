"""A table whose columns are interpreted when they are asked for, so that only those can cause a refusal."""

import copy
import os
import re
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache, cached_property
from typing import TypeAlias, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa

from selreport.arrays import Ints, Mask
from selreport.data import numbers, typed
from selreport.data.dates import Times
from selreport.data.frames import read_memory
from selreport.data.grid import NO_HEADER, Grid, RawColumn, quoted, stated_note
from selreport.data.text import Column, Context, TextColumn
from selreport.data.tolerant import Expected, TolerantColumn
from selreport.data.words import loose_name
from selreport.errors import DataError, did_you_mean, listing
from selreport.record.source import Source
from selreport.study.reading import ReadingOptions

Columns: TypeAlias = dict[str, Column]
_Read = TypeVar("_Read")

# No heading, or the one that pandas or readr gave a column that had none.
_UNNAMED = re.compile(r"\s*|Unnamed: \d+(\.\d+)?|\.\.\.1|__index_level_\d+__")
_MOST_NOTES = 40
_LONG = 50_000  # rows from which a file's columns are interpreted side by side


def open_table(data: object, reading: ReadingOptions, training: Source | None = None) -> "Table":
    """`training` marks new rows for a model fitted on that source. They are read as it was, and need not
    have every column that the options name."""
    if isinstance(data, str | os.PathLike):
        from selreport.data.files import locate, read_file

        path = locate(os.fspath(data))
        grid, sha256 = read_file(path, for_splitting(reading, training))
        return Table(grid, reading, training, file=path.name, sha256=sha256)
    return Table(read_memory(data), reading, training)


def for_splitting(reading: ReadingOptions, training: Source | None) -> ReadingOptions:
    """If the training data had decimal commas, commas do not separate fields."""
    commas = training and training.decimal_marks == [","]
    return reading.model_copy(update={"decimal": ","}) if commas else reading


class Table:
    """`names` are the columns that `.` stands for. Empty columns, row names and a frame's named index
    are not among them, but `find` knows those that have a name."""

    def __init__(
        self,
        grid: Grid,
        reading: ReadingOptions,
        training: Source | None,
        *,
        file: str | None = None,
        sha256: str | None = None,
        first: "Table | None" = None,
    ) -> None:
        """`first` is the first batch of the same file, whose decimal marks hold for this one too."""
        if not len(grid.rows) or not grid.names:
            what = "The table" if file is None else f"The table in {file!r}"
            raise DataError(f"{what} has no {'rows' if grid.names else 'columns'}. Check how it was made.")
        self._grid, self.reading, self._file, self._sha256 = grid, reading, file, sha256
        self.rows: pd.Index = grid.rows
        self._notes = list(grid.notes)
        self._column_notes: set[tuple[int, str]] = set()  # by place, whatever the order of asking
        self._places: dict[str, int] = {}
        self._repeats: dict[str, list[int]] = {}
        self.names: tuple[str, ...] = self._name_columns()

        self._categories, self._numbers = (
            {self.require(name, f"Option {key!r}") for name in names if not training or self.find(name)}
            for key, names in (("categories", reading.categories), ("numbers", reading.numbers))
        )
        if both := sorted(self._categories & self._numbers):
            raise DataError(f"Column {both[0]!r} is under both 'categories' and 'numbers'. Choose one.")
        self._missing_codes = numbers.among_words(reading.missing, reading.decimal or ".")
        self._levels: set[str] = set()
        self._held: Columns = {}
        self._marks_used: set[str] = set()
        self._date_orders: dict[str, str] = {}
        marks = frozenset(training.decimal_marks if training else ())
        orders = {loose_name(name): order for name, order in training.date_orders.items()} if training else {}
        point_is_usual = grid.reading.get("Separator") == "comma" and not marks
        shown = first._context.marks if first else cache(self._marks_shown)
        self._context: Context = Context(reading, grid.rows, shown, point_is_usual, marks, orders)
        then, now = training and training.reading.get(NO_HEADER), grid.reading.get(NO_HEADER)
        if then and now and then != now:
            raise DataError(
                f"The file {file!r} has {now}, and the model's data had {then}. Without a header only their "
                "places tell them apart, so give it the same columns; the response may be empty."
            )

    @property
    def source(self) -> Source:
        reading = dict(self._grid.reading)
        notes = self._notes + [note for _, note in sorted(self._column_notes)]
        if self._marks_used:
            reading["Decimal mark"] = listing(sorted(numbers.MARKS[mark] for mark in self._marks_used))
        if len(notes) > _MOST_NOTES:
            notes[_MOST_NOTES - 1 :] = [f"{len(notes) - _MOST_NOTES + 1:,} more such notes are not shown."]
        return Source(
            name=self._file,
            format=self._grid.format,
            rows=len(self.rows),
            columns=len(self.names),
            sha256=self._sha256,
            reading=reading,
            notes=notes,
            decimal_marks=sorted(self._marks_used or ("." if self._context.point_is_usual else "")),
            date_orders=dict(sorted(self._date_orders.items())),
        )

    @property
    def labelled(self) -> set[str]:
        """The columns whose levels are labels in the order of their numeric codes."""
        return set(self._grid.labelled) - self._numbers

    @property
    def faults(self) -> dict[int, str]:
        """By position, the rows of a batch whose lines could not be split into the header's columns."""
        return self._grid.faults

    def as_written(self, name: str) -> pa.ChunkedArray:
        """The column uninterpreted, to be copied to another file."""
        cells = (self._grid.stored or self._grid.cells)(self._places[name])
        if name in self._repeats:
            self._cells(name)  # which refuses namesakes that differ
        if not isinstance(cells, pd.Series):
            return cells
        try:
            return pa.chunked_array([pa.array(cells, from_pandas=True)])
        except (pa.ArrowException, OverflowError):  # a sheet's column can mix numbers and words
            return pa.chunked_array([[None if pd.isna(cell) else typed.spell(cell) for cell in cells]])

    def open_new_rows(self, data: object) -> "Table":
        """More rows of the same kind, such as a test set."""
        return open_table(data, self.reading, self.source)

    def find(self, name: str) -> str | None:
        """The exact name, else the only one that differs in letter case or spaces alone."""
        if name in self._places:
            return name
        alike = self._spellings.get(loose_name(name), [])
        return alike[0] if len(alike) == 1 else None

    def require(self, name: str, role: str) -> str:
        if (found := self.find(name)) is not None:
            return found
        if alike := self._spellings.get(loose_name(name)):
            raise DataError(
                f"{role} names {name!r}, which could be {listing([*map(repr, alike)])}. Spell it exactly."
            )
        raise DataError(f"{role} names {name!r}, which is not a column.{self.hint(name)}")

    def hint(self, name: str) -> str:
        """Advice to follow the refusal of an unknown column. It begins with a space."""
        known = f" The columns are {listing([quoted(name) for name in self.names], 8)}."
        if near := did_you_mean(name, self._places):
            return near + (self._grid.advice if "Sheet" in self._grid.reading else "")
        return known + self._grid.advice

    def take_as_levels(self, names: Iterable[str]) -> None:
        """Marks columns that a formula turns into factors, so that their numbers are read as exact codes."""
        self._levels.update(names)

    def columns(self, names: Sequence[str]) -> Columns:
        special = self._categories | self._levels | set(self._repeats) | set(self._held)
        ready = {} if self._missing_codes else self._grid.floats
        found = {name: None if name in special else ready.get(self._places.get(name, -1)) for name in names}
        left = {name: self.require(name, "The study") for name, floats in found.items() if floats is None}
        if self._file and len(self.rows) >= _LONG and len(left) > 1:
            with ThreadPoolExecutor(min(pa.cpu_count(), 8)) as pool:  # Arrow's kernels release the GIL
                return found | dict(zip(left, pool.map(self._column, left.values()), strict=True))
        return found | {name: self._column(exact) for name, exact in left.items()}

    def labels(self, name: str) -> pd.Categorical:
        """The column as categories, even if it holds numbers or dates."""
        name = self.require(name, "The study")
        if isinstance(held := self._held.get(name), pd.Categorical):
            return held
        cells = self._cells(name)
        if isinstance(cells, pd.Series):
            return self._without_missing_levels(name, typed.labels(cells))
        return self._without_missing_levels(name, self._from_text(name, cells, TextColumn.labels))

    def times(self, name: str) -> Times:
        """The column as points in time. It is refused if their order would be a guess."""
        name = self.require(name, "Option 'time'")
        cells = self._cells(name)
        if isinstance(cells, pd.Series):
            unordered = isinstance(cells.dtype, pd.CategoricalDtype) and not cells.dtype.ordered
            if unordered or (self.reading.date_format and cells.dtype.kind in "iuf"):
                cells = typed.to_raw_column(name, pd.Series(typed.labels(cells), dtype=object), self._mark)
        if isinstance(cells, pd.Series):
            times = typed.times(cells)
        else:
            times = self._from_text(name, cells, TextColumn.times)
        if (endless := np.isinf(times.values)).any():
            raise DataError(f"Column {name!r} is infinite in row {self.rows[endless.argmax()]}. Give a time.")
        if times.numeric:
            return Times(self._without_missing_codes(name, times.values), times.show, numeric=True)
        return times

    def read_as(self, name: str, expected: Expected) -> tuple[Column, Mask]:
        """The column as the kind expected, and the rows that hold something else, which become gaps."""
        cells = self._cells(name)
        if expected.kind != "categories" and isinstance(getattr(cells, "dtype", None), pd.CategoricalDtype):
            cells = typed.to_raw_column(name, cells.astype(object), self._mark)
        if isinstance(cells, pd.Series):
            unread = np.zeros(len(cells), dtype=bool)
            values = typed.labels(cells) if expected.kind == "categories" else typed.values(name, cells)
        else:
            column = TolerantColumn(name, cells, self._context, expected)
            values, unread = column.read(as_numbers=name in self._numbers), column.unread
        if isinstance(values, pd.Categorical):
            return self._without_missing_levels(name, values), unread
        return self._without_missing_codes(name, values), unread

    def quote(self, name: str, rows: Ints) -> list[str]:
        """These cells, for messages."""
        cells = self._cells(name).take(rows)
        return [quoted(str(cell)) for cell in (cells if isinstance(cells, pd.Series) else cells.to_pylist())]

    def holding(self, columns: Columns) -> "Table":
        """The table with these columns already read, and each row labelled by its position."""
        table = copy.copy(self)
        table._held, table.rows = columns, pd.RangeIndex(len(self.rows))
        return table

    def take(self, rows: Ints) -> "Table":
        """The rows at these positions."""
        table, grid = self.holding({name: column[rows] for name, column in self._held.items()}), self._grid
        table.rows, table._context = self.rows[rows], replace(self._context, rows=self._context.rows[rows])
        table._grid = replace(grid, cells=lambda place: grid.cells(place).take(rows), floats={})
        return table

    def _column(self, name: str) -> Column:
        if name in self._held:
            return self._held[name]
        if name in self._categories:
            return self.labels(name)
        cells = self._cells(name)
        if name in self._numbers and isinstance(getattr(cells, "dtype", None), pd.CategoricalDtype):
            cells = typed.to_raw_column(name, cells.astype(object), self._mark)
        if isinstance(cells, pd.Series):
            values = typed.values(name, cells)
        else:
            values = self._from_text(name, cells, lambda text: text.values(as_numbers=name in self._numbers))
        if isinstance(values, pd.Categorical):
            return self._without_missing_levels(name, values)
        values = self._without_missing_codes(name, values)
        return self._as_levels(name, values) if name in self._levels and values.dtype.kind == "f" else values

    def _as_levels(self, name: str, values: np.ndarray) -> Column:
        """A factor's numbers, merged if they agree to 15 digits; labels if too long for a float."""
        codes, distinct = pd.factorize(values)
        if np.isfinite(distinct).all() and (np.abs(distinct) >= 1e15).any() and not (distinct % 1).any():
            note = f"Column {name!r} was read as categories in every term, to keep its long codes exact."
            self._column_notes.add((self._places[name], note))
            return self.labels(name)
        first: dict[str, float] = {}
        alike = [first.setdefault(numbers.level_name(value), value) for value in distinct.tolist()]
        return np.array([*alike, np.nan])[codes]

    def _cells(self, name: str) -> RawColumn:
        cells = self._grid.cells(self._places[name])
        for place in self._repeats.get(name, ()):
            if not cells.equals(self._grid.cells(place)):
                raise DataError(
                    f"Columns {self._places[name] + 1} and {place + 1} are both called {name!r}, and differ. "
                    f"Rename one, or set duplicates='number' to call them {name!r} and {name + '_2'!r}."
                )
        return typed.to_raw_column(name, cells, self._mark) if isinstance(cells, pd.Series) else cells

    def _without_missing_codes(self, name: str, values: np.ndarray) -> np.ndarray:
        if not self._missing_codes or values.dtype.kind != "f":
            return values
        if not (coded := np.isin(values, self._missing_codes)).any():
            return values
        self._column_notes.add((self._places[name], stated_note(name, int(coded.sum()))))
        return np.where(coded, np.nan, values)

    def _without_missing_levels(self, name: str, labels: pd.Categorical) -> pd.Categorical:
        words = {*self.reading.missing, *map(numbers.level_name, self._missing_codes)}
        if not (stated := [word for word in words if word in labels.categories]):
            return labels
        self._column_notes.add((self._places[name], stated_note(name, int(labels.isin(stated).sum()))))
        return labels.set_categories(labels.categories.drop(stated))

    def _from_text(self, name: str, cells: pa.ChunkedArray, read: Callable[[TextColumn], _Read]) -> _Read:
        """Reads a column of text and, unless it is refused, keeps what that showed."""
        column = TextColumn(name, cells, self._context)
        found = read(column)
        self._column_notes.update((self._places[name], note) for note in column.notes)
        if column.mark:
            self._marks_used.add(column.mark)
        if column.date_order:
            self._date_orders[name] = column.date_order
        return found

    def _name_columns(self) -> tuple[str, ...]:
        grid = self._grid
        usable, unnamed, empty, taken = [], [], [], set(grid.names)
        last_suffix: dict[str, int] = {}
        # Empty columns go last, so that one never hides a full column of the same name.
        for place in sorted(range(len(grid.names)), key=grid.empty.__contains__):
            name = heading = grid.names[place]
            if name in self._places and name.strip():
                if place in grid.empty:
                    continue
                if self.reading.duplicates == "refuse":
                    self._repeats.setdefault(name, []).append(place)
                    continue
                while name in taken:
                    last_suffix[heading] = last_suffix.get(heading, 1) + 1
                    name = f"{heading}_{last_suffix[heading]}"
                taken.add(name)
                self._notes.append(
                    f"Column {place + 1}, a repeat of the name {heading!r}, is called {name!r}."
                )
            if name.strip():
                self._places[name] = place
            if _UNNAMED.fullmatch(name):
                unnamed += [] if place in grid.empty else [place + 1]
            elif place in grid.empty:
                empty.append(repr(name))
            elif place < len(grid.names) - grid.index_levels:
                usable.append(name)
        if unnamed:
            self._notes.append(f"Left out for having no name, as row names do: column {listing(unnamed)}.")
        if empty:
            self._notes.append(f"Left out for holding no values: column {listing(empty)}.")
        return tuple(usable)

    @cached_property
    def _spellings(self) -> dict[str, list[str]]:
        """The names that differ in letter case or spaces alone."""
        spellings: dict[str, list[str]] = {}
        for known in self._places:
            spellings.setdefault(loose_name(known), []).append(known)
        return spellings

    def _marks_shown(self) -> set[str]:
        skipped = {*self._grid.floats, *self._grid.unread}
        places = [place for place in range(len(self._grid.names)) if place not in skipped][:300]
        heads = (self._grid.cells(place) for place in places)
        samples = (
            head.iloc[:200].tolist() if isinstance(head, pd.Series) else head[:200].to_pylist()
            for head in heads
        )
        return numbers.marks_shown([cell for cell in sample if isinstance(cell, str)] for sample in samples)

    def _mark(self) -> str:
        """The decimal mark with which to write true numbers that share a column with text."""
        marks = self._context.marks() or self._context.learned_marks
        return self.reading.decimal or ("," if marks == {","} else ".")
