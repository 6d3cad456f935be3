"""Normal errors of constant variance."""

import numpy as np
import scipy

from selreport.arrays import Floats
from selreport.core.copies import Copies
from selreport.core.family import Family


class Gaussian(Family):
    name = "gaussian"
    title = statsmodels = "Gaussian"
    links = ("identity", "log")
    canonical = "identity"
    normal_errors = True
    default_loss = "mse"

    def variance(self, mean: Floats) -> Floats:
        return np.ones_like(mean)

    def deviance(self, y: Floats, mean: Floats) -> Floats:
        return (y - mean) ** 2

    def rounding_deviance(self, y: Floats, weights: Floats) -> float:
        return float(weights @ y**2) / 1e24

    def constant(self, y: Floats, weights: Floats) -> Floats:
        return np.log(weights / (2 * np.pi)) / 2

    def remainder(self, y: Floats, weights: Floats, deviance: float, copies: Copies) -> float:
        return -copies.total / 2 * (np.log(deviance / copies.total) + 1)

    def remainders_without_each(
        self, y: Floats, weights: Floats, deviances: Floats, copies: Copies
    ) -> Floats:
        return -(copies.total - 1) / 2 * (np.log(deviances / (copies.total - 1)) + 1)

    def cdf(self, y: Floats, mean: Floats, precision: Floats) -> Floats:
        return scipy.special.ndtr((y - mean) * np.sqrt(precision))


FAMILY = Gaussian
