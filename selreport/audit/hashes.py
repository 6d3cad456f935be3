"""Hashes of values rather than of their storage, so that no library's version can change them."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from selreport.arrays import Ints
from selreport.data import Column


def json_digest(value: Any) -> str:
    """Of compact, ASCII-only JSON, with keys in their given order."""
    return hashlib.sha256(json.dumps(value, separators=(",", ":")).encode()).hexdigest()


def record_digest(record: Mapping[str, Any]) -> str:
    """Of a record as JSON holds it, without the digest itself and the hints at where files are."""
    left_out = ("record_sha256", "locations")
    provenance = {key: value for key, value in record["provenance"].items() if key not in left_out}
    return json_digest({**record, "provenance": provenance})


def column_digest(column: Column) -> str:
    if isinstance(column, pd.Categorical):
        # The order of the levels counts, since it decides the reference level.
        used = np.bincount(column.codes.astype(np.intp) + 1, minlength=len(column.categories) + 1)[1:] > 0
        codes = np.append(np.cumsum(used) - 1, -1)[column.codes]
        levels = [str(level) for level in column.categories[used].tolist()]
        return _digest(json.dumps(levels), codes, "<i4")
    if column.dtype.kind == "M":
        return _digest("dates", column.astype("datetime64[us]").view(np.int64), "<i8")
    values = np.add(column, 0.0)  # a copy, in which -0 has become 0
    values[np.isnan(values)] = np.nan  # NaN has many bit patterns
    return _digest("numbers", values, "<f8")


def table_digest(columns: Mapping[str, str]) -> str:
    """Of the columns' digests, by name."""
    return json_digest(sorted(columns.items()))


def folds_digest(folds: Ints) -> str:
    return _digest(f"{len(folds)} repeats", folds, "<i4")


def _digest(heading: str, values: np.ndarray, layout: str) -> str:
    digest = hashlib.sha256(f"{heading}\n".encode())
    digest.update(np.ascontiguousarray(values, layout).data)
    return digest.hexdigest()
