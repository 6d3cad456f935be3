"""Finding the table in a text file or a sheet: the header below any title, the data above any totals."""

import re
from collections.abc import Collection
from statistics import median_low

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from selreport.arrays import Ints, Mask
from selreport.data import numbers
from selreport.data.grid import quoted
from selreport.data.words import NO_VALUE, among, as_mask, clean, has_value, is_figure, is_word
from selreport.errors import DataError, listing
from selreport.numbers import counted

COMMENT = re.compile("# |##")
_NOTE = re.compile(r"# |[*†]|`+$|(?i:sources?|notes?) ?:|\(\d+ rows?")
_PHRASE = re.compile(r"(?i:source|notes?)\b|[#`]|\D.*?: |(\S+ ){3}")  # a note, or a value such as a long name
_MEASURE = (
    r"(?:[kcdmµμun]?(?:g|m|l|s|mol|Pa|J|W|Wh|V|Hz)|mmHg|min|h|ha|t|lbs?|oz|ft|in|mph|bpm|pp[mb]|I?U|k?cal"
    r"|(?:sec|second|minute|hour|hr|day|week|month|year|yr|unit|count)s?|percent|%|°[CF]?|USD|EUR|GBP|[$€£¥])"
    r"\^?[23²³]?"
)
_UNIT = re.compile(rf"(?i)[(\[]?{_MEASURE}(?:[/·]{_MEASURE})*[)\]]?")
_DATED = re.compile(r"(\d\d?[-/.]\d\d?[-/.])?(19|20)\d\d($|[-/ ]|\.\d\d?\.)")
_SUMMARY = re.compile(
    r"(?i)(grand |sub-?)?(totals?|sum|mean|average|summe|gesamt\w*|totaa?le?|somme|合计|合計)\W*( \(.*\))?"
)
_MOST_TITLE_ROWS = 50
_MOST_LISTED = 50
_MOST_FOOTER_ROWS = 50
_MOST_HAND_MADE_ROWS = 100_000  # a longer file comes from a program, which labels its totals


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
    if _could_be_data(rows[header], rows[header + 1 :]):
        raise DataError(
            f"It has no column names: row {header + 1}, {quoted(_joined(rows[header]))}, looks like data. "
            f"Set header_row=0 to call the columns V1, V2 and so on, or header_row={header + 1} if these "
            "are the names."
        )
    return header


def _could_be_data(header: list[str], below: list[list[str]]) -> bool:
    """Whether the row is like those below it: figures above figures, or values that come again."""
    rows = [row for row in below if len(row) == len(header) and row != header]
    values = [{row[place].strip() for row in rows} for place in range(len(header))]
    pairs = [(name.strip(), cells) for name, cells in zip(header, values, strict=True) if has_value(name)]
    figures = [(name, cells) for name, cells in pairs if is_figure(name)]
    recurring = sum(name in cells for name, cells in pairs if is_word(name))
    titled = any(is_word(name) and _numeric(cells) for name, cells in pairs)
    if not figures:  # one name may also be a level, as "smoker" is
        return not titled and len(header) > 1 and recurring >= (1 if len(pairs) < 2 else 2)
    # Figures that are names: pandas' 0, 1, 2, and the years or dates of a wide table.
    counting = all(name == str(place) for place, (name, _) in enumerate(figures))
    numbered = counting and not all(name in cells for name, cells in figures)
    dated = all(_DATED.match(name) and not any(map(_DATED.match, cells)) for name, cells in figures)
    return recurring > 0 or not (titled or numbered or dated)


def column_names(header: list[str]) -> list[str]:
    return [" ".join(clean(cell).split()) for cell in header]


def numbered_names(count: int) -> list[str]:
    """For a file without a header, as in R."""
    return [f"V{place}" for place in range(1, count + 1)]


def skipped(where: str, rows: list[list[str]]) -> list[str]:
    """A note that lists these rows as skipped; none if they are all empty."""
    texts = [quoted(text) for text in map(_joined, rows) if text]
    return [f"Skipped {counted(len(texts), 'row')} {where}: {listing(texts, _MOST_LISTED)}."] if texts else []


def find_body(
    columns: list[pa.ChunkedArray], footer_rows: int | None, *, first: bool = True, last: bool = True
) -> tuple[Ints, list[str]]:
    """Which rows are data, and notes on the others: empty rows, units, and totals or remarks at the end.

    For a batch, `first` and `last` say whether it begins and ends its file.
    """
    blank = np.flatnonzero(_is_blank(columns[0]))
    for column in columns[1:]:
        if len(blank):
            blank = blank[_is_blank(column.take(blank))]
    rows, notes = np.arange(len(columns[0])), []
    rows = np.delete(rows, blank) if len(blank) else rows
    if first and len(rows) > 2 and _holds_units(columns, rows):
        notes += skipped("of units below the header", [_row(columns, rows[0])])
        rows = rows[1:]
    count = _count_footer(columns, rows, whole=first) if footer_rows is None else min(footer_rows, len(rows))
    rows, footer = np.split(rows, [len(rows) - count])
    if len(columns) == 1 and (len(rows) or not last):  # nothing else tells missing values from empty rows
        rows = np.arange(rows[-1] + 1 if last else len(columns[0]))
    elif first and last and len(rows) and len(inner := blank[(rows[0] < blank) & (blank < rows[-1])]):
        after = listing(np.unique(np.searchsorted(rows, inner)).tolist(), _MOST_LISTED)
        notes.append(f"Skipped {counted(len(inner), 'empty row')}, after data row {after}.")
    return rows, notes + skipped("at the end", [_row(columns, place) for place in footer])


def may_be_note(text: str) -> bool:
    return is_word(text) and bool(_NOTE.match(text) or _PHRASE.match(text))


def first_note(lines: list[str], below_figures: bool) -> int:
    """Where the notes begin among the last lines, which fill no row. A phrase could be a row's first value,
    unless an empty line sets it apart or the first column holds figures."""
    for place, text in enumerate(lines):
        if _NOTE.match(text) or (may_be_note(text) and (below_figures or "" in lines[:place][-1:])):
            return place
    return len(lines)


def is_empty(column: pa.ChunkedArray) -> bool:
    if len(column) and has_value(column[0].as_py()):
        return False
    # "None" alone may be a category that happens to be constant; it is of no use either way.
    distinct = pc.utf8_trim_whitespace(pc.unique(column).drop_null())
    return bool(among(pc.ascii_lower(distinct), NO_VALUE).all())


def _is_blank(column: pa.ChunkedArray) -> Mask:
    return as_mask(pc.or_(pc.equal(column, ""), pc.utf8_is_space(column)))


def _joined(row: list[str]) -> str:
    return ", ".join(filter(None, map(str.strip, row)))


def _numeric(cells: Collection[str]) -> bool:
    return any(map(has_value, cells)) and not any(map(is_word, cells))


def _row(columns: list[pa.ChunkedArray], place: int) -> list[str]:
    return [(column[int(place)].as_py() or "").strip() for column in columns]


def _holds_units(columns: list[pa.ChunkedArray], rows: Ints) -> bool:
    """Whether the first row gives units. Only known units count, since ND or a single letter may be data."""
    first = _row(columns, rows[0])
    units = {place: cell for place, cell in enumerate(first) if cell not in ("", "-")}
    return (
        all(map(_UNIT.fullmatch, units.values()))
        and any(len(cell) > 1 or not cell.isalpha() for cell in units.values())
        and all(
            _numeric([cell or "" for cell in columns[place].take(rows[1:20]).to_pylist()]) for place in units
        )
    )


def _count_footer(columns: list[pa.ChunkedArray], rows: Ints, *, whole: bool) -> int:
    """How many last rows are notes, or totals that add up. A row that only may be a total is refused."""
    if len(columns) < 2 or len(rows) < 2:
        return 0
    lines: list[str] = []
    for place in range(rows[-1], max(rows[0], rows[-1] - _MOST_FOOTER_ROWS), -1):
        text, *rest = _row(columns, place)
        if any(rest) or (text and not is_word(text)):
            break
        lines.insert(0, text)
    count = sum(map(bool, lines[first_note(lines, is_figure(_row(columns[:1], rows[0])[0])) :]))

    summaries = []
    while count < min(len(rows) - 1, _MOST_FOOTER_ROWS):
        cells = _row(columns, rows[-1 - count])
        place, word = next(((place, cell) for place, cell in enumerate(cells) if is_word(cell)), (0, ""))
        # A word that occurs again is a level of its column, like any other.
        if not _SUMMARY.fullmatch(word) or among(pc.utf8_trim_whitespace(columns[place]), [word]).sum() != 1:
            break
        count += 1
        summaries.append((cells, word))
    if not whole:  # the rows to add up have gone by, so a total's label must do
        return count
    data = rows[: len(rows) - count]
    for number, (cells, word) in enumerate(reversed(summaries), start=len(data) + 1):
        if not _adds_up(columns, data, cells, labelled=True):
            raise DataError(
                f"Row {number} is labelled {quoted(word)}, but is not the sum or mean of the rows above. "
                f"Set footer_rows={count} to leave it out, or footer_rows=0 if it is data."
            )
    last = _row(columns, data[-1])
    unlabelled = "" in last and not any(map(is_word, last)) and len(rows) <= _MOST_HAND_MADE_ROWS
    if unlabelled and _adds_up(columns, data[:-1], last, labelled=False):
        raise DataError(
            f"Row {len(data)} has no label, but is the sum of the rows above. "
            f"Set footer_rows={count + 1} to leave it out, or footer_rows={count} if it is data."
        )
    return count


def _adds_up(columns: list[pa.ChunkedArray], data: Ints, cells: list[str], *, labelled: bool) -> bool:
    """Whether each number in the row is the sum of its column or, if the row is labelled, the mean."""
    agreeing = 0
    for column, cell in [pair for pair in zip(columns, cells, strict=True) if has_value(pair[1])][:20]:
        if is_word(cell):
            continue
        text = pa.array([cell], pa.string()), column.take(data).cast(pa.string()).combine_chunks()
        digits = numbers.strip_units(pc.utf8_trim_whitespace(pa.concat_arrays(text).fill_null(""))).text
        point, comma = (numbers.parse(digits, mark) for mark in numbers.MARKS)
        either = np.where(np.isnan(point), comma, point)  # a sheet can mix true numbers with 2,5 as text
        if not any(_is_summary(values, labelled) for values in (either, comma)):
            return False
        agreeing += 1
    return agreeing >= (1 if labelled else 2)


def _is_summary(values: np.ndarray, labelled: bool) -> bool:
    stated, above = values[0], values[1:][np.isfinite(values[1:])]
    if not np.isfinite(stated) or (len(above) < 2 if labelled else np.count_nonzero(above) < 5):
        return False
    with np.errstate(all="ignore"):
        summaries = [above.sum(), above.mean()] if labelled else [above.sum()]
        return bool(np.isclose(stated, summaries, rtol=1e-3 if labelled else 1e-6, atol=0).any())
