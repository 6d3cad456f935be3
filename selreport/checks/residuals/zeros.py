"""Are there more zeros than the family allows, or none at all?"""

import numpy as np

from selreport.arrays import Floats
from selreport.checks.finding import PENALISED, RAISED, finding, grade, not_assessed
from selreport.checks.inputs import Case
from selreport.checks.residuals.dispersion import as_negative_binomial
from selreport.core.inference import one_sided
from selreport.core.learner import Fit
from selreport.numbers import counted, p_value, percent
from selreport.record.findings import Check

CAUTION, FAIL = 0.02, 0.1  # zeros beyond those expected, as a share of the rows
PILE = 0.1  # of the rows, at exactly zero, under a continuous family
_TWO_PARTS = "Model whether the outcome is above zero and, separately, its size where it is."


def check_zeros(case: Case) -> Check:
    target, outcome = case.contest.target, case.fit.outcome
    if target.kind == "binary" or np.isin(target.y, (0, 1)).all():
        return not_assessed("zeros", "It does not apply to a yes-or-no outcome.")
    if not outcome.family.discrete:
        return _pile_at_zero(case)
    if (residuals := case.residuals) is None:
        return not_assessed("zeros", PENALISED)
    chance, shares = _chance_of_zero(residuals.fit), outcome.shares
    surplus = shares * ((outcome.y == 0) - chance)
    # The fit has matched the mean, which takes out part of the zeros' variance (van den Broek's score test).
    tie = (
        chance
        * residuals.mean
        * np.sqrt(outcome.weights / residuals.family.variance(residuals.mean, residuals.fit.theta))
    )
    parts = surplus + residuals.matrix @ (tie @ residuals.matrix) * residuals.pearson
    variance = max(
        len(parts) * parts.var(), shares @ (chance * (1 - chance)) - np.sum((tie @ residuals.matrix) ** 2)
    )
    p = one_sided(surplus.sum() / np.sqrt(variance * case.units.design_effect(parts, np.ones(len(parts)))))
    status, zeros = grade(p, surplus.mean(), CAUTION, FAIL), shares @ (outcome.y == 0)
    effect = "excess zeros, as a share of rows", surplus.mean()
    message = (
        f"the outcome is zero in {counted(round(zeros), 'row')}, where the model expects "
        f"{shares @ chance:,.0f} ({p_value(p)})."
    )
    remedy = _TWO_PARTS
    if not zeros and grade(1 - p, -surplus.mean(), CAUTION) in RAISED:
        message = f"The outcome is never zero, where the model expects {shares @ chance:,.0f} zeros."
        remedy = "If zeros cannot be observed, model the count less one."
        return finding("zeros", "caution", message, remedy, p=1 - p, effect=effect)
    if surplus.sum() < 0:
        message = f"there is no excess, since {message}"
    if status in RAISED:
        message = f"There are too many zeros: {message}"
        wider = as_negative_binomial(case)
        if wider and zeros - (expected := shares @ _chance_of_zero(wider.fit())) < CAUTION * len(shares):
            remedy = f"Use family = 'negbin', which with the same terms expects {expected:,.0f} zeros."
    return finding("zeros", status, message, remedy, p=p, effect=effect)


def _chance_of_zero(fit: Fit) -> Floats:
    family = fit.outcome.family
    return family.cdf(np.zeros(len(fit.eta)), family.link.mean(fit.eta), fit.outcome.precisions, fit.theta)


def _pile_at_zero(case: Case) -> Check:
    """A continuous family gives no one value any chance, but a coarse outcome repeats them all."""
    response = case.fit.design.formula.response
    values = case.contest.sample.columns[response.variables[0]]
    if response.scale is None or values.dtype.kind != "f" or values.min() != 0:
        return not_assessed("zeros", "The outcome has no floor at zero.")
    shares = np.bincount(np.unique(values, return_inverse=True)[1], case.fit.outcome.shares) / len(values)
    found = f"{case.label(response.variables[0])} is exactly zero in {percent(shares[0])} of the rows"
    effect = "share of rows at zero", shares[0]
    if shares[0] < max(PILE, 2 * shares[1:].max()):
        return finding("zeros", "pass", f"{found}, which is too few to stand out.", effect=effect)
    message = f"A continuous family allows no pile of zeros, yet {found}."
    counts = not (np.asarray(values) % 1).any() and values.max() <= 100
    return finding(
        "zeros", "caution", message, "Use family = 'negbin'." if counts else _TWO_PARTS, effect=effect
    )
