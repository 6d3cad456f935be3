"""Writing a table a batch at a time, as CSV or Parquet."""

from collections.abc import Iterable
from contextlib import suppress
from itertools import chain
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from selreport.errors import OutputError

# A spreadsheet runs a cell that begins so, even inside quotes. A signed amount or a lone dash runs nothing.
_FORMULA = r"^(?:[\t\r\n]|[\s\pZ]*[-=+@＝＋－＠])"
_HARMLESS = r"^ *[-+](?:[$€£¥₹]?[.,]?\d[\d.,]*(?:[eE][-+]?\d+)? ?[%$€£¥₹]?)? *$"


def write_csv(tables: Iterable[pa.Table], sink: BinaryIO) -> None:
    for number, table in enumerate(tables):
        names = _inert(pa.chunked_array([table.column_names])).to_pylist()
        columns = [_for_csv(*named) for named in zip(table.column_names, table.columns, strict=True)]
        options = pyarrow.csv.WriteOptions(include_header=number == 0, batch_size=16_384)
        pyarrow.csv.write_csv(pa.table(columns, names), sink, options)
    sink.flush()


def write_parquet(tables: Iterable[pa.Table], sink: BinaryIO) -> None:
    import pyarrow.parquet

    first = next(tables := iter(tables))
    repeating = [one.name for one in first.schema if one.name != "row" and not pa.types.is_floating(one.type)]
    with pyarrow.parquet.ParquetWriter(sink, first.schema, use_dictionary=repeating) as writer:
        for table in chain([first], tables):
            writer.write_table(table)


def _for_csv(name: str, column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_floating(kind := column.type):
        with suppress(pa.ArrowException):  # a sheet holds a long ID as a float, which would get an exponent
            return column.cast(pa.int64())
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        return column
    try:
        return _inert(column.cast(pa.large_string()))
    except pa.ArrowException:
        raise OutputError(
            f"Column {name!r} holds values of type {kind}, which CSV cannot. Write a .parquet file."
        ) from None


def _inert(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """With an apostrophe before each cell that a spreadsheet would take for a formula."""
    if not pc.any(risky := pc.match_substring_regex(text, _FORMULA)).as_py():
        return text
    risky = pc.and_not(risky, pc.match_substring_regex(text, _HARMLESS))
    return pc.if_else(risky, pc.utf8_replace_slice(text, 0, 0, "'"), text)
