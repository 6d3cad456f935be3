"""CSV and its relatives. Arrow splits the fields; every cell stays text until its column is asked for."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import islice
from mmap import mmap
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from selreport.data import layout
from selreport.data.grid import Grid, check_size, quoted
from selreport.data.words import as_mask, holds, is_figure, is_word
from selreport.errors import DataError
from selreport.numbers import counted
from selreport.study.reading import SEPARATORS, ReadingOptions, decode

_QUOTED = r'"[^"]*"'
_ONE_COLUMN = re.compile(r"[^\t;|,\r\n]+(?:[\r\n]+(?:NA|-?[\d.]+(?:,\d+)?))+\s*")
_SAMPLE_LINES, _SAMPLE_BYTES, _MOST_LINES = 200, 200_000, 11_000


class _Head:
    """The first lines, split by one separator."""

    def __init__(self, lines: list[str], separator: str) -> None:
        self.rows: list[list[str]] = []
        self.ends: list[int] = []  # the number of lines up to the end of each row
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        with suppress(csv.Error):  # an endless field: the separator is wrong, or a quote is never closed
            for row in reader:
                self.rows.append(row)
                self.ends.append(reader.line_num)

    def usual_width(self, start: int = 0) -> tuple[int, int]:
        """The commonest number of fields, and how many rows have it."""
        widths = Counter(len(row) for row in self.rows[start:] if any(cell.strip() for cell in row))
        return max(widths.items(), key=lambda item: item[::-1], default=(0, 0))


@dataclass(frozen=True)
class Dialect:
    """What a file's first lines settle."""

    separator: str
    padded: bool  # spaces follow the separators, and must be removed
    spaced: bool  # they do so in the header
    from_r: bool
    names: list[str]  # one for each field
    headed: int  # how many of those the header covers
    offset: int  # the bytes before the first row, once unpadded
    notes: list[str]

    def options(
        self, block: int, *, threads: bool, quotes: bool, on_ragged: Callable[[Any], str] | None
    ) -> tuple[pyarrow.csv.ReadOptions, pyarrow.csv.ParseOptions, pyarrow.csv.ConvertOptions]:
        keys = [str(place) for place in range(len(self.names))]
        return (
            pyarrow.csv.ReadOptions(column_names=keys, use_threads=threads, block_size=block),
            pyarrow.csv.ParseOptions(
                delimiter=self.separator,
                ignore_empty_lines=len(keys) > 1,  # in one column, an empty line is a missing value
                newlines_in_values=quotes,
                invalid_row_handler=on_ragged,
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(keys, pa.string()),
                null_values=["NA"],
                strings_can_be_null=self.from_r,
                quoted_strings_can_be_null=False,
            ),
        )

    def is_blank(self, line: str) -> bool:
        return not line.strip(self.separator + " \t\xa0")

    def first_field(self, line: str) -> str | None:
        return next((row[0] for row in _Head([line], self.separator).rows if row), None)

    def grid(self, columns: list[pa.ChunkedArray], rows: pd.Index, empty: set[int]) -> Grid:
        called = {character: name for name, character in SEPARATORS.items()}
        return Grid(
            "TSV" if self.separator == "\t" else "CSV",
            self.names,
            rows,
            columns.__getitem__,
            empty,
            reading={"Separator": called.get(self.separator, self.separator)},
            advice=" If these are not the file's columns, set header_row or separator.",
        )


def read_delimited(raw: bytes, reading: ReadingOptions) -> Grid:
    data, encoding = _utf8(raw, reading.encoding)
    dialect, data = find_dialect(data, reading)
    stop, footer = cut_footer(data, dialect.offset, dialect, reading.footer_rows)
    columns = _split(data, stop, dialect)
    if b'"' in data:
        refuse_swallowed_rows(columns, dialect, 0)
    rows, body_notes = layout.find_body(columns, None if reading.footer_rows is None else 0)
    if len(rows) < len(columns[0]):
        columns = [column.take(rows) for column in columns]
    for row, cell in beyond_header(columns, dialect):
        raise DataError(
            f"In row {row + 1:,}, {quoted(cell)} is beyond the header, in a field with no name. "
            f"Put quotes around any value that holds {dialect.separator!r}, or complete the header."
        )

    notes = dialect.notes + body_notes + footer
    if dialect.from_r and any(column.null_count for column in columns):
        notes.append("Text is quoted as R writes it, so NA without quotes was read as missing.")
    empty = {place for place, column in enumerate(columns) if layout.is_empty(column)}
    grid = dialect.grid(columns, pd.RangeIndex(1, len(rows) + 1), empty)
    return replace(grid, reading={"Encoding": encoding, **grid.reading}, notes=notes)


def find_dialect(data: bytes, reading: ReadingOptions) -> tuple[Dialect, bytes]:
    """From a file or its start, which comes back unpadded."""
    lines = _first_lines(data, reading.header_row or 0)
    declared = re.fullmatch(r'"?sep=([^\w\s"]|\t)"?[,;\s]*', lines[0], re.A | re.I) if lines else None
    separator = reading.separator or (
        declared[1] if declared and declared[1].isascii() else _separator(lines, reading)
    )
    if padded := separator == " " or any(f'{separator} "' in line for line in lines):
        data = unpadded(data, separator)
        lines = _first_lines(data, reading.header_row or 0)
    head = _Head(["\n", *lines[1:]] if declared else lines, separator)
    if head.rows:
        check_size(0, max(map(len, head.rows)))
    if reading.header_row == 0:
        place = start = end = int(bool(declared))
        names, from_r = layout.numbered_names(head.usual_width()[0]), False
        if not names:
            raise DataError("It is empty. Check that the export finished.")
    else:
        place = _header_place(head, reading.header_row)
        start, end = ([0, *head.ends][place], head.ends[place])
        from_r = _quotes_all_text(lines[start:], separator)
        names = _names(head, place, from_r and "".join(lines[end : end + 1]).startswith('"'))
    headed = len(names) if names[-1] else len(head.rows[place])

    offset = sum(len(line.encode()) for line in lines[:end])
    spaced, notes = f"{separator} " in lines[start], layout.skipped("above the header", head.rows[:place])
    return Dialect(separator, padded, spaced, from_r, names, headed, offset, notes), data


def beyond_header(columns: list[pa.ChunkedArray], dialect: Dialect) -> Iterator[tuple[int, str]]:
    """The position and the text of each value in a field that has no name."""
    for surplus in columns[dialect.headed :]:
        for row in np.flatnonzero(as_mask(pc.not_equal(pc.utf8_trim_whitespace(surplus), ""))).tolist():
            yield row, surplus[row].as_py()


def _utf8(raw: bytes, encoding: str | None) -> tuple[bytes, str]:
    if encoding is None and not raw.startswith(codecs.BOM_UTF8) and b"\0" not in raw[:100]:
        with suppress(pa.ArrowInvalid):  # Plain UTF-8 is only checked: recoding it would double the time.
            pa.array([raw], pa.large_binary()).cast(pa.large_string())
            return raw, "UTF-8"
    text, name = decoded(raw, encoding)
    return text, name.upper() if name.lower().startswith("utf") else name


def decoded(raw: bytes, encoding: str | None) -> tuple[bytes, str]:
    """The text as UTF-8, and the encoding that it had."""
    with decoding_errors(encoding):
        text, name = decode(raw, encoding)
        return text.encode(), name


@contextmanager
def decoding_errors(encoding: str | None) -> Iterator[None]:
    try:
        yield
    except LookupError:
        raise DataError(f"There is no encoding {encoding!r}. Try utf-8, utf-16 or cp1252.") from None
    except ValueError as error:
        raise DataError(
            f"It cannot be read as text ({error}). Set encoding, or if it is not a CSV file, "
            "give it its usual extension, such as .xlsx."
        ) from None


def _first_lines(data: bytes, skipped: int) -> list[str]:
    lines, count, size = [], 0, 0
    for line in islice(io.TextIOWrapper(io.BytesIO(data), "utf-8", newline=""), _MOST_LINES):
        lines.append(line)
        if len(lines) >= skipped and _is_content(line):
            count, size = count + 1, size + len(line)
        if count >= _SAMPLE_LINES or (size > _SAMPLE_BYTES and count > 10):
            break
    return lines


def _is_content(line: str) -> bool:
    return not (line.isspace() or layout.COMMENT.match(line))


def _separator(lines: list[str], reading: ReadingOptions) -> str:
    """The separator that gives most rows the same number of fields. A comma loses ties."""
    lines, agreeing = [line for line in lines[(reading.header_row or 1) - 1 :] if _is_content(line)], {}
    if reading.decimal == "," and _ONE_COLUMN.fullmatch("".join(lines)):
        return ";"  # one column, whose commas are decimal marks
    for separator in "\t;|,":
        widths = Counter(len(row) for row in _Head(lines, separator).rows if len(row) > 1)
        agreeing[separator] = max(widths.values(), default=0)
    best = max(agreeing, key=agreeing.__getitem__)
    filled = [line.strip() for line in lines]
    if 2 * agreeing[best] < len(filled):
        width, count = _Head(filled, " ").usual_width()
        if width > 1 and count >= max(2, len(filled) - 1):
            return " "
    return best if agreeing[best] else ","


def unpadded(data: bytes, separator: str) -> bytes:
    """Removes spaces after a separator, which Arrow would take for the start of an unquoted field."""
    after = (
        rb"(?<![^\r\n]) +|( ) *(?=[^ \r\n])| +"
        if separator == " "
        else rb"(%s) +" % re.escape(separator.encode())
    )
    return re.sub(b"(%s)|%s" % (_QUOTED.encode(), after), rb"\1\2", data)


def _header_place(head: _Head, header_row: int | None) -> int:
    if header_row is None:
        return layout.find_header(head.rows)
    place = next((place for place, end in enumerate(head.ends) if end >= header_row), None)
    if place is None or not any(head.rows[place]):
        raise DataError(f"Line {header_row} is empty. Set header_row to the line of the column names.")
    return place


def _quotes_all_text(lines: list[str], separator: str) -> bool:
    """Whether the file is written as R writes: with every name and every word in quotes."""
    header, *rest = re.sub(_QUOTED, "", "".join(lines)).splitlines() or [""]
    whole = rest[:-1] if rest and '"' in rest[-1] else rest  # the sample may end inside a quote
    unquoted = set(re.findall(r"(?<![\w.:])[^\W\d]\w*", "\n".join(whole)))
    return not header.strip(separator) and unquoted <= {"NA", "NaN", "Inf", "TRUE", "FALSE"}


def _names(head: _Head, place: int, quoted_row_names: bool) -> list[str]:
    """One name for each field of the data rows."""
    names = layout.column_names(head.rows[place])
    width = head.usual_width(place + 1)[0] or len(names)
    below = [row for row in head.rows[place + 1 :] if len(row) == width and any(row)]
    if width <= len(names):
        return names if any(names[width:]) else names[:width]
    if not any(cell.strip() for row in below for cell in row[len(names) :]):
        return names + [""] * (width - len(names))
    firsts = [row[0] for row in below]
    counting = firsts == [str(number) for number in range(1, len(below) + 1)]
    # R's write.table gives the row names no heading at all.
    if width == len(names) + 1 and quoted_row_names and (counting or len(set(firsts)) == len(firsts)):
        return ["", *names]
    return names


def cut_footer(data: bytes | mmap, offset: int, dialect: Dialect, count: int | None) -> tuple[int, list[str]]:
    """Where the data stop, and a note of the lines beyond: those asked for, or remarks too short for rows."""
    separator, width = dialect.separator, len(dialect.names)
    lines, texts, filled = data[max(offset, len(data) - 4_000_000) :].splitlines(keepends=True), [], 0
    for line in reversed(lines):
        if text := line.decode(errors="replace").strip(separator + " \t\r\n\x1a"):
            if count is None:
                fields = line.count(separator.encode()) + 1
                is_note = layout.may_be_note(text) or (fields == 1 and is_word(text))
                if fields >= width or not is_note or text.count('"') % 2 or filled > 50:
                    break
            elif filled == count:
                break
            filled += 1
        texts.append(text)
    texts.reverse()
    if count is None:
        figures = is_figure(data[offset : offset + 200].decode(errors="replace").split(separator)[0])
        kept = layout.first_note(texts, figures)
        while kept and not texts[kept - 1]:
            kept -= 1
        texts = texts[kept:]
    if (stop := len(data) - sum(map(len, lines[len(lines) - len(texts) :]))) <= offset:
        raise DataError("It has a header but no data rows. Check that the export finished.")
    return stop, layout.skipped("at the end", [[text] for text in texts])


def _split(data: bytes, stop: int, dialect: Dialect) -> list[pa.ChunkedArray]:
    offset, separator, width, ragged = dialect.offset, dialect.separator, len(dialect.names), []

    def judge(row: pyarrow.csv.InvalidRow) -> str:
        if dialect.is_blank(row.text):
            return "skip"
        ragged.append(row)
        return "error"

    def parse(*, careful: bool) -> list[pa.ChunkedArray]:
        block = 1 << 26 if careful or width > 1000 else 1 << 21  # a block must hold a whole row
        quotes, on_ragged = data.find(b'"', offset) >= 0, judge if careful else None
        options = dialect.options(block, threads=not careful, quotes=quotes, on_ragged=on_ragged)
        return pyarrow.csv.read_csv(pa.BufferReader(pa.py_buffer(data)[offset:stop]), *options).columns

    with suppress(pa.ArrowInvalid):
        return parse(careful=False)
    try:
        return parse(careful=True)  # on one thread, so that the first faulty row is the one named
    except pa.ArrowInvalid as error:
        if not ragged:
            raise DataError(f"Its rows cannot be told apart ({error}). Look for an unclosed quote.") from None
    row = ragged[0]
    found = re.compile(rb"(?<![^\r\n])%s(?![^\r\n])" % re.escape(row.text[:10_000].encode())).search(
        data, offset
    )
    line = len(data[: found.start() if found else data.find(row.text.encode(), offset)].splitlines()) + 1
    raise DataError(
        f"Line {line:,} has {counted(row.actual_columns, 'field')} where the header has {width}: "
        f"{quoted(row.text)}. Complete the line, put quotes around any value that holds {separator!r}, "
        "or set separator, header_row or footer_rows."
    )


def refuse_swallowed_rows(columns: list[pa.ChunkedArray], dialect: Dialect, earlier_rows: int) -> None:
    """Refuses a field that a stray quote has run on over later rows, even if the count of fields is right."""
    separator, spaced = dialect.separator, dialect.spaced
    if len(columns) < 2 or separator == " ":
        return
    # In prose a space follows each comma; between fields, none does.
    mark = rf"\x{ord(separator):02x}" + ("" if spaced else "(?:[^ ]|$)")
    times = min(len(columns) - 1, 10) // 2 + 1 if len(columns) > 2 else 1
    pattern = rf"(?s)^(?:.*{mark}){{{times}}}"
    for column in columns:
        if holds(column, b"\n", b"\r"):
            runs_on = pc.and_(
                pc.match_substring_regex(column, r"[\r\n]"), pc.match_substring_regex(column, pattern)
            )
            if (row := pc.index(runs_on, True).as_py()) >= 0:
                raise DataError(
                    f"A quote in row {earlier_rows + row + 1:,} is not closed, so its field runs on over the "
                    f"next lines: {quoted(column[row].as_py())}. Remove the quote, or double it inside a "
                    "quoted value."
                )
