"""When a defense sets the rule's pick aside of its own accord."""

from dataclasses import replace

import numpy as np

from selreport.checks.inputs import Case
from selreport.errors import listing
from selreport.record.selection import Override
from selreport.validation.choice import ContenderChecks, standing_of
from selreport.validation.results import Contest
from selreport.validation.rules import CRITERIA
from selreport.validation.summary import Summary

CLOSE_CRITERION = 6  # a smaller lead in AIC or BIC does not tell two models apart
DISASTER = 2  # times the lowest loss


def override_by_error(summary: Summary) -> Summary:
    """A criterion sees only the fitted rows, so its pick can be far off for a row that it has not seen."""
    contest, pick, losses = summary.contest, summary.index, summary.contest.losses.means
    if contest.options.choose is not None or contest.rule not in CRITERIA:
        return summary
    other, case = contest.pick("paired-one-se"), Case(contest, pick)
    if other == pick or losses[pick] < DISASTER * np.nanmin(losses):
        return summary
    reason = (
        f"On held-out rows {case.called()} has {case.error_name} {case.error(losses[pick])}, against "
        f"{case.error(losses[other])} for {case.called(other)}, which is too high a price for a better "
        "criterion."
    )
    return replace(summary, index=other, override=Override(by="error", reason=reason))


def override_by_checks(summary: Summary, contenders: ContenderChecks) -> Summary:
    """Where the rule cannot tell the two contenders apart and only its pick fails a check, take the other."""
    contest, pick, summary = summary.contest, summary.index, replace(summary, contender_checks=contenders)
    if contest.options.choose is not None or summary.override or pick not in contenders:
        return summary
    other = sum(contenders) - pick
    failures = [code for code, status in contenders[pick].items() if status == "fail"]
    if not failures or "fail" in contenders[other].values() or _told_apart(contest, pick, other):
        return summary
    picked, taken = f"“{contest.name(pick)}”", f"“{contest.name(other)}”"
    checks = f"{listing(failures)} check{'s' * (len(failures) > 1)}"
    reason = f"The rule cannot tell {picked} from {taken}, and only {picked} fails the {checks}."
    return replace(summary, index=other, override=Override(by="checks", reason=reason))


def _told_apart(contest: Contest, pick: int, other: int) -> bool:
    if contest.rule in CRITERIA and contest.merit[other] - contest.merit[pick] >= CLOSE_CRITERION:
        return True
    return standing_of(contest, other, pick) != "indistinguishable"
