"""Amounts with exact zeros, of variance mean^power: a Poisson number of gamma amounts, added up."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import numpy as np
import scipy

from selreport.arrays import Floats, Mask
from selreport.core.family import Family
from selreport.core.links import Link
from selreport.errors import StudyError
from selreport.study import Options


@dataclass(frozen=True)
class Tweedie(Family):
    power: float = 1.5

    name = "tweedie"
    title = statsmodels = "Tweedie"
    links = ("log",)
    support = "values from 0 up. Use the gaussian family, or correct those rows"
    mean_range = (0, np.inf)
    likelihood = "mixed"

    @classmethod
    def for_study(cls, link: Link, options: Options) -> Self:
        if options.power is None:
            raise StudyError("The tweedie family needs its variance power. Set 'power', such as power = 1.5.")
        return cls(link, power=options.power)

    @property
    def _gamma_shape(self) -> float:
        return (2 - self.power) / (self.power - 1)

    def _rate(self, mean: Floats, precision: Floats) -> Floats:
        """The expected number of amounts."""
        return precision * mean ** (2 - self.power) / (2 - self.power)

    def to_statsmodels(self, **settings: Any) -> Any:
        return super().to_statsmodels(var_power=self.power)

    def outside_support(self, y: Floats, weights: Floats) -> Mask:
        return y < 0

    def variance(self, mean: Floats) -> Floats:
        return mean**self.power

    def score(self, y: Floats, eta: Floats) -> Floats:
        return (y - np.exp(eta)) * np.exp((1 - self.power) * eta)

    def deviance(self, y: Floats, mean: Floats) -> Floats:
        a, b = 1 - self.power, 2 - self.power
        return 2 * (y**b / (a * b) + mean**a * (mean / b - y / a))

    def constant(self, y: Floats, weights: Floats) -> Floats:
        return -np.log(np.where(y > 0, y, 1))

    def remainder(self, y: Floats, weights: Floats, deviance: float) -> float:
        return self._profile(y, weights, deviance)[1]

    def likeliest_dispersion(self, y: Floats, precisions: Floats, deviance: float) -> float:
        return self._profile(y, precisions, deviance)[0]

    def _profile(self, y: Floats, weights: Floats, deviance: float) -> tuple[float, float]:
        """The dispersion that maximises the `remainder`, and that maximum."""
        log_rates, density = np.log(self._rate(y, weights)[y > 0]), _saturated(self._gamma_shape)
        if not 0 < (top := deviance / max(len(log_rates), 1)) < np.inf:
            return np.nan, np.nan
        best = scipy.optimize.minimize_scalar(
            lambda log_phi: deviance / 2 / np.exp(log_phi) - density(log_rates - log_phi).sum(),
            # The saturated density's slope lies between 1/2 and 1 + the gamma's shape.
            bounds=np.log([top / (4 + 4 * self._gamma_shape), 2 * top]),
        )
        return float(np.exp(best.x)), -float(best.fun)

    def cdf(self, y: Floats, mean: Floats, precision: Floats) -> Floats:
        rate, shape = self._rate(mean, precision), self._gamma_shape
        total = np.exp(-rate)
        for count, log_chance in _counts(rate, np.sqrt(rate)):
            total += np.exp(log_chance) * scipy.special.gammainc(count * shape, y / mean * rate * shape)
        return total

    def mass(self, y: Floats, mean: Floats, precision: Floats, cdf: Floats) -> Floats:
        return cdf * (y == 0)


def _counts(rate: Floats, sd: Floats) -> Iterator[tuple[Floats, Floats]]:
    """The numbers of amounts near each rate, with their log chances. Of many, each stands for a run."""
    first, width = np.maximum(1, np.floor(rate - 9 * sd - 5)), 18 * sd + 15
    run = np.ceil(width / 128)
    for step in range(int(np.max(width / run)) + 1):
        count = first + step * run
        yield count, scipy.stats.poisson.logpmf(count, rate) + np.log(run)


@cache
def _saturated(shape: float) -> Callable[[Floats], Floats]:
    """The log of y times its density at a mean of y. It depends on the log rate alone, so it is tabulated."""
    grid = np.linspace(-30, 15, 9_001)
    rate = np.exp(grid)
    terms = [
        log_chance + scipy.stats.gamma.logpdf(1, count * shape, scale=1 / (rate * shape))
        for count, log_chance in _counts(rate, np.sqrt(rate / (1 + shape)))
    ]
    spline = scipy.interpolate.CubicSpline(grid, scipy.special.logsumexp(terms, axis=0))

    def density(log_rate: Floats) -> Floats:
        beyond = log_rate - (inside := log_rate.clip(grid[0], grid[-1]))
        return spline(inside) + beyond * np.where(beyond < 0, 1 + shape, 0.5)

    return density


FAMILY = Tweedie
