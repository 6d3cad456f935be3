"""What the model says: its effects on the outcome's scale, and the estimate that a study may be about."""

from typing import Literal

from pydantic import Field

from selreport.record.base import Part
from selreport.record.model import Ratio


class EffectSize(Part):
    """With its 95% interval, which a penalised model lacks."""

    estimate: float
    std_error: float | None
    low: float | None
    high: float | None


class Effect(Part):
    """The change in the predicted mean, averaged over the rows, as a variable goes from start to end."""

    variable: str
    start: str
    end: str
    numeric: bool  # these are two points in a quantity's range, and not two levels or its only two values
    change: EffectSize | None  # None if the rows do not determine it
    original: EffectSize | None  # in the outcome's own units, if every candidate models a log or root of it
    ratio: EffectSize | None  # its standard error is that of its log
    means: tuple[float, float] | None  # at the start and at the end, in the outcome's own units
    varies: bool  # with other variables, through an interaction
    # The class whose probability changes. Its ratio is an ordinal model's common odds ratio, or else that
    # of its odds against the first class.
    of_class: str | None = None


class Subgroup(Part):
    """An effect with a variable that it interacts with held at one value."""

    by: str
    at: str
    effect: Effect


class ClassCurve(Part):
    name: str
    y: list[float]
    low: list[float]
    high: list[float]


class Curve(Part):
    """The outcome's predicted mean, averaged over the rows, along one variable. Dates are given in years."""

    variable: str
    x: list[float]
    y: list[float]
    low: list[float]  # empty for a penalised model
    high: list[float]
    classes: list[ClassCurve] = Field([])  # those that move most; `y` is then that of the response's `event`


class TermTest(Part):
    """A Wald test of a term together with the interactions that contain it."""

    term: str
    variables: list[str]
    df: int
    p_value: float | None  # None if there are too few groups for so many columns
    with_interactions: bool


class Effects(Part):
    contrasts: list[Effect]  # in the order of the formula, and of each variable's levels
    ratio: Ratio | Literal["ratio of geometric means"] | None
    outcome: str  # of a transformed response, the column inside it
    of_log: bool
    importance: dict[str, float]  # the share by which shuffling a variable raises the loss; the largest first
    subgroups: list[Subgroup]
    curves: list[Curve]
    curves_left_out: int
    tests: list[TermTest]
    rows: int  # averaged over


class ExposureEstimate(Part):
    """One comparison of the exposure's values."""

    candidates: dict[str, Effect | None]  # None under one that lacks the exposure, or these values of it
    flexible: Effect | None  # under the challenger's curves and interactions
    shift: float | None  # about how far the estimate moves without the row or group that moves it most
    shifted_by: str | None


class Exposure(Part):
    variable: str
    adjusted: dict[str, list[str]]  # each candidate's other variables
    estimates: list[
        ExposureEstimate
    ]  # one for each level but the reference, or one for a quantity; each by class
