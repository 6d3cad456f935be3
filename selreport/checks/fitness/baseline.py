"""Does the model beat having no predictors? The burden of proof is on the model."""

import numpy as np

from selreport.checks.finding import SIGNIFICANT, finding
from selreport.checks.inputs import Case
from selreport.core.inference import critical, one_sided
from selreport.core.learner import PathLearner
from selreport.numbers import counted, p_value, percent
from selreport.record.findings import Benchmark, Check, Shortfall
from selreport.record.selection import Status
from selreport.validation.evidence import versus
from selreport.validation.units import UnitLosses, Units

SIGNAL = 0.025  # the p-value below which the predictors are taken to be related to the outcome
FEWEST_DF = 9
SLIGHT = 0.01  # of the baseline's loss
SLIGHT_SPREAD = 0.05  # of a rate's predictions, relative to the baseline's


def check_baseline(
    case: Case, expected: float, tested: bool = False
) -> tuple[Check, Benchmark, Shortfall | None]:
    """Judged on the expected error, since the best of many useless models beats the baseline by luck.

    `tested` says that a sealed test set has shown a gain.
    """
    contest = case.contest
    pair = contest.paired(contest.row_losses[case.index], case.baseline.row_losses[0])
    error, gap_se, df = pair.means[1], pair.tie_errors(0)[1], len(pair.weights) - 1
    if case.units.kind != "row" and df < FEWEST_DF:
        # A few groups or periods say next to nothing of their own scatter, so the rows' error is its floor.
        losses = np.array([contest.row_losses[case.index], case.baseline.row_losses[0]])
        by_row = UnitLosses.of(losses, contest.scored_weights, Units.rows(len(contest.sample)))
        gap_se, df = max(gap_se, by_row.tie_errors(0)[1]), FEWEST_DF
    if isinstance(learner := contest.learner(case.index), PathLearner) and learner.criteria_withheld:
        # Among so many columns a chance pattern is learned from the other rows and "confirmed" by each row in
        # turn. Every pair of rows then counts twice, and the gap's variance is up to double what it seems.
        gap_se *= np.sqrt(2)
    gap, margin = error - max(expected, pair.means[0]), gap_se * max(1, critical(df) / 2)
    standing, gain = versus(gap, margin, error), case.reduction(expected, error)
    nothing = "no predictors" if case.fit.design.offset is None else "the offset alone"
    errors = f"{case.error(expected, error)} against {case.error(error, expected)} with {nothing}"
    errors = f"expected {case.error_name} of {errors}"

    status: Status = "fail"
    shortfall: Shortfall | None = None
    remedy = None
    if standing == "worse" and not _slight(case, gap / error):
        status, message = "pass", f"the model predicts better than the baseline, with an {errors}."
    elif standing == "worse":
        status = "caution"
        message = f"The model beats the baseline by only {percent(gain)}, with an {errors}."
        remedy = "Use it only where so small a gain is worth having, and look for stronger predictors."
    elif tested and gap > 0:
        status = "pass"
        message = f"cross-validation leaves the gain uncertain, with an {errors}, but the test set shows it."
    else:
        related = _likelihood_ratio(case)
        shortfall, message, remedy = _shortfall(case, related, gap, margin, error, errors)
        # An explanation needs a real association, which a small sample can show before it shows a gain.
        if contest.options.goal == "explanation" and related < SIGNAL and gap > 0:
            status, remedy = "caution", "Report the associations as tentative, and do not predict with them."
            if related < SIGNIFICANT:
                status, message = "pass", f"t{message[1:]} An explanation does not need one."
    effect = f"share of {case.error_name} removed", gain
    check = finding("baseline", status, message, remedy, p=one_sided(gap / gap_se, df), effect=effect)
    formula = case.null.design.formula.text
    benchmark = Benchmark(formula=formula, cv_mean=error, gap=gap, gap_se=gap_se, versus_selected=standing)
    return check, benchmark, shortfall


def _slight(case: Case, share: float) -> bool:
    """Most of the loss of a rate is chance, so there a small gain can still tell high risks from low."""
    if share >= SLIGHT or case.fit.outcome.family.linear:
        return share < SLIGHT
    target, flat = case.contest.target, case.null.steps[0].fitted
    rarer = np.minimum(flat, 1 - flat) if target.binomial else flat
    spread = target.mean((case.contest.step(case.index).fitted - flat) ** 2 / rarer) / target.mean(rarer)
    return np.sqrt(spread) < SLIGHT_SPREAD


def _shortfall(
    case: Case, related: float, gap: float, margin: float, error: float, errors: str
) -> tuple[Shortfall, str, str]:
    """Why no gain was shown, in a word and in a sentence, and what to do."""
    contest, target = case.contest, case.contest.target
    scored = contest.splits.scored
    held = counted(len(contest.losses.weights), case.units.kind)
    if target.kind == "binary" and case.units.kind == "row":
        held += f" ({target.events(scored):,.0f} with the rarer outcome)"
    signal = f"The predictors are related to the outcome ({p_value(related)}), but "
    if versus(gap, margin, error) == "better" or gap < -0.1 * error:
        excess = (contest.row_losses[case.index] - case.baseline.row_losses[0]).clip(0)
        excess *= contest.scored_weights
        message = f"The model predicts worse than the baseline, with an {errors}."
        if excess.max() > excess.sum() / 2:
            worst = contest.sample.mention(excess == excess.max())
            remedy = f"Check {worst}. If it is right, use terms that extrapolate less."
            return "poor predictions", f"{message} Most of the excess is in {worst}.", remedy
        if related < SIGNAL:
            return "poor predictions", message, "Use fewer or stiffer terms, and compare again."
    if related < SIGNAL and target.loss.name in ("error_rate", "mae"):
        message = f"{signal}the {case.error_name} shows no gain: the model has an {errors}."
        return "poor predictions", message, "Remove 'loss', so that the predicted means are what is scored."
    if related < SIGNAL or gap > margin:
        opening = signal if related < SIGNAL else "The model may help, but "
        message = f"{opening}{held} are too few to show a gain in prediction: it has an {errors}."
        return "too few rows", message, "Collect more data before relying on this model."
    message = f"There is no sign that the predictors carry a signal: the model has an {errors}."
    if (most := case.reduction(error - gap - 2 * margin, error)) >= 0.02:
        message += f" With {held} a gain of up to {percent(most)} could have been missed."
    return "no signal", message, "Do not rely on this model. Look for other predictors."


def _likelihood_ratio(case: Case) -> float:
    """The p-value against no predictors, allowing for dependence and for every model that was tried."""
    from scipy.special import chdtrc

    contest, null = case.contest, case.null.steps[0]
    # With little data the rule may settle on a part of the signal, so its pick can cite the larger models.
    cited = contest.fitted if case.index == contest.pick() else [case.index]
    steps = [contest.step(index) for index in cited if case.same_outcome(index)]
    steps = [step for step in steps if step.penalty is None and step.loglik is not None]
    df = np.array([step.k for step in steps]) - null.k
    residuals = contest.target.y - contest.step(case.index).fitted
    inflation = case.units.design_effect(residuals, contest.target.weights)
    if case.residuals:
        inflation *= case.residuals.design_effect * case.residuals.overdispersion
    gains = 2 * (np.array([step.loglik for step in steps]) - null.loglik) / inflation
    testable = (df >= 1) & (3 * df <= len(contest.sample)) & (gains > 0) & bool(case.variables)
    learners = contest.bench.learners.values()
    tried = sum(one.models_tried or len(one.steps) if isinstance(one, PathLearner) else 1 for one in learners)
    return float(min(1, tried * chdtrc(df[testable], gains[testable]).min(initial=1)))
