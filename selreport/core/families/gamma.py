"""Positive amounts whose spread grows in proportion to their mean."""

import numpy as np
import scipy

from selreport.arrays import Floats, Mask
from selreport.core.family import Family


class Gamma(Family):
    name = "gamma"
    title = "gamma"
    statsmodels = "Gamma"
    links = ("log", "inverse")
    support = "values above zero. For exact zeros, use family = 'tweedie'; for values below zero, 'gaussian'"

    def outside_support(self, y: Floats, weights: Floats) -> Mask:
        return y <= 0

    def variance(self, mean: Floats) -> Floats:
        return mean**2

    def score(self, y: Floats, eta: Floats) -> Floats:
        return y * np.exp(-eta) - 1 if self.link.multiplicative else 1 / eta - y

    def curvature(self, y: Floats, eta: Floats) -> Floats:
        return super().curvature(y, eta) if self.link.multiplicative else self.information(eta)

    def deviance(self, y: Floats, mean: Floats) -> Floats:
        ratio = y / mean
        return 2 * (ratio - 1 - np.log(ratio))

    def constant(self, y: Floats, weights: Floats) -> Floats:
        return -np.log(y)

    def remainder(self, y: Floats, weights: Floats, deviance: float) -> float:
        # R takes deviance / n for the dispersion here, not its maximum-likelihood estimate.
        shape = weights * len(y) / deviance
        return float(np.sum(shape * np.log(shape) - shape - scipy.special.gammaln(shape))) - len(y) / 2

    def likeliest_dispersion(self, y: Floats, precisions: Floats, deviance: float) -> float:
        dispersion = deviance / len(y)
        values, counts = np.unique(precisions, return_counts=True)
        for _ in range(12):  # the expected deviance is nearly proportional to it
            shape = values / dispersion
            dispersion *= deviance / (2 * (counts * values) @ (np.log(shape) - scipy.special.digamma(shape)))
        return dispersion

    def cdf(self, y: Floats, mean: Floats, precision: Floats) -> Floats:
        return scipy.special.gammainc(precision, precision * y / mean)


FAMILY = Gamma
