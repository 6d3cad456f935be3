"""A factor's 0/1 columns, held as its codes: a thousand levels then take no more room than one column."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from selreport.arrays import Floats, Ints
from selreport.formula.from_patsy import chosen_level
from selreport.formula.values import Categories


class Indicators(NamedTuple):
    """A term with a column for each level but the reference, in the levels' order."""

    factor: Categories
    reference: int | None  # None if every level has a column

    @classmethod
    def of(cls, factor: Categories, full: bool) -> "Indicators | None":
        """None under any other contrast."""
        if factor.contrast.name != "Treatment" or len(factor.levels) < 2:
            return None
        return cls(factor, None if full else chosen_level(factor))

    @property
    def levels(self) -> list[int]:
        """The level of each column."""
        return [level for level in range(len(self.factor.levels)) if level != self.reference]

    @property
    def suffixes(self) -> list[str]:
        mark = "" if self.reference is None else "T."
        return [f"[{mark}{self.factor.levels[level]}]" for level in self.levels]

    def columns(self) -> list["Indicator"]:
        codes = self.factor.codes.astype(np.int16)  # quicker to compare
        return [Indicator(codes, level) for level in self.levels]


@dataclass(frozen=True, slots=True)
class Indicator:
    codes: np.ndarray
    level: int

    def __getitem__(self, rows: slice | Ints) -> Floats:
        return (self.codes[rows] == self.level).astype(float)
