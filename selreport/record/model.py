"""The defended model: its coefficients, and all that is needed to predict with it."""

from typing import Literal

from selreport.record.base import Part
from selreport.record.blueprint import Blueprint
from selreport.record.filling import Filling
from selreport.study.options import FamilyName, LinkName

Errors = Literal["classical", "robust", "cluster-robust", "HAC", "none"]
Ratio = Literal["odds ratio", "rate ratio", "ratio of means"]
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


class Alias(Part):
    """In the rows fitted, this column was a weighted sum of others. Other rows cannot be predicted."""

    term: str
    equals: dict[str, float]
    size: float  # its largest absolute value


class ChosenModel(Part):
    formula: str
    origin: Literal["formula", "search", "penalty"]
    family: FamilyName
    link: LinkName
    theta: float | None
    dispersion: float | None
    errors: Errors  # after a search they take no account of the searching
    ratio: Ratio | None  # what exp(coefficient) is
    coefficients: list[Coefficient]  # one for each design column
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
