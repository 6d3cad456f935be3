"""What was asked, of which data, and how the rows were split."""

from typing import Annotated, Literal

from pydantic import Field

from selreport.record.base import Part
from selreport.record.source import Source
from selreport.study import AnyBenchmark, Candidate, Entrant, Options
from selreport.study.options import LossName

Row = int | str  # a frame's index label, or a file's data row counted from 1
ResponseKind = Literal["continuous", "binary", "proportion", "count", "classes", "survival"]


class Study(Part):
    candidates: dict[str, Annotated[Candidate, Field(discriminator="kind")]]
    options: Options
    benchmarks: dict[str, Annotated[AnyBenchmark, Field(discriminator="kind")]] = Field({})

    @property
    def entrants(self) -> dict[str, Entrant]:
        return {**self.candidates, **self.benchmarks}


class Exclusion(Part):
    reason: str  # completes "rows were left out because ...": "Ozone is missing"
    rows: list[Row]  # a row is listed under its first reason only


class Data(Part):
    source: Source
    test_source: Source | None  # the table given as `test_data`
    rows: int  # analysed, after exclusions and without the test set; with `frequency`, the total count
    excluded: list[Exclusion]
    heavy_exclusions: bool  # more than a tenth of the table was left out
    missing: dict[str, int]  # by column, for the columns used that have gaps
    notes: list[str]


class EstimatedPower(Part):
    """The Tweedie power of a study that gave none, which all its Tweedie candidates share."""

    estimate: float
    low: float | None  # of the 95% interval; None if the likelihood has no smooth peak there
    high: float | None
    candidate: str  # whose terms it was estimated with


class ResponseSummary(Part):
    """The quantity that every candidate is scored on."""

    name: str  # a column, or an expression when all candidates share it: "log(price)"
    kind: ResponseKind
    event: str | None  # of a binary response: the value whose probability is modelled
    mean: float
    sd: float
    loss: LossName
    loss_name: str  # "mean squared error", "Poisson deviance"
    classes: dict[str, float] = Field(
        {}
    )  # each one's share, in their order; `event` is the one reported first
    ordered: bool = False  # those classes run from low to high
    horizon: float | None = None  # of a survival study, whose `mean` is Kaplan and Meier's risk by then
    power: EstimatedPower | None = None


class Validation(Part):
    scheme: Literal["k-fold", "leave-one-out", "holdout", "own-folds", "rolling-origin"]
    folds: int
    repeats: int
    stratified: bool
    rows_scored: int  # fewer than all under holdout and rolling origin
    unit: Literal["row", "group", "time block"]  # what standard errors and subsamples treat as independent
    units: int
    effective_rows: float | None  # independent rows that hold as much information; None when unit is "row"
    period: tuple[str, str] | None  # the first and last time
    approximations: list[str]  # sentences naming each shortcut taken at this size
