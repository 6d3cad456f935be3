"""The points behind the figures: binned or thinned, and no finer than a reader can see them."""

from pydantic import Field

from selreport.record.base import Part
from selreport.record.setting import Row


class Points(Part):
    x: list[float]
    y: list[float]


class Band(Points):
    """Points with a 95% interval."""

    low: list[float]
    high: list[float]


class Influence(Part):
    leverage: list[float]
    cooks: list[float]
    named: list[Row]  # the rows behind the first few points, which have the largest Cook's distances


class LinkCurve(Band):
    """How the linear predictor changes with one variable that enters nonlinearly, the others held typical."""

    variable: str


class Charts(Part):
    fold_losses: dict[str, list[float]]  # shortlisted candidates, by fold; none if folds are single rows
    residual_name: str  # "standardised residual", "quantile residual"
    residuals: Points | None  # against the fitted value; None for a binary response
    residual_means: Band  # in bins of the fitted value
    residual_spread: Points | None  # their SD in the same bins
    quantiles: Points | None  # normal against observed
    errors: Points | None  # a histogram of out-of-fold errors: bin centres and shares
    calibration: Band | None = None  # only in records of 0.1.0; later ones have the metrics' grades
    roc: Points | None
    influence: Influence | None
    effects: list[LinkCurve] = Field([])  # only in records of 0.1.0
