"""The statistical decisions behind the report's sentences, made from the record alone.

Each is a named case, with the candidates or checks to cite. Templates see them as `case`.
"""

from collections.abc import Iterable
from operator import attrgetter
from typing import Any

from selreport.formula.functions import SPELLINGS
from selreport.formula.syntax import Node, parse_sides
from selreport.record.findings import fatal_checks
from selreport.record.results import Results
from selreport.record.selection import EvidenceRow

STEADY_SHARE = 0.8  # of subsamples, that must select a variable for it to count as steady
LOW_POWER_ROWS = 100  # with fewer independent rows, the checks miss most faults
NOTABLE_GAIN = 0.01  # of the loss, that twice the rows must remove for page one to cite it
SAME_FIT = 1e-6  # relative difference from statsmodels' fitted values


def report_cases(results: Results) -> dict[str, Any]:
    chosen = next(row for row in results.evidence if row.name == results.selected)
    rivals = [row for row in results.evidence if row.standing not in ("selected", "failed")]
    rivals.sort(key=attrgetter("cv_mean"))
    steady = {path.name: sum(p >= STEADY_SHARE for p in path.inclusion.values()) for path in results.paths}
    lead, rival = _lead(results, chosen, rivals)
    segments, options = results.limits.segments, results.study.options
    return {
        **_criteria(results, chosen),
        **_size(results, chosen, rivals),
        "baseline": _baseline(results),
        # Where no gain is shown, the words must stand beside the error that was judged: the higher one.
        "baseline_meets": "expected"
        if results.performance.baseline.versus_selected != "worse"
        and results.performance.expected.estimate > (chosen.cv_mean or 0) * (1 + SAME_FIT)
        else "held out",
        "offset": bool(results.model.blueprint.offsets),
        "fullest": bool(options.exposure and not (options.rule or options.choose)),
        "interactions": any(len(term) > 1 for term in results.model.blueprint.terms),
        "rivals": len(rivals),
        "lead": lead,
        "rival": rival and rival.name,
        "reruns": _reruns(results),
        "steady_share": STEADY_SHARE,
        "steady": steady,
        "unsteady": [
            path.name
            for path in results.paths
            if path.inclusion and 2 * steady[path.name] < results.limits.variable_count
        ],
        "objection": next(iter(results.grounds + [one.code for one in results.checks if one.remedy]), None),
        # A segment is weak against the spread expected there, and may still have less error than the rest.
        "worst_segment": max(
            (place for place, one in enumerate(segments) if one.weak and one.loss > (chosen.cv_mean or 0)),
            key=lambda place: segments[place].loss,
            default=None,
        ),
        "statuses": {one.code: one.status for one in results.checks},
        "gain_from_rows": (results.performance.doubling_gain or 0) >= NOTABLE_GAIN,
        "rests_on_acceptance": any(
            one.accepted
            for one in results.checks
            if one.code in fatal_checks(options) and one.status == "fail"
        ),
        "low_power": (results.validation.effective_rows or results.data.rows) < LOW_POWER_ROWS,
        "same_fit": (results.model.statsmodels_gap or 0) < SAME_FIT,
    }


def gap_case(gap: float | None, se: float | None, told_apart: bool = False) -> str:
    """How a gap in error compares with its paired standard error."""
    if told_apart and abs(gap or 0) <= 2 * (se or 0):
        return "few rows"
    if not gap or not se:
        return "no se" if gap else "none"
    if round(abs(gap) / se, 1) == 2:  # shown as 2.0, it would hide which side of the line it is on
        return "just over" if abs(gap) > 2 * se else "just under"
    return "tiny" if abs(gap) < 0.05 * se else "measured"


def responses_differ(formulas: Iterable[str]) -> bool:
    """Whether the formulas put the response on different scales."""

    def meaning(node: Node) -> object:
        return SPELLINGS.get(node.value, node.value), *map(meaning, node.args)

    return len({meaning(parse_sides(formula)[0]) for formula in set(formulas)}) > 1


def _baseline(results: Results) -> str:
    baseline = results.performance.baseline
    if baseline.versus_selected == "worse" or (
        results.performance.shortfall == "poor predictions" and baseline.gap < 0
    ):
        return "differs"
    return "better" if baseline.versus_selected == "better" else "tie"


def _lead(results: Results, chosen: EvidenceRow, rivals: list[EvidenceRow]) -> tuple[str, EvidenceRow | None]:
    """How the chosen model stands against its rivals, and the nearest of them."""
    if not rivals:
        return "alone", None
    if better := [row for row in rivals if row.versus_selected == "better"]:
        return "behind", better[0]
    # The next strength of the same penalty is no rival worth naming.
    distinct = [row for row in rivals if chosen.penalty is None or row.path != chosen.path]
    if tied := [row for row in distinct if row.versus_selected == "indistinguishable"]:
        if tied[0].standing == "equivalent":
            return "equivalent", tied[0]
        return "narrow" if chosen.cv_rank == 1 else "tie", tied[0]
    clear = results.choice.margin == "clear" and chosen.penalty is None
    return "clear" if clear else "flat path", next(iter(distinct), None)


def _reruns(results: Results) -> str | None:
    """What the share of subsamples that pick the chosen model means."""
    check = next((one for one in results.checks if one.code == "selection-stability"), None)
    if check is None or check.status == "not assessed":
        return None
    if results.choice.override:  # the reruns know nothing of it, so a low share is no sign of fragility
        return "overridden"
    if check.status in ("caution", "fail"):
        return "fragile"
    return "alike" if check.status == "pass" and (check.effect or 0) < 0.5 else "stable"


def _criteria(results: Results, chosen: EvidenceRow) -> dict[str, Any]:
    """Where AIC and BIC put the chosen model, and which candidates they prefer."""
    if chosen.bic_rank is None or chosen.aic_rank is None:
        of_path = next((path.criteria_withheld for path in results.paths if path.name == chosen.path), None)
        return {"criteria": "unranked", "criteria_withheld": results.choice.criteria_withheld or of_path}
    ranked = [row for row in results.evidence if row.bic_rank is not None]
    if len(ranked) == 1:
        return {"criteria": "alone"}
    by_bic = sorted(ranked, key=attrgetter("bic"))
    rival = next(row for row in by_bic if row is not chosen)
    standing = "behind"
    if chosen.aic_rank == chosen.bic_rank == 1:
        standing = "ties" if rival.bic_rank == 1 or rival.standing == "equivalent" else "leads"
    return {
        "criteria": standing,
        "ranked": len(ranked),
        "bic_rival": rival.name,
        "by_bic": by_bic[0].name,
        "by_aic": min(ranked, key=attrgetter("aic")).name,
    }


def _size(results: Results, chosen: EvidenceRow, rivals: list[EvidenceRow]) -> dict[str, Any]:
    """Whether a simpler model would do, and whether the larger ones gain nothing. The best come first."""
    override, conflict = results.choice.override, results.choice.conflict
    smaller = [row for row in rivals if (row.k or 0) < (chosen.k or 0)]
    larger = [row for row in rivals if (row.k or 0) > (chosen.k or 0)]
    adequate = [row.name for row in smaller if row.versus_selected != "worse"]
    if override and override.by != "analyst" and adequate == [results.choice.rule_pick]:
        size = "overridden"  # the override's own reason says why the simpler model lost
    elif adequate:
        size = "simpler may do"
    else:
        size = "earned" if smaller else "simplest"
    may_gain = any(row.versus_selected == "better" for row in larger) or (
        conflict and larger and conflict.cv.name == larger[0].name
    )
    return {
        "size": size,
        "simpler": adequate or [row.name for row in smaller],
        "larger_without_gain": [] if may_gain else [row.name for row in larger],
    }
