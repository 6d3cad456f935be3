"""How often would the rule choose this model from a subsample?"""

import numpy as np

from selreport.checks.finding import finding, not_assessed
from selreport.checks.inputs import Case
from selreport.findings.perturbation import Picks
from selreport.numbers import counted, percent
from selreport.record.findings import Check
from selreport.record.selection import Status
from selreport.validation.choice import standing_of
from selreport.validation.rules import CRITERIA

CAUTION = 0.5  # of the subsamples
CLEAR_LEAD = 2  # points of a criterion


def no_choice(case: Case) -> str:
    if len(case.contest.fitted) < 2:
        return "With one candidate there is no choice to overturn."
    return "Too few rows are left in a subsample to fit the candidates."


def _ruled_out(case: Case, subsamples: Picks) -> list[int]:
    contest = case.contest
    smaller = [
        index
        for index in np.unique(subsamples.picks).tolist()
        if contest.k[index] < contest.k[case.index] and index not in case.same_choice
    ]
    if contest.rule in CRITERIA:
        return [index for index in smaller if contest.merit[index] - contest.merit[case.index] >= CLEAR_LEAD]
    return [index for index in smaller if standing_of(contest, index, case.index) == "worse"]


def check_selection_stability(case: Case, subsamples: Picks | None) -> Check:
    if subsamples is None:
        return not_assessed("selection-stability", no_choice(case))
    share, alike = subsamples.share(case), 1 - subsamples.different(case)
    # To explain, the model itself must recur; to predict, one with the same predictions will do.
    support = share if case.contest.options.goal == "explanation" else alike
    # Fewer rows support fewer terms, so a smaller model that all the rows rule out is no sign of a toss-up.
    outgrown = float(np.isin(subsamples.picks, _ruled_out(case, subsamples)).mean())
    steady = max(support, share + outgrown) >= CAUTION
    chosen = case.called()
    if len(case.same_choice) > 1:
        chosen = f"“{case.contest.entries[case.index].candidate}”, at one penalty or another,"
    runs = counted(len(subsamples.picks), "subsample")
    message = f"{'the' if steady else 'The'} rule chose {chosen} in {percent(share)} of {runs}"
    if (favourite := int(np.bincount(subsamples.picks).argmax())) not in case.same_choice:
        message += f" and {case.called(favourite)} in {percent(np.mean(subsamples.picks == favourite))}"
    if alike >= share + 0.01:
        message += f"; in {percent(alike)} its pick predicted nearly the same as the defended model"
    if steady and support < CAUTION:
        message += "; the smaller picks come from having fewer rows, and all the rows rule them out"
    remedy = (
        "Present the leading candidates as alternatives that these data cannot separate, or collect more "
        "rows."
    )
    if case.contest.pick() not in case.same_choice:
        remedy = "Defend the choice by the reason for the override, since the rule does not support it."
    status: Status = "pass" if steady else "caution"
    return finding(
        "selection-stability", status, f"{message}.", remedy, effect=("share of subsamples", share)
    )
