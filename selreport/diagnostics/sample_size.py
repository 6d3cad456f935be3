"""Are there enough rows, or events, for the number of coefficients?"""

from typing import Literal

from selreport.diagnostics.agreement import out_of_fold
from selreport.diagnostics.case import Case
from selreport.diagnostics.finding import finding, not_assessed
from selreport.diagnostics.remedies import shrinking
from selreport.numbers import percent, plain
from selreport.record.findings import Check
from selreport.record.selection import Status

CUSTOMARY, TOO_FEW = 10, 2  # for each coefficient
FEW = {"events": 5, "rows": 4}  # a caution however little the effects shrink
SHRINKAGE = 0.1  # that a sample below the customary size may be expected to need


def information(case: Case) -> tuple[Literal["rows", "events"], float]:
    """What limits the fit: the rows, or the events if those are fewer."""
    target = case.contest.target
    if target.binomial:
        return "events", target.events()
    if target.kind == "count" and target.y.mean() < 1:
        return "events", float(target.y.sum())
    return "rows", len(target.y)


def coefficients(case: Case) -> float:
    return max(1, case.contest.step(case.index).k - case.fit.outcome.family.nuisance)


def check_sample_size(case: Case) -> Check:
    if not case.variables:
        return not_assessed("sample-size", "The model has no predictors.")
    (counted, amount), size = information(case), coefficients(case)
    each, measured = amount / size, out_of_fold(case).slope
    # The out-of-fold slope is the factor by which the effects hold on new rows, after any search.
    shrinkage = min(1.0, max(0.0, 1 - measured[0])) if measured else None
    status: Status = "pass"
    if each < FEW[counted] or (each < CUSTOMARY and (shrinkage or 0) >= SHRINKAGE):
        status = "fail" if each < TOO_FEW else "caution"
    rarer = counted == "events" and case.contest.target.binomial and case.contest.target.y.mean() > 0.5
    noun = "non-events" if rarer else counted
    effective = "effective " if case.fit.origin == "penalty" else ""
    message = (
        f"{plain(amount)} {noun} for {plain(size)} {effective}coefficients, or {plain(each, 2)} for each"
    )
    if shrinkage is not None:
        by = f"about {percent(round(shrinkage, 2))}" if shrinkage >= 0.01 else "under 1%"
        fate = f"shrink by {by}" if shrinkage < 0.95 else "vanish"
        message += f"; on new rows, expect the fitted effects to {fate}"
    message = (
        f"there are {message}."
        if status == "pass"
        else f"The sample is small for this model, with {message}."
    )
    remedy = f"Use fewer terms{shrinking(case)}, or collect about {CUSTOMARY * size:,.0f} {noun} in all."
    return finding("sample-size", status, message, remedy, effect=(f"{noun} for each coefficient", each))
