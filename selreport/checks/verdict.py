"""From the checks to the verdict."""

from collections.abc import Iterable
from typing import get_args

from selreport.record.findings import FATAL, Check, Verdict
from selreport.study import Options
from selreport.study.options import CheckCode

# Outliers that mask each other show up as curvature, so few-rows comes first, as the likely cause.
_GRAVITY = list(dict.fromkeys([*FATAL, *get_args(CheckCode)]))

_EITHER_GOAL: set[CheckCode] = {
    *FATAL,
    "lost-candidate",
    "leakage",
    "excluded-rows",
    "sample-size",
    "autocorrelation",
    "influence",
    "selection-stability",
    "one-percent",
}
BEARS_ON: dict[str, set[CheckCode]] = {
    "prediction": _EITHER_GOAL | {"calibration", "impossible-predictions", "weak-segments"},
    "explanation": _EITHER_GOAL
    | {"unequal-variance", "dispersion", "zeros", "collinearity", "criteria-conflict"},
}
# Findings that another, if it is at least as grave, is likely to have caused. The first listed is named.
_FORM: tuple[CheckCode, ...] = ("nonlinearity", "challenger")
CAUSES: dict[CheckCode, tuple[CheckCode, ...]] = {
    "baseline": _FORM,
    "calibration": ("baseline", *_FORM, "autocorrelation", "sample-size"),
    "unequal-variance": ("dispersion", *_FORM),
    "zeros": ("dispersion",),
    "sample-size": ("baseline",),
    "influence": ("few-rows",),
    "normality": ("influence", "dispersion", "zeros", "unequal-variance"),
    "coefficient-stability": ("collinearity", "sample-size"),
    "selection-stability": ("baseline",),
    "one-percent": ("few-rows", "baseline", "selection-stability"),
    "impossible-predictions": _FORM,
    "weak-segments": (*_FORM, "unequal-variance"),
}


def arrange(checks: Iterable[Check], options: Options) -> list[Check]:
    """Failures, then cautions, then the rest. An accepted finding keeps its status and gains the reason."""
    checks = list(checks)
    raised = {check.code: check for check in checks if check.remedy}

    causes = dict(CAUSES)
    if "dispersion" in raised and (raised["dispersion"].effect or 1) < 1:
        causes |= {"dispersion": ("zeros",), "zeros": ()}  # only too much spread makes zeros

    def in_context(check: Check) -> Check:
        usual = (raised[code] for code in causes.get(check.code, ()) if code in raised)
        follows = next((cause.code for cause in usual if _can_stand_for(cause, check, options.goal)), None)
        return check.model_copy(update={"accepted": options.accept.get(check.code), "follows": follows})

    def place(check: Check) -> tuple[int, bool, int]:
        if check.remedy:
            return (
                ["fail", "caution", "not assessed"].index(check.status),
                bool(check.follows),
                _GRAVITY.index(check.code),
            )
        return 3 + (check.status != "pass"), False, get_args(CheckCode).index(check.code)

    return sorted((in_context(check) if check.remedy else check for check in checks), key=place)


def judge(checks: list[Check], goal: str) -> tuple[Verdict, list[CheckCode]]:
    """The verdict, and the checks that decided it; one that follows from another is not counted again."""
    failed = [check for check in checks if check.status == "fail"]
    if fatal := [check.code for check in failed if check.code in FATAL and check.accepted is None]:
        return "not defensible", fatal
    grounds = [check.code for check in checks if _is_condition(check, goal) and not check.follows]
    return "conditional" if grounds else "defensible", grounds


def _can_stand_for(cause: Check, symptom: Check, goal: str) -> bool:
    """A lesser finding must not hide a greater."""
    as_grave = cause.status in ("fail", symptom.status)
    return as_grave and _is_condition(cause, goal) >= _is_condition(symptom, goal)


def _is_condition(check: Check, goal: str) -> bool:
    return check.status == "fail" or (check.remedy is not None and check.code in BEARS_ON[goal])
