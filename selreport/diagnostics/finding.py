"""How a test and an effect size become a status."""

from selreport.arrays import finite
from selreport.record.findings import Check
from selreport.record.selection import Status
from selreport.study.options import CheckCode

SIGNIFICANT = 0.01  # for each check, after multiplying by the tests inside it
NEVER = float("inf")
PENALISED = "The penalised model has too many columns for its rows to leave residuals that can be tested."


def grade(p: float, effect: float, caution: float, fail: float = NEVER) -> Status:
    """Large samples make trifles significant and small ones make noise large, so a finding needs both."""
    if not (p < SIGNIFICANT and effect >= caution):
        return "pass"
    return "fail" if effect >= fail else "caution"


def finding(
    code: CheckCode,
    status: Status,
    message: str,
    remedy: str | None = None,
    *,
    p: float | None = None,
    effect: tuple[str, float] | None = None,
) -> Check:
    """The remedy is kept only where there is something to mend."""
    slight = p is not None and p < SIGNIFICANT and code not in ("baseline", "challenger")
    close = p is not None and SIGNIFICANT <= p < 2 * SIGNIFICANT and code not in ("baseline", "challenger")
    opening = (
        "No problem detected" + " of a size that matters" * slight + ", though the test is close" * close
    )
    return Check(
        code=code,
        status=status,
        p_value=finite(None if p is None else min(p, 1)),
        effect=finite(effect[1]) if effect else None,
        effect_name=effect[0] if effect else None,
        message=f"{opening}: {message}" if status == "pass" else message,
        remedy=None if status == "pass" else remedy,
    )


def not_assessed(code: CheckCode, why: str) -> Check:
    return Check(code=code, status="not assessed", message=why)
