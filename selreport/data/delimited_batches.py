"""A text file in batches. Its encoding, separator, header and footer are settled first, and once."""

import codecs
import mmap
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from selreport.data import delimited, files, layout
from selreport.data.grid import NO_HEADER, Grid, quoted
from selreport.errors import DataError
from selreport.numbers import counted
from selreport.study.reading import ReadingOptions

BLOCK_BYTES = 1 << 20  # Arrow reads 32 ahead; one must hold a whole row
BATCH_BLOCKS = 4
_HEAD_BYTES = 1 << 22

Faults = dict[int, str]  # by a row's position


class DelimitedFile:
    """Arrow streams plain UTF-8 from the disk. Any other text is first copied as that, until `stack` ends."""

    def __init__(self, path: Path, reading: ReadingOptions, stack: ExitStack) -> None:
        self.reading, self._stack = reading, stack
        if files.is_packed(path):
            path = self._copy(files.unpacked_blocks(path))
        if not path.stat().st_size:
            raise DataError("It is empty. Check that the export finished.")
        if (encoding := _other_encoding(path, reading.encoding)) is not None:
            path = self._copy(_recoded(path, encoding))
        head = b""
        for block in _whole_lines(path):
            if len(head := head + block) >= _HEAD_BYTES:
                break
        mark = len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0
        self.dialect = dialect = delimited.find_dialect(head[mark:], reading)[0]
        if dialect.padded:
            lines = (block.removeprefix(codecs.BOM_UTF8) for block in _whole_lines(path))
            path, mark = self._copy(delimited.unpadded(block, dialect.separator) for block in lines), 0
        self.path, self.offset = path, mark + dialect.offset
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            self.stop, self.footer = delimited.cut_footer(data, self.offset, dialect, reading.footer_rows)

    def _copy(self, blocks: Iterable[bytes]) -> Path:
        path = Path(self._stack.enter_context(TemporaryDirectory(prefix="selreport-")), "rows")
        with path.open("wb") as file:
            file.writelines(blocks)
        return path

    def grids(self) -> Iterator[Grid]:
        dialect, start, empty = self.dialect, 0, None
        for number, (table, faults, last) in enumerate(_gathered(self._blocks())):
            columns, first = table.columns, number == 0
            delimited.refuse_swallowed_rows(columns, dialect, start)
            footer_rows = None if last and self.reading.footer_rows is None else 0
            rows, notes = layout.find_body(columns, footer_rows, first=first, last=last)
            if len(rows) < len(table):
                columns = [column.take(rows) for column in columns]
                places = pd.Index(rows).get_indexer(pd.Index(list(faults))).tolist()
                faults = {
                    place: why for place, why in zip(places, faults.values(), strict=True) if place >= 0
                }
            for row, cell in delimited.beyond_header(columns, dialect):
                faults.setdefault(row, f"its line has {quoted(cell)} beyond the last column of the header")
            if not len(rows) and (start or not last):
                continue
            if empty is None:
                empty = {place for place, column in enumerate(columns) if layout.is_empty(column)}
            grid = dialect.grid(columns, pd.RangeIndex(start + 1, start + len(rows) + 1), empty)
            reading = {NO_HEADER: counted(len(columns), "column")} if self.reading.header_row == 0 else {}
            notes = [*(dialect.notes if first else ()), *notes, *(self.footer if last else ())]
            yield replace(grid, reading=grid.reading | reading, notes=notes, faults=faults)
            start += len(rows)

    def _blocks(self) -> Iterator[tuple[pa.Table, Faults]]:
        """A line with too few or too many fields keeps its place, as a row that holds only its first."""
        dialect, seen = self.dialect, 0
        ragged: deque[pyarrow.csv.InvalidRow] = deque()

        def set_aside(row: pyarrow.csv.InvalidRow) -> str:
            ragged.append(row)
            return "skip"

        block = BLOCK_BYTES * (1 + len(dialect.names) // 10_000)
        options = dialect.options(block, threads=False, quotes=True, on_ragged=set_aside)
        with pa.OSFile(str(self.path)) as file:
            try:
                reader = pyarrow.csv.open_csv(file.get_stream(self.offset, self.stop - self.offset), *options)
                for table in chain(map(pa.table, reader), [reader.schema.empty_table()]):
                    own: list[pyarrow.csv.InvalidRow] = []
                    while ragged and ragged[0].number <= seen + len(table) + len(own) + 1:
                        own.append(ragged.popleft())
                    yield _with_ragged(table, own, seen, dialect) if own else (table, {})
                    seen += len(table) + len(own)
            except pa.ArrowInvalid as error:
                raise DataError(
                    f"Its rows cannot be told apart ({error}). Look for an unclosed quote."
                ) from None


def _with_ragged(
    table: pa.Table, ragged: list[pyarrow.csv.InvalidRow], seen: int, dialect: delimited.Dialect
) -> tuple[pa.Table, Faults]:
    faults: Faults = {}
    added: list[Mapping[str, str | None]] = []
    for row in ragged:
        if dialect.is_blank(row.text):
            added.append(dict.fromkeys(table.column_names, ""))
            continue
        if "\n" in row.text or "\r" in row.text:
            raise DataError(
                f"A quote near row {row.number:,} is not closed, so its field runs on over the next lines: "
                f"{quoted(row.text)}. Remove the quote, or double it inside a quoted value."
            )
        added.append({"0": dialect.first_field(row.text)})
        faults[row.number - seen - 1] = (
            f"its line has {counted(row.actual_columns, 'field')} where the header has "
            f"{row.expected_columns}: {quoted(row.text)}"
        )
    before = [row.number - seen - 1 - count for count, row in enumerate(ragged)]
    order = np.insert(np.arange(len(table)), before, len(table) + np.arange(len(ragged)))
    return pa.concat_tables([table, pa.Table.from_pylist(added, table.schema)]).take(order), faults


def _gathered(blocks: Iterator[tuple[pa.Table, Faults]]) -> Iterator[tuple[pa.Table, Faults, bool]]:
    """Several blocks at a time, and whether they are the last. Those are enough to hold any footer."""
    held = list(islice(blocks, BATCH_BLOCKS))
    while held:
        following = list(islice(blocks, BATCH_BLOCKS))
        if len(following) < BATCH_BLOCKS:
            held, following = held + following, []
        faults: Faults = {}
        start = 0
        for table, own in held:
            faults |= {start + row: why for row, why in own.items()}
            start += len(table)
        yield pa.concat_tables([table for table, _ in held]), faults, not following
        held = following


def _whole_lines(path: Path) -> Iterator[bytes]:
    """Blocks that end with a line, and outside quotes unless one is left open for long."""
    rest = b""
    with path.open("rb") as file:
        while block := file.read(BLOCK_BYTES):
            rest += block
            end = max(rest.rfind(b"\n"), rest.rfind(b"\r")) + 1
            if rest.count(b'"', 0, end) % 2 and len(rest) < 8 * BLOCK_BYTES:
                continue
            if end:
                yield rest[:end]
                rest = rest[end:]
    yield rest


def _other_encoding(path: Path, stated: str | None) -> str | None:
    """None for UTF-8. The first letter that is not may come on the last line, so all are read."""
    if stated:
        return stated
    with path.open("rb") as file:
        sample = file.read(4096)
        file.seek(0)
        if sample.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            return "utf-16"
        if sample[:100].count(0) > 10:  # UTF-16 without its mark
            return delimited.decoded(sample, None)[1]
        decoder = codecs.getincrementaldecoder("utf-8")()
        for block in chain(iter(lambda: file.read(BLOCK_BYTES), b""), [b""]):
            try:
                decoder.decode(block, final=not block)
            except UnicodeDecodeError as error:
                return delimited.decoded(sample + b"\n" + error.object, None)[1]
    return None


def _recoded(path: Path, encoding: str) -> Iterator[bytes]:
    with delimited.decoding_errors(encoding), path.open(encoding=encoding, newline="") as file:
        while text := file.read(BLOCK_BYTES):
            yield text.encode()
