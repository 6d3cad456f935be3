"""What the cross-examination found."""

from typing import Literal

from pydantic import Field

from selreport.record.base import Part
from selreport.record.selection import Status, Versus
from selreport.record.setting import Row
from selreport.study import Options
from selreport.study.options import CheckCode

Verdict = Literal["defensible", "conditional", "not defensible"]
Shortfall = Literal["no signal", "too few rows", "poor predictions"]
# A failure of one of these, unless accepted, makes a model not defensible.
FATAL: tuple[CheckCode, ...] = ("few-rows", "baseline", "test-set", "challenger", "nonlinearity")
FATAL_TO_ESTIMATE: tuple[CheckCode, ...] = ("estimate-interval", "estimate-form")


def fatal_checks(options: Options) -> tuple[CheckCode, ...]:
    return FATAL if options.exposure is None else FATAL_TO_ESTIMATE


class Check(Part):
    code: CheckCode
    status: Status
    p_value: float | None = None  # already multiplied by the number of tests inside the check
    effect: float | None = None
    effect_name: str | None = None  # "residual SD ratio"
    message: str  # one sentence with its number; for "not assessed", why
    remedy: str | None = (
        None  # given for a caution or a failure, and for a decisive check that could not be run
    )
    accepted: str | None = None  # the analyst's reason for accepting the finding
    follows: CheckCode | None = None  # another finding that is the likely cause of this one


class Interval(Part):
    """An estimate with its 95% interval."""

    estimate: float
    low: float
    high: float


class ExpectedError(Interval):
    """The loss expected on similar new data, corrected for having picked the winner."""

    method: Literal["bootstrap", "in-fold", "nested"]  # bias-corrected CV; the criterion rerun in each fold
    rough: bool  # too little data for the interval to hold its stated coverage, or the bias below
    censoring_bias: bool = False  # censoring follows a predictor, which the weights allow for only in part


class Benchmark(Part):
    """A yardstick scored on the same folds: the no-predictor baseline, or the flexible challenger."""

    formula: str
    cv_mean: float
    gap: float  # its error minus the defended model's
    gap_se: float
    versus_selected: Versus


class SealedTest(Part):
    rows: int
    drawn: Literal["at random", "by group", "from the latest period", "from a separate table"]
    loss: Interval
    baseline: float
    auc: float | None
    versus_expected: Versus
    observed: float | None = None  # the mean outcome
    predicted: float | None = None  # the mean prediction
    slope: float | None = None  # of calibration
    new_levels: dict[str, list[str]] = Field({})  # by factor, the first levels that the fitted rows lack
    new_level_rows: int = 0


class LearningPoint(Part):
    rows: int  # trained on
    train_loss: float
    test_loss: float
    test_se: float | None  # the precision of a test set made of the remaining rows


class VariancePoint(Part):
    name: str
    variance: float
    remainder: float  # bias² + noise, which cannot be separated


class Performance(Part):
    expected: ExpectedError
    optimism: float  # the expected error minus the training error
    baseline: Benchmark
    improvement: float  # the share of the baseline's loss that the expected error removes
    shortfall: Shortfall | None = None  # why no gain over the baseline was shown
    challenger: Benchmark | None
    test: SealedTest | None
    absolute_errors: dict[Literal["median", "p90", "p99"], float] | None  # out of fold; None if binary
    learning_curve: list[LearningPoint]
    doubling_gain: float | None  # the share of error that twice the rows would be expected to remove
    variance: list[VariancePoint]
    variance_loss_name: str  # the loss that `variance` is measured in


class CoefficientSpread(Part):
    term: str
    estimate: float
    fold_low: float
    fold_high: float
    fold_sd: float
    sign_flips: float  # share of folds
    advice: Literal["keep", "shrink", "drop"]


class Perturbation(Part):
    removed: float  # share of the data
    runs: int
    same: float  # share of runs with the same pick as on all the data
    different: float  # share whose pick also predicts materially differently


class Overturn(Part):
    """Rows whose removal changes the rule's pick, confirmed by refitting. A smaller set may exist."""

    rows: list[Row]
    winner: str
    outliers: bool


class Stability(Part):
    coefficients: list[CoefficientSpread]
    subsamples: int  # of 63% of the units; 0 where there is no choice to rerun
    subsample_shares: dict[str, float]  # candidates that the rule ever picked, with the same terms
    other_term_shares: dict[str, float] = Field({})  # sizes of a search that it picked with other terms
    seeds: int  # fresh draws of the folds; 0 where the folds are not random or do not decide
    seed_shares: dict[str, float]
    perturbations: list[Perturbation]
    overturn: Overturn | None


class Variable(Part):
    """An input that the defended model needs, and the range over which it was seen."""

    name: str
    low: float | None
    high: float | None
    usual: tuple[float, float] | None  # the 1st and 99th percentiles
    levels: list[str]  # of a categorical variable, the commonest first; at most 12
    level_count: int
    cost: float | None
    gaps: int = 0  # rows that lack it, and that the model handles


class Segment(Part):
    column: str | None  # None for a range of the predicted outcome
    level: str  # a level, or a range such as "12.1 to 40.0"
    rows: int
    loss: float
    ratio: float  # its error over the error that the model itself leads one to expect there
    bias: float  # the mean of observed minus predicted
    weak: bool
    of_class: str | None = None  # the class whose probability `ratio` and `bias` are about


class BatchLimits(Part):
    """Only records of 0.1.0 hold these. `monitor` sets its limits by each batch."""

    batch: int  # rows in each monitored batch
    loss_limit: float  # an unchanged process exceeds it in about 1 batch of 100
    bias_limit: float  # likewise for the absolute mean of observed minus predicted


class Limits(Part):
    variables: list[Variable]  # at most 60
    variable_count: int
    # Of the variables after those: the least and the greatest, a date's in days from 1970; None for levels.
    other_ranges: dict[str, tuple[float, float] | None] = Field({})
    cost: float | None
    per_parameter: float
    counted: Literal["rows", "events", "groups"]  # what `per_parameter` counts; events are the rarer class
    thin: bool  # fewer than ten for each parameter
    predicted_range: tuple[float, float]
    segments: list[Segment]  # the worst first
    monitoring: BatchLimits | None = None
    collect_next: Literal["rows", "events", "groups", "segment", "predictors"]
