"""The analysed rows described variable by variable: a paper's first table."""

from typing import Literal

from selreport.record.base import Part


class Stratum(Part):
    """One column of the table: all rows, one level, the levels too rare for a column, or a range."""

    kind: Literal["all", "level", "others", "missing", "range"]
    rows: int
    level: str | None = None
    above: float | None = None
    up_to: float | None = None


class Line(Part):
    """`cells` holds one entry for each stratum, which is empty where that has too few rows to be shown."""

    level: str | None = None  # of a share; None for all the levels that have no line of their own
    cells: list[list[float]]  # mean and SD; median and quartiles; or count and percentage


class DescribedVariable(Part):
    name: str
    summary: Literal["mean", "median", "date", "shares"]  # a date is a median, in days from 1970
    decimals: int  # to which its cells are rounded
    level_count: int
    lines: list[Line]


class Description(Part):
    by: str | None
    strata: list[Stratum]  # all rows first
    variables: list[DescribedVariable]  # the response first, unless the table is split by it
    left_out: int  # variables for which there was no room
