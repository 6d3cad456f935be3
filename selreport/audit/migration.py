"""Bringing a stored record of an earlier format up to today's."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

from selreport.data.numbers import MARKS


def _to_format_2(values: dict[str, Any]) -> None:
    values["provenance"] |= {"method": 1, "own_templates_sha256": None}
    if influence := values["charts"]["influence"]:
        del influence["residual"]
    source = values["data"]["source"]  # new rows are read with the decimal mark that the table showed
    shown = source["reading"].get("Decimal mark", "")
    source["decimal_marks"] = [mark for mark, name in sorted(MARKS.items()) if name in shown]


_STEPS: list[Callable[[dict[str, Any]], None]] = [_to_format_2]
FORMAT_VERSION = 1 + len(_STEPS)


def migrated(values: dict[str, Any]) -> dict[str, Any]:
    """A copy, since the record's hash is of the values as they were written."""
    for version, step in enumerate(_STEPS, start=1):
        if values["format_version"] == version:
            values = deepcopy(values) | {"format_version": version + 1}
            step(values)
    return values
