"""New rows from a file, a batch at a time, so that memory does not grow with the file."""

import json
from collections.abc import Callable, Collection, Generator, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from selreport.data import files
from selreport.data.delimited_batches import DelimitedFile
from selreport.data.frames import from_arrow
from selreport.data.grid import Grid
from selreport.data.table import Table, for_splitting
from selreport.data.words import loose_name
from selreport.record.source import Source
from selreport.study.reading import ReadingOptions

PARQUET_ROWS, PARQUET_CELLS = 131_072, 2_000_000  # the most in one batch

Batches = Callable[[], Generator[Table, None, None]]  # each call starts again from the first row


@contextmanager
def open_batches(
    given: Path, reading: ReadingOptions, training: Source, wanted: Collection[str]
) -> Iterator[Batches]:
    """Text and Parquet come in batches, and other formats whole. Only the `wanted` columns can be read."""
    path, splitting = files.locate(given), for_splitting(reading, training)
    grids: Callable[[], Iterator[Grid]]
    with ExitStack() as stack:
        if files.is_text(path):
            with files.reading_errors(path):
                grids = DelimitedFile(path, splitting, stack).grids
        elif files.is_parquet(path):
            grids = partial(_parquet_grids, path, {loose_name(name) for name in wanted})
        else:
            grids = [files.read_file(path, splitting)[0]].__iter__

        def batches() -> Generator[Table, None, None]:
            first = None
            for grid in _named_errors(path, grids()):
                table = Table(grid, reading, training, file=path.name, first=first)
                first = first or table
                yield table

        yield batches


def _named_errors(path: Path, grids: Iterator[Grid]) -> Iterator[Grid]:
    with files.reading_errors(path):
        yield from grids


def _parquet_grids(path: Path, wanted: set[str]) -> Iterator[Grid]:
    import pyarrow.parquet

    # Without a buffer, each row group is read whole, and some programs write only one.
    with pyarrow.parquet.ParquetFile(path, pre_buffer=False, buffer_size=1 << 16) as file:
        schema, start = file.schema_arrow, 0
        described = schema.pandas_metadata or {}
        # A frame's index that only counts, as IDs often do, is described and not stored.
        counts = {
            str(index["name"]): index
            for index in described.get("index_columns", ())
            if isinstance(index, dict) and index["name"] is not None and index["name"] not in schema.names
        }
        metadata = {"pandas": json.dumps(described | {"index_columns": []})} if described else None
        names = [*schema.names, *counts]
        read = [name for name in schema.names if loose_name(name) in wanted] or schema.names[:1]
        size = max(1, min(PARQUET_ROWS, PARQUET_CELLS // max(1, len(read))))
        for batch in file.iter_batches(size, columns=read, use_threads=False):
            table = pa.table(batch).replace_schema_metadata(metadata)
            for name, index in counts.items():
                values = index["start"] + index["step"] * np.arange(start, start + len(batch))
                table = table.append_column(name, pa.array(values))
            if len(batch):
                yield _parquet_grid(table, names, pd.RangeIndex(start + 1, start + len(batch) + 1))
            start += len(batch)
        if not start:
            yield _parquet_grid(schema.empty_table(), names, pd.RangeIndex(0))


def _parquet_grid(table: pa.Table, names: list[str], rows: pd.Index) -> Grid:
    def cells(place: int) -> pd.Series:
        return from_arrow(table.select([names[place]])).iloc[:, 0]

    unread = {place for place, name in enumerate(names) if name not in table.column_names}
    return Grid("Parquet", names, rows, cells, set(), stored=lambda place: table[names[place]], unread=unread)
