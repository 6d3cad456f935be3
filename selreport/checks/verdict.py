"""From the findings to the verdict."""

from collections.abc import Mapping

from selreport.arrays import finite
from selreport.checks.grading import GRAVITY
from selreport.checks.registry import registry
from selreport.record.draft import Finding
from selreport.record.findings import Check, Verdict, fatal_checks
from selreport.study import Options
from selreport.study.options import CheckCode


def arrange(findings: Mapping[CheckCode, Finding], options: Options) -> list[Check]:
    """Failures, then cautions, then the rest. An accepted finding keeps its status and gains the reason."""
    codes = list(registry())
    # Outliers that mask each other show up as curvature, so few-rows comes first, as the likely cause.
    by_gravity = list(dict.fromkeys([*fatal_checks(options), *codes]))

    def place(check: Check) -> tuple[int, bool, int]:
        if findings[check.code].is_open:
            return GRAVITY.index(check.status), bool(check.follows), by_gravity.index(check.code)
        return 3 + (check.status != "pass"), False, codes.index(check.code)

    checks = (
        Check(
            code=code,
            status=one.status,
            p_value=finite(one.p),
            effect=finite(one.effect),
            message="",
            accepted=options.accept.get(code) if one.is_open else None,
            follows=_cause(code, findings, options.goal) if one.is_open else None,
        )
        for code, one in findings.items()
    )
    return sorted(checks, key=place)


def judge(
    checks: list[Check], findings: Mapping[CheckCode, Finding], options: Options
) -> tuple[Verdict, list[CheckCode]]:
    """The verdict, and the checks that decided it; one that follows from another is not counted again."""
    failed = [check for check in checks if check.status == "fail"]
    if fatal := [
        check.code for check in failed if check.code in fatal_checks(options) and check.accepted is None
    ]:
        return "not defensible", fatal
    grounds = [
        check.code
        for check in checks
        if _is_condition(check.code, findings, options.goal) and not check.follows
    ]
    return "conditional" if grounds else "defensible", grounds


def _cause(symptom: CheckCode, findings: Mapping[CheckCode, Finding], goal: str) -> CheckCode | None:
    """A likely cause that is at least as grave. The fact `follows` replaces a check's usual causes.

    A finding that `explains` another check's is one more cause of it.
    """
    claimed = [code for code, one in findings.items() if symptom in one.facts.get("explains", ())]
    for code in (*findings[symptom].facts.get("follows", registry()[symptom].follows), *claimed):
        cause = findings.get(code)
        if (
            cause
            and cause.is_open
            and symptom not in cause.facts.get("follows", ())
            and cause.status in ("fail", findings[symptom].status)
            and _is_condition(code, findings, goal) >= _is_condition(symptom, findings, goal)
        ):
            return code
    return None


def _is_condition(code: CheckCode, findings: Mapping[CheckCode, Finding], goal: str) -> bool:
    return findings[code].status == "fail" or (findings[code].is_open and goal in registry()[code].bears_on)
