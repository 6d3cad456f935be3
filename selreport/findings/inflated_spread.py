"""How a zero-inflated model's new counts are distributed, by its out-of-fold errors."""

import numpy as np
import scipy

from selreport.arrays import Floats
from selreport.core import Outcome
from selreport.core.families.negbin import NegativeBinomial
from selreport.core.predictive import InflatedCounts


def held_out_counts(outcome: Outcome, mean: Floats, share: Floats) -> tuple[InflatedCounts, float]:
    """The distribution with these means and chances of an extra zero, and the shape that suits the counts.

    Only counts above zero tell the shape. It takes in any overdispersion, and the error of the means.
    """
    log_mean, log_odds, above = np.log(mean / (1 - share)), scipy.special.logit(share), outcome.y > 0
    y, counts = outcome.y[above], np.exp(log_mean[above])

    def misfit(log_shape: float) -> float:
        theta = np.exp(-log_shape)
        log_zero = -theta * np.log1p(counts / theta)
        logliks = log_zero - y * np.log1p(theta / counts) - scipy.special.betaln(y, theta)
        return float(outcome.shares[above] @ (np.log(-np.expm1(log_zero)) - logliks))

    least = NegativeBinomial(outcome.family.link).shape_range(outcome.y)[0]
    found = scipy.optimize.minimize_scalar(misfit, bounds=np.log([least, 100]))
    shape = float(f"{np.exp(found.x):.3g}")  # its likelihood is too flat for more digits to be reproduced
    return InflatedCounts.of(log_mean, log_odds, shape), shape
