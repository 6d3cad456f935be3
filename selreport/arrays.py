"""The array types that every layer passes around."""

import math

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Mask = NDArray[np.bool_]
Bits = NDArray[np.uint8]  # masks packed eight to a byte, to travel to workers


def finite(value: float | None) -> float | None:
    """A number as the record holds it: None where it is undefined."""
    return float(value) if value is not None and math.isfinite(value) else None


def thinned(count: int, most: int) -> Ints:
    """At most this many evenly spaced places, the first and the last among them."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.intp)
