"""Ways to cut the held-out rows into segments."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from selreport.arrays import Ints, thinned
from selreport.data import Column, clock
from selreport.diagnostics.case import Case
from selreport.errors import DataError
from selreport.numbers import span

FEWEST_ROWS = 10
MOST_VALUES = 12  # of a number, up to which each is a segment
MOST_LEVELS = 200


def divisions(case: Case) -> Iterator[tuple[str | None, list[str], Ints]]:
    """By prediction, by each declared column and by the model's variables: column, levels and codes."""
    contest, sample, scored = case.contest, case.contest.sample, case.contest.splits.scored
    if case.variables:
        # Held-out predictions move against their own row's outcome, and a penalised fit's move with it.
        fitted = case.held_out if case.fit.origin == "penalty" else contest.step(case.index).fitted
        yield None, *_cut(fitted[scored].astype(np.float32).astype(float))  # so that equal values tie
    for name in dict.fromkeys([*contest.options.segments, *sorted(case.variables)]):
        column = sample.columns.get(name)
        if column is None:
            try:
                column = contest.field.table.columns([name])[name][sample.origins]
            except DataError:
                column = contest.field.table.labels(name)[sample.origins]
        yield name, *_cut(column[scored])


def _cut(column: Column) -> tuple[list[str], Ints]:
    """Levels, or fifths; a missing value is a segment of its own."""
    missing = pd.isna(column)
    if isinstance(column, pd.Categorical):
        codes, names = column.codes.astype(np.intp), [str(level) for level in column.categories]
        if len(names) > MOST_LEVELS:
            rare = np.argsort(-np.bincount(codes[~missing], minlength=len(names)))[MOST_LEVELS:]
            codes[np.isin(codes, rare)] = len(names)
    else:
        column = clock(np.asanyarray(column))
        present = np.sort(column[~missing])
        values = np.unique(present[thinned(len(present), 2_000)])
        starts = (
            values if len(values) <= MOST_VALUES else np.unique(present[np.arange(5) * len(present) // 5])
        )
        codes = (np.searchsorted(starts, column, side="right") - 1).clip(0)
        ends = np.append(present[np.searchsorted(present, starts[1:]) - 1], present[-1:])
        names = [_show(low, high) for low, high in zip(starts, ends, strict=True)]
    return [*names, "any rarer level", "missing"], np.where(missing, len(names) + 1, codes)


def _show(low: np.floating | np.datetime64, high: np.floating | np.datetime64) -> str:
    if isinstance(low, np.datetime64) or isinstance(high, np.datetime64):
        return " to ".join(dict.fromkeys(str(end.astype("datetime64[D]")) for end in (low, high)))
    return span(float(low), float(high))
