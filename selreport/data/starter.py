"""A first look at a table, and a first study file for it."""

import re
import textwrap
import unicodedata
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from selreport.data.grid import quoted
from selreport.data.table import Table
from selreport.data.text import Column
from selreport.data.zones import clock
from selreport.errors import DataError, listing
from selreport.numbers import counted
from selreport.study.file import backticked
from selreport.study.reading import ReadingOptions

ColumnKind = Literal["number", "category", "boolean", "date", "identifier", "constant", "unreadable"]

_IDENTIFIER = re.compile(r"(?i:(^|[\W_])(id|uuid|key)$|^id[\W_]|^(index|row|row_?names?|obs)$)|[a-z]I[dD]$")
_TIME = re.compile(r"(?i)time|days|weeks|months|years|duration|follow|surv|tenure|^t$")
_STATUS = re.compile(r"(?i)status|event|died|death|dead|relapse|churn")
_MOST_LEVELS = 50
_MOST_SEARCHED = 30  # columns; beyond, a lasso does the choosing

_ORDER = (
    "The response has classes. If they have an order that the table does not declare, add a candidate like "
    'ordered(RESPONSE, levels = c("low", "mid", "high")) ~ x.'
)


@dataclass(frozen=True)
class ColumnSummary:
    name: str
    kind: ColumnKind
    missing: int
    example: str  # the range or the first levels; empty if unreadable
    problem: str | None = None  # why it is unreadable, and the way out
    width: int = 1  # the coefficients that it would take


def describe(table: Table) -> list[ColumnSummary]:
    summaries = []
    for name in table.names:
        try:
            summaries.append(_summarise(name, table.columns([name])[name]))
        except DataError as error:
            summaries.append(ColumnSummary(name, "unreadable", 0, "", str(error)))
    return summaries


def _summarise(name: str, column: Column) -> ColumnSummary:
    present = column[~pd.isna(column)]
    missing, distinct = len(column) - len(present), len(pd.unique(present))
    kind: ColumnKind
    width = 1
    if not distinct:
        return ColumnSummary(name, "constant", missing, "")
    if isinstance(present, pd.Categorical):
        levels = present.remove_unused_categories().categories
        example, width = listing([quoted(str(level)) for level in levels[:3]]), distinct - 1
        example += f" of {counted(distinct, 'level')}" if distinct > 3 else ""
        kind = "boolean" if levels.dtype == bool else "category"
        if distinct > min(_MOST_LEVELS, max(2, len(present) // 3)):
            kind = "identifier"
    elif present.dtype.kind == "M":
        days = clock(present).astype("M8[D]")
        kind, example = "date", f"{days.min()} to {days.max()}"
    elif np.isinf(present).any():
        return ColumnSummary(name, "unreadable", missing, "", f"Column {name!r} has infinite values.")
    else:
        kind, example = "number", f"{present.min():.6g} to {present.max():.6g}"
        counts_rows = len(present) >= 10 and np.array_equal(present[1:], present[:-1] + 1)
        if counts_rows or (distinct > 2 and _IDENTIFIER.search(name) and not np.any(present % 1)):
            kind = "identifier"
    return ColumnSummary(name, "constant" if distinct == 1 else kind, missing, example, width=width)


def starter_study(table: Table, data_path: str, response: str | None) -> str:
    """The text of a study file. `data_path` is the data's path as seen from where that file will be."""
    pair = re.fullmatch(r"Surv\(\s*`?(.+?)`?\s*,\s*`?(.+?)`?\s*\)", response or "")
    outcomes = [
        table.require(name, "The response") for name in (pair.groups() if pair else [response]) if name
    ]
    response = _surv(*outcomes) if pair else "".join(outcomes)
    described = describe(table)
    summaries = [summary for summary in described if summary.name not in outcomes]
    # Classes have a set of coefficients for each but the first.
    sets = next((one.width for one in described if one.name == response and one.kind == "category"), 1)
    rows = len(table.rows)
    left_out = {summary.name: why for summary in summaries if (why := _why_left_out(summary, rows))}
    kept = [summary for summary in summaries if summary.name not in left_out]
    terms = " - ".join(["~ .", *map(backticked, left_out)])
    fits_whole = 2 * sets * sum(summary.width for summary in kept) <= rows
    choices = len(kept) - (not response)

    models = {"all": terms} if fits_whole or choices < 2 else {"ridge": f"ridge({terms})"}
    searched = fits_whole and len(kept) <= _MOST_SEARCHED
    if searched and choices >= 1:
        models["refined"] = f"refine({terms})"
    if pair:  # a Cox model takes no penalty
        models.pop("ridge", None)
    if choices >= 2:
        models |= {"stepwise": f"forward({terms})"} if searched or pair else {"lasso": f"lasso({terms})"}
    if sets > 1:  # penalties are not available for them
        models = {name: one for name, one in models.items() if name not in ("ridge", "lasso")}
        models |= {"stepwise": f"forward({terms})"} if choices >= 2 else {}
    group, time = (
        next((summary.name for summary in summaries if summary.kind == kind), "column")
        for kind in ("identifier", "date")
    )
    reading = table.reading.model_dump(include=set(ReadingOptions.model_fields), exclude_defaults=True)
    lines = [
        "# Run this study with: selreport defend study.toml --out defense/",
        "",
        f"data = {_toml(data_path)}  # relative to this file",
        *(f"{key} = {_toml(value)}" for key, value in reading.items()),
        "",
        "# The column to be modelled. It goes in front of every formula that begins with ~.",
        f"response = {_toml(response)}",
        *([] if pair else _offer_survival(table, described, response)),
        *_comment("The columns are " + listing([_toml(name) for name in table.names], 40) + "."),
        *(_comment(_ORDER) if sets > 1 else []),
        "",
        'goal = "prediction"  # or "explanation", which chooses by BIC',
        *(
            ["# horizon = 365  # the time by which risk is predicted; by default, about the median"]
            if pair
            else []
        ),
        '# title = "The report\'s title"',
        '# purpose = "What the model is for"',
        f"# group = {_toml(group)}  # rows that belong together stay together in every split",
        f"# time = {_toml(time)}  # train on the past only",
        "# test_size = 0.2  # seal a test set, scored once after the choice",
        *([f"folds = {max(2, rows // 4)}  # the table is small"] if rows < 20 else []),
        "",
        "# Options go above this line. Below it, each line is a candidate: add those that you believe in.",
        "# A dot stands for every column but the response. Put `backticks` around awkward names.",
        "[models]",
        *(line for name, why in left_out.items() for line in _comment(f"Left out {_toml(name)}: {why}")),
        *(f"{name} = {_toml(formula)}" for name, formula in models.items()),
    ]
    return "\n".join(lines) + "\n"


def _surv(time: str, status: str) -> str:
    return f"Surv({backticked(time)}, {backticked(status)})"


def _offer_survival(table: Table, summaries: list[ColumnSummary], response: str) -> list[str]:
    """A comment, if two columns look like a time and a status and no other is the response."""
    known = [one.name for one in summaries if one.kind in ("number", "boolean", "category")]
    named = table.columns([name for name in known if _TIME.search(name) or _STATUS.search(name)])
    values = {name: pd.Series(column).dropna().unique() for name, column in named.items()}
    status = next((name for name, own in values.items() if _STATUS.search(name) and len(own) == 2), None)
    times = (
        name for name, own in values.items() if own.dtype.kind == "f" and len(own) > 2 and own.min() >= 0
    )
    time = next((name for name in times if _TIME.search(name)), None)
    if not (time and status and response in ("", time, status)):
        return []
    return [
        *_comment(
            f"If {_toml(time)} is the time to an event or to censoring, write this instead, for a Cox model:"
        ),
        f"# response = {_toml(_surv(time, status))}",
    ]


def _why_left_out(summary: ColumnSummary, rows: int) -> str | None:
    reasons = {
        "identifier": "it looks like an identifier.",
        "date": "it holds dates.",
        "constant": "it never varies.",
        "unreadable": f"it cannot be read. {summary.problem}",
    }
    if summary.kind not in reasons and 2 * summary.missing > rows:
        return "most of its values are missing, and their rows would be lost."
    return reasons.get(summary.kind)


def _comment(text: str) -> list[str]:
    return textwrap.wrap(text, 110, initial_indent="# ", subsequent_indent="#   ", break_on_hyphens=False)


def _toml(value: str | int | tuple[str, ...]) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(map(_toml, value))}]"
    if not isinstance(value, str):
        return str(value)
    # A study file is normalised when it is read, which must not change a path.
    stable = unicodedata.is_normalized("NFC", value)
    escaped = re.sub(r'["\\]', r"\\\g<0>", value)
    letters = (c if c.isprintable() and (stable or c.isascii()) else f"\\U{ord(c):08X}" for c in escaped)
    return f'"{"".join(letters)}"'
