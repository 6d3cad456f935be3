"""One sheet of an Excel or OpenDocument workbook."""

import io
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from selreport.data import layout
from selreport.data.grid import Grid, check_size
from selreport.data.typed import spell
from selreport.data.words import ERRORS, loose_name
from selreport.data.xlsx import uncalculated
from selreport.errors import DataError, did_you_mean, listing
from selreport.numbers import counted
from selreport.study.reading import ReadingOptions

MOST_SHEET_CELLS = 50_000_000


def read_workbook(raw: bytes, format: str, reading: ReadingOptions) -> Grid:
    import python_calamine as calamine

    book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(raw))
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == calamine.SheetTypeEnum.WorkSheet]
    visible = [sheet.name for sheet in sheets if sheet.visible == calamine.SheetVisibleEnum.Visible]
    if reading.sheet is None:
        sheet = _first_table(book, visible)
    else:
        sheet = book.get_sheet_by_name(_named(reading.sheet, [sheet.name for sheet in sheets], visible))
    bottom, right = sheet.end or (0, 0)
    check_size(bottom + 1, right + 1, MOST_SHEET_CELLS)
    rows = [
        [_error(cell.value) if isinstance(cell, calamine.CellError) else cell for cell in row]
        for row in sheet.to_python(skip_empty_area=False, preserve_errors=True)
    ]
    cells, notes = np.array(rows, object, ndmin=2), []
    if formulas := list(uncalculated(raw, sheet.name) if raw.startswith(b"PK") else ()):
        for area in formulas:
            cells[area] = ""
        notes.append(f"The sheet has {counted(len(formulas), 'formula')} never calculated, read as missing.")

    advice = f" Sheet {sheet.name!r} was read."
    if others := [repr(name) for name in visible if name != sheet.name]:
        notes.append(f"Only sheet {sheet.name!r} was read, not {listing(others)}.")
        advice += f" Set sheet to read another: {listing(others, 20)}."
    top, left = sheet.start or (0, 0)
    try:
        grid = _table(cells[:, left:], top, format, reading)
    except DataError as error:
        raise DataError(f"{error}{advice}") from None
    return replace(grid, reading={"Sheet": sheet.name}, notes=grid.notes + notes, advice=advice)


def _table(rows: np.ndarray, top: int, format: str, reading: ReadingOptions) -> Grid:
    head = [[spell(cell) for cell in row] for row in rows[: (reading.header_row or top) + 200]]
    place = layout.find_header(head) if reading.header_row is None else reading.header_row - 1
    if place >= len(rows) - 1 or not rows.size:
        raise DataError(f"It has no data below row {place + 1}. Check sheet and header_row.")

    cells = rows[place + 1 :].T
    text = [pa.chunked_array([[spell(cell) for cell in column]], pa.string()) for column in cells]
    body, notes = layout.find_body(text, reading.footer_rows)
    cells[cells == ""] = None
    names = layout.column_names(head[place]) if place >= 0 else layout.numbered_names(len(cells))
    return Grid(
        format,
        names,
        pd.RangeIndex(1, len(body) + 1),
        lambda place: pd.Series(cells[place, body], dtype=object),
        empty={place for place, column in enumerate(text) if layout.is_empty(column.take(body))},
        notes=layout.skipped("above the header", head[: max(place, 0)]) + notes,
    )


def _error(value: str) -> str:
    return value if value in ERRORS else "#UNKNOWN!"  # Excel keeps adding to them


def _first_table(book: Any, visible: list[str]) -> Any:
    """The first sheet with more than a column of notes on it."""
    if not visible:
        raise DataError("It has no visible worksheet. Name a hidden one with the option sheet.")
    sheets = map(book.get_sheet_by_name, visible)
    found = next((sheet for sheet in sheets if sheet.width > 1 and sheet.height > 1), None)
    return found or book.get_sheet_by_name(visible[0])


def _named(wanted: str, names: list[str], visible: list[str]) -> str:
    for name in names:
        if loose_name(name) == loose_name(wanted):
            return name
    if wanted in (places := {str(place): name for place, name in enumerate(visible, start=1)}):
        return places[wanted]
    hint = did_you_mean(wanted, names) or f" Its sheets are {listing([repr(name) for name in names], 10)}."
    raise DataError(f"It has no sheet {wanted!r}.{hint}")
