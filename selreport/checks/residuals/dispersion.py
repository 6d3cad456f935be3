"""Do counts vary more, or less, than their family allows?"""

from dataclasses import replace

import numpy as np

from selreport.arrays import Floats
from selreport.checks.finding import NEVER, PENALISED, RAISED, finding, grade, not_assessed
from selreport.checks.inputs import Case
from selreport.checks.residuals.unequal_variance import mid_ranks
from selreport.core.family import make_family
from selreport.core.inference import two_sided
from selreport.core.residuals import Residuals
from selreport.errors import FitError
from selreport.models.glm.regression import Regression
from selreport.numbers import fixed, p_value
from selreport.record.findings import Check

CAUTION, FAIL = 1.2, 1.5  # times the variance allowed, or that fraction of it


def check_dispersion(case: Case) -> Check:
    family = case.fit.outcome.family
    if not family.discrete:
        return not_assessed("dispersion", "This family estimates its own dispersion.")
    if case.contest.target.kind == "binary" and family.name == "binomial":
        return not_assessed("dispersion", "Single yes-or-no outcomes cannot be overdispersed.")
    if (residuals := case.residuals) is None:
        return not_assessed("dispersion", PENALISED)
    excess, variance = _score(residuals)
    # Ranks measure the dependence: the excess itself is so skewed that a test on units would see nothing.
    variance *= case.units.design_effect(mid_ranks(residuals.pearson**2), np.ones(len(excess)))
    ratio, z = residuals.pearson_dispersion, excess.sum() / np.sqrt(variance)
    p = float(two_sided(z)) if (z > 0) == (ratio > 1) else 1.0
    # Too little spread makes intervals too wide, which misleads nobody into false confidence.
    status = grade(p, max(ratio, 1 / ratio), CAUTION, FAIL if ratio > 1 else NEVER, large=FAIL)
    message = f"the variance is {fixed(ratio, 2)} times what the model allows ({p_value(p)})."
    remedy = None
    if status in RAISED:
        message = f"The counts are {'over' if ratio > 1 else 'under'}dispersed: {message}"
        remedy = _remedy(case, ratio)
    return finding("dispersion", status, message, remedy, p=p, effect=("Pearson χ² / df", ratio))


def as_negative_binomial(case: Case) -> Regression | None:
    """A Poisson formula, refitted with free dispersion."""
    if case.fit.outcome.family.name != "poisson" or case.fit.origin == "penalty":
        return None
    try:
        return Regression(case.fit.design, replace(case.fit.outcome, family=make_family("negbin")))
    except FitError:
        return None


def _score(residuals: Residuals) -> tuple[Floats, float]:
    """Each row's part in the score test, and the variance of their sum."""
    outcome, family, mean, leverage = residuals.outcome, residuals.family, residuals.mean, residuals.leverage
    y, weights, squares = outcome.y, outcome.precisions, residuals.pearson**2 / outcome.shares
    if family.name == "poisson":  # Dean and Lawless's
        excess, variance = weights * (y - mean) ** 2 - y + leverage * mean, 2 * mean @ mean
    elif family.name == "binomial":  # Tarone's, in which single trials count for nothing
        excess = weights * (squares - 1 + leverage + (y - mean) * (2 * mean - 1) / family.variance(mean, 0))
        variance = 2 * weights @ (weights - 1)
    else:  # theta has absorbed the average, so only what is left can show
        excess = squares - 1 + leverage
        variance = excess @ excess
    if outcome.sampling is None:
        return excess, float(variance)
    excess = excess * outcome.sampling
    return excess, float(len(excess) * excess.var())


def _remedy(case: Case, ratio: float) -> str:
    contest = case.contest
    robust = "" if case.fit.origin == "penalty" else " The intervals reported here are robust to it."
    if ratio < 1 and np.isin(contest.target.y, (0, 1)).all():
        return (
            "That is to be expected of a yes-or-no outcome; for probabilities, use family = "
            f"'binomial'.{robust}"
        )
    if ratio < 1:
        capped = "If the counts have a ceiling, model them as cbind(successes, failures). " * (
            contest.target.kind == "count"
        )
        return f"{capped}Do not rely on AIC or BIC, which favour small models here.{robust}"
    if (wider := as_negative_binomial(case)) and (left := Residuals(wider.fit()).pearson_dispersion) < ratio:
        rivals = [
            index
            for index in contest.fitted
            if contest.target.families[contest.entries[index].candidate].name == "negbin"
        ]
        way = (
            f"Prefer a negative binomial model, such as {case.called(rivals[0])}"
            if rivals
            else "Use family = 'negbin'"
        )
        return f"{way}: with the same terms, that brings the ratio to {fixed(left, 2)}.{robust}"
    return f"Look for a missing term, and do not rely on AIC or BIC, which favour large models here.{robust}"
