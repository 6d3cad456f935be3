"""Do AIC and BIC want models of very different size?"""

from selreport.checks.finding import finding, not_assessed
from selreport.checks.inputs import Case
from selreport.checks.remedies import shrinking
from selreport.numbers import plain
from selreport.record.findings import Check

RATIO, DIFFERENCE, PREFERENCE = 2, 5, 4


def check_criteria_conflict(case: Case) -> Check:
    contest = case.contest
    if len(contest.fitted) < 2:
        return not_assessed(
            "criteria-conflict", "With one candidate the criteria have nothing to disagree on."
        )
    if not contest.judges_all("bic"):
        return not_assessed("criteria-conflict", "AIC and BIC cannot rank all of these candidates.")
    by_aic, by_bic = contest.pick("aic"), contest.pick("bic")
    aic, bic = contest.criterion("aic"), contest.criterion("bic")
    large, small = (contest.k[i] - contest.learner(i).outcome.family.nuisance for i in (by_aic, by_bic))
    apart = large >= RATIO * small and large - small >= DIFFERENCE
    apart &= min(aic[by_bic] - aic[by_aic], bic[by_aic] - bic[by_bic]) >= PREFERENCE
    names = [f"{case.called(i)} (k = {plain(contest.k[i])})" for i in (by_aic, by_bic)]
    if apart:
        message = (
            f"AIC clearly prefers {names[0]} and BIC the much smaller {names[1]}, which may mean many small "
            "effects."
        )
    elif by_aic == by_bic:
        message = f"AIC and BIC both prefer {names[0]}."
    else:
        message = (
            f"AIC prefers {names[0]} and BIC {names[1]}, a difference too small or too weakly held to matter."
        )
    remedy = "Do not claim that the omitted variables have no effect."
    if (
        shrinking(case)
        and case.fit.origin != "penalty"
        and "ridge" not in (one.kind for one in contest.field.candidates.values())
    ):
        remedy += " A Ridge candidate would keep many small effects."
    return finding(
        "criteria-conflict",
        "caution" if apart else "pass",
        message,
        remedy,
        effect=("difference in k", large - small),
    )
