"""Is the error still falling at the largest candidate?"""

import numpy as np

from selreport.checks.finding import finding, not_assessed
from selreport.checks.inputs import Case
from selreport.numbers import percent
from selreport.record.findings import Check
from selreport.validation.choice import standing_of
from selreport.validation.rules import lowest

FEWEST_SIZES = 5
CAUTION = 0.01


def check_complexity_edge(case: Case) -> Check:
    contest = case.contest
    k, means = contest.k, contest.losses.means
    if (sizes := len(np.unique(k[contest.fitted].round(6)))) < FEWEST_SIZES:
        why = f"It needs candidates of at least {FEWEST_SIZES} sizes, and the study has {sizes}."
        return not_assessed("complexity-edge", why)
    at_edge = k >= np.nanmax(k) - 1e-6
    largest, smaller = (lowest(np.where(where, means, np.nan), k) for where in (at_edge, ~at_edge))
    gap = means[smaller] - means[largest]
    gain = case.reduction(means[largest], means[smaller])
    falling = standing_of(contest, smaller, largest) == "worse" and gap >= CAUTION * means[smaller]
    name = case.called(largest)
    change = f"{case.error_name} of {case.error(means[largest])} against {case.error(means[smaller])}"
    message = f"the largest candidate, {name}, gains nothing material on the best smaller one ({change})."
    if gap >= CAUTION * means[smaller]:
        message = (
            f"the largest candidate, {name}, has the lowest error ({change}), but its lead could be chance."
        )
    if falling:
        message = (
            f"The list may stop too early: the largest candidate, {name}, beats every smaller one, with "
            f"{percent(gain)} less error ({change})."
        )
    remedy = "Add larger candidates until the cross-validated error stops falling."
    return finding(
        "complexity-edge",
        "caution" if falling else "pass",
        message,
        remedy,
        effect=(f"share of {case.error_name} removed", gain),
    )
