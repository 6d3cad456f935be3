"""What identifies the data of one study."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from selreport.arrays import Floats, Ints, thinned
from selreport.audit.hashes import column_digest, json_digest, table_digest
from selreport.core import Sample
from selreport.data import Column, Columns, Table
from selreport.errors import DataError
from selreport.study import Options
from selreport.validation.summary import Summary

SHORT = 16  # hex digits: enough to point at a column, while the table's digest does the proving


@dataclass(frozen=True)
class Fingerprint:
    table: str
    columns: dict[str, str]
    frame: str | None
    first_row: int | None
    test: str | None
    context: str  # what else the checks read: unused columns, rows left out, and what own functions return
    # How the log knows them again. Other candidates use other columns and rows, so `table` will not do.
    data_keys: list[str]  # the whole file or frame; the response in every row
    test_key: str | None


def take_fingerprint(summary: Summary) -> Fingerprint:
    _ = summary.data  # settled first, since reading more columns would add to its notes
    candidates, complete, sealed = summary.validator.candidates, summary.complete, summary.sealed
    table, options = candidates.table, candidates.options
    columns = _digests(complete := complete.by_table_row(), options)
    if summary.results.response.levels:  # only then can a column's being ordered change a result
        outcome = next(iter(candidates.formulas.values())).response.variables
        ordered = (name for name in outcome if getattr(complete.columns[name], "ordered", False))
        columns |= {name: json_digest([columns[name], "ordered"]) for name in ordered}
    compared = [name for run in summary.benchmark_runs for name in run.variables]
    asides = [
        *options.segments,
        *options.coordinates,
        *(table.require(name, "A benchmark") for name in compared),
    ]
    asides = [name for name in asides if name not in complete.columns]
    columns |= {name: column_digest(one[complete.origins]) for name, one in _read(table, asides).items()}

    file, whole = table.source.sha256, whole_digest(table)
    frame = whole if file is None else None
    responses = next(iter(candidates.formulas.values())).response.variables
    outcomes, test_key = _outcomes(table, responses), None
    if sealed and sealed.table:
        test_key = _outcomes(sealed.table, responses)
    elif sealed:
        test_key = json_digest(
            [outcomes, column_digest(sealed.sample.copies.times(sealed.sample.origins + 0.0))]
        )
    return Fingerprint(
        table=table_digest(columns),
        columns={name: digest[:SHORT] for name, digest in sorted(columns.items())},
        frame=frame,
        first_row=_first_row(table.rows),
        test=table_digest(_digests(sealed.sample.by_table_row(), options)) if sealed else None,
        context=json_digest([whole, _own_columns(summary) + _benchmark_inputs(summary)]),
        data_keys=[str(file or frame), outcomes],
        test_key=test_key,
    )


def _digests(sample: Sample, options: Options) -> dict[str, str]:
    steering: dict[str, Column | None] = {
        "weights": sample.weights,
        "sampling_weights": sample.sampling,
        "group": sample.groups,
        "fold_column": sample.folds,
        "time": sample.times.values if sample.times else None,
        "frequency": sample.counts,  # otherwise it has repeated the rows
    }
    roles = {f"{options.roles[key]} ({key})": one for key, one in steering.items() if one is not None}
    return {name: column_digest(column) for name, column in (sample.columns | roles).items()}


def whole_digest(table: Table) -> str:
    return table_digest({name: column_digest(one) for name, one in _read(table, table.names).items()})


def _own_columns(summary: Summary) -> list[str]:
    """A few rows of each design that calls the user's code, to digits that every machine agrees on."""
    designs = (learner.design for learner in summary.results.learners.values() if summary.options.functions)
    rows = thinned(len(summary.validator.sample), 50)
    matrices = (
        np.c_[one.matrix(rows), one.offset_or_zeros[rows]] for one in designs if one.blueprint.functions
    )
    return [f"{total:.6g}" for matrix in matrices for total in np.abs(matrix).T @ (1 + rows)]


def _benchmark_inputs(summary: Summary) -> list[str]:
    """The test table that benchmarks read, and a sum of any predictions that may rest on the user's code."""
    runs = (
        run for run in summary.benchmark_runs if run.spec.kind == "estimator" or summary.options.functions
    )
    sums = [f"{np.nansum(np.abs(run.predicted) * _places(run.predicted)):.6g}" for run in runs]
    tested = summary.benchmark_runs and summary.sealed and summary.sealed.table
    return [*sums, whole_digest(tested)] if tested else sums


def _places(predicted: Floats) -> Ints:
    return np.arange(predicted[0].size).reshape(predicted.shape[1:])


def _outcomes(table: Table, responses: Sequence[str]) -> str:
    return json_digest(sorted(map(column_digest, _read(table, responses).values())))


def _read(table: Table, names: Sequence[str]) -> Columns:
    """Only what a formula uses may cause a refusal: any other odd column is taken as labels, or left out."""
    try:
        return table.columns(names)
    except DataError:
        if len(names) > 1:
            half = len(names) // 2
            return _read(table, names[:half]) | _read(table, names[half:])
    try:
        return {names[0]: table.labels(names[0])}
    except DataError:
        return {}


def _first_row(rows: pd.Index) -> int | None:
    counting = pd.api.types.is_integer_dtype(rows) and not rows.hasnans and (np.diff(rows) == 1).all()
    return int(rows[0]) if counting else None
