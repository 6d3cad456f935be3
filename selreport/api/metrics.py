"""The metrics and the test predictions as data frames."""

import pandas as pd

from selreport.errors import SelreportError
from selreport.record.metrics import Measure, Metrics, MetricScores
from selreport.record.results import Record
from selreport.validation.summary import Summary

_NO_TEST = "No test set was sealed. Run the study with 'test_size' or 'test_data'."
_NUMBERS = ["estimate", "low", "high"]


def scores(record: Record, *, test: bool) -> MetricScores:
    metrics = _metrics(record)
    if (found := metrics.test if test else metrics.held_out) is None:
        raise SelreportError(_NO_TEST)
    return found


def overall(measures: dict[str, Measure]) -> pd.DataFrame:
    rows = [_numbers(measure) for measure in measures.values()]
    return pd.DataFrame(rows, pd.Index(list(measures), name="metric"), _NUMBERS, dtype=float)


def by_segment(record: Record) -> pd.DataFrame:
    metrics, rows = _metrics(record), []
    for scored, found in (("out of fold", metrics.held_out), ("test", metrics.test)):
        for column, segments in found.segments.items() if found else ():
            rows += [
                [scored, column, one.level, one.rows, name, *_numbers(measure), *_numbers(one.gaps.get(name))]
                for one in segments
                for name, measure in one.measures.items()
            ]
    numbers = [*_NUMBERS, "gap", "gap_low", "gap_high"]
    frame = pd.DataFrame(rows, columns=["scored", "column", "level", "rows", "metric", *numbers])
    return frame.astype(dict.fromkeys(numbers, float))


def sealed_predictions(summary: Summary) -> pd.DataFrame:
    if summary.sealed is None or summary.tested is None:
        raise SelreportError(_NO_TEST)
    rows = summary.sealed.sample.rows.to_flat_index()
    return pd.DataFrame({"row": rows, **summary.tested})


def _metrics(record: Record) -> Metrics:
    if record.metrics is None:
        raise SelreportError("The release that wrote this record kept no metrics. Run the study again.")
    return record.metrics


def _numbers(measure: Measure | None) -> list[float | None]:
    return [getattr(measure, name, None) for name in _NUMBERS]
