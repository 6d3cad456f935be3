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
    "leakage",
    "autocorrelation",
    "influence",
    "selection-stability",
    "one-percent",
    "criteria-conflict",
    "complexity-edge",
}
BEARS_ON: dict[str, set[CheckCode]] = {
    "prediction": _EITHER_GOAL | {"calibration", "impossible-predictions", "weak-segments"},
    "explanation": _EITHER_GOAL | {"unequal-variance", "dispersion", "collinearity", "coefficient-stability"},
}


def arrange(checks: Iterable[Check], options: Options) -> list[Check]:
    """Failures, then cautions, then the rest. An accepted finding keeps its status and gains the reason."""
    accepted = [
        check.model_copy(update={"accepted": options.accept.get(check.code)}) if check.remedy else check
        for check in checks
    ]
    statuses = ["fail", "caution", "pass", "not assessed"]

    def place(check: Check) -> tuple[int, int]:
        order = _GRAVITY if check.remedy else list(get_args(CheckCode))
        return statuses.index(check.status), order.index(check.code)

    return sorted(accepted, key=place)


def judge(checks: list[Check], goal: str) -> tuple[Verdict, list[CheckCode]]:
    """The verdict, and the checks that decided it."""
    failed = [check for check in checks if check.status == "fail"]
    if fatal := [check.code for check in failed if check.code in FATAL and check.accepted is None]:
        return "not defensible", fatal
    cautions = [check for check in checks if check.status == "caution" and check.code in BEARS_ON[goal]]
    grounds = [check.code for check in (*failed, *cautions)]
    return "conditional" if grounds else "defensible", grounds
