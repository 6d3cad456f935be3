"""Running the checks, and gathering what they and the findings give."""

from dataclasses import replace
from functools import partial
from typing import Any

from selreport.checks.inputs import CheckInputs
from selreport.checks.overrides import override_by_checks, override_by_error
from selreport.checks.registry import Subject, registry
from selreport.checks.repair import smallest_repair
from selreport.checks.verdict import arrange, judge
from selreport.findings.charts import chart_points
from selreport.findings.classical import classical_statistics
from selreport.findings.description import describe_data
from selreport.findings.effects import describe_effects
from selreport.findings.extra_zeros import describe_extra_zeros
from selreport.findings.gaps import describe_gaps
from selreport.findings.groups import describe_groups
from selreport.findings.intervals import describe_intervals
from selreport.findings.learning import doubling_gain, learning_curve, variance_by_complexity, variance_metric
from selreport.findings.limits import absolute_errors, operational_limits
from selreport.findings.metrics.classes import class_metrics
from selreport.findings.metrics.scores import scored_rows, trade_metrics
from selreport.findings.paths import describe_paths
from selreport.findings.perturbation import SUBSAMPLE, Picks, picks_over_seeds, picks_without
from selreport.findings.reference import describe_reference
from selreport.findings.survival import describe_follow_up
from selreport.record.draft import Draft, Finding
from selreport.record.findings import Performance, Perturbation, Stability
from selreport.record.metrics import Metrics
from selreport.record.results import Results
from selreport.study.options import CheckCode
from selreport.validation import Shortcuts
from selreport.validation.choice import contenders, shortlist
from selreport.validation.shortcuts import SLIGHT_REMOVAL
from selreport.validation.summary import Summary

RUNS = 40  # without 1% of the units
GROWING = (0.05, 0.1, 0.2)  # shares removed, between that and the subsamples

Findings = dict[CheckCode, Finding]


def examine(summary: Summary) -> tuple[Summary, Draft]:
    """The results, and the summary that they rest on: the checks may have overridden the rule."""
    summary = override_by_error(summary)
    results, validator, options = summary.results, summary.validator, summary.options
    shortcuts: Shortcuts = {}
    without = partial(picks_without, results, validator, shortcuts)
    plan = [
        (SLIGHT_REMOVAL, 20, RUNS),
        *((share, 0, 20) for share in GROWING),
        (SUBSAMPLE, 20, options.subsamples),
    ]
    reruns = [None if options.exposure else without(*one) for one in plan]
    about = partial(CheckInputs, summary, shortcuts=shortcuts, one_percent=reruns[0], subsamples=reruns[-1])

    # One model's inputs at a time, since they hold matrices as large as its design.
    of_pick, stability = _examine_pick(about(results.pick()), reruns)
    pair = contenders(results) or ()
    compared = {index: _run(about(index), "contenders") for index in pair if index != summary.index}
    inputs = about(summary.index)
    compared[summary.index] = _run(inputs, "contenders")
    summary = override_by_checks(
        summary, {i: {code: one.status for code, one in compared[i].items()} for i in pair}
    )
    if summary.index != inputs.index:
        inputs = about(summary.index)
        inputs.findings |= compared[summary.index]
    findings = of_pick | compared[summary.index] | _run(inputs, "defended")

    judged = {
        code: one
        for code, one in findings.items()
        if not (options.exposure and registry()[code].with_exposure == "yardstick")
    }
    checks, model = arrange(judged, options), inputs.model
    verdict, grounds = judge(checks, judged, options)
    performance = _performance(inputs, findings)
    errors = validator.uncertainty(model, robust=inputs.robust)
    gap = model.independent_gap()
    listed = [index for index in shortlist(results, summary.index) if index in results.fitted]
    if model.penalised and model.residuals:
        shortcuts["unpenalised"] = {}
    spreads = _fact(findings, "coefficient-stability", "spreads") or []
    segments = _fact(findings, "weak-segments", "segments") or []
    chosen = model.record(inputs.designs, errors)
    effects, leading = describe_effects(model, validator, errors), inputs.leading
    drafted = Results(
        selected=summary.selected,
        verdict=verdict,
        grounds=grounds,
        study=summary.study,
        data=summary.data,
        response=summary.response,
        validation=summary.validation,
        evidence=summary.evidence,
        paths=describe_paths(results, options, validator.workers),
        choice=summary.choice,
        model=chosen.model_copy(
            update={"no_independent_fit" if isinstance(gap, str) else "statsmodels_gap": gap}
        ),
        performance=performance,
        benchmarks=[gap.result(inputs.response, inputs.held_out, model) for gap in inputs.benchmarks],
        metrics=_metrics(summary, inputs),
        follow_up=inputs.proportionality
        and describe_follow_up(
            summary,
            model,
            inputs.held_out,
            inputs.proportionality.tests,
            _fact(findings, "proportional-hazards", "drift"),
        ),
        checks=checks,
        repair=smallest_repair(summary, inputs, judged),
        statistics=classical_statistics(inputs.completed.model, inputs.sample),
        stability=stability.model_copy(update={"coefficients": spreads}),
        limits=operational_limits(model, inputs.held_out, validator, segments, performance),
        charts=chart_points(
            leading.completed.model, leading.response, leading.held_out, results, listed, inputs.sample
        ),
        effects=effects,
        exposure=inputs.exposure,
        extra_zeros=describe_extra_zeros(model, chosen, effects, validator, errors),
        intervals=describe_intervals(model, chosen, errors, inputs.response, inputs.held_out, inputs.sample),
        description=describe_data(model, inputs.response, inputs.sample, by=options.exposure),
        gaps=describe_gaps(model, validator, errors, effects, inputs.held_out, summary.sealed),
        groups=describe_groups(results, inputs.index, validator, inputs.groups_alone),
        reference=describe_reference(model, chosen, inputs.response, inputs.agreement, inputs.sample),
    )
    if inputs.test:
        summary = replace(summary, tested=inputs.test.table)
    return summary, Draft(drafted, findings, shortcuts)


def _run(inputs: CheckInputs, subject: Subject) -> Findings:
    found, skipped = {}, "never" if inputs.options.exposure else "only"
    for code, check in registry().items():
        applies = check.subject == subject and check.with_exposure != skipped
        if applies and (check.only_with is None or getattr(inputs, check.only_with)):
            found[code] = inputs.findings[code] = check.run(inputs)
    return found


def _metrics(summary: Summary, inputs: CheckInputs) -> Metrics:
    each = [(one.model, one.response, one.held_out, one.agreement, one.test) for one in inputs.each_class]
    if not inputs.levels:
        return trade_metrics(summary, *each[0])
    return class_metrics(summary, inputs.model, [scored_rows(summary, *one) for one in each], inputs.test)


def _fact(findings: Findings, code: CheckCode, name: str) -> Any:
    return findings[code].facts.get(name) if code in findings else None


def _examine_pick(pick: CheckInputs, reruns: list[Picks | None]) -> tuple[Findings, Stability]:
    """Checks the rule's own pick. `reruns` go from the 1% change to the subsamples."""
    findings, subsamples = _run(pick, "pick"), pick.subsamples
    seeds = None if pick.options.exposure else picks_over_seeds(pick.results, pick.validator, pick.shortcuts)
    distinct = {picks.removed: picks for picks in reversed(reruns) if picks}
    return findings, Stability(
        coefficients=[],
        subsamples=len(subsamples.picks) if subsamples else 0,
        subsample_shares=subsamples.shares() if subsamples else {},
        other_term_shares=subsamples.shares(own_terms=False) if subsamples else {},
        seeds=len(seeds.picks) if seeds else 0,
        seed_shares=seeds.shares() if seeds else {},
        perturbations=[
            Perturbation(
                removed=removed,
                runs=len(picks.picks),
                same=picks.share(pick.index),
                different=picks.different(pick.index, pick.likeness),
            )
            for removed, picks in sorted(distinct.items())
        ],
        overturn=_fact(findings, "few-rows", "overturn"),
    )


def _performance(inputs: CheckInputs, findings: Findings) -> Performance:
    results, response, expected, seed = inputs.results, inputs.response, inputs.expected, inputs.options.seed
    baseline = findings["baseline"].facts["benchmark"]
    curve = learning_curve(results, inputs.index, inputs.folds, seed)
    return Performance(
        expected=expected,
        optimism=expected.estimate - response.mean(response.losses(inputs.model.step.fitted)),
        baseline=baseline,
        improvement=1 - expected.estimate / baseline.cv_mean if baseline.cv_mean > 0 else 0,
        shortfall=findings["baseline"].facts["shortfall"],
        challenger=findings["challenger"].facts.get("benchmark"),
        test=inputs.test.result if inputs.test else None,
        absolute_errors=absolute_errors(response, inputs.held_out),
        learning_curve=curve,
        doubling_gain=doubling_gain(curve, response.copies.total),
        variance=variance_by_complexity(results, inputs.index, inputs.validator.workers, seed),
        variance_loss_name=variance_metric(response).title,
    )
