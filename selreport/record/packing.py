"""Whole numbers as compact text, for arrays too long to be listed."""

import base64
import zlib

import numpy as np

from selreport.arrays import Floats


def pack(numbers: Floats) -> str:
    """Rounded to 64-bit integers, with the sign as the lowest bit; then zlib and base64."""
    whole = numbers.round().astype(np.int64)
    folded = (2 * np.abs(whole) + (whole < 0)).astype("<i8")
    # All the first bytes, then all the second: the high ones are mostly zero, and shrink to nothing.
    return base64.b64encode(zlib.compress(folded.view(np.uint8).reshape(-1, 8).T.tobytes())).decode()


def unpack(text: str, count: int) -> Floats:
    """Raises ValueError unless the text holds this many numbers."""
    try:
        content = zlib.decompressobj().decompress(base64.b64decode(text), 8 * count + 1)
    except zlib.error as error:
        raise ValueError("its packed numbers cannot be read") from error
    folded = np.frombuffer(content, np.uint8).reshape(8, count).T.copy().view("<i8").ravel()
    return np.where(folded % 2, -1.0, 1.0) * (folded // 2)
