"""What every reader returns: named columns whose meaning is not yet decided."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeAlias

import pandas as pd
import pyarrow as pa

from selreport.arrays import Floats
from selreport.errors import DataError
from selreport.numbers import counted

MOST_COLUMNS = 200_000
MOST_CELLS = 250_000_000
NO_HEADER = "Without a header"  # the entry of `reading` that counts such a file's columns

RawColumn: TypeAlias = pa.ChunkedArray | pd.Series  # a text file's strings, or values of any dtype


@dataclass(frozen=True)
class Grid:
    format: str
    names: list[str]
    rows: pd.Index
    cells: Callable[[int], RawColumn]  # by place in `names`
    empty: set[int]  # places of the columns that hold no value
    index_levels: int = 0  # this many of the last columns are a frame's index
    floats: dict[int, Floats] = field(default_factory=dict)  # a wide frame's numbers, ready for use
    reading: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    labelled: frozenset[str] = frozenset()  # columns of labels, in the order of their numeric codes
    advice: str = ""  # added to the refusal of an unknown column: what else might explain it
    # Of one batch of a file:
    faults: dict[int, str] = field(default_factory=dict)  # by position, why a line could not be made a row
    stored: Callable[[int], pa.ChunkedArray] | None = None  # the columns in the file's own types
    unread: set[int] = field(default_factory=set)  # places of the columns that were not wanted


def check_size(rows: int, columns: int, most_cells: int = MOST_CELLS) -> None:
    if columns > MOST_COLUMNS:
        raise DataError(f"{columns:,} columns are more than the limit of {MOST_COLUMNS:,}. Keep fewer.")
    if rows * columns > most_cells:
        raise DataError(
            f"{rows:,} rows by {columns:,} columns are more than the limit of {most_cells:,} cells. "
            "Save a copy with only the cells that the study needs."
        )


def quoted(value: str) -> str:
    """A user's value for a message: on one line, and short."""
    return repr(value if len(value) <= 60 else value[:57] + "...")


def stated_note(name: str, count: int) -> str:
    return f"Column {name!r} has {counted(count, 'cell')} that option 'missing' made missing."
