"""The account of the choice: the rule's pick, any override, the margin and the conflicts."""

from collections.abc import Mapping
from typing import Literal

import numpy as np

from selreport.arrays import Floats, finite
from selreport.errors import StudyError, did_you_mean, listing
from selreport.record.selection import (
    Choice,
    Conflict,
    Contender,
    EvidenceRow,
    Override,
    Sparsity,
    Status,
    Versus,
)
from selreport.study.options import CheckCode
from selreport.validation.evidence import versus
from selreport.validation.results import Contest
from selreport.validation.rules import CRITERIA, CV_RULES, lowest, pick_by_error
from selreport.validation.units import UnitLosses

ContenderChecks = Mapping[int, dict[CheckCode, Status]]


def asked_for(contest: Contest) -> tuple[int, Override | None]:
    """The rule's pick, or the candidate that the analyst chose in its place."""
    pick, name = contest.pick(), contest.options.choose
    if name is None:
        return pick, None
    members = path_members(contest).get(name)
    index = path_picks(contest, members)[1] if members else contest.index(name)
    if index is None:
        names = [entry.name for entry in contest.entries]
        hint = did_you_mean(name, names) or f" The candidates are {listing(names, 10)}."
        raise StudyError(f"'choose' names {name!r}, which is not a candidate.{hint}")
    if failure := contest.entries[index].failure:
        raise StudyError(f"'choose' names {name!r}, which cannot be defended: {failure}.")
    return index, None if index == pick else Override(by="analyst", reason=contest.options.reason or "")


def path_members(contest: Contest) -> dict[str, list[int]]:
    """The entries in the running that belong to each search or penalty."""
    members: dict[str, list[int]] = {}
    for index in contest.fitted:
        if contest.step(index).label:
            members.setdefault(contest.entries[index].candidate, []).append(index)
    return members


def path_picks(contest: Contest, members: list[int]) -> tuple[int, int]:
    """Within one path: the lowest error, and the paired one-SE choice."""
    losses, k = UnitLosses(contest.losses.totals[members], contest.losses.weights), contest.k[members]
    return members[lowest(losses.means, k)], members[pick_by_error("paired-one-se", losses, k)]


def shortlist(contest: Contest, selected: int) -> list[int]:
    """The selected entry, then the others by merit; of each path only its best rows; failures last."""
    hidden: set[int] = set()
    for members in path_members(contest).values():
        best = set(path_picks(contest, members))
        for rule in ("aic", "bic"):
            if (place := lowest(contest.criterion(rule)[members], contest.k[members])) >= 0:
                best.add(members[place])
        hidden |= set(members) - best
    shown = set(contest.fitted) - hidden | {contest.pick()}
    by_merit = [index for index in np.argsort(contest.merit, kind="stable").tolist() if index in shown]
    scored = {contest.entries[index].candidate for index in contest.fitted}
    failed = {e.candidate: index for index, e in enumerate(contest.entries) if e.candidate not in scored}
    return list(dict.fromkeys([selected, *by_merit, *failed.values()]))


def contenders(contest: Contest) -> tuple[int, int] | None:
    """BIC's winner and cross-validation's, when they differ."""
    if not contest.judges_all("bic"):
        return None
    by_bic, by_error = contest.pick("bic"), contest.pick("min-cv")
    return None if by_bic == by_error else (by_bic, by_error)


def paired_gap(contest: Contest, index: int, against: int) -> tuple[float, float]:
    """One entry's CV error minus another's, and the standard error of that."""
    pair = UnitLosses(contest.losses.totals[[index, against]], contest.losses.weights)
    return float(pair.means[0] - pair.means[1]), float(pair.errors(1)[0])


def standing_of(contest: Contest, index: int, against: int) -> Versus:
    """How one entry's CV error compares with another's."""
    pair = UnitLosses(contest.losses.totals[[against, index]], contest.losses.weights)
    return versus(pair.means[1] - pair.means[0], pair.tie_errors(0)[1], pair.means[0])


def describe_choice(
    contest: Contest,
    selected: int,
    override: Override | None,
    evidence: list[EvidenceRow],
    checks: ContenderChecks,
) -> Choice:
    asked, name = contest.options.deciding_rule, contest.name
    listed = shortlist(contest, selected)
    others = np.where(np.arange(len(evidence)) == selected, np.nan, contest.merit)
    runner_up = lowest(others, contest.k)
    verdicts = {row.versus_selected for row in evidence} - {None}
    margin: Literal["single", "clear", "near-tie", "behind"] = "near-tie"
    if verdicts <= {"worse"}:
        margin = "clear" if verdicts else "single"
    elif "better" in verdicts:
        margin = "behind"
    reason = contest.incomparable or "It cannot be computed for every candidate."
    return Choice(
        rule=contest.rule,
        rule_replaced=None
        if asked == contest.rule
        else f"{_CRITERION_NAMES[asked]} cannot decide here. {reason}",
        criteria_withheld=contest.incomparable,
        rule_pick=name(contest.pick()),
        override=override,
        by_rule={
            rule: name(contest.pick(rule)) for rule in (*CV_RULES, *CRITERIA) if contest.judges_all(rule)
        },
        margin=margin,
        runner_up=name(runner_up) if runner_up >= 0 else None,
        shortlist=[name(index) for index in listed],
        band=contest.losses.errors()[contest.pick("min-cv")],
        conflict=_conflict(contest, override, checks),
        sparsity=_sparsity(contest),
    )


_CRITERION_NAMES = {"aic": "AIC", "aicc": "AICc", "bic": "BIC"}


def _conflict(contest: Contest, override: Override | None, checks: ContenderChecks) -> Conflict | None:
    if (pair := contenders(contest)) is None:
        return None
    by_bic, by_error = pair
    gap, gap_se = paired_gap(contest, by_bic, by_error)
    bic = contest.criterion("bic")
    return Conflict(
        bic=Contender(name=contest.name(by_bic), checks=checks.get(by_bic, {})),
        cv=Contender(name=contest.name(by_error), checks=checks.get(by_error, {})),
        cv_gap=gap,
        cv_gap_se=gap_se,
        bic_gap=finite(bic[by_error] - bic[by_bic]),
        distinguishable=standing_of(contest, by_bic, by_error) == "worse",
        settled_by=override.by if override else "rule",
    )


def _sparsity(contest: Contest) -> Sparsity | None:
    def best(kind: str) -> int:
        own = [contest.field.candidates[entry.candidate].kind == kind for entry in contest.entries]
        errors: Floats = np.where(own, contest.losses.means, np.nan)
        return lowest(errors, contest.k)

    lasso, ridge = best("lasso"), best("ridge")
    if min(lasso, ridge) < 0:
        return None
    gap, gap_se = paired_gap(contest, ridge, lasso)
    ridge_is = standing_of(contest, ridge, lasso)
    return Sparsity(
        lasso=contest.name(lasso),
        ridge=contest.name(ridge),
        gap=gap,
        gap_se=gap_se,
        points_to="few large effects"
        if ridge_is == "worse"
        else "many small effects"
        if ridge_is == "better"
        else "neither",
    )
