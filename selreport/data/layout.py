"""Finding the table in a text file or a sheet: the header below any title, the data above any totals."""

import re
from dataclasses import dataclass
from statistics import median_low

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from selreport.arrays import Ints
from selreport.data import numbers
from selreport.data.grid import quoted
from selreport.data.words import ABSENT, ERRORS, among, clean, has_value, initials, is_figure, is_word
from selreport.errors import DataError
from selreport.numbers import counted

COMMENT = re.compile("# |##")
FOOTNOTE = re.compile(r"[#*`†]|(?i:source|notes?)\b|\D.*?: |(\S+ ){3}|\(\d+ rows?")
_SUMMARY = re.compile(
    r"(?i)(grand |sub-?)?(totals?|sum|mean|average|summe|gesamt\w*|totaa?le?|somme|合计|合計)\W*( \(.*\))?"
)
_MOST_TITLE_ROWS = 50
_MOST_FOOTER_ROWS = 50
_MOST_HAND_MADE_ROWS = 100_000  # only people leave a total without a label


def find_header(rows: list[list[str]]) -> int:
    """Which of a file's first rows holds the column names."""
    filled = {
        place: cells
        for place, row in enumerate(rows)
        if (cells := {column for column, cell in enumerate(row) if cell.strip()})
    }
    if not filled:
        raise DataError("It is empty. Give a file with a header row and data below it.")
    uncommented = {place: cells for place, cells in filled.items() if not COMMENT.match(rows[place][0])}
    typical = median_low(map(len, (uncommented or filled).values()))
    wide = [place for place, cells in (uncommented or filled).items() if 2 * len(cells) > typical]
    first = next(iter(uncommented or filled))
    if typical == 2 and filled[first] == {1} and is_word(rows[first][1]):  # row names and one column
        return first
    # A row of group names, or of export details, can be wide too, but the header names every column.
    used = set().union(*(filled[place] for place in wide))
    named = used - {min(used)} if len(used) > 2 else used
    header = next((place for place in wide[:_MOST_TITLE_ROWS] if named <= filled[place]), wide[0])
    if any(map(is_figure, rows[header])):
        header = wide[0]
    # "# of visits" begins a header, not a comment, when it names every column and data follow.
    above = header - 1
    if any(map(is_figure, rows[header])) and above not in uncommented and filled.get(above) == used:
        return above
    names = [cell for cell in rows[header] if cell]
    if (
        any(map(is_figure, names))
        and not any(map(is_word, names))
        and names != [*map(str, range(len(names)))]
    ):
        raise DataError(
            f"It has no column names: row {header + 1} begins with {quoted(rows[header][0])} and holds "
            f"only numbers. Add a row of names, or set header_row={header + 1} if these are the names."
        )
    return header


def column_names(header: list[str]) -> list[str]:
    return [" ".join(clean(cell).split()) for cell in header]


def title_notes(above: list[list[str]]) -> list[str]:
    count = sum(any(cell.strip() for cell in row) for row in above)
    return [f"{counted(count, 'line')} above the header {_was(count)} skipped."] if count else []


@dataclass(frozen=True)
class Body:
    rows: Ints  # the places of the data among the rows below the header
    notes: list[str]


def find_body(columns: list[pa.ChunkedArray], footer_rows: int | None) -> Body:
    """Leaves out empty rows, a row of units, and totals and notes at the end."""
    first = initials(columns[0])
    blank = np.flatnonzero((first <= ord(" ")) | (first > 127))
    for column in columns:
        if len(blank):
            blank = blank[among(pc.utf8_trim_whitespace(column.take(blank)), [""])]
    rows, notes = np.arange(len(first)), []
    rows = np.delete(rows, blank) if len(blank) else rows
    if len(rows) > 2 and _holds_units(columns, rows):
        rows = rows[1:]
        notes.append("The row below the header holds units, not data, and was skipped.")
    footer = _count_footer(columns, rows) if footer_rows is None else min(footer_rows, len(rows))
    if footer:
        notes.append(footer_note(footer, next(filter(None, _row(columns, rows[-footer])), "")))
    return Body(rows[: len(rows) - footer], notes)


def footer_note(count: int, first: str) -> str:
    return (
        f"{counted(count, 'row')} of totals or notes at the end, from {quoted(first)}, {_was(count)} skipped."
    )


def is_empty(column: pa.ChunkedArray) -> bool:
    if len(column) and has_value(column[0].as_py()):
        return False
    # "None" alone may be a category that happens to be constant; it is of no use either way.
    distinct = pc.utf8_trim_whitespace(pc.unique(column).drop_null())
    return bool(among(pc.ascii_lower(distinct), ["", *ABSENT, *map(str.lower, ERRORS)]).all())


def _was(count: int) -> str:
    return "was" if count == 1 else "were"


def _row(columns: list[pa.ChunkedArray], place: int) -> list[str]:
    return [(column[int(place)].as_py() or "").strip() for column in columns]


def _holds_units(columns: list[pa.ChunkedArray], rows: Ints) -> bool:
    columns = columns[:200]
    first = _row(columns, rows[0])
    if any((has_value(cell) and not is_word(cell)) or cell.startswith(("<", ">")) for cell in first):
        return False
    below = zip(*(_row(columns, place) for place in rows[1:20]), strict=True)
    numeric = [any(map(has_value, cells)) and not any(map(is_word, cells)) for cells in below]
    units = {cell for cell, number in zip(first, numeric, strict=True) if number and is_word(cell)} - {"-"}
    beside = {cell for cell, number in zip(first, numeric, strict=True) if not number} - {"", "-"}
    # One word in an otherwise ordinary row is a bad value, for the column's own refusal to name.
    return len(units) > 1 or (len(units) == 1 and not beside and sum(numeric) > 1)


def _count_footer(columns: list[pa.ChunkedArray], rows: Ints) -> int:
    """Notes and labelled summaries count only from the last row up; a total must also add up."""
    count, summaries = 0, []
    while count < min(len(rows) - 1, _MOST_FOOTER_ROWS) and len(columns) > 1:
        cells = _row(columns, rows[-1 - count])
        words = [(place, cell) for place, cell in enumerate(cells) if is_word(cell)]
        if words and sum(map(bool, cells)) == 1 and words[0][0] == 0 and FOOTNOTE.match(cells[0]):
            count += 1
        elif words and _SUMMARY.fullmatch(words[0][1]) and _occurs_once(columns[words[0][0]], words[0][1]):
            count += 1
            summaries.append((cells, words[0][1]))
        else:
            unlabelled = not words and "" in cells and len(rows) <= _MOST_HAND_MADE_ROWS
            if unlabelled and _adds_up(columns, rows[: -1 - count], cells, labelled=False):
                return count + 1
            break
    data = rows[: len(rows) - count]
    if summaries and not any(_adds_up(columns, data, cells, labelled=True) for cells, _ in summaries):
        raise DataError(
            f"Row {len(data) + 1} is labelled {quoted(summaries[-1][1])}, but is not the sum or mean of the "
            f"rows above. Set footer_rows={count} to leave it out, or footer_rows=0 if it is data."
        )
    return count


def _occurs_once(column: pa.ChunkedArray, word: str) -> bool:
    """Unless it is a level of that column, like any other."""
    return int(among(pc.utf8_trim_whitespace(column), [word]).sum()) == 1


def _adds_up(columns: list[pa.ChunkedArray], data: Ints, cells: list[str], *, labelled: bool) -> bool:
    """Whether the row is the data's sum (or mean): in one column if it says so, else in all it fills."""
    agreeing = 0
    for column, cell in [pair for pair in zip(columns, cells, strict=True) if has_value(pair[1])][:20]:
        if is_word(cell):
            continue
        text = pa.array([cell], pa.string()), column.take(data).cast(pa.string()).combine_chunks()
        bare = numbers.undress(pc.utf8_trim_whitespace(pa.concat_arrays(text).fill_null(""))).text
        point, comma = (numbers.parse(bare, mark) for mark in numbers.MARKS)
        either = np.where(np.isnan(point), comma, point)  # a sheet can mix true numbers with 2,5 as text
        agrees = any(_is_summary(values, labelled) for values in (either, comma))
        if agrees == labelled:
            return agrees
        agreeing += agrees
    return agreeing > 1


def _is_summary(values: np.ndarray, labelled: bool) -> bool:
    stated, above = values[0], values[1:][np.isfinite(values[1:])]
    if not np.isfinite(stated) or np.count_nonzero(above) < (2 if labelled else 5):
        return False
    with np.errstate(all="ignore"):
        summaries = [above.sum(), above.mean()] if labelled else [above.sum()]
        return bool(np.isclose(stated, summaries, rtol=1e-3 if labelled else 1e-6, atol=0).any())
