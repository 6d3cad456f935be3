"""The record of a monitoring run: a frozen model on new rows."""

from typing import Any, Literal

from pydantic import Field

from selreport.record.base import Part
from selreport.record.metrics import Cell, Measure
from selreport.record.provenance import Digest, Locations, Moment
from selreport.record.source import Source

Standing = Literal["holds", "review", "fails"]
SignalStatus = Literal["holds", "review", "fails", "inconclusive"]  # the last is large, but could be chance
Every = Literal["day", "week", "month", "quarter", "year"]
Topic = Literal[
    "level", "error", "ranking", "slope", "score", "input", "left out", "unusable", "gaps", "new", "outside"
]
Lack = Literal["reference", "metrics", "group", "sampling_weights", "frequency", "few groups"]


class Signal(Part):
    """One comparison with the defense."""

    topic: Topic
    status: SignalStatus
    found: float
    promised: float
    limit: float | None = None  # of a PSI
    p_value: float | None = None  # by itself, before allowing for the number of tests
    metric: str | None = None  # the measure's key; "loss" for the study's own
    name: str | None = None  # the input, or the class
    period: str | None = None
    segment: tuple[str, str] | None = None  # the column and its level


class Drift(Part):
    """An input or a score in the new rows. What the defense's record does not allow is None."""

    name: str
    is_score: bool
    psi: float | None
    limit: float | None
    shares: list[float]  # in the bins of the defense's `reference`
    gaps: int = 0
    outside: int | None = None  # rows beyond the range that the model was fitted on
    new_rows: int | None = None  # rows with a level that it never saw
    new_levels: list[str] = Field([])  # the commonest of those
    status: SignalStatus


class Accuracy(Part):
    """Of the rows that have both a prediction and an outcome."""

    rows: int
    events: float | None  # of a yes-or-no outcome, trials or a survival time
    observed: float  # the mean; of classes, the leading one's share
    predicted: float  # for a survival model, the events expected in the time followed, for each row
    loss: Measure | None
    measures: dict[str, Measure]
    grades: list[Cell] = Field([])


class Cohort(Part):
    """All the rows, or those of one period or segment."""

    name: str
    rows: int  # that have a prediction
    accuracy: Accuracy | None
    score_psi: float | None = None
    score_limit: float | None = None
    status: SignalStatus


class MonitoringResults(Part):
    verdict: Standing
    signals: list[Signal]  # the gravest first; of those that hold, only the whole batch's
    tests: int  # all that were made
    rows: int  # in the table; with `frequency`, the total count
    left_out: dict[str, int]  # rows without a prediction, by reason; the rarer reasons share the key ""
    pending: int  # predicted rows whose outcome is missing
    unusable: int  # predicted rows whose outcome is nothing that the model could have been fitted to
    absent: list[str]  # the outcome's columns that the table lacks
    only_events: bool  # every known outcome is an event while others are missing, so none was judged
    short_follow_up: int  # rows censored before the horizon
    undated: int  # predicted rows that have no period
    groups: int | None
    unseen_groups: int | None  # of a mixed model: predicted rows in a group whose effects it lacks
    lacks: list[Lack]
    whole: Cohort
    periods: list[Cohort]
    segments: dict[str, list[Cohort]]
    drift: list[Drift]


class LogPlace(Part):
    log: str
    entry: int = Field(ge=1)
    previous: Digest | None
    defense_entry: int | None  # the defense's own line, if this log holds it
    earlier: list[str]  # the verdicts of this model's earlier monitoring runs


class MonitoringProvenance(Part):
    created: Moment
    clock_fixed: bool
    user: str | None
    versions: dict[str, str]
    method: int
    values_sha256: Digest  # of every column of the new table
    templates_sha256: Digest
    history: LogPlace | None
    record_sha256: Digest
    locations: Locations = Field(default_factory=Locations)


class MonitoringRecord(MonitoringResults):
    kind: Literal["monitoring"] = "monitoring"
    format_version: Literal[2] = 2
    run_id: str
    source: Source
    period: str | None
    every: Every | None
    author: str | None
    provenance: MonitoringProvenance
    defense: dict[str, Any]  # its record as it was written, so that a rerun needs only the new rows
    _as_written: dict[str, Any] | None = None
