"""Residuals that are standard normal under the model, whatever its family."""

import numpy as np

from selreport.arrays import Floats
from selreport.core.residuals import Residuals
from selreport.validation.units import stream


def normal_residuals(residuals: Residuals) -> Floats:
    """Standardised for a gaussian model; else Dunn and Smyth's quantile residuals, seeded."""
    from scipy.special import ndtri

    family, outcome, mean, theta = residuals.family, residuals.outcome, residuals.mean, residuals.fit.theta
    if family.name == "gaussian":
        return residuals.standardised / np.sqrt(outcome.shares)
    dispersion = family.likeliest_dispersion(outcome.precisions, residuals.deviances.sum())
    y, precision = outcome.y, outcome.precisions / dispersion
    uniform = family.cdf(y, mean, precision, theta)
    if family.discrete:
        below = np.where(y > 0, family.cdf(y - family.spacing(precision), mean, precision, theta), 0)
        uniform = below + (uniform - below) * stream(0, "quantile residuals").random(len(y))
    return ndtri(uniform.clip(1e-15, 1 - 1e-15))
