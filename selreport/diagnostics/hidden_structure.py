"""Signs that rows are not as independent as the folds assume: copies, repeated IDs and dates."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from selreport.arrays import Floats, Ints, thinned
from selreport.data import Column
from selreport.diagnostics.case import Case
from selreport.diagnostics.finding import SIGNIFICANT
from selreport.errors import DataError
from selreport.fitting.sample import row_keys
from selreport.numbers import counted, fixed, percent
from selreport.resampling.units import stream

MOST_COLUMNS = 100  # of the table, searched for identifiers and dates
DUPLICATES = 0.02, 0.1  # caution and fail
FEWEST_GROUPS = 10
CLUSTERING = 0.1
_ID_NAME = re.compile(
    r"(^|[\W_])id$|^id[\W_]|(?-i:[a-z](Id|ID))$"
    r"|(subject|patient|participant|respondent|customer)[\W_]?(id|no|nr|number|code)?$",
    re.I,
)


class Leak(NamedTuple):
    grave: bool
    message: str
    remedy: str
    effect: tuple[str, float]


def copied_rows(case: Case) -> Iterator[Leak]:
    """Rows that agree on everything, far more often than columns this coarse would by chance."""
    contest = case.contest
    rows = np.unique(contest.sample.origins, return_index=True)[1]  # a frequency repeats rows on purpose
    columns = [column[rows] for column in list(contest.sample.columns.values())[:MOST_COLUMNS]]
    units = case.units.of[rows]
    if _copies(columns, units) < max(3, DUPLICATES[0] * len(rows)):
        return
    others = (labels.codes[contest.sample.origins[rows]] for _, labels in _other_columns(case))
    columns += [codes.astype(float) for codes in others if len(np.unique(codes)) < len(rows)]
    rng = stream(0, "duplicates")
    copies, chance = (
        _copies(columns, units),
        _copies([column[rng.permutation(len(rows))] for column in columns], units),
    )
    if copies >= max(3, DUPLICATES[0] * len(rows), 10 * chance):
        share = copies / len(rows)
        message = (
            f"{counted(copies, 'row')} ({percent(share)}) repeat another row exactly, so a model can be "
            "tested on rows that it was trained on."
        )
        remedy = "Remove the copies, or keep them together with 'group'."
        yield Leak(share >= DUPLICATES[1], message, remedy, ("share of copied rows", share))


def _copies(columns: list[Column], units: Ints) -> int:
    """Rows equal to a row of another unit."""
    keys = row_keys(columns, len(units))
    return len(pd.unique(keys * (units.max() + 1) + units)) - int(keys.max() + 1)


def _unused(case: Case) -> list[str]:
    contest = case.contest
    taken = {*contest.sample.columns, *contest.options.roles.values(), *contest.options.coordinates}
    return [name for name in contest.field.table.names if name not in taken][:MOST_COLUMNS]


def _other_columns(case: Case) -> Iterator[tuple[str, pd.Categorical]]:
    for name in _unused(case):
        if name.casefold() != "fold":
            try:
                yield name, case.contest.field.table.labels(name)
            except DataError:  # only the columns that the study uses may cause a refusal
                continue


def undeclared_columns(case: Case) -> Iterator[Leak]:
    contest, table = case.contest, case.contest.field.table
    dated = [name for name, column in contest.sample.columns.items() if column.dtype.kind == "M"]
    # Under `y ~ .` a numbered ID becomes a predictor, which does nothing to keep its rows together.
    numbered = [
        name
        for name, column in contest.sample.columns.items()
        if column.dtype.kind == "f" and _ID_NAME.search(name)
    ]
    factors = {name for term in case.fit.design.terms if term.categorical for name in term.variables}
    for name in [*_unused(case), *(name for name in numbered if name not in factors)]:
        try:
            column = table.columns([name])[name][contest.sample.origins]
        except DataError:
            continue
        if column.dtype.kind == "M":
            dated.append(name)
        elif contest.options.group is None and name not in contest.options.segments:
            yield from _repeated_id(case, name, column)
    if dated and contest.options.time is None:
        message = f"The table has a date column, {dated[0]}, yet the folds mix past and future."
        yield Leak(
            False,
            message,
            f"If the model will predict later rows, set time = {dated[0]!r}.",
            ("date columns", len(dated)),
        )


def _repeated_id(case: Case, name: str, column: Column) -> Iterator[Leak]:
    """A column with many repeated values that is named like an ID, or whose rows share their errors."""
    values, named = np.asarray(getattr(column, "codes", column)), bool(_ID_NAME.search(name))
    text = isinstance(column, pd.Categorical)
    if not text and (values[thinned(len(values), 100)] % 1 > 0).any():
        return
    known = ~pd.isna(column) & case.contest.splits.scored
    groups, distinct = pd.factorize(values[known])
    rows, levels = len(groups), len(distinct)
    distinct_rows = len(np.unique(case.contest.sample.origins[known]))
    # Whole numbers such as ages repeat too, but an ID's rows stand together.
    together = np.count_nonzero(np.diff(groups)) < levels
    if not (FEWEST_GROUPS <= levels <= distinct_rows / 1.5 and (named or text or together)):
        return
    correlation, p = _intraclass((case.contest.target.y - case.held_out)[known], groups)
    clustered = correlation >= CLUSTERING and p < SIGNIFICANT / 10
    if named or clustered:
        shared = (
            f", and rows that share one have similar errors (correlation {fixed(correlation, 2)})"
            if clustered
            else ""
        )
        message = (
            f"The column {name} repeats {counted(levels, 'value')} over {counted(rows, 'row')}{shared}, yet "
            "the folds treat rows as independent."
        )
        remedy = f"If it identifies a subject, site or period, set group = {name!r}."
        yield Leak(False, message, remedy, ("intraclass correlation", correlation))


def _intraclass(errors: Floats, groups: Ints) -> tuple[float, float]:
    """One-way analysis of variance of the errors' ranks, which no outlier can sway."""
    from scipy.special import fdtrc

    ranks = errors.argsort().argsort() - (len(errors) - 1) / 2
    sizes = np.bincount(groups)
    between = np.sum(np.bincount(groups, ranks) ** 2 / sizes)
    df = len(sizes) - 1, len(errors) - len(sizes)
    ratio = between / df[0] / ((ranks @ ranks - between) / df[1])
    return float((ratio - 1) / (ratio - 1 + sizes.mean())), float(fdtrc(*df, ratio))
