"""CSV and its relatives. Arrow splits the fields; every cell stays text until its column is asked for."""

import codecs
import csv
import io
import re
from collections import Counter
from contextlib import suppress
from itertools import islice

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from selreport.data import layout
from selreport.data.grid import Grid, check_size, quoted
from selreport.data.words import holds, is_figure, is_word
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


def read_delimited(raw: bytes, reading: ReadingOptions) -> Grid:
    data, encoding = _utf8(raw, reading.encoding)
    lines = _first_lines(data, reading.header_row or 0)
    declared = re.fullmatch(r'"?sep=([^\w\s"]|\t)"?[,;\s]*', lines[0], re.A | re.I) if lines else None
    separator = reading.separator or (
        declared[1] if declared and declared[1].isascii() else _separator(lines, reading)
    )
    if separator == " " or any(f'{separator} "' in line for line in lines):
        data = _unpadded(data, separator)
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
    stop, cut = _cut_footer(data, offset, separator, len(names), reading.footer_rows)
    columns = _split(data, offset, stop, separator, len(names), from_r)
    _refuse_swallowed_rows(columns, separator, data, spaced=f"{separator} " in lines[start])
    rows, body_notes = layout.find_body(columns, None if reading.footer_rows is None else 0)
    if len(rows) < len(columns[0]):
        columns = [column.take(rows) for column in columns]

    for surplus in columns[headed:]:
        if (row := pc.index(pc.not_equal(pc.utf8_trim_whitespace(surplus), ""), True).as_py()) >= 0:
            raise DataError(
                f"In row {row + 1:,}, {quoted(surplus[row].as_py())} is beyond the header, in a field with "
                f"no name. Put quotes around any value that holds {separator!r}, or complete the header."
            )

    notes = layout.skipped("above the header", head.rows[:place]) + body_notes
    notes += layout.skipped("at the end", [[line] for line in cut])
    if from_r and any(column.null_count for column in columns):
        notes.append("Text is quoted as R writes it, so NA without quotes was read as missing.")
    called = {character: name for name, character in SEPARATORS.items()}.get(separator, separator)
    return Grid(
        "TSV" if separator == "\t" else "CSV",
        names,
        pd.RangeIndex(1, len(rows) + 1),
        columns.__getitem__,
        empty={place for place, column in enumerate(columns) if layout.is_empty(column)},
        reading={"Encoding": encoding, "Separator": called},
        notes=notes,
        advice=" If these are not the file's columns, set header_row or separator.",
    )


def _utf8(raw: bytes, encoding: str | None) -> tuple[bytes, str]:
    if encoding is None and not raw.startswith(codecs.BOM_UTF8) and b"\0" not in raw[:100]:
        with suppress(pa.ArrowInvalid):  # Plain UTF-8 is only checked: recoding it would double the time.
            pa.array([raw], pa.large_binary()).cast(pa.large_string())
            return raw, "UTF-8"
    try:
        text, name = decode(raw, encoding)
        return text.encode(), name.upper() if name.lower().startswith("utf") else name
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


def _unpadded(data: bytes, separator: str) -> bytes:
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


def _cut_footer(
    data: bytes, offset: int, separator: str, width: int, count: int | None
) -> tuple[int, list[str]]:
    """Where the data stop, and the lines beyond: those asked for, or notes that are too short for rows."""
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
    return len(data) - sum(map(len, lines[len(lines) - len(texts) :])), texts


def _split(
    data: bytes, offset: int, stop: int, separator: str, width: int, from_r: bool
) -> list[pa.ChunkedArray]:
    if stop <= offset:
        raise DataError("It has a header but no data rows. Check that the export finished.")
    keys, ragged = [str(place) for place in range(width)], []

    def judge(row: pyarrow.csv.InvalidRow) -> str:
        if not row.text.strip(separator + " \t\xa0"):
            return "skip"
        ragged.append(row)
        return "error"

    def parse(*, careful: bool) -> list[pa.ChunkedArray]:
        block = 1 << 26 if careful or width > 1000 else 1 << 21  # a block must hold a whole row
        return pyarrow.csv.read_csv(
            pa.BufferReader(pa.py_buffer(data)[offset:stop]),
            pyarrow.csv.ReadOptions(column_names=keys, use_threads=not careful, block_size=block),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                ignore_empty_lines=width > 1,  # in one column, an empty line is a missing value
                newlines_in_values=data.find(b'"', offset) >= 0,
                invalid_row_handler=judge if careful else None,
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(keys, pa.string()),
                null_values=["NA"],
                strings_can_be_null=from_r,
                quoted_strings_can_be_null=False,
            ),
        ).columns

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


def _refuse_swallowed_rows(
    columns: list[pa.ChunkedArray], separator: str, data: bytes, *, spaced: bool
) -> None:
    """Refuses a field that a stray quote has run on over later rows, even if the count of fields is right."""
    if b'"' not in data or len(columns) < 2 or separator == " ":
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
                    f"A quote in row {row + 1:,} is not closed, so its field runs on over the next lines: "
                    f"{quoted(column[row].as_py())}. Remove the quote, or double it inside a quoted value."
                )
