"""Tables in memory: pandas frames, anything that converts through Arrow, and dicts of columns."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import pyarrow as pa

from selreport.arrays import Floats
from selreport.data.grid import Grid
from selreport.data.words import alphabetical_order
from selreport.errors import DataError

_WIDE = 64  # columns from which one look at the whole frame is quicker than one at each column
# From pandas 3, copy-on-write keeps a view apart from the user's later edits. Before, only a copy does.
MUST_COPY = pd.__version__.startswith("2.")


def read_memory(data: object) -> Grid:
    try:
        if isinstance(data, pd.DataFrame):
            frame = data.copy(deep=MUST_COPY)
        elif isinstance(data, Mapping) or (isinstance(data, np.ndarray) and data.dtype.names):
            frame = pd.DataFrame(data, copy=MUST_COPY)
        elif hasattr(data, "__arrow_c_stream__") and not isinstance(data, pd.Series):
            frame = from_arrow(pa.table(data))
        else:
            advice = "Call its collect() first." if hasattr(data, "collect") else "Put it in a DataFrame."
            raise DataError(
                "The data must be a file's path, a pandas, polars or Arrow table, or a dict of columns, "
                f"not an object of type {type(data).__name__}. {advice}"
            )
        rows = frame.index
        if rows.dtype.kind == "u" and (rows >= 2**63 - 1).any():  # pandas cannot count on from such labels
            rows = rows.astype(object)
        return frame_grid(frame, "DataFrame", rows)
    except (ValueError, TypeError, ArithmeticError, pa.ArrowException) as error:
        raise DataError(f"The data do not form a table of equally long, plain columns: {error}.") from None


def from_arrow(table: pa.Table) -> pd.DataFrame:
    for place, field in enumerate(table.schema):
        # Polars numbers its categories without a sign, which pyarrow before 23 cannot hand to pandas.
        if pa.types.is_dictionary(kind := field.type) and pa.types.is_unsigned_integer(kind.index_type):
            signed = pa.dictionary(pa.int32(), kind.value_type, kind.ordered)
            table = table.set_column(place, field.name, table[place].cast(signed))
    # Integers with gaps would become floats, and long identifiers would lose digits.
    frame = table.to_pandas(
        types_mapper=lambda kind: pd.ArrowDtype(kind) if pa.types.is_integer(kind) else None,
        date_as_object=False,
    )
    names = set(unordered_dictionaries(table))
    for place, name in enumerate(frame.columns):
        if str(name) in names and isinstance(column := frame.iloc[:, place].array, pd.Categorical):
            frame.isetitem(place, column.reorder_categories(_sorted(column.categories)))
    return frame


def unordered_dictionaries(table: pa.Table) -> list[str]:
    """The dictionaries whose levels may be listed as they happened to appear: unordered, and not known to
    come from pandas or R."""
    if b"r" in (table.schema.metadata or {}):
        return []
    described = (table.schema.pandas_metadata or {}).get("columns", [])
    arranged = {str(column["name"]) for column in described if column["pandas_type"] == "categorical"}
    dictionaries = (field for field in table.schema if pa.types.is_dictionary(field.type))
    return [field.name for field in dictionaries if not field.type.ordered and field.name not in arranged]


def _sorted(levels: pd.Index) -> pd.Index:
    if levels.inferred_type != "string":
        return levels.sort_values()
    return levels[alphabetical_order(pa.array(levels.tolist(), pa.large_string()))]


def frame_grid(frame: pd.DataFrame, format: str, rows: pd.Index) -> Grid:
    width = frame.shape[1]
    names = [str(label) for label in frame.columns.tolist()]
    levels = [
        place for place, name in enumerate(frame.index.names) if name is not None and str(name) not in names
    ]

    def cells(place: int) -> pd.Series:
        if place < width:
            return frame.iloc[:, place]
        return pd.Series(frame.index.get_level_values(levels[place - width]))

    suspects = np.flatnonzero(frame.iloc[:1].isna().to_numpy(bool).all(axis=0))
    empty = suspects[frame.iloc[:, suspects].isna().to_numpy(bool).all(axis=0)]
    return Grid(
        format,
        names + [str(frame.index.names[level]) for level in levels],
        rows,
        cells,
        empty=set(empty.tolist()),
        index_levels=len(levels),
        floats=_floats(frame) if width >= _WIDE else {},
    )


def _floats(frame: pd.DataFrame) -> dict[int, Floats]:
    """The plain numeric columns, as views of one array for each dtype."""
    places: dict[object, list[int]] = {}
    for place, dtype in enumerate(frame.dtypes.tolist()):
        places.setdefault(dtype, []).append(place)
    floats: dict[int, Floats] = {}
    for dtype, group in places.items():
        if isinstance(dtype, np.dtype) and dtype.kind in "iuf" and len(group) >= _WIDE:
            adjacent = group[-1] - group[0] + 1 == len(group)
            block = frame.iloc[:, slice(group[0], group[-1] + 1) if adjacent else group]
            floats.update(zip(group, block.to_numpy(np.float64).T, strict=True))
    return floats
