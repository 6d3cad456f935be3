"""The groups of a random effect."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from selreport.arrays import Ints
from selreport.data import Columns
from selreport.formula.values import Categories, categories, from_column, kind_of


class Groups(NamedTuple):
    columns: tuple[str, ...]
    codes: Ints  # each row's group, numbered without holes
    levels: list[Categories]  # of each column, in each group
    texts: tuple[str, ...]  # the columns that hold categories

    @classmethod
    def of(cls, columns: Sequence[str], table: Columns) -> "Groups":
        found = [categories(from_column(table[name])) for name in columns]
        codes = np.zeros(len(found[0].codes), dtype=np.intp)
        for one in found:
            codes = pd.factorize(codes * (len(one.levels) + 1) + one.codes, sort=True)[0]
        rows = np.zeros(codes.max(initial=-1) + 1, dtype=np.intp)
        rows[codes] = np.arange(len(codes))
        texts = tuple(name for name in columns if kind_of(table[name]) == "categories")
        return cls(tuple(columns), codes, [Categories(one.codes[rows], one.levels) for one in found], texts)

    @property
    def name(self) -> str:
        return ":".join(self.columns)

    @property
    def size(self) -> int:
        """How many groups there are."""
        return len(self.levels[0].codes)

    @property
    def labels(self) -> list[tuple[str | None, ...]]:
        """Each group's value in each column; None for a gap."""
        spelt = (np.array([*one.levels, None], dtype=object)[one.codes] for one in self.levels)
        return list(zip(*spelt, strict=True))


def nested(inner: Ints, outer: Ints) -> bool:
    """Whether each inner group lies within one outer group."""
    owners = np.zeros(inner.max(initial=0) + 1, dtype=outer.dtype)
    owners[inner] = outer
    return bool((owners[inner] == outer).all())
