"""Does the model beat having no predictors?"""

from dataclasses import replace

import numpy as np

from selreport.diagnostics.case import Case
from selreport.diagnostics.finding import finding
from selreport.fitting.inference import one_sided
from selreport.fitting.learner import PathLearner
from selreport.formula import Formula
from selreport.numbers import counted, p_value, percent
from selreport.record.findings import Benchmark, Check
from selreport.record.selection import Status
from selreport.selection.contest import Contest
from selreport.selection.evidence import versus
from selreport.selection.expected import FEWEST_UNITS
from selreport.selection.rules import rounding

FAIL = 0.5  # paired standard errors
SIGNAL = 0.05  # a p-value below this spares a small sample, on which cross-validation has little power
HINT = 0.5  # and below this, one with too few units to test anything
SLIGHT = 0.01  # of the baseline's loss


def baseline_formula(case: Case) -> Formula:
    """An intercept, and the model's offsets."""
    return replace(case.fit.design.formula, intercept=True).with_terms([])


def check_baseline(case: Case, expected: float) -> tuple[Check, Benchmark]:
    """Judged on the expected error, since the best of many useless models beats the baseline by luck."""
    contest, formula = case.contest, baseline_formula(case).text
    null = contest.side_contest({"baseline": case.model(formula)})
    pair = contest.paired(contest.row_losses[case.index], null.row_losses[0])
    error, gap_se = pair.means[1], pair.errors(0)[1]
    if isinstance(learner := contest.learner(case.index), PathLearner) and learner.criteria_withheld:
        # Among so many columns a chance pattern is learned from the other rows and "confirmed" by each row in
        # turn. Every pair of rows then counts twice, and the gap's variance is up to double what it seems.
        gap_se *= np.sqrt(2)
    gap = error - max(expected, pair.means[0])
    standing = versus(gap, gap_se, error)
    gain = case.reduction(expected, error)
    nothing = "no predictors" if case.fit.design.offset is None else "the offset alone"
    errors = (
        f"expected {case.error_name} of {case.error(expected)} against {case.error(error)} with {nothing}"
    )
    status: Status = "caution"
    if standing == "worse" and gap >= SLIGHT * error:
        status, message = "pass", f"the model predicts better than the baseline, with an {errors}."
    elif standing == "worse":
        message = f"The model beats the baseline by only {percent(gain)}, with an {errors}."
    elif gap > FAIL * gap_se + rounding(error):
        message = (
            f"The model is not distinguishable from the baseline: its {errors} is within two paired "
            "standard errors."
        )
    elif standing != "better" and (p := _likelihood_ratio(case, null)) < SIGNAL:
        message = (
            f"The candidates’ predictors are related to the outcome ({p_value(p)}), but these rows show no "
            f"gain in prediction, with an {errors}."
        )
    elif standing != "better" and len(pair.weights) < FEWEST_UNITS and p < HINT:
        units = counted(len(pair.weights), f"held-out {case.units.kind}")
        message = (
            f"With only {units}, a gain over the baseline can be neither shown nor ruled out: the model has "
            f"an {errors}."
        )
    else:
        status, message = "fail", f"The model shows no gain over the baseline: it has an {errors}."
    p = one_sided(gap / gap_se, len(pair.weights) - 1)
    remedy = "Do not rely on this model until other predictors, or more data, show a clear gain."
    check = finding(
        "baseline",
        status,
        message,
        remedy,
        p=p,
        effect=(f"share of {case.error_name} removed", gain),
    )
    return check, Benchmark(formula=formula, cv_mean=error, gap=gap, gap_se=gap_se, versus_selected=standing)


def _likelihood_ratio(case: Case, null: Contest) -> float:
    """The p-value against no predictors, allowing for dependence and for every model that was tried."""
    from scipy.special import chdtrc

    contest = case.contest
    # With little data the rule may settle on a part of the signal, so its pick can cite the larger models.
    cited = contest.fitted if case.index == contest.pick() else [case.index]
    cited = [index for index in cited if contest.step(index).penalty is None and not contest.incomparable]
    df = contest.k[cited] - null.k[0]
    residuals = contest.target.y - contest.step(case.index).fitted
    gains = (
        2
        * (contest.loglik[cited] - null.loglik[0])
        / case.units.design_effect(residuals, contest.target.weights)
    )
    testable = (df >= 1) & (3 * df <= len(contest.sample)) & (gains > 0) & bool(case.variables)
    learners = contest.bench.learners.values()
    tried = sum(one.models_tried or len(one.steps) if isinstance(one, PathLearner) else 1 for one in learners)
    return float(tried * chdtrc(df[testable], gains[testable]).min(initial=1))
