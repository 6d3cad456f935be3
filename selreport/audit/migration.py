"""Bringing a stored record of an earlier format up to today's."""

from copy import deepcopy
from typing import Any

from selreport.data.numbers import MARKS

FORMAT_VERSION = 2


def migrated(values: dict[str, Any]) -> dict[str, Any]:
    """Changes a copy, since the record's hash is of the values as they were written."""
    if values["format_version"] == 1:
        values = deepcopy(values) | {"format_version": 2}
        values["provenance"] |= {"method": 1, "own_templates_sha256": None}
        if influence := values["charts"]["influence"]:
            del influence["residual"]
        source = values["data"]["source"]  # new rows are read with the decimal mark that the table showed
        shown = source["reading"].get("Decimal mark", "")
        source["decimal_marks"] = [mark for mark, name in sorted(MARKS.items()) if name in shown]
    return values
