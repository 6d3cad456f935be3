"""What identifies the data of one study."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from selreport.audit.hashes import column_digest, json_digest, table_digest
from selreport.data import Column
from selreport.fitting.sample import Sample
from selreport.resampling.sealed import Sealed
from selreport.selection.contest import Field
from selreport.study import Options

SHORT = 16  # hex digits: enough to point at a column, while the table's digest does the proving


@dataclass(frozen=True)
class Fingerprint:
    table: str
    columns: dict[str, str]
    first_row: int | None
    test: str | None
    # Other candidates use other columns and rows, so the log knows data again by the response alone.
    outcomes: str
    test_outcomes: str | None


def take_fingerprint(field: Field, complete: Sample, sealed: Sealed | None) -> Fingerprint:
    """`complete` holds the rows that no gap excluded, before any were sealed."""
    table, options = field.table, field.options
    columns = _digests(complete, options)
    asides = [name for name in (*options.segments, *options.coordinates) if name not in complete.columns]
    columns |= {
        name: column_digest(column[complete.origins]) for name, column in table.columns(asides).items()
    }
    responses = next(iter(field.formulas.values())).response.variables
    outcomes = json_digest(sorted(map(column_digest, table.columns(responses).values())))
    test_outcomes = sealed and json_digest(
        sorted(column_digest(sealed.sample.columns[name]) for name in responses)
    )
    return Fingerprint(
        table=table_digest(columns),
        columns={name: digest[:SHORT] for name, digest in sorted(columns.items())},
        first_row=_first_row(table.rows),
        test=sealed and table_digest(_digests(sealed.sample, options)),
        outcomes=outcomes,
        test_outcomes=test_outcomes,
    )


def _digests(sample: Sample, options: Options) -> dict[str, str]:
    steering: dict[str, Column | None] = {
        "weights": sample.weights,
        "group": sample.groups,
        "fold_column": sample.folds,
        "time": sample.times.values if sample.times else None,
    }
    # A frequency needs no entry: it has repeated the rows.
    roles = {f"{options.roles[key]} ({key})": one for key, one in steering.items() if one is not None}
    return {name: column_digest(column) for name, column in (sample.columns | roles).items()}


def _first_row(rows: pd.Index) -> int | None:
    counting = pd.api.types.is_integer_dtype(rows) and not rows.hasnans and (np.diff(rows) == 1).all()
    return int(rows[0]) if counting else None
