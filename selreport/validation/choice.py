"""The choice: the rule's pick, any override, the margin and the conflicts."""

from collections.abc import Mapping
from typing import Literal

import numpy as np

from selreport.arrays import Floats, finite
from selreport.errors import StudyError, did_you_mean, listing
from selreport.formula.syntax import Node, parse_sides
from selreport.record.selection import Choice, Conflict, Contender, EvidenceRow, Override, Sparsity, Status
from selreport.study import Options
from selreport.study.options import CheckCode
from selreport.validation.results import CVResults
from selreport.validation.rules import CRITERIA, CV_RULES, lowest, pick_by_error, ranks
from selreport.validation.weights import variable_weights

MOST_BEHIND_DOT = 60

ContenderChecks = Mapping[int, dict[CheckCode, Status]]


def asked_for(results: CVResults, options: Options) -> tuple[int, Override | None]:
    """The rule's pick, or what the analyst or the study's exposure puts in its place."""
    index, override = _chosen(results, options)
    if (exposure := options.exposure) is None:
        return index, override
    holding = [one for one in results.fitted if exposure in results.predictors(one)]
    if not holding:
        raise StudyError(
            f"No candidate that could be fitted has a term in the exposure {exposure!r}. Add one."
        )
    if options.choose is None and options.rule is None:
        # A confounder that is weakly tied to the outcome loses on fit, and dropping it biases the estimate.
        fullest = max(
            holding,
            key=lambda one: (
                results.step(one).penalty is None,
                len(results.predictors(one)),
                results.k[one],
                -results.scores[one],
            ),
        )
        if fullest != index:
            return fullest, Override(
                by="exposure",
                reason="Confounders are not chosen by fit, so the fullest candidate is defended.",
            )
    if index not in holding:
        raise StudyError(
            f"{results.name(index)!r} would be defended, but it lacks the exposure {exposure!r}. "
            "Put the exposure in every candidate, or drop 'rule' and 'choose'."
        )
    return index, override


def _chosen(results: CVResults, options: Options) -> tuple[int, Override | None]:
    pick, name = results.pick(), options.choose
    if name is None:
        return pick, None
    members = results.paths.get(name)
    index = path_picks(results, members)[1] if members else results.index(name)
    if index is None:
        names = [entry.name for entry in results.entries]
        hint = did_you_mean(name, names) or f" The candidates are {listing(names, 10)}."
        raise StudyError(f"'choose' names {name!r}, which is not a candidate.{hint}")
    if failure := results.entries[index].failure:
        raise StudyError(f"'choose' names {name!r}, which cannot be defended: {failure}.")
    return index, None if index == pick else Override(by="analyst", reason=options.reason or "")


def path_picks(results: CVResults, members: list[int]) -> tuple[int, int]:
    """Within one path: the lowest error, and the paired one-SE choice."""
    losses, k = results.losses.among(members), results.k[members]
    return members[lowest(losses.means, k)], members[pick_by_error("paired-one-se", losses, k)]


def shortlist(results: CVResults, selected: int) -> list[int]:
    """The selected entry, then the others by score; of each path only its best rows; failures last."""
    hidden: set[int] = set()
    for members in results.paths.values():
        best = set(path_picks(results, members))
        for rule in ("aic", "bic"):
            if (place := lowest(results.criterion(rule)[members], results.k[members])) >= 0:
                best.add(members[place])
        hidden |= set(members) - best
    shown = set(results.fitted) - hidden | {results.pick()}
    by_score = [index for index in np.argsort(results.scores, kind="stable").tolist() if index in shown]
    scored = {results.entries[index].candidate for index in results.fitted}
    failed = {e.candidate: index for index, e in enumerate(results.entries) if e.candidate not in scored}
    return list(dict.fromkeys([selected, *by_score, *failed.values()]))


def contenders(results: CVResults) -> tuple[int, int] | None:
    """BIC's winner and cross-validation's, when they differ and their errors do not tie."""
    if not results.judges_all("bic"):
        return None
    by_bic, by_error = results.pick("bic"), results.pick("min-cv")
    return None if ranks(results.losses.means)[by_bic] == 1 else (by_bic, by_error)


def describe_choice(
    results: CVResults,
    selected: int,
    override: Override | None,
    evidence: list[EvidenceRow],
    checks: ContenderChecks,
) -> Choice:
    asked, name = results.asked_rule, results.name
    listed = shortlist(results, selected)
    others = np.where(np.arange(len(evidence)) == selected, np.nan, results.scores)
    runner_up = lowest(others, results.k)
    verdicts = {row.versus_selected for row in evidence} - {None}
    margin: Literal["single", "clear", "near-tie", "behind"] = "near-tie"
    if verdicts <= {"worse"}:
        margin = "clear" if verdicts else "single"
    elif "better" in verdicts:
        margin = "behind"
    reason = results.incomparable or "It cannot be computed for every candidate."
    return Choice(
        rule=results.rule,
        rule_replaced=None
        if asked == results.rule
        else f"{_CRITERION_NAMES[asked]} cannot decide here. {reason}",
        criteria_withheld=results.incomparable,
        rule_pick=name(results.pick()),
        override=override,
        by_rule={
            rule: name(results.pick(rule)) for rule in (*CV_RULES, *CRITERIA) if results.judges_all(rule)
        },
        margin=margin,
        runner_up=name(runner_up) if runner_up >= 0 else None,
        shortlist=[name(index) for index in listed],
        band=results.losses.errors()[results.pick("min-cv")],
        conflict=_conflict(results, override, checks),
        sparsity=_sparsity(results),
        dots={
            name(index): (names[:MOST_BEHIND_DOT], len(names))
            for index in listed
            if index in results.fitted and _has_dot(results.step(index).formula)
            if (names := results.predictors(index))
        },
        variable_weights=variable_weights(results),
    )


def _has_dot(formula: str) -> bool:
    def holds(node: Node) -> bool:
        return node.kind == "dot" or any(map(holds, node.args))

    return "." in formula and holds(parse_sides(formula)[1])  # most need no parsing


_CRITERION_NAMES = {"aic": "AIC", "aicc": "AICc", "bic": "BIC"}


def _conflict(results: CVResults, override: Override | None, checks: ContenderChecks) -> Conflict | None:
    if (pair := contenders(results)) is None:
        return None
    by_bic, by_error = pair
    gap, gap_se = results.gap(by_bic, by_error)
    bic = results.criterion("bic")
    return Conflict(
        bic=Contender(name=results.name(by_bic), checks=checks.get(by_bic, {})),
        cv=Contender(name=results.name(by_error), checks=checks.get(by_error, {})),
        cv_gap=gap,
        cv_gap_se=gap_se,
        bic_gap=finite(bic[by_error] - bic[by_bic]),
        distinguishable=results.versus(by_bic, by_error) == "worse",
        settled_by=override.by if override else "rule",
    )


def _sparsity(results: CVResults) -> Sparsity | None:
    def best(kind: str) -> int:
        own = [entry.kind == kind for entry in results.entries]
        errors: Floats = np.where(own, results.losses.means, np.nan)
        return lowest(errors, results.k)

    lasso, ridge = best("lasso"), best("ridge")
    if min(lasso, ridge) < 0:
        return None
    gap, gap_se = results.gap(ridge, lasso)
    ridge_is = results.versus(ridge, lasso)
    return Sparsity(
        lasso=results.name(lasso),
        ridge=results.name(ridge),
        gap=gap,
        gap_se=gap_se,
        points_to="few large effects"
        if ridge_is == "worse"
        else "many small effects"
        if ridge_is == "better"
        else "neither",
    )
