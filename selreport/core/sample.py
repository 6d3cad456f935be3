"""The one set of rows that every candidate shares."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice

import numpy as np
import pandas as pd

from selreport.arrays import Floats, Ints, Mask, sums_by
from selreport.core.copies import Copies
from selreport.data import Column, Columns, Table, Times
from selreport.errors import listing
from selreport.formula.groups import Groups
from selreport.record.setting import Row

LARGEST = 1e50  # the variance of a squared error is a fourth power, and must not overflow


@dataclass(frozen=True)
class Sample:
    columns: Columns  # those that the formulas use
    rows: pd.Index  # labels; a row with a frequency is repeated, for each copy or each bundle of copies
    origins: Ints  # each row's place in its table
    weights: Floats | None = None
    groups: pd.Categorical | None = None
    folds: pd.Categorical | None = None
    times: Times | None = None
    sampling: Floats | None = None  # how many units of the population each row stands for
    gaps: dict[str, Mask] = field(default_factory=dict)  # the rows in which a column holds a filled value
    random: tuple[tuple[str, ...], ...] = ()  # the columns of each grouping that has random effects
    counts: Floats | None = None  # the individuals in each row, if the rows are bundles
    pools: Ints | None = None  # into which those were dealt

    def __len__(self) -> int:
        """The length of its arrays. The n of a statistic is `copies.total`."""
        return len(self.rows)

    @cached_property
    def copies(self) -> Copies:
        return Copies(len(self), self.counts)

    def take(self, rows: Ints | Mask) -> "Sample":
        return Sample(
            {name: column[rows] for name, column in self.columns.items()},
            self.rows[rows],
            self.origins[rows],
            None if self.weights is None else self.weights[rows],
            None if self.groups is None else self.groups[rows],
            None if self.folds is None else self.folds[rows],
            None if self.times is None else replace(self.times, values=self.times.values[rows]),
            None if self.sampling is None else self.sampling[rows],
            {name: filled[rows] for name, filled in self.gaps.items()},
            self.random,
            None if self.counts is None else self.counts[rows],
            None if self.pools is None else self.pools[rows],
        )

    @cached_property
    def groupings(self) -> list[Groups]:
        """Those of any candidate's random effects, the coarsest first."""
        return sorted((Groups.of(one, self.columns) for one in self.random), key=lambda one: one.size)

    def by_table_row(self) -> "Sample":
        """With the bundles of each table row as one."""
        if self.counts is None:
            return self
        _, first, origin = np.unique(self.origins, return_index=True, return_inverse=True)
        return replace(self.take(first), counts=sums_by(origin, self.counts), pools=None)

    def grouped_by(self, groups: Groups | None) -> "Sample":
        return replace(self, groups=groups and pd.Categorical(groups.codes))

    @property
    def clustered(self) -> "Sample":
        """With groups for a plain model's standard errors, even if the folds hold out rows."""
        shared = next((one for one in self.groupings if 1 < one.size < len(self)), None)
        return self.grouped_by(shared) if shared and self.groups is None else self

    @property
    def observed(self) -> Columns:
        """The columns with their gaps open."""
        columns = dict(self.columns)
        for name, rows in self.gaps.items():
            columns[name] = columns[name].copy()
            columns[name][rows] = np.nan
        return columns

    def values(self, name: str) -> Column:
        """A column without its filled values."""
        return self.columns[name][~self.gaps[name]] if name in self.gaps else self.columns[name]

    def copies_with(self, name: str) -> Copies:
        """Of the rows whose value in this column is neither filled nor missing."""
        return self.copies.take(~(self.filled([name]) | pd.isna(self.columns[name])))

    def filled(self, names: Iterable[str]) -> Mask:
        """The rows in which any of these columns holds a filled value."""
        masks = [self.gaps[name] for name in names if name in self.gaps]
        return np.any([np.zeros(len(self), dtype=bool), *masks], axis=0)

    def count_column(self, rows: Ints | slice) -> dict[str, Ints]:
        """What a table of these rows needs beside their values, if they are bundles."""
        return {} if self.counts is None else {"count": self.counts[rows].astype(np.intp)}

    def names(self, rows: Ints | Mask) -> list[Row]:
        """The labels of these rows, as the record holds them."""
        if rows.dtype == bool:  # a row with a frequency is named once
            rows = np.flatnonzero(rows)[np.unique(self.origins[rows], return_index=True)[1]]
        return [label if type(label) is int else str(label) for label in self.rows[rows].tolist()]

    def mention(self, rows: Mask) -> str:
        """`row 7`, `rows 7, 9 and 12`."""
        names = self.names(rows)
        return f"{'rows' if names[1:] else 'row'} {listing(names)}"


def read_variables(table: Table, names: Iterable[str], texts: Collection[str]) -> Columns:
    """The named columns. Those in `texts` were categories in training, so "None" or "01" stays one."""
    sources = {name: table.require(name, "The model") for name in names}
    found = table.columns([source for name, source in sources.items() if name not in texts])
    return {
        name: table.labels(source) if name in texts else found[source] for name, source in sources.items()
    }


def row_keys(columns: Iterable[Column], rows: int) -> Ints:
    """A number for each row, equal where the rows agree on these columns; the first hundred decide."""
    keys = np.zeros(rows, dtype=np.uint64)
    for column in islice(columns, 100):
        values = column.codes if isinstance(column, pd.Categorical) else column
        keys = pd.util.hash_array(keys ^ values.astype(float).view(np.uint64))
        if len(pd.unique(keys)) == rows:
            break
    return pd.factorize(keys)[0]
