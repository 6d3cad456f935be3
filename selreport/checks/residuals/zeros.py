"""Are there more zeros than the family allows, or none at all?"""

import numpy as np

from selreport.arrays import Floats
from selreport.checks import EXPLANATION, RAISED, Finding, Status, check, finding, grade, not_assessed
from selreport.checks.residuals.dispersion import overdispersed_fit
from selreport.core import FittedModel, Residuals, Response, Sample, one_sided
from selreport.validation import Units

CAUTION, FAIL = 0.02, 0.1  # zeros beyond those expected, as a share of the rows
PILE = 0.1  # of the rows, at exactly zero, under a continuous family


@check("zeros", "contenders", requires=("distribution",), bears_on=EXPLANATION, follows=("dispersion",))
def zeros(model: FittedModel, response: Response, sample: Sample, units: Units) -> Finding:
    if response.is_binary or np.isin(response.y, (0, 1)).all():
        return not_assessed("binary")
    if not model.family.has_point_masses:
        return _pile_at_zero(model, sample)
    if not model.family.fixed_dispersion:
        return not_assessed("free dispersion")
    if (residuals := model.residuals) is None:
        return not_assessed("residuals")
    outcome, shares, chance = model.outcome, model.outcome.shares, _chance_of_zero(residuals)
    surplus = shares * ((outcome.y == 0) - chance)
    # The fit has matched the mean, which takes out part of the zeros' variance (van den Broek's score test).
    tie = (
        chance * residuals.mean * np.sqrt(outcome.weights / model.family.variance(residuals.mean))
    ) @ residuals.matrix
    parts = surplus + residuals.matrix @ tie * residuals.pearson
    variance = max(len(parts) * parts.var(), shares @ (chance * (1 - chance)) - tie @ tie)
    p = one_sided(surplus.sum() / np.sqrt(variance * units.design_effect(parts, np.ones(len(parts)))))
    excess, count, expected = surplus.mean(), shares @ (outcome.y == 0), shares @ chance
    if not count and grade(1 - p, -excess, CAUTION) in RAISED:
        return finding("caution", p=1 - p, effect=excess, found="none", expected=expected)
    status, better = grade(p, excess, CAUTION, FAIL), None
    if status in RAISED and (wider := overdispersed_fit(model)) and wider.residuals:
        its_zeros = shares @ _chance_of_zero(wider.residuals)
        if count - its_zeros < CAUTION * len(shares):
            better = {"family": wider.family.name, "expected": its_zeros}
    found = "fewer" if excess < 0 else "more"
    return finding(
        status, p=p, effect=excess, found=found, count=round(count), expected=expected, better=better
    )


def _chance_of_zero(residuals: Residuals) -> Floats:
    return residuals.family.cdf(np.zeros(residuals.rows), residuals.mean, residuals.precision)


def _pile_at_zero(model: FittedModel, sample: Sample) -> Finding:
    """Whether zero is far commoner than any other value of a continuous outcome."""
    left = model.formula.response
    values = sample.columns[left.variables[0]]
    if left.scale is None or values.dtype.kind != "f" or values.min() != 0:
        return not_assessed("no floor")
    shares = np.bincount(np.unique(values, return_inverse=True)[1], model.outcome.shares) / len(values)
    status: Status = "pass" if shares[0] < max(PILE, 2 * shares[1:].max()) else "caution"
    counts = not (np.asarray(values) % 1).any() and values.max() <= 100
    return finding(
        status, effect=shares[0], found="pile", column=left.variables[0], counts=counts, better=None
    )
