"""The cells of the table that describes the data."""

from typing import Any

import numpy as np

from selreport.numbers import UNDEFINED, fixed


def described_cell(variable: dict[str, Any], cell: list[float]) -> str:
    """`31.2 (4.5)`, `12 [8, 20]` or `74 (39.2%)`."""
    if not cell:
        return UNDEFINED
    if variable["summary"] == "shares":
        return f"{fixed(cell[0], 0)} ({fixed(cell[1])}%)"
    if variable["summary"] == "date":
        texts = [str(np.datetime64(int(days), "D")) for days in cell]
    else:
        texts = [fixed(value, variable["decimals"]) for value in cell]
    overall = variable["lines"][0]["cells"][0]
    if 1500 <= overall[0] <= 2200:  # it may be a year
        texts = [text.replace(",", "") for text in texts]
    return ("{} ({})" if variable["summary"] == "mean" else "{} [{}; {}]").format(*texts)
