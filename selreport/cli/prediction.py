"""The command that predicts a file."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from selreport.cli.flags import given, remark, with_flags
from selreport.study import ReadingOptions


class IntervalKind(StrEnum):
    PREDICTION = "prediction"
    CONFIDENCE = "confidence"


@with_flags(ReadingOptions)
def predict(
    report: Annotated[Path, typer.Argument(help="A report's folder, its results.json or its PDF.")],
    data: Annotated[Path, typer.Argument(metavar="NEW_DATA", help="The rows to predict.")],
    out: Annotated[
        Path | None,
        typer.Option("--out", "-o", help="A .csv or .parquet file; CSV to standard output unless set."),
    ] = None,
    interval: Annotated[
        IntervalKind | None, typer.Option(help="Add 95% intervals: for each row's outcome, or for its mean.")
    ] = None,
    keep: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="A column to copy, such as an ID. Repeat the flag for each."),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace that file.")] = False,
    **flags: Any,
) -> None:
    """Predict new rows with a report's model. A row that cannot be predicted gets a reason."""
    from selreport.api.batch_prediction import predict_file
    from selreport.api.loading import load, with_options

    record = with_options(load(report).record, **given(flags))
    for line in predict_file(record, data, out, interval and interval.value, keep or [], force):
        remark(line)
