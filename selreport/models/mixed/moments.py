"""An outcome's mean and variance when its linear predictor has a normal error."""

import numpy as np

from selreport.arrays import Floats
from selreport.core import Family

_NUDGE = 1e-4


def outcome_moments(family: Family, eta: Floats, variance: Floats, noise: Floats) -> tuple[Floats, Floats]:
    """`noise` is the dispersion over each row's weight or trials."""
    mean = family.link.averaged(eta, variance)
    if family.normal_errors:
        return mean, noise + variance
    if not family.models_probability:
        return mean, mean * noise + mean**2 * np.expm1(variance)
    # The slope of the logistic curve is the variance of one trial.
    within = (family.link.averaged(eta + _NUDGE, variance) - mean) / _NUDGE
    within = within.clip(1e-300, family.variance(mean))
    return mean, family.variance(mean) - within * (1 - noise)
