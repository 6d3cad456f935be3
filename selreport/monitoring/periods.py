"""New rows divided into periods."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from selreport.arrays import Ints
from selreport.data import Table, clock
from selreport.errors import DataError, StudyError
from selreport.findings.segments import segment_column
from selreport.record.monitoring import Every

MOST_PERIODS = 120


class Periods(NamedTuple):
    column: str
    names: list[str]
    codes: Ints  # -1 for a row without one
    in_order: bool  # of time, so that the last is the latest
    every: Every | None = None


def read_periods(table: Table, name: str, every: Every | None) -> Periods:
    """Dates go by month unless told otherwise. In any other column each value is a period."""
    column = segment_column(table, name := table.require(name, "Option 'period'"))
    if column.dtype.kind == "M":
        every = every or "month"
        days = pd.PeriodIndex(pd.DatetimeIndex(clock(np.asanyarray(column))), freq=every[0].upper())
        codes, found = pd.factorize(days, sort=True)
        _require_few(len(found), name)
        names = [str(one).partition("/")[0] for one in found]  # a week goes by its Monday
        return Periods(name, names, codes, True, every)
    if every:
        raise StudyError(f"'every' divides dates, and {name!r} holds none. Drop it: each value is a period.")
    try:
        times = table.times(name)
    except DataError:
        labels = table.labels(name).remove_unused_categories()
        _require_few(len(labels.categories), name)
        return Periods(name, [str(one) for one in labels.categories], labels.codes.astype(np.intp), False)
    codes, moments = pd.factorize(times.values, sort=True)
    _require_few(len(moments), name)
    return Periods(name, [times.show(one) for one in moments], codes, True)


def _require_few(count: int, name: str) -> None:
    if count > MOST_PERIODS:
        raise DataError(
            f"{name!r} makes {count:,} periods, and the limit is {MOST_PERIODS}. Use a coarser column or, "
            "for dates, a longer 'every'."
        )
