"""How the benchmarks predict, beside the defended model."""

from typing import Literal

from selreport.record.base import Part
from selreport.record.findings import Interval
from selreport.record.selection import Versus


class PairedError(Part):
    """A benchmark and the defended model on the same rows."""

    rows: int
    loss: float
    model_loss: float
    gap_se: float  # of the difference between the two, paired
    ratio: Interval  # its error over the model's, as errors are shown: for squared error, of the roots
    versus_selected: Versus  # by whether that interval holds 1
    auc: float | None
    model_auc: float | None
    observed: float  # the mean outcome
    predicted: float  # its mean prediction


class BenchmarkResult(Part):
    name: str
    kind: Literal["boosting", "estimator", "scores"]
    formula: str  # of scores, their column
    n: int  # the study's rows, less those held out that have no score
    held_out: PairedError
    test: PairedError | None
    cv_sd: float | None
    brier: float | None
    extra: list[str]  # variables that it has and the defended model lacks
    lacks: list[str]  # variables and offsets that the defended model has and it lacks
    notes: list[str]
