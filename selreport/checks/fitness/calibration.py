"""Do out-of-fold predictions come true: in their spread, overall, by segment and by period?"""

from selreport.checks.finding import GRAVITY, RAISED, finding, grade, not_assessed
from selreport.checks.fitness.bias import Mismatch, by_segment, overall, size_of
from selreport.checks.inputs import Case
from selreport.checks.remedies import shrinking
from selreport.findings.agreement import out_of_fold
from selreport.findings.segments import by_period, divisions
from selreport.numbers import fixed, p_value
from selreport.record.findings import Check

_SLOPE = "calibration slope"


def check_calibration(case: Case) -> Check:
    options = case.contest.options
    linear = case.fit.outcome.family.linear and not case.contest.target.binomial
    if linear and not (options.segments or options.time):
        why = "A linear model is right on average by construction; name 'segments' to have them tested."
        return not_assessed("calibration", why)
    agreement = out_of_fold(case)
    whole = [overall(case, agreement, "in all held-out rows, ")]
    if agreement.slope and case.variables and not linear:
        whole.insert(0, _slope(*agreement.slope))
    parts = list(by_segment(case, agreement, [*divisions(case), *by_period(case)]))
    # The segments share one allowance, so that their number costs the two main tests no power.
    tests = [test._replace(p=3 * test.p) for test in whole]
    tests += [test._replace(p=3 * len(parts) * test.p) for test in parts]
    graded = [(grade(test.p, test.size, 1, large=1), test) for test in tests]
    raised = sorted((pair for pair in graded if pair[0] in RAISED), key=lambda pair: pair[1].p)
    status, test = raised[0] if raised else min(graded[: len(whole)], key=lambda pair: GRAVITY.index(pair[0]))
    message = f"{test.found} ({p_value(min(1, test.p))})."
    if raised:
        message = f"{test.fault}: {message}"
    elif parts:
        message += f" No segment, of {len(parts):,} tested, is clearly over- or under-predicted."
    return finding("calibration", status, message, _remedy(case, test), p=test.p, effect=test.effect)


def _slope(slope: float, p: float) -> Mismatch:
    found = f"the out-of-fold calibration slope is {fixed(slope, 2)}, where 1 is ideal"
    fault = f"The predictions are too {'extreme' if slope < 1 else 'timid'}"
    return Mismatch(p, size_of(slope), (_SLOPE, slope), found, fault)


def _remedy(case: Case, test: Mismatch) -> str:
    (name, value), time = test.effect, case.contest.options.time
    if name == _SLOPE:
        mend = "Weaken the penalty" if case.fit.origin == "penalty" else "Add the missing terms"
        if value < 1:
            mend = f"Use fewer terms{shrinking(case)}"
        return f"{mend}, or recalibrate before the predictions are used."
    if time and test.column in (None, time):
        return "Model the change over time, or recalibrate on recent rows before the predictions are used."
    if test.column:
        term = "a more flexible term" if test.column in case.variables else "a term"
        return f"Give {case.label(test.column)} {term}, and compare again."
    return "Recalibrate the predictions before they are used."
