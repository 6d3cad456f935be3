"""Functions that a Python caller passes in. Each is tested for giving a row a value from that row alone."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from selreport.arrays import Ints
from selreport.data import clock
from selreport.formula.values import (
    BadInput,
    Categories,
    Operation,
    Value,
    alphabetical,
    is_date,
    is_text,
    logical,
    missing,
    numbers,
    to_column,
)

COLUMN = object()  # stands for an argument that is an input, not a constant


def own_function(
    name: str, function: Callable[..., Any], arguments: Sequence[tuple[str | None, object]]
) -> Operation:
    """`arguments` holds each one's keyword, if any, with its constant or `COLUMN`."""
    plan = [(keyword, value is COLUMN, _plain(value)) for keyword, value in arguments]

    def call(inputs: list[pd.Series], rows: Ints) -> np.ndarray:
        waiting = (series.iloc[rows].reset_index(drop=True) for series in inputs)
        values = [(keyword, next(waiting) if varies else value) for keyword, varies, value in plan]
        try:
            positional = [value for keyword, value in values if keyword is None]
            result = np.asarray(function(*positional, **{key: value for key, value in values if key}))
        except Exception as error:
            raise BadInput(
                f"{name}() raised {type(error).__name__} on {len(rows):,} rows: {error}"
            ) from error
        if result.ndim not in (1, 2) or len(result) != len(rows) or not result.size:
            raise BadInput(f"{name}() must return a value for each row, but gave the shape {result.shape}.")
        return result

    def apply(*inputs: Value) -> Value:
        known = ~np.logical_or.reduce([missing(value) for value in inputs])
        rows = np.flatnonzero(known)
        if not len(rows):
            return np.full(len(known), np.nan)
        series = [_series(value) for value in inputs]
        result = call(series, rows)
        for probe in _probes(series, rows):
            if not _same(call(series, rows[probe]), result[probe]):
                raise BadInput(
                    f"{name}() gives a row another value when the other rows change, so held-out rows and "
                    "new rows would be treated differently. Use only the row itself, or center() or scale()."
                )
        return _value(name, result[np.maximum(np.cumsum(known) - 1, 0)], ~known)

    return Operation(apply)


def _plain(constant: object) -> object:
    if type(constant) is tuple:
        return [_plain(item) for item in constant]
    return int(constant) if isinstance(constant, float) and constant.is_integer() else constant


def _series(value: Value) -> pd.Series:
    if is_text(value):
        return pd.Series(to_column(value)).astype("str")
    if isinstance(value, Categories):
        return pd.Series(value.codes == 1)
    return pd.Series(clock(value) if is_date(value) else numbers(value))


def _probes(inputs: list[pd.Series], rows: Ints) -> list[Ints]:
    """Subsets on which to call the function again: a shuffled half, and each end and extreme alone."""
    half = np.random.default_rng(0).permutation(len(rows))[: (len(rows) + 1) // 2]
    lone = {0, len(rows) - 1}
    for series in inputs:
        lone |= {int(series.iloc[rows].argmin()), int(series.iloc[rows].argmax())}
    return [half, *(np.array([row]) for row in sorted(lone))]


def _same(first: np.ndarray, second: np.ndarray) -> bool:
    if first.shape != second.shape:
        return False
    if first.dtype.kind in "biuf" and second.dtype.kind in "biuf":
        return np.allclose(first, second, rtol=1e-9, atol=0, equal_nan=True)
    return pd.DataFrame(first, dtype=object).equals(pd.DataFrame(second, dtype=object))


def _value(name: str, result: np.ndarray, unknown: np.ndarray) -> Value:
    kind = pd.api.types.infer_dtype(result.ravel())
    unknown = unknown | pd.isna(result).reshape(len(result), -1).any(axis=1)
    if kind == "string" and result.ndim == 1:
        levels = alphabetical(result[~unknown].tolist())
        return Categories(np.where(unknown, -1, pd.Index(levels).get_indexer(result)), tuple(levels))
    if kind not in ("boolean", "integer", "floating", "mixed-integer-float"):
        raise BadInput(f"{name}() must return numbers, true/false values or text, not {kind} values.")
    floats = np.ascontiguousarray(np.where(unknown, np.nan, result.T), dtype=float)
    return logical(floats == 1, unknown) if kind == "boolean" and result.ndim == 1 else floats
