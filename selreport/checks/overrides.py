"""When a defense sets the rule's pick aside of its own accord. The templates give the reason."""

from dataclasses import replace

import numpy as np

from selreport.record.selection import Override
from selreport.validation import CVResults
from selreport.validation.choice import ContenderChecks
from selreport.validation.rules import CRITERIA
from selreport.validation.summary import Summary

CLOSE_CRITERION = 6  # a smaller lead in AIC or BIC does not tell two models apart
DISASTER = 2  # times the lowest loss


def override_by_error(summary: Summary) -> Summary:
    """Sets aside a criterion's pick if it is far off on held-out rows, which a criterion never sees."""
    results, pick, losses = summary.results, summary.index, summary.results.losses.means
    if _is_settled(summary) or results.rule not in CRITERIA:
        return summary
    if (other := results.pick("paired-one-se")) == pick or losses[pick] < DISASTER * np.nanmin(losses):
        return summary
    return replace(summary, index=other, override=Override(by="error", reason=""))


def override_by_checks(summary: Summary, contenders: ContenderChecks) -> Summary:
    """Where the rule cannot tell the two contenders apart and only its pick fails a check, take the other."""
    pick, summary = summary.index, replace(summary, contender_checks=contenders)
    if _is_settled(summary) or summary.override or pick not in contenders:
        return summary
    other = sum(contenders) - pick
    only_pick_fails = "fail" in contenders[pick].values() and "fail" not in contenders[other].values()
    if not only_pick_fails or _told_apart(summary.results, pick, other):
        return summary
    return replace(summary, index=other, override=Override(by="checks", reason=""))


def _is_settled(summary: Summary) -> bool:
    return summary.options.choose is not None or summary.options.exposure is not None


def _told_apart(results: CVResults, pick: int, other: int) -> bool:
    if results.rule in CRITERIA and results.scores[other] - results.scores[pick] >= CLOSE_CRITERION:
        return True
    return results.versus(other, pick) != "indistinguishable"
