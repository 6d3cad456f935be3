"""The results record: all that a report shows, and all that a reviewer needs to replay the study."""

from typing import Any, Literal

from pydantic import Field

from selreport.record.base import Part
from selreport.record.benchmarks import BenchmarkResult
from selreport.record.charts import Charts
from selreport.record.description import Description
from selreport.record.effects import Effects, Exposure
from selreport.record.extra_zeros import ExtraZeros
from selreport.record.findings import Check, Limits, Performance, Stability, Verdict
from selreport.record.gaps import Gaps
from selreport.record.groups import GroupFindings
from selreport.record.intervals import Intervals
from selreport.record.metrics import Metrics
from selreport.record.model import ChosenModel
from selreport.record.provenance import Provenance
from selreport.record.reference import Reference
from selreport.record.repair import Repair
from selreport.record.selection import Choice, EvidenceRow, Path
from selreport.record.setting import Data, ResponseSummary, Study, Validation
from selreport.record.survival import FollowUp
from selreport.study.options import CheckCode


class Results(Part):
    """What follows from the study and the data alone."""

    selected: str
    verdict: Verdict
    grounds: list[CheckCode]  # the checks that decided the verdict, the gravest first
    study: Study
    data: Data
    response: ResponseSummary
    validation: Validation
    evidence: list[EvidenceRow]
    paths: list[Path]
    choice: Choice
    model: ChosenModel
    performance: Performance
    benchmarks: list[BenchmarkResult] = Field([])
    metrics: Metrics | None = None
    follow_up: FollowUp | None = None  # of a survival study
    checks: list[Check]  # each code at most once: failures, then cautions, the gravest first; then the rest
    repair: Repair | None = None  # sought only if the form was objected to
    statistics: dict[str, float | dict[str, float]]  # the classical statistics that apply
    stability: Stability
    limits: Limits
    charts: Charts
    effects: Effects | None = None  # records of 0.1.0 lack them
    exposure: Exposure | None = None
    extra_zeros: ExtraZeros | None = None
    intervals: Intervals | None = None  # earlier records have none
    description: Description | None = None
    gaps: Gaps | None = None  # those that `impute` filled
    groups: GroupFindings | None = None  # if a candidate has random effects
    reference: Reference | None = None  # what `monitor` holds new rows against


class Record(Results):
    format_version: Literal[2] = 2
    run_id: str
    provenance: Provenance
    paragraphs: list[str]  # the executive defense, as plain text
    # Of a record that was read: its JSON, which is saved again unchanged so that its hash still holds.
    _as_written: dict[str, Any] | None = None
