"""Does the model beat having no predictors? The burden of proof is on the model."""

from typing import Any

import numpy as np
import scipy

from selreport.checks import FORM, SIGNIFICANT, Finding, Status, check, finding
from selreport.core import FittedModel, Response, Sample, critical, one_sided
from selreport.findings.sealed_test import TestScores
from selreport.record.findings import Benchmark, ExpectedError
from selreport.study import Options
from selreport.validation import CVResults, HeldOut, UnitLosses
from selreport.validation.rules import versus

SIGNAL = 0.025  # the p-value below which the predictors are taken to be related to the outcome
FEWEST_UNITS = 10
SLIGHT = 0.01  # of the baseline's loss
SLIGHT_SPREAD = 0.05  # of a rate's predictions, relative to the baseline's


@check("baseline", follows=FORM, with_exposure="yardstick")
def baseline(
    model: FittedModel,
    null: FittedModel,
    baseline: HeldOut,
    results: CVResults,
    index: int,
    expected: ExpectedError,
    test: TestScores | None,
    sample: Sample,
    options: Options,
    groups_alone: Benchmark | None,
) -> Finding:
    """Judged on the expected error, since the best of many useless models beats the baseline by luck."""
    held_out, response = results.held_out(index), results.response
    pair = held_out.beside(baseline.row_losses)
    error, gap_se, df = pair.means[1], pair.tie_errors(0)[1], pair.count - 1
    if held_out.units.kind != "row" and df + 1 < FEWEST_UNITS:
        # A few groups or periods say next to nothing of their own scatter, so the rows' error is its floor.
        losses = np.array([held_out.row_losses, baseline.row_losses])
        by_row = UnitLosses.of(losses, held_out.weights, held_out.units.as_rows())
        gap_se, df = max(gap_se, by_row.tie_errors(0)[1]), FEWEST_UNITS - 1
    if results.learner(index).criteria_withheld and model.terms_chosen:
        # Among so many columns a chance pattern is learned from the other rows and "confirmed" by each row in
        # turn. Every pair of rows then counts twice, and the gap's variance is up to double what it seems.
        gap_se *= np.sqrt(2)
    gap, margin = error - max(expected.estimate, pair.means[0]), gap_se * max(1, critical(df) / 2)
    standing = versus(gap, margin, error)

    status: Status = "fail"
    facts: dict[str, Any] = {"shortfall": None}
    if standing == "worse":
        status = "caution" if _is_slight(model, null, response, gap / error) else "pass"
        facts["found"] = "gain"
        if groups_alone and options.goal == "explanation" and model.predictors:
            # The groups' effects explain nothing, and neither does a slope that only varies between them.
            facts["related"] = related = _likelihood_ratio(model, null, results, index)
            if related >= SIGNIFICANT:
                status, facts["found"] = "caution" if related < SIGNAL else "fail", "only groups"
    elif test and test.shows_gain and gap > 0:
        status, facts["found"] = "pass", "gain on the test set"
    else:
        related = _likelihood_ratio(model, null, results, index)
        facts = _shortfall(held_out, baseline, response, sample, related, gap, margin, error)
        # An explanation needs a real association, which a small sample can show before it shows a gain.
        if options.goal == "explanation" and related < SIGNAL and gap > 0:
            status = "pass" if related < SIGNIFICANT else "caution"
    return finding(
        status,
        p=one_sided(gap / gap_se, df),
        effect=response.metric.reduction(expected.estimate, error),
        evidence=None,  # here a small p-value speaks for the model
        benchmark=Benchmark(
            formula=model.formula.without_predictors().text,
            cv_mean=error,
            gap=gap,
            gap_se=gap_se,
            versus_selected=standing,
        ),
        **facts,
    )


def _is_slight(model: FittedModel, null: FittedModel, response: Response, share: float) -> bool:
    """Whether the gain is too small to use. For a rate, a small one can still tell high risks from low."""
    if share >= SLIGHT or model.family.link.additive:
        return share < SLIGHT
    rarer, weights = response.rarer(null.step.fitted), response.weights
    spread = weights @ ((model.step.fitted - null.step.fitted) ** 2 / rarer) / (weights @ rarer)
    return bool(np.sqrt(spread).max() < SLIGHT_SPREAD)


def _shortfall(
    held_out: HeldOut,
    baseline: HeldOut,
    response: Response,
    sample: Sample,
    related: float,
    gap: float,
    margin: float,
    error: float,
) -> dict[str, Any]:
    """Why no gain was shown."""
    signal, units = related < SIGNAL, held_out.units
    facts = {
        "related": related if signal else None,
        "units": units.take(held_out.scored).count,
        "events": response.events(held_out.scored) if response.is_binary and units.kind == "row" else None,
    }
    if versus(gap, margin, error) == "better" or gap < -0.1 * error:
        excess = (held_out.row_losses - baseline.row_losses).clip(0) * held_out.weights
        each = sample.copies.each(excess)
        worst = sample.names(each == each.max()) if each.max() > excess.sum() / 2 else []
        if worst or signal:
            return facts | {"shortfall": "poor predictions", "found": "worse", "worst": worst}
    if signal and not response.metric.scores_mean:
        return facts | {"shortfall": "poor predictions", "found": "blunt loss"}
    if signal or gap > margin:
        return facts | {"shortfall": "too few rows", "found": "too few rows"}
    missed = response.metric.reduction(error - gap - 2 * margin, error)
    return facts | {
        "shortfall": "no signal",
        "found": "no signal",
        "missed": missed if missed >= 0.02 else None,
    }


def _likelihood_ratio(model: FittedModel, null: FittedModel, results: CVResults, index: int) -> float:
    """The p-value against no predictors, allowing for dependence and for every model that was tried."""
    # With little data the rule may settle on a part of the signal, so its pick can cite the larger models.
    cited, response = results.fitted if index == results.pick() else [index], results.response
    cited = [one for one in cited if results.learner(one).design.formula.random == model.formula.random]
    steps = [results.step(other) for other in cited if results.same_outcome(index, other)]
    steps = [step for step in steps if step.penalty is None and step.loglik is not None]
    df = np.array([step.k for step in steps]) - null.step.k
    inflation = results.splits.units.design_effect(response.residuals(model.step.fitted), response.weights)
    if model.design.random:
        units, fewest = results.splits.units, min(groups.size for _, groups in model.design.random)
        # Its likelihood has allowed for its own groups, but flatters a term that only a few of them tell of.
        inflation = (
            inflation if units.kind == "group" and units.count < fewest else fewest / max(fewest - 3, 1)
        )
    if model.residuals:
        inflation *= model.residuals.design_effect * model.residuals.overdispersion
    gains = 2 * (np.array([step.loglik for step in steps]) - null.step.loglik) / inflation
    testable = (df >= 1) & (3 * df <= response.copies.total) & (gains > 0) & bool(model.step.variables)
    tried = sum(one.models_tried or len(one.steps) for one in results.learners.values())
    return float(min(1, tried * scipy.special.chdtrc(df[testable], gains[testable]).min(initial=1)))
