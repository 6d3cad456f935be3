"""From a test and an effect size to a status."""

from selreport.arrays import finite
from selreport.record.findings import Check
from selreport.record.selection import Status
from selreport.study.options import CheckCode

SIGNIFICANT = 0.01  # for each check, after multiplying by the tests inside it
SUSPICIOUS = 0.1  # enough for a caution, where the effect is large and the check is decisive
NEVER = float("inf")
RAISED = ("caution", "fail")
GRAVITY: tuple[Status, ...] = ("fail", "caution", "not assessed", "pass")
PENALISED = "The penalised model has too many columns for its rows to leave residuals that can be tested."


def grade(
    p: float, effect: float, caution: float, fail: float = NEVER, *, large: float | None = None
) -> Status:
    """Large samples make trifles significant and small ones make noise large, so a finding needs both.

    An effect that is `large` (by default, of the size that would fail) but not significant is no pass either.
    """
    if not p < SIGNIFICANT:
        return "not assessed" if effect >= (large or fail) else "pass"
    return "fail" if effect >= fail else "caution" if effect >= caution else "pass"


def finding(
    code: CheckCode,
    status: Status,
    message: str,
    remedy: str | None = None,
    *,
    p: float | None = None,
    effect: tuple[str, float] | None = None,
) -> Check:
    """Unless the check is raised, `message` continues a sentence and the remedy is dropped."""
    if status == "not assessed":
        message = f"Too few data to tell: {message}"
    elif status == "pass":
        tested = 1.0 if p is None or code in ("baseline", "challenger") else p
        if tested < SIGNIFICANT:
            message = f"No problem detected of a size that matters: {message}"
        elif tested < 2 * SIGNIFICANT:
            message = f"No problem detected, though the test is close: {message}"
        else:
            message = f"No problem detected: {message}"
    return Check(
        code=code,
        status=status,
        p_value=finite(None if p is None else min(p, 1)),
        effect=finite(effect[1]) if effect else None,
        effect_name=effect[0] if effect else None,
        message=message,
        remedy=remedy if status in RAISED else None,
    )


def not_assessed(code: CheckCode, why: str, remedy: str | None = None) -> Check:
    """A remedy marks a check that should have been run and could not be."""
    return Check(code=code, status="not assessed", message=why, remedy=remedy)
