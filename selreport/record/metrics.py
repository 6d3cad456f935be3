"""How well the chosen model predicts, in the measures of the reader's trade."""

from typing import Literal

from pydantic import Field

from selreport.record.base import Part
from selreport.record.charts import Points

MetricsKind = Literal["probability", "amount", "continuous", "classes"]


class Measure(Part):
    """An estimate with its 95% interval, where the rows allow one."""

    estimate: float
    low: float | None
    high: float | None


class Cell(Part):
    """Mean outcome against mean prediction in some rows; per unit of exposure if there is an offset."""

    level: str
    rows: int
    observed: Measure
    expected: float
    ratio: Measure | None  # observed over expected; None for a continuous response


class SegmentMetrics(Part):
    level: str
    rows: int
    measures: dict[str, Measure]
    gaps: dict[str, Measure]  # its measures minus those of the column's first segment, which is the largest


class Confusion(Part):
    """Rows or trials; sampling weights are scaled to a mean of 1."""

    true_positive: float
    false_positive: float
    false_negative: float
    true_negative: float


class ClassScores(Part):
    """One class against the rest. Its measures are among the others, as in `auc(NAME)`."""

    name: str
    called: list[float]  # its line of the confusion matrix: its rows, by their likeliest class
    grades: list[Cell]


class MetricScores(Part):
    """Of one set of rows that the model was not fitted to."""

    rows: int
    units: int  # independent rows, groups or time blocks
    rough: bool  # too few units or events for the intervals to be sure of their coverage
    measures: dict[str, Measure]
    grades: list[Cell]  # from the lowest predictions to the highest
    factors: dict[str, list[Cell]]
    segments: dict[str, list[SegmentMetrics]]
    confusion: Confusion | None
    net_benefit: Points | None  # against the threshold
    classes: list[ClassScores] = Field([])


class Threshold(Part):
    value: float
    source: Literal["given", "costs", "event rate", "error rate"]


class Metrics(Part):
    kind: MetricsKind
    ranks: bool  # the model tells rows apart, so its ranking of them is measured
    threshold: Threshold | None
    original: str | None  # the column inside a transformed response, in whose units errors are also given
    logged: bool  # that transform is a log, and not a square root
    per_exposure: bool  # rows are ranked, and cells averaged, per unit of the offset's exposure
    held_out: MetricScores
    test: MetricScores | None
