"""The smallest repair of a model whose form was objected to."""

from typing import Literal

from pydantic import Field

from selreport.record.base import Part
from selreport.study.options import CheckCode, FamilyName, LinkName

ChangeKind = Literal["log", "square", "curve", "factor", "interaction", "variable", "intercept"]
NoRepair = Literal[
    "few rows",  # the objection rests on a handful of rows
    "no change",  # none is worth its price
    "not cleared",  # the objection outlasts every change that was tried
    "outliers",  # a few would decide between the model and the changes that clear the objection
    "no gain",  # the changes that would clear it predict no better, once the search is paid for
    "too large",
    "after the bar",  # where the objection lies, and the search makes no change
]


class RepairStep(Part):
    kind: ChangeKind | Literal["response", "family", "link"]
    text: str  # the term that it brings in; or the left side, the family or the link
    replaces: list[str]  # the terms that it takes out
    k: float
    cv_mean: float  # after this many changes, which every training fold chose for itself


class Repair(Part):
    """A formula that was tried and answers the objections; or, without one, the reason."""

    objections: list[CheckCode]
    formula: str | None = None
    reason: NoRepair | None = None
    tried: int = 0  # without a formula, the most changes that were
    passed_over: str | None = None  # a left side that would answer the objections, but predicts no better
    family: FamilyName | None = None  # with `link`, unless both are the defended model's
    link: LinkName | None = None
    start: float | None = None  # the error of the defended terms, held fixed, on the same folds as the steps
    one_repeat: bool = False  # of those folds, to save work
    steps: list[RepairStep] = Field([])
    recovered: float | None = None  # the share of the challenger's gain, if that was an objection
    left: list[CheckCode] = Field([])  # the checks of form that the repaired model leaves open; none fails
