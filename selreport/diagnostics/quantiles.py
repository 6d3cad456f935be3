"""Residuals that are standard normal under the model, whatever its family."""

import numpy as np

from selreport.arrays import Floats
from selreport.fitting.residuals import Residuals
from selreport.resampling.units import stream


def normal_residuals(residuals: Residuals) -> Floats:
    """Standardised for a gaussian model; else Dunn and Smyth's quantile residuals, seeded."""
    from scipy import special

    family, y, weights, mean = (
        residuals.family,
        residuals.outcome.y,
        residuals.outcome.weights,
        residuals.mean,
    )
    if family.name == "gaussian":
        return residuals.standardised
    if family.name == "gamma":
        shape = weights / residuals.dispersion
        return special.ndtri(special.gammainc(shape, shape * y / mean).clip(1e-15, 1 - 1e-15))

    def up_to(count: Floats) -> Floats:
        if family.name == "poisson":
            return special.gammaincc(count + 1, mean)
        if family.name == "negbin":
            theta = residuals.fit.theta
            return special.betaincc(count + 1, theta, mean / (mean + theta))
        return np.where(count < weights, special.betaincc(count + 1, weights - count, mean), 1)

    counts = (y * weights).round() if family.name == "binomial" else y
    low, high = np.where(counts > 0, up_to(counts - 1), 0), up_to(counts)
    uniform = low + (high - low) * stream(0, "quantile residuals").random(len(y))
    return special.ndtri(uniform.clip(1e-15, 1 - 1e-15))
