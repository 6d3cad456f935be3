"""What expressions evaluate to, and the shape of the operations between them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from selreport.arrays import Floats, Ints, Mask
from selreport.data import Column, clock, level_name
from selreport.errors import did_you_mean, listing
from selreport.record.blueprint import Kind


class BadInput(Exception):
    """An operation cannot take its options or inputs. The caller adds the place in the formula."""

    def __init__(self, message: str, rows: Mask | None = None) -> None:
        super().__init__(message)
        self.rows = rows


class Contrast(NamedTuple):
    name: str = "Treatment"
    option: Any = None  # the reference level, the omitted level or the scores


@dataclass(frozen=True)
class Categories:
    codes: NDArray[np.signedinteger[Any]]  # positions in `levels`; -1 is missing
    levels: tuple[str, ...]
    origin: Literal["data", "logical", "listed", "literal"] = "data"  # listed: the formula gives the order
    contrast: Contrast = Contrast()  # noqa: RUF009

    def recoded(self, levels: Sequence[str]) -> "Categories":
        """The same rows under other levels. A value that is not among them becomes missing."""
        position = {level: code for code, level in enumerate(levels)}
        codes = np.array([*(position.get(level, -1) for level in self.levels), -1])
        return replace(self, codes=codes[self.codes], levels=tuple(levels))

    def used(self) -> tuple[str, ...]:
        seen = np.zeros(len(self.levels) + 1, dtype=bool)
        seen[self.codes] = True
        return tuple(self.levels[code] for code in np.flatnonzero(seen[:-1]))


# An array holds float64 or datetime64 values, one per row, or is a basis of shape (columns, rows).
Value = NDArray[Any] | Categories
State = dict[str, list[Any]]  # numbers, or the names of levels


class Sorted(NamedTuple):
    values: Floats  # ascending
    ranks: Ints  # values[ranks] is the original order
    counts: Floats | None = None  # the individuals that have each of `values`, if not one


class Tally(NamedTuple):
    """Sums over the training rows for each distinct value, and last for the gaps."""

    rows: Floats
    # Four rows: the trials and the events as counted, then the weight with an event and that without one.
    outcomes: Floats | None


class Distinct(NamedTuple):
    """A column as its different values, so that each training set needs only a count of them."""

    values: Floats  # ascending; empty for a factor
    levels: tuple[str, ...] | None
    codes: Ints  # a gap is one past the last
    counts: Floats | None = None  # the individuals in each row, if not one

    @classmethod
    def of(cls, value: Value) -> "Distinct":
        if isinstance(value, Categories):
            codes = np.where(value.codes < 0, np.intp(len(value.levels)), value.codes)
            return cls(np.empty(0), value.levels, codes)
        values, codes = np.unique(numbers(value), return_inverse=True)  # gaps come last, as one
        return cls(values[~np.isnan(values)], None, codes)

    @property
    def names(self) -> Sequence[str]:
        return [label(value) for value in self.values.tolist()] if self.levels is None else self.levels

    def seen(self, sizes: Floats) -> tuple[Floats, Floats]:
        """The numbers that these rows hold, and how often."""
        held = np.flatnonzero(sizes[:-1])
        return self.values[held], sizes[held]

    def tally(self, train: Mask | None, outcomes: Floats | None) -> Tally:
        count = len(self.values if self.levels is None else self.levels) + 1
        rows = slice(None) if train is None else np.flatnonzero(train)
        codes = self.codes[rows]
        sums = (
            None
            if outcomes is None
            else np.array([np.bincount(codes, one[rows], count) for one in outcomes], float)
        )
        counts = None if self.counts is None else self.counts[rows]
        return Tally(np.bincount(codes, counts, count).astype(float), sums)


class Operation(NamedTuple):
    apply: Callable[..., Value]  # takes the inputs, after the state if there is one
    learn: Callable[..., State] | None = None  # takes the training rows of the inputs
    check: Callable[..., None] | None = None  # takes the inputs; only when fitting, since new rows may be few
    width: int = 1
    given: bool = False  # the options settle the whole state, so the rows do not affect it
    affine: bool = False  # the state only mixes the columns with each other and with a constant
    sorts: bool = False  # `apply` takes its one input as `Sorted`
    bases: bool = False  # it learns from inputs that may have several columns
    takes_gaps: bool = False  # it has a value where its input is missing
    tallies: bool = False  # it takes its one input as `Distinct`, and learns from that and a `Tally`
    reads_outcome: bool = False
    counted: bool = False  # `learn` also takes the `counts` of individuals in those rows, or None
    # Takes the input and many training masks; gives the distinct states, and which of them each mask learns.
    learn_many: Callable[[Sorted, Mask], tuple[list[State], list[int]]] | None = None


def from_column(column: Column) -> Value:
    if isinstance(column, np.ndarray):
        return column
    if column.categories.dtype == bool:
        return logical(np.append(column.categories.to_numpy(), False)[column.codes], column.codes < 0)
    return Categories(column.codes, tuple(column.categories.tolist()))


def to_column(value: Value) -> Column:
    if not isinstance(value, Categories):
        return value
    levels = [False, True] if value.origin == "logical" else list(value.levels)
    return pd.Categorical.from_codes(value.codes, pd.Index(levels))


def kind_of(column: Column) -> Kind:
    if isinstance(column, np.ndarray):
        return "dates" if column.dtype.kind == "M" else "numbers"
    return "true/false values" if column.categories.dtype == bool else "categories"


def is_date(value: Value) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind == "M"


def is_text(value: Value) -> bool:
    return isinstance(value, Categories) and value.origin != "logical"


def missing(value: Value) -> Mask:
    if isinstance(value, Categories):
        return value.codes < 0
    return np.isnan(value) if value.ndim == 1 else np.logical_or.reduce(np.isnan(value))


def logical(truth: Mask, unknown: Mask) -> Categories:
    return Categories(np.where(unknown, -1, truth), ("False", "True"), "logical")


def numbers(value: Value) -> Floats:
    """One float per row. True and false count as 1 and 0."""
    if isinstance(value, Categories):
        if value.origin != "logical":
            shown = listing([repr(level) for level in value.levels[:4]], 3).replace("1 more", "more")
            raise BadInput(
                f'This needs numbers, but gets categories ({shown}). Compare them, as in g == "a".'
            )
        return np.where(value.codes < 0, np.nan, value.codes)
    if value.ndim == 2:
        raise BadInput(
            "This needs one column, but gets several. Make the spline or polynomial a term by itself."
        )
    if value.dtype.kind == "M":
        raise BadInput("This needs numbers, but gets dates. Use as.numeric(date), year(date) or month(date).")
    return value


def basis(value: Value) -> Floats:
    """Numbers in the shape (columns, rows)."""
    return value if isinstance(value, np.ndarray) and value.ndim == 2 else numbers(value)[None]


def label(constant: object) -> str:
    """The level that a constant stands for."""
    return level_name(constant) if isinstance(constant, float) else str(constant)


def categories(value: Value) -> Categories:
    if isinstance(value, Categories):
        return value
    distinct, codes = np.unique(clock(value) if is_date(value) else numbers(value), return_inverse=True)
    distinct = distinct[~np.isnan(distinct)]
    if is_date(value):
        levels = np.datetime_as_string(distinct.astype("datetime64[us]"), unit="auto").tolist()
    else:
        levels = [label(number) for number in distinct.tolist()]
    return Categories(np.where(np.isnan(value), -1, codes), tuple(levels)).recoded(
        list(dict.fromkeys(levels))
    )


def alphabetical(levels: Iterable[str]) -> list[str]:
    return sorted(set(levels), key=lambda level: (level.casefold(), level.swapcase()))


def require_level(level: str, levels: Sequence[str]) -> None:
    if level not in levels:
        known = f" The levels are {listing([repr(known) for known in levels])}."
        raise BadInput(f"{level!r} is not a level here.{did_you_mean(level, levels) or known}")
