"""The array types and helpers that every layer uses."""

import math
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]  # always float64; numpy's linear algebra is typed this loosely
Ints = NDArray[np.intp]
Mask = NDArray[np.bool_]


def finite(value: float | None) -> float | None:
    """A number as the record holds it: None where it is undefined."""
    return float(value) if value is not None and math.isfinite(value) else None


def true_counts(masks: Mask) -> Ints:
    """By row. Summing along an axis is slow for long rows, and a loop is slow for many."""
    return (
        masks.sum(axis=1) if masks.shape[1] < 2_000 else np.array(list(map(np.count_nonzero, masks)), np.intp)
    )


def sums_by(classes: Ints, values: Floats) -> Floats:
    return np.bincount(classes, values).astype(float, copy=False)


def thinned(count: int, most: int) -> Ints:
    """At most this many evenly spaced places, the first and the last among them."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.intp)


def stream(seed: int, purpose: str) -> np.random.Generator:
    """Each purpose has its own stream, so that adding a draw in one place changes no other."""
    return np.random.default_rng([seed, zlib.crc32(purpose.encode())])
