"""Ways to cut the held-out rows into segments."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from selreport.arrays import Ints, Mask
from selreport.core import Copies, FittedModel, Sample
from selreport.data import Column, Table, clock
from selreport.errors import DataError
from selreport.numbers import span
from selreport.study import Options
from selreport.validation import HeldOut

FEWEST_ROWS = 10
MOST_VALUES = 12  # of a number, up to which each is a segment
MOST_LEVELS = 200


# The column (None for the prediction), its levels, and each row's code.
Division = tuple[str | None, list[str], Ints]


def divisions(
    model: FittedModel, held_out: HeldOut, options: Options, table: Table, sample: Sample
) -> Iterator[Division]:
    """Of the held-out rows: by prediction, by each declared column and by the model's variables."""
    if model.step.variables:
        # Held-out predictions move against their own row's outcome. The fitted values of a penalty, or of
        # weights of evidence, move with it.
        fitted = held_out.mean if model.penalised or model.formula.weighed else model.step.fitted
        rounded = fitted[held_out.scored].astype(np.float32).astype(float)  # so that equal values tie
        yield None, *cut_column(rounded, sample.copies.take(held_out.scored))
    yield from by_columns(model, options, table, sample, held_out.scored)


def by_columns(
    model: FittedModel,
    options: Options,
    table: Table,
    sample: Sample,
    rows: Ints | Mask | slice = slice(None),
) -> Iterator[Division]:
    observed = sample.observed
    for name in dict.fromkeys([*options.segments, *sorted(model.step.variables)]):
        column = observed.get(name)
        if column is None and (found := table.find(name)):  # a test table need not have a declared one
            column = segment_column(table, found)[sample.origins]
        if column is not None:
            yield name, *cut_column(column[rows], sample.copies.take(rows))


def segment_column(table: Table, name: str) -> Column:
    try:
        return table.columns([name])[name]
    except DataError:
        return table.labels(name)


def by_period(held_out: HeldOut, options: Options, sample: Sample) -> Iterator[Division]:
    """The tenths of the held-out times, if there are times."""
    if times := sample.times:
        values = times.values[held_out.scored]
        starts = np.unique(np.quantile(values, np.arange(10) / 10, method="lower"))
        codes = np.searchsorted(starts, values, side="right") - 1
        ends = (values[codes == code].max() for code in range(len(starts)))
        names = [" to ".join(dict.fromkeys(map(times.show, pair))) for pair in zip(starts, ends, strict=True)]
        yield options.time, names, codes


def cut_column(column: Column, copies: Copies) -> tuple[list[str], Ints]:
    """Levels, or fifths; a missing value is a segment of its own."""
    missing = pd.isna(column)
    copies = copies.take(~missing)
    if isinstance(column, pd.Categorical):
        codes, names = column.codes.astype(np.intp), [str(level) for level in column.categories]
        if len(names) > MOST_LEVELS:
            rare = np.argsort(-copies.tally(codes[~missing], len(names)))[MOST_LEVELS:]
            codes[np.isin(codes, rare)] = len(names)
    else:
        column = clock(np.asanyarray(column))
        present, copies = copies.in_order(column[~missing])
        starts = np.unique(present[copies.spaced(2_000)])
        if len(starts) > MOST_VALUES:
            starts = np.unique(present[copies.rows_of(np.arange(5) * copies.total // 5)])
        codes = (np.searchsorted(starts, column, side="right") - 1).clip(0)
        ends = np.append(present[np.searchsorted(present, starts[1:]) - 1], present[-1:])
        names = [_show(low, high) for low, high in zip(starts, ends, strict=True)]
    return [*names, "any rarer level", "missing"], np.where(missing, len(names) + 1, codes)


def _show(low: np.floating | np.datetime64, high: np.floating | np.datetime64) -> str:
    if isinstance(low, np.datetime64) or isinstance(high, np.datetime64):
        return " to ".join(dict.fromkeys(str(end.astype("datetime64[D]")) for end in (low, high)))
    return span(float(low), float(high))
