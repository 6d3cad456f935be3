"""The one set of rows that every candidate shares, and the account of the rows left out."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np
import pandas as pd

from selreport.arrays import Floats, Ints, Mask
from selreport.data import Column, Columns, Table, Times
from selreport.errors import DataError, listing
from selreport.formula import Formula
from selreport.record.setting import Exclusion, Row
from selreport.study import Options

MOST_REPEATED_ROWS = 10_000_000
LARGEST = 1e50  # the variance of a squared error is a fourth power, and must not overflow


@dataclass(frozen=True)
class Sample:
    columns: Columns  # those that the formulas use
    rows: pd.Index  # labels; a row with a frequency is repeated that often
    origins: Ints  # each row's place in its table
    weights: Floats | None = None
    groups: pd.Categorical | None = None
    folds: pd.Categorical | None = None
    times: Times | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, rows: Ints | Mask) -> "Sample":
        return Sample(
            {name: column[rows] for name, column in self.columns.items()},
            self.rows[rows],
            self.origins[rows],
            None if self.weights is None else self.weights[rows],
            None if self.groups is None else self.groups[rows],
            None if self.folds is None else self.folds[rows],
            None if self.times is None else replace(self.times, values=self.times.values[rows]),
        )

    def without_folds(self) -> "Sample":
        return replace(self, folds=None)

    def names(self, rows: Ints | Mask) -> list[Row]:
        """The labels of these rows, as the record holds them."""
        if rows.dtype == bool:  # a row with a frequency is named once
            rows = np.flatnonzero(rows)[np.unique(self.origins[rows], return_index=True)[1]]
        return [label if type(label) is int else str(label) for label in self.rows[rows].tolist()]

    def mention(self, rows: Mask) -> str:
        """`row 7`, `rows 7, 9 and 12`."""
        names = self.names(rows)
        return f"row{'s' * (len(names) > 1)} {listing(names)}"


@dataclass
class Account:
    """Which rows were left out, and why."""

    excluded: list[Exclusion] = field(default_factory=list)
    missing: dict[str, int] = field(default_factory=dict)

    def drop(self, sample: Sample, reasons: Mapping[str, Mask]) -> Sample:
        kept = np.ones(len(sample), dtype=bool)
        for reason, rows in reasons.items():
            if (first := rows & kept).any():
                self.excluded.append(Exclusion(reason=reason, rows=sample.names(first)))
                kept &= ~rows
        if not kept.any():
            counts = [f"{entry.reason} in {len(entry.rows):,}" for entry in self.excluded]
            raise DataError(f"No complete row is left: {listing(counts)}. Use columns that have values.")
        return sample if kept.all() else sample.take(kept)


def gather(
    table: Table, formulas: Iterable[Formula], options: Options, texts: Collection[str] = ()
) -> tuple[Sample, Account]:
    """The rows that are complete for every formula, so that no candidate gains by its gaps."""
    formulas = list(formulas)
    roles = {key: table.require(name, f"Option {key!r}") for key, name in options.roles.items()}
    used = dict.fromkeys(name for f in formulas for name in (*f.response.variables, *f.variables))
    counts: dict[str, Floats] = {
        key: _counts(table, key, roles[key]) for key in ("weights", "frequency") if key in roles
    }
    sample = Sample(
        read_variables(table, used, texts),
        table.rows,
        np.arange(len(table.rows)),
        counts.get("weights"),
        table.labels(roles["group"]) if "group" in roles else None,
        table.labels(roles["fold_column"]) if "fold_column" in roles else None,
        table.times(roles["time"]) if "time" in roles else None,
    )
    steering: dict[str, Column | None] = {
        "group": sample.groups,
        "fold_column": sample.folds,
        "time": sample.times.values if sample.times else None,
        **counts,
    }
    gaps = _gaps(sample, {roles[key]: column for key, column in steering.items() if column is not None})
    account = Account(missing={name: int(rows.sum()) for name, rows in gaps.items()})
    reasons = {f"{name} is missing": rows for name, rows in gaps.items()}
    reasons |= {f"{roles[key]} is zero": values == 0 for key, values in counts.items()}
    sample = account.drop(sample, reasons)

    undefined = np.logical_or.reduce([formula.undefined(sample.columns) for formula in formulas])
    reasons = {"a predictor's transform is undefined, such as the log of a negative number": undefined}
    if (response := formulas[0].response).text.startswith("cbind("):
        reasons["it has no trials"] = (np.asarray(response.evaluate(sample.columns)) == 0).all(axis=1)
    sample = account.drop(sample, reasons)
    if "frequency" in counts:
        sample = _repeat(sample, counts["frequency"][sample.origins], roles["frequency"])
    return sample, account


def read_variables(table: Table, names: Iterable[str], texts: Collection[str]) -> Columns:
    """`texts` held categories where the model was fitted, so here a lone "None" or "01" is one as well."""
    sources = {name: table.require(name, "The model") for name in names}
    found = table.columns([source for name, source in sources.items() if name not in texts])
    return {
        name: table.labels(source) if name in texts else found[source] for name, source in sources.items()
    }


def _gaps(sample: Sample, steering: Columns) -> dict[str, Mask]:
    """The missing rows of each column that has any. An infinite value is refused."""
    gaps = {}
    for name, column in (sample.columns | steering).items():
        if isinstance(column, np.ndarray) and column.dtype.kind == "f":
            if (
                1 / LARGEST**2 < np.dot(column, column) < LARGEST**2
            ):  # one quick pass clears nearly every column
                continue
            if (huge := np.abs(column) > LARGEST).any():
                raise DataError(
                    f"Column {name!r} is infinite or beyond {LARGEST:g} in {sample.mention(huge)}. "
                    "Correct those values, or leave them empty to have the rows dropped."
                )
            if 0 < np.fmax.reduce(np.abs(column)) < 1 / LARGEST:
                raise DataError(f"Every value of column {name!r} is below {1 / LARGEST:g}. Rescale it.")
        if (missing := pd.isna(column)).any():
            gaps[name] = missing
    return gaps


def _counts(table: Table, key: str, name: str) -> Floats:
    column = table.columns([name])[name]
    if column.dtype.kind != "f":
        raise DataError(f"Option {key!r} needs a column of numbers, and {name!r} is not one.")
    values = np.asarray(column, dtype=float)
    wrong = (values < 0) | (values % 1 > 0) if key == "frequency" else values < 0
    if wrong.any():
        first = int(wrong.argmax())
        need = (
            "whole numbers from 0 up; for other weights use 'weights'" if key == "frequency" else "0 or more"
        )
        raise DataError(
            f"Column {name!r} is {values[first]:g} in row {table.rows[first]}. Option {key!r} needs {need}."
        )
    return values


def _repeat(sample: Sample, frequency: Floats, name: str) -> Sample:
    """Counted rows are written out, so that folds, subsamples and n all see the individuals."""
    if frequency.sum() > MOST_REPEATED_ROWS:
        raise DataError(
            f"Column {name!r} counts {frequency.sum():,.0f} rows, more than the limit of "
            f"{MOST_REPEATED_ROWS:,}. For a binary outcome, write cbind(successes, failures) instead."
        )
    return sample.take(np.arange(len(sample)).repeat(frequency.astype(np.intp)))


def row_keys(columns: Iterable[Column], rows: int) -> Ints:
    """A number for each row, equal where the rows agree on these columns; the first hundred decide."""
    keys = np.zeros(rows, dtype=np.uint64)
    for column in islice(columns, 100):
        values = column.codes if isinstance(column, pd.Categorical) else column
        keys = pd.util.hash_array(keys ^ values.astype(float).view(np.uint64))
        if len(pd.unique(keys)) == rows:
            break
    return pd.factorize(keys)[0]
