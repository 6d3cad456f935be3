"""Where the table came from and how it was read."""

from typing import Literal

from pydantic import Field

from selreport.record.base import Part
from selreport.study.reading import DateOrder


class Source(Part):
    name: str | None  # the file's name without its folder; None for a frame in memory
    format: str  # "CSV", "Excel", "DataFrame", ...
    rows: int
    columns: int
    sha256: str | None  # of the file's bytes
    reading: dict[str, str]  # for the data appendix: {"Encoding": "UTF-8", "Separator": "semicolon"}
    notes: list[str]  # whole sentences: "Skipped 1 row above the header: 'Results'."
    # What the table showed or the options said of its text, and so how new rows are read.
    decimal_marks: list[Literal[".", ","]] = Field(default_factory=list)
    date_orders: dict[str, DateOrder] = Field(default_factory=dict)  # by column: {"visit": "dmy"}
