"""Parquet and Feather files, read as the Arrow tables that they hold."""

import base64
from dataclasses import replace

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from selreport.data.frames import frame_grid, from_arrow, unordered_dictionaries
from selreport.data.grid import Grid, check_size
from selreport.errors import listing


def read_arrow(raw: bytes, format: str) -> Grid:
    import pyarrow.dataset

    kind = pyarrow.dataset.ParquetFileFormat() if format == "Parquet" else pyarrow.dataset.IpcFileFormat()
    fragment = kind.make_fragment(pa.py_buffer(raw))
    # These formats pack a billion equal values into a few bytes; their metadata tell the true size.
    check_size(fragment.count_rows(), len(fragment.physical_schema))
    table, restored = fragment.to_table(), []
    # Parquet returns only categories of text as such, but the schema that was written tells of the others.
    if format == "Parquet" and (written := (fragment.metadata.metadata or {}).get(b"ARROW:schema")):
        for place, field in enumerate(pa.ipc.read_schema(pa.py_buffer(base64.b64decode(written)))):
            if pa.types.is_dictionary(field.type) and not pa.types.is_dictionary(table[place].type):
                table = table.set_column(place, field.name, _sorted_categories(table[place]))
                restored.append(field.name)
    grid = frame_grid(from_arrow(table), format, pd.RangeIndex(1, len(table) + 1))
    names = [*map(repr, dict.fromkeys([*restored, *unordered_dictionaries(table)]))]
    note = f"The file does not fix the order of the levels of {listing(names)}, so they were sorted."
    return replace(grid, notes=[note] if names else [])


def _sorted_categories(column: pa.ChunkedArray) -> pa.DictionaryArray:
    levels = pc.unique(column).drop_null().sort()
    return pa.DictionaryArray.from_arrays(pc.index_in(column, levels).combine_chunks(), levels)
