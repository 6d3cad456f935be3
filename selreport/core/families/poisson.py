"""Counts whose variance equals their mean."""

from typing import ClassVar

import numpy as np
import scipy

from selreport.arrays import Floats, Mask
from selreport.core.family import Family
from selreport.study.options import FamilyName, LinkName


class Counts(Family):
    """What the families of counts share."""

    links = ("log",)
    ratios = {"log": "rate ratio"}  # noqa: RUF012
    response_kind = "count"
    support = "whole counts from 0 up. For a rate, model the count and add offset(log(exposure))"
    mean_range = (0, np.inf)
    likelihood = "probability"
    fixed_dispersion = True

    @property
    def scoring_family(self) -> Family:
        """The Poisson, since any other deviance would depend on each model's own shape."""
        return Poisson(self.link)

    def outside_support(self, y: Floats, weights: Floats) -> Mask:
        return (y < 0) | (y % 1 > 0)

    def constant(self, y: Floats, weights: Floats) -> Floats:
        return weights * (scipy.special.xlogy(y, y) - y - scipy.special.gammaln(y + 1))

    def mass(self, y: Floats, mean: Floats, precision: Floats, cdf: Floats) -> Floats:
        return cdf - np.where(y > 0, self.cdf(y - 1, mean, precision), 0)


class Poisson(Counts):
    name: ClassVar[FamilyName] = "poisson"
    title = statsmodels = "Poisson"
    canonical: ClassVar[LinkName | None] = "log"
    extra_parameters = 0
    overdispersed_form: ClassVar[FamilyName | None] = "negbin"
    inflated_form: ClassVar[FamilyName | None] = "zip"

    def variance(self, mean: Floats) -> Floats:
        return mean

    def deviance(self, y: Floats, mean: Floats) -> Floats:
        return 2 * (y * np.log(np.where(y > 0, y / mean, 1)) - (y - mean))

    def cdf(self, y: Floats, mean: Floats, precision: Floats) -> Floats:
        return scipy.special.pdtr(y, mean)

    def dispersion_score(
        self, y: Floats, mean: Floats, precisions: Floats, leverage: Floats
    ) -> tuple[Floats, Floats]:
        """Dean and Lawless's test."""
        return precisions * (y - mean) ** 2 - y + leverage * mean, 2 * mean**2


FAMILY = Poisson
