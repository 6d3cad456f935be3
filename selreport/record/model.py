"""The defended model: its coefficients, and all that is needed to predict with it."""

from typing import Literal

from pydantic import Field

from selreport.record.base import Part
from selreport.record.blueprint import Blueprint
from selreport.record.filling import Filling
from selreport.record.mixed import RandomEffects
from selreport.study.options import FamilyName, LinkName

Errors = Literal["classical", "robust", "cluster-robust", "HAC", "none"]
Ratio = Literal["odds ratio", "rate ratio", "ratio of means", "hazard ratio"]
NoIndependentFit = Literal["no such model", "too large", "no convergence"]


class Coefficient(Part):
    term: str  # a design column: "Student[T.Yes]"
    estimate: float | None  # None for an aliased column
    std_error: float | None  # None after a penalty, and for a weight of evidence
    low: float | None  # of the 95% interval
    high: float | None
    p_value: float | None
    column_sd: float  # 0 for the intercept; puts effects on one scale
    readable: bool  # False for the intercept and for spline or polynomial columns, which mean little alone
    predicts_with: float | None = None  # in place of an estimate that is pooled over imputations
    predictor: str | None = None  # the linear predictor that it belongs to, if the model has several

    @property
    def in_equation(self) -> float:
        return (self.estimate or 0.0) if self.predicts_with is None else self.predicts_with


class BackTransform(Part):
    """The model is fitted to slope * function(y + shift) + constant, and predicts the mean of y."""

    function: Literal["identity", "log", "sqrt"]
    slope: float
    shift: float
    constant: float
    correction: float  # log: the smearing factor; sqrt: the mean squared residual; identity: 0
    in_known_groups: float | None = None  # the correction where a mixed model knows the group's effect


class Alias(Part):
    """In the rows fitted, this column was a weighted sum of others. Other rows cannot be predicted."""

    term: str
    equals: dict[str, float]
    size: float  # its largest absolute value


class LinearPredictor(Part):
    """One of a model's several. Its family makes the prediction from all of them, in their order."""

    name: str  # a class, a cut-point, "count", "zero", "hazard" or "baseline"
    side: Literal["first", "second"] | None  # the right side whose columns it weighs; None for a constant
    weights: list[float]  # 0 for a column that has no estimate
    offset: bool


class SecondSide(Part):
    """The columns of the terms after a bar, or one for each stratum."""

    blueprint: Blueprint
    columns: list[str]
    aliases: list[Alias]


class ChosenModel(Part):
    formula: str
    origin: Literal["formula", "search", "penalty"]
    family: FamilyName
    link: LinkName
    theta: float | None
    dispersion: float | None
    errors: Errors  # after a search they take no account of the searching
    ratio: Ratio | None  # what exp(coefficient) is
    coefficients: list[Coefficient]  # one for each design column; a joint model has them as R lists them
    reference_levels: dict[str, str]
    back_transform: BackTransform | None
    statsmodels_gap: float | None  # the largest relative difference from statsmodels' fitted values
    no_independent_fit: NoIndependentFit | None = (
        None  # why statsmodels gave none; earlier records do not say
    )
    separated: int = 0  # rows whose outcome is predicted perfectly; if any, the estimates are Firth's
    weighed: tuple[str, ...] = ()  # the variables that enter through weights of evidence
    aliases: list[Alias]
    blueprint: Blueprint
    built_columns: list[str] | None  # those that the blueprint makes, if a penalty left it fewer than all
    filling: Filling | None = None  # with `impute`
    predictors: list[LinearPredictor] = Field([])  # none for a GLM, whose coefficients are its one predictor
    second: SecondSide | None = None
    classes: list[str] = Field([])  # in the order in which it gives their probabilities
    random: list[RandomEffects] = Field([])
    unbounded: list[str] = Field([])  # the predictors that have no finite maximum, and got a weak prior
    lacks: list[Literal["extra zeros", "overdispersion"]] = Field(
        []
    )  # its family allows them; the fit has none
