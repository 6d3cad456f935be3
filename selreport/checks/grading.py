"""From a test and an effect size to a finding."""

from typing import Any

from selreport.record.draft import Finding
from selreport.record.selection import Status

SIGNIFICANT = 0.01  # for each check, after multiplying by the tests inside it
SUSPICIOUS = 0.1  # enough for a caution, where the effect is large and the check is decisive
NEVER = float("inf")
GRAVITY: tuple[Status, ...] = ("fail", "caution", "not assessed", "pass")


def grade(
    p: float, effect: float, caution: float, fail: float = NEVER, *, large: float | None = None
) -> Status:
    """Large samples make trifles significant and small ones make noise large, so a finding needs both.

    An effect that is `large` (by default, of the size that would fail) but not significant is no pass either.
    """
    if not p < SIGNIFICANT:
        return "not assessed" if effect >= (large or fail) else "pass"
    return "fail" if effect >= fail else "caution" if effect >= caution else "pass"


def finding(status: Status, *, p: float | None = None, effect: float | None = None, **facts: Any) -> Finding:
    """A graded finding. The fact `evidence` says whether a small p-value lies behind a pass."""
    evidence = None if p is None or not p < 2 * SIGNIFICANT else "significant" if p < SIGNIFICANT else "close"
    return Finding(status, {"evidence": evidence} | facts, None if p is None else min(p, 1), effect)


def not_assessed(reason: str, *, needed: bool = False, **facts: Any) -> Finding:
    return Finding("not assessed", facts, reason=reason, needed=needed)
