"""What the monitoring report's templates see, and the decisions behind its sentences."""

from typing import Any

from markupsafe import Markup

from selreport.record.metrics import Measure
from selreport.record.monitoring import Accuracy, Cohort, MonitoringRecord, Signal
from selreport.record.results import Record
from selreport.report.context import report_context
from selreport.report.environment import render_template
from selreport.report.metrics import shown_measure

MOST_REASONS, MOST_MEASURES = 5, 9  # on page one
MOST_INPUTS = 30
_LEADING = ("observed_expected", "bias", "auc", "concordance", "accuracy", "calibration_slope")
_OF_CLASS = ("observed_expected", "auc")
_RAISED = ("fails", "review")


def write_reasons(record: MonitoringRecord, defense: Record) -> list[str]:
    html = render_template("monitoring/verdict.html", None, monitoring_context(record, defense))
    return [text for part in html.split("</p>") if (text := Markup(part).striptags())]


def monitoring_context(record: MonitoringRecord, defense: Record) -> dict[str, Any]:
    """The defense's own context, with this run as `watch`."""
    watch = record.model_dump(mode="json", exclude={"defense"})
    accuracy, whole = (
        record.whole.accuracy,
        [one for one in record.signals if not (one.period or one.segment)],
    )
    promised = defense.metrics.held_out.measures if defense.metrics else {}
    promised = promised | {
        one.metric: Measure(estimate=one.promised, low=None, high=None)
        for one in whole
        if one.topic == "ranking" and one.metric and one.metric not in promised
    }
    statuses = {one.metric: one.status for one in whole if one.metric}
    lines = [
        {
            "key": key.partition("(")[0],
            "class": key.partition("(")[2][:-1],
            "found": shown_measure(key.partition("(")[0], measure),
            "promised": shown_measure(key.partition("(")[0], promised.get(key)),
            "status": statuses.get(key),
        }
        for key, measure in (accuracy.measures.items() if accuracy else ())
    ]
    judged = sorted((line for line in lines if line["status"]), key=lambda line: line["status"] == "holds")
    columns = _columns(accuracy, defense)
    inputs = [one for one in watch["drift"] if not one["is_score"]]
    indexed = [one for one in watch["drift"] if one["psi"] is not None]
    ranked = sorted(inputs, key=lambda one: (one["status"] == "holds", -(one["psi"] or 0)))
    return report_context(defense) | {
        "watch": watch,
        "defended": {"run_id": defense.run_id, "verdict": defense.verdict},
        "run_id": record.run_id,
        "verdict": record.verdict,
        "alarms": _grouped([one for one in record.signals if one.status in _RAISED]),
        "doubts": _grouped([one for one in record.signals if one.status == "inconclusive"]),
        "most_reasons": MOST_REASONS,
        "lines": lines,
        "judged": judged[:MOST_MEASURES],
        "loss_status": statuses.get("loss"),
        "columns": [key.partition("(")[::2] for key in columns],
        "period_lines": [_line(one, columns) for one in record.periods],
        "segment_lines": {
            name: [_line(one, columns) for one in own] for name, own in record.segments.items()
        },
        "scores": [one for one in watch["drift"] if one["is_score"]],
        "inputs": ranked[:MOST_INPUTS],
        "input_count": len(inputs),
        "furthest": max(indexed, key=lambda one: one["psi"] / one["limit"], default=None),
        "figure_of": lambda key, value: shown_measure(
            key.partition("(")[0], Measure(estimate=value, low=None, high=None)
        )["value"],
    }


def level_key(record: MonitoringRecord, defense: Record) -> str | None:
    """The measure that says whether outcomes add up to predictions; for classes, the leading one's."""
    return next(iter(_columns(record.whole.accuracy, defense)), None)


def _columns(accuracy: Accuracy | None, defense: Record) -> list[str]:
    """The few measures that a period or a segment is shown by."""
    measures = accuracy.measures if accuracy else {}
    keys = [*(f"{key}({defense.response.event})" for key in _OF_CLASS), *_LEADING]
    if defense.follow_up:
        keys.remove("auc")
    return [key for key in keys if key in measures][:2]


def _line(batch: Cohort, columns: list[str]) -> dict[str, Any]:
    measures = batch.accuracy.measures if batch.accuracy else {}
    cells = [shown_measure(key.partition("(")[0], measures.get(key)) for key in columns]
    return batch.model_dump(mode="json") | {"cells": cells}


def _grouped(signals: list[Signal]) -> list[dict[str, Any]]:
    """One finding for each thing that is wrong: the gravest case of it, and where else it shows."""
    groups: dict[tuple[str, str | None], list[Signal]] = {}
    for one in signals:
        groups.setdefault((one.topic, one.name), []).append(one)
    found = []
    for first, *rest in groups.values():
        periods = [one.period for one in rest if one.period]
        also = {"periods": periods, "segments": sum(bool(one.segment) for one in rest)}
        found.append(
            first.model_dump(mode="json")
            | also
            | {"overall": any(not (one.period or one.segment) for one in rest)}
        )
    order = ("level", "ranking", "error", "slope")
    return sorted(found, key=lambda one: (one["status"] != "fails", one["topic"] not in order))
