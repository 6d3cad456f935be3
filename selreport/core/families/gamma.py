"""Positive amounts whose spread grows in proportion to their mean."""

import numpy as np
import scipy

from selreport.arrays import Floats, Mask
from selreport.core.copies import Copies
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

    def remainder(self, y: Floats, weights: Floats, deviance: float, copies: Copies) -> float:
        # R takes deviance / n for the dispersion here, not its maximum-likelihood estimate.
        shape = copies.each(weights) * copies.total / deviance
        by_row = shape * np.log(shape) - shape - scipy.special.gammaln(shape)
        return float(copies.sum(by_row)) - copies.total / 2

    def likeliest_dispersion(self, y: Floats, precisions: Floats, deviance: float, copies: Copies) -> float:
        values, places = np.unique(precisions, return_inverse=True)
        dispersion, counts = deviance / copies.total, copies.tally(places)
        for _ in range(12):  # the expected deviance is nearly proportional to it
            shape = values / dispersion
            dispersion *= deviance / (2 * (counts * values) @ (np.log(shape) - scipy.special.digamma(shape)))
        return dispersion

    def cdf(self, y: Floats, mean: Floats, precision: Floats) -> Floats:
        return scipy.special.gammainc(precision, precision * y / mean)


FAMILY = Gamma
