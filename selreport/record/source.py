"""Where the table came from and how it was read."""

from selreport.record.base import Part


class Source(Part):
    name: str | None  # the file's name without its folder; None for a frame in memory
    format: str  # "CSV", "Excel", "DataFrame", ...
    rows: int
    columns: int
    sha256: str | None  # of the file's bytes
    reading: dict[str, str]  # for the data appendix: {"Encoding": "UTF-8", "Separator": "semicolon"}
    notes: list[str]  # whole sentences: "2 title lines above the header were skipped."
