"""The whole cross-examination, in order."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from selreport.arrays import thinned
from selreport.checks.choice.coefficient_stability import check_coefficient_stability
from selreport.checks.choice.complexity_edge import check_complexity_edge
from selreport.checks.choice.criteria_conflict import check_criteria_conflict
from selreport.checks.choice.few_rows import check_few_rows
from selreport.checks.choice.one_percent import RUNS, check_one_percent
from selreport.checks.choice.selection_stability import check_selection_stability
from selreport.checks.fitness.baseline import check_baseline
from selreport.checks.fitness.calibration import check_calibration
from selreport.checks.fitness.challenger import check_challenger
from selreport.checks.fitness.excluded_rows import check_excluded_rows
from selreport.checks.fitness.impossible_predictions import check_impossible_predictions
from selreport.checks.fitness.leakage import check_leakage
from selreport.checks.fitness.lost_candidate import check_lost_candidate
from selreport.checks.fitness.sample_size import check_sample_size
from selreport.checks.fitness.test_set import check_test_set, shows_gain
from selreport.checks.fitness.weak_segments import check_weak_segments
from selreport.checks.inputs import Case
from selreport.checks.overrides import override_by_checks, override_by_error
from selreport.checks.residuals.autocorrelation import check_autocorrelation
from selreport.checks.residuals.collinearity import check_collinearity
from selreport.checks.residuals.dispersion import check_dispersion
from selreport.checks.residuals.influence import check_influence
from selreport.checks.residuals.nonlinearity import check_nonlinearity
from selreport.checks.residuals.normality import check_normality
from selreport.checks.residuals.unequal_variance import check_unequal_variance
from selreport.checks.residuals.zeros import check_zeros
from selreport.checks.verdict import arrange, judge
from selreport.core.inference import Uncertainty, uncertainty
from selreport.findings.charts import chart_points
from selreport.findings.classical import classical_statistics
from selreport.findings.learning import (
    doubling_gain,
    learning_curve,
    variance_by_complexity,
    variance_loss,
)
from selreport.findings.limits import operational_limits
from selreport.findings.paths import describe_paths
from selreport.findings.perturbation import SUBSAMPLE, Picks, picks_over_seeds, picks_without
from selreport.findings.sealed_test import score_sealed
from selreport.models.glm.fitted import describe_fit
from selreport.models.glm.independent import statsmodels_gap
from selreport.record.findings import Check, CoefficientSpread, Performance, Stability
from selreport.record.results import Results
from selreport.validation.choice import contenders, shortlist
from selreport.validation.expected import expected_error
from selreport.validation.summary import Summary

GROWING = (0.05, 0.1, 0.2)  # shares removed, between the 1% change and the subsamples
MOST_VARIANCE_POINTS = 24
_RESIDUAL_CHECKS = (
    check_nonlinearity,
    check_unequal_variance,
    check_dispersion,
    check_zeros,
    check_sample_size,
    check_calibration,
    check_autocorrelation,
    check_influence,
    check_normality,
    check_collinearity,
)


@dataclass(frozen=True)
class Diagnosis:
    """The residual and stability checks of one candidate."""

    checks: list[Check]
    coefficients: list[CoefficientSpread]


def examine(summary: Summary) -> tuple[Summary, Results]:
    """The results, and the summary that they rest on: the checks may have overridden the rule."""
    contest, summary = summary.contest, override_by_error(summary)
    case = Case(contest, summary.index)
    subsamples = picks_without(case, SUBSAMPLE, contest.options.subsamples, 20)
    ladder = [
        picks_without(case, 0.01, RUNS, 20),
        *(picks_without(case, share, 20, 0) for share in GROWING),
        subsamples,
    ]
    # Each diagnosis gets a case of its own, so that its matrices are let go before more are made.
    pair = contenders(contest) or ()
    diagnosed = dict.fromkeys([*pair, case.index])
    diagnoses = {index: _diagnose(replace(case, index=index), subsamples) for index in diagnosed}
    statuses = {index: {check.code: check.status for check in diagnoses[index].checks} for index in pair}
    summary = override_by_checks(summary, statuses)
    case = replace(case, index=summary.index)
    diagnosis = diagnoses[case.index]

    choice_checks, stability = _choice(case, diagnosis, ladder)
    yardsticks, performance = _performance(case, summary)
    segments_check, segments = check_weak_segments(case)
    others = [
        segments_check,
        check_leakage(case),
        check_impossible_predictions(case),
        check_excluded_rows(case, summary.rows, summary.sealed),
    ]
    checks = arrange([*diagnosis.checks, *choice_checks, *yardsticks, *others], contest.options)
    verdict, grounds = judge(checks, contest.options.goal)
    errors = _uncertainty(case, checks)
    listed = [index for index in shortlist(contest, case.index) if index in contest.fitted]
    validation = summary.validation
    return summary, Results(
        selected=case.name,
        verdict=verdict,
        grounds=grounds,
        study=summary.study,
        data=summary.data,
        response=summary.response,
        evidence=summary.evidence,
        paths=describe_paths(contest),
        choice=summary.choice,
        model=describe_fit(
            case.fit,
            contest.designs,
            errors,
            case.residuals.dispersion if case.residuals else None,
            statsmodels_gap(case.fit),
        ),
        performance=performance,
        checks=checks,
        statistics=classical_statistics(case),
        stability=stability,
        limits=operational_limits(case, segments, performance),
        charts=chart_points(case, listed, errors),
        validation=validation.model_copy(
            update={"approximations": validation.approximations + case.approximations}
        ),
    )


def _diagnose(case: Case, subsamples: Picks | None) -> Diagnosis:
    steadiness, coefficients = check_coefficient_stability(case)
    checks = [check(case) for check in _RESIDUAL_CHECKS]
    if case.fit.origin == "penalty" and case.residuals:
        case.approximate(
            "Residuals of a penalised model are checked on its columns refitted without the penalty."
        )
    return Diagnosis([*checks, steadiness, check_selection_stability(case, subsamples)], coefficients)


def _choice(case: Case, diagnosis: Diagnosis, ladder: list[Picks | None]) -> tuple[list[Check], Stability]:
    """`ladder` runs from the 1% change to the subsamples."""
    contest = case.contest
    pick = case if case.index == contest.pick() else replace(case, index=contest.pick())
    one_percent, *_, subsamples = ladder
    distinct = {picks.removed: picks for picks in reversed(ladder) if picks}
    seeds = picks_over_seeds(case)
    few_rows, overturn = check_few_rows(pick)
    checks = [
        check_one_percent(pick, one_percent),
        few_rows,
        check_complexity_edge(case),
        check_criteria_conflict(case),
    ]
    return checks, Stability(
        coefficients=diagnosis.coefficients,
        subsamples=len(subsamples.picks) if subsamples else 0,
        subsample_shares=subsamples.shares(contest) if subsamples else {},
        seeds=len(seeds.picks) if seeds else 0,
        seed_shares=seeds.shares(contest) if seeds else {},
        perturbations=[distinct[removed].summary(pick) for removed in sorted(distinct)],
        overturn=overturn,
    )


def _performance(case: Case, summary: Summary) -> tuple[list[Check], Performance]:
    contest, target = case.contest, case.contest.target
    expected = expected_error(contest, case.index)
    scored = score_sealed(case, summary.sealed, expected) if summary.sealed else None
    baseline_check, baseline, shortfall = check_baseline(case, expected.estimate, shows_gain(scored))
    challenger_check, challenger = check_challenger(case)
    curve = learning_curve(case)
    by_size = sorted(contest.fitted, key=lambda index: contest.k[index])
    shown = {case.index, *(by_size[place] for place in thinned(len(by_size), MOST_VARIANCE_POINTS))}
    checks = [baseline_check, challenger_check, check_lost_candidate(case, challenger_check)]
    return [*checks, check_test_set(case, scored, expected)], Performance(
        expected=expected,
        optimism=expected.estimate - target.mean(target.losses(contest.step(case.index).fitted)),
        baseline=baseline,
        improvement=1 - expected.estimate / baseline.cv_mean if baseline.cv_mean > 0 else 0,
        shortfall=shortfall,
        challenger=challenger,
        test=scored.result if scored else None,
        absolute_errors=None if target.kind == "binary" else _absolute_errors(case),
        learning_curve=curve,
        doubling_gain=doubling_gain(curve, len(contest.sample)),
        variance=variance_by_complexity(case, [index for index in by_size if index in shown]),
        variance_loss_name=variance_loss(case).title,
    )


def _absolute_errors(case: Case) -> dict[Literal["median", "p90", "p99"], float]:
    target, scored = case.contest.target, case.contest.splits.scored
    sizes, levels = np.abs(target.y - case.contest.predicted(case.index))[:, scored], [0.5, 0.9, 0.99]
    if target.sampling is None:
        median, p90, p99 = np.quantile(sizes, levels).tolist()
    else:
        shares = np.broadcast_to(target.sampling[scored], sizes.shape)
        median, p90, p99 = np.quantile(sizes, levels, weights=shares, method="inverted_cdf").tolist()
    return {"median": median, "p90": p90, "p99": p99}


def _uncertainty(case: Case, checks: list[Check]) -> Uncertainty | None:
    if case.residuals is None or case.fit.origin == "penalty":
        return None
    robust = any(check.remedy for check in checks if check.code in ("unequal-variance", "dispersion"))
    return uncertainty(case.residuals, case.contest.sample, robust=robust)
