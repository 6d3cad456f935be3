"""What a pandas column of any dtype means. Text is handed on to be read as a file's would be."""

from collections.abc import Callable
from datetime import datetime
from decimal import Decimal
from numbers import Integral, Real

import numpy as np
import pandas as pd
import pyarrow as pa

from selreport.data import dates, numbers
from selreport.data.dates import Times
from selreport.data.frames import from_arrow
from selreport.data.grid import RawColumn
from selreport.data.text import Column, booleans
from selreport.errors import DataError


def to_raw_column(name: str, series: pd.Series, mark: Callable[[], str]) -> RawColumn:
    """Text as Arrow strings; anything else as a Series of numbers, booleans, times or categories."""
    dtype = series.dtype
    if isinstance(dtype, pd.SparseDtype):
        return to_raw_column(name, series.sparse.to_dense(), mark)
    if isinstance(dtype, pd.ArrowDtype) and dtype.kind not in "biuf":
        return to_raw_column(name, from_arrow(pa.table({name: pa.array(series.array)}))[name], mark)
    if isinstance(dtype, pd.CategoricalDtype | pd.PeriodDtype) or dtype.kind in "biufMm":
        return series
    if isinstance(dtype, pd.IntervalDtype):
        return series.astype("category")
    try:
        return _from_objects(name, series, mark)
    except (ValueError, ArithmeticError) as error:  # a lone surrogate, a signalling NaN, 10**400
        raise DataError(f"Column {name!r} holds a value that cannot be read: {error}. Correct it.") from None


def _from_objects(name: str, series: pd.Series, mark: Callable[[], str]) -> RawColumn:
    if isinstance(series.dtype, pd.StringDtype):
        return _strings(series.array)
    values = series.to_numpy(object, copy=True)
    values[pd.isna(values)] = None
    kind = pd.api.types.infer_dtype(values)
    if kind in ("string", "empty"):
        return _strings(values)
    if kind == "boolean":
        return pd.Series(values, dtype="boolean")
    if kind in ("floating", "mixed-integer-float"):
        return pd.Series(values.astype(np.float64))
    # Times with a zone go on as text, where each can have its own offset.
    if kind in ("date", "datetime", "datetime64") and not any(getattr(one, "tzinfo", None) for one in values):
        return pd.Series(values, dtype="datetime64[us]")
    if kind in ("period", "timedelta"):
        return pd.Series(pd.array(values) if kind == "period" else pd.to_timedelta(values))
    for value in values:
        if isinstance(value, list | tuple | dict | set | np.ndarray | complex):
            raise DataError(
                f"Column {name!r} holds values of type {type(value).__name__}. "
                "Give it one real number, word or date in each row."
            )
    decimal = mark()
    return _strings([None if value is None else spell(value, decimal) for value in values])


def _strings(values: object) -> pa.ChunkedArray:
    text = pa.array(values, pa.large_string(), from_pandas=True)
    return text if isinstance(text, pa.ChunkedArray) else pa.chunked_array([text])


def spell(value: object, mark: str = ".") -> str:
    """Any single value as text that reads back as the same value."""
    if isinstance(value, str):
        return value
    if isinstance(value, float):
        return numbers.spell(value, mark)
    if isinstance(value, bool | np.bool_ | Integral):
        return str(value)
    if isinstance(value, Decimal) and value.is_finite() and value == value.to_integral_value():
        return str(value.to_integral_value())
    if isinstance(value, Real | Decimal):
        return numbers.spell(float(value), mark)
    return value.decode() if isinstance(value, bytes) else str(value)


def values(name: str, series: pd.Series) -> Column:
    dtype = series.dtype
    if isinstance(dtype, pd.PeriodDtype):
        return dates.from_stamps(series.dt.to_timestamp())
    if isinstance(dtype, pd.CategoricalDtype):
        if dtype.categories.inferred_type != "boolean":
            return labels(series)
        series = series.astype("boolean")
    if series.dtype.kind == "b":
        return booleans(np.where(series.isna(), -1, series.to_numpy(bool, na_value=False)))
    if dtype.kind == "M":
        return dates.from_stamps(series)
    if dtype.kind == "m":
        raise DataError(
            f"Column {name!r} holds durations, which have no unit as numbers. "
            "Convert it first, for instance by dividing it by pandas.Timedelta(days=1)."
        )
    if isinstance(dtype, np.dtype):
        return series.to_numpy().astype(np.float64, copy=False)
    return series.to_numpy(np.float64, na_value=np.nan)


def labels(series: pd.Series) -> pd.Categorical:
    if isinstance(series.dtype, pd.CategoricalDtype):
        used = series.array.remove_unused_categories()
        codes, levels = used.codes, used.categories
    else:
        codes, levels = pd.factorize(series.astype(np.float64) if series.dtype == "f2" else series, sort=True)
    # Levels such as 1 and "1" have one name, so they become one level.
    places, names = pd.factorize(pd.Index([_label(level) for level in levels], dtype="str"))
    ordered = getattr(series.dtype, "ordered", False)
    return pd.Categorical.from_codes(np.append(places, -1)[codes], names, ordered)


def _label(level: object) -> str:
    if isinstance(level, float | np.floating):
        return numbers.level_name(float(str(level)))  # through text, so that a 32-bit 0.1 stays 0.1
    return str(level).removesuffix(" 00:00:00") if isinstance(level, datetime) else str(level)


def times(series: pd.Series) -> Times:
    dtype = series.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        codes, levels = series.array.codes, dtype.categories
        return Times(np.where(codes < 0, np.nan, codes), lambda value: _label(levels[int(value)]))
    if isinstance(dtype, pd.PeriodDtype):
        ordinals = np.where(series.isna(), np.nan, series.array.asi8)
        return Times(ordinals, lambda value: str(pd.Period(ordinal=int(value), freq=dtype.freq)))
    if dtype.kind == "m":
        return Times(series.dt.total_seconds().to_numpy(), lambda value: str(pd.Timedelta(seconds=value)))
    if dtype.kind == "M":
        return dates.date_times(dates.from_stamps(series))
    return dates.number_times(series.to_numpy(np.float64, na_value=np.nan))
