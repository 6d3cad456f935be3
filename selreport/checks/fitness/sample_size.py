"""Are there enough rows, or events, for the number of coefficients?"""

from typing import Literal

import numpy as np

from selreport.checks.finding import finding, not_assessed
from selreport.checks.inputs import Case
from selreport.checks.remedies import shrinking
from selreport.findings.agreement import out_of_fold
from selreport.numbers import percent, plain
from selreport.record.findings import Check
from selreport.record.selection import Status

CUSTOMARY, TOO_FEW = 10, 2  # for each coefficient
FEW = {"events": 5, "rows": 4}  # a caution however little the effects shrink
SHRINKAGE, HEAVY = 0.1, 0.4  # a caution below the customary size, and at any size


def information(case: Case) -> tuple[Literal["rows", "events"], float]:
    """What limits the fit: the rows, or the events if those are fewer; by Kish's rule if sampled."""
    target, shares = case.contest.target, case.fit.outcome.shares
    counted: Literal["rows", "events"] = "events"
    if target.binomial:
        trials = 1 if target.kind == "binary" else case.fit.outcome.precisions
        counts = min(trials * target.y, trials * (1 - target.y), key=np.sum)
    elif target.kind == "count" and target.y.mean() < 1:
        counts = target.y
    else:
        counted, counts = "rows", np.ones(len(shares))
    return counted, float((counts @ shares) ** 2 / (counts @ shares**2))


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
    if each < FEW[counted] or (shrinkage or 0) >= (SHRINKAGE if each < CUSTOMARY else HEAVY):
        status = "fail" if each < TOO_FEW else "caution"
    rarer = counted == "events" and case.contest.target.binomial and case.contest.target.y.mean() > 0.5
    noun: str = "non-events" if rarer else counted
    if case.contest.target.sampling is not None:
        noun = f"effective {noun}"
    effective = "effective " if case.fit.origin == "penalty" else ""
    message = (
        f"{plain(amount)} {noun} for {plain(size)} {effective}coefficients, or {plain(each, 2)} for each"
    )
    if shrinkage is not None:
        by = f"about {percent(round(shrinkage, 2))}" if shrinkage >= 0.01 else "under 1%"
        fate = f"shrink by {by}" if shrinkage < 0.95 else "vanish"
        message += f"; on new rows, expect the fitted effects to {fate}"
    fault = "The sample is small for this model" if each < CUSTOMARY else "The signal is weak for this sample"
    message = f"there are {message}." if status == "pass" else f"{fault}, with {message}."
    remedy = (
        f"Use fewer terms{shrinking(case)}, or collect about "
        f"{max(CUSTOMARY * size, 2 * amount * (each >= CUSTOMARY)):,.0f} {noun} in all."
    )
    if status == "pass" and (thin := _too_few_groups(case)):
        return thin
    return finding("sample-size", status, message, remedy, effect=(f"{noun} for each coefficient", each))


def _too_few_groups(case: Case) -> Check | None:
    """A column that is constant within groups is learned from the groups, however many rows they have."""
    design, units = case.fit.design, case.units
    if units.kind != "group":
        return None
    first = np.unique(units.of, return_index=True)[1][units.of]
    columns = map(design.column, np.flatnonzero(np.nan_to_num(case.fit.coefficients)).tolist())
    size = sum(bool((column == column[first]).all()) for column in columns)
    if size < 2 or case.fit.origin == "penalty" or (each := units.count / size) >= FEW["rows"]:
        return None
    message = (
        f"The sample is small for this model: {size} coefficients describe whole groups, and there are only "
        f"{units.count}."
    )
    remedy = "Use fewer terms that are constant within groups, or collect more groups."
    return finding(
        "sample-size", "caution", message, remedy, effect=("groups for each such coefficient", each)
    )
