"""Amounts with exact zeros, of variance mean^power: a Poisson number of gamma amounts, added up."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, ClassVar

import numpy as np
import scipy

from selreport.arrays import Floats, Mask
from selreport.core.copies import Copies
from selreport.core.family import Family
from selreport.core.links import Link
from selreport.study import Options

_NUDGE = 1e-3


@dataclass(frozen=True)
class Tweedie(Family):
    power: float = 1.5

    name = "tweedie"
    title = statsmodels = "Tweedie"
    links = ("log",)
    support = "values from 0 up. Use the gaussian family, or correct those rows"
    mean_range = (0, np.inf)
    likelihood = "mixed"
    extra_parameters: ClassVar[int] = 1

    @classmethod
    def for_study(cls, link: Link, options: Options) -> "Tweedie":
        if options.power is None:  # until it is estimated, any power serves to read the response
            return EstimatedTweedie(link, power=options.estimated_power or cls.power)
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

    def remainder(self, y: Floats, weights: Floats, deviance: float, copies: Copies) -> float:
        return self._profile(y, weights, deviance)[1]

    def likeliest_dispersion(self, y: Floats, precisions: Floats, deviance: float, copies: Copies) -> float:
        return self._profile(y, precisions, deviance)[0]

    def _profile(self, y: Floats, weights: Floats, deviance: float) -> tuple[float, float]:
        """The dispersion that maximises the `remainder`, and that maximum."""
        log_rates, density = np.log(self._rate(y, weights)[y > 0]), _saturated(self._gamma_shape)
        return self._best_dispersion(
            lambda log_phi: density(log_rates - log_phi).sum(), len(log_rates), deviance
        )

    def _best_dispersion(
        self, saturated: Callable[[float], float], amounts: float, deviance: float
    ) -> tuple[float, float]:
        if not 0 < (top := deviance / max(amounts, 1)) < np.inf:
            return np.nan, np.nan
        best = scipy.optimize.minimize_scalar(
            lambda log_phi: deviance / 2 / np.exp(log_phi) - saturated(log_phi),
            # The saturated density's slope lies between 1/2 and 1 + the gamma's shape.
            bounds=np.log([top / (4 + 4 * self._gamma_shape), 2 * top]),
        )
        return float(np.exp(best.x)), -float(best.fun)

    def logliks(self, y: Floats, mean: Floats, precision: Floats) -> Floats:
        """Of each row, less its `constant`; to about six digits, which takes a far smaller table."""
        found = -precision * self.deviance(y, mean) / 2
        found[y > 0] += _saturated(self._gamma_shape, True)(np.log(self._rate(y, precision)[y > 0]))
        return found

    def best_logliks(self, y: Floats, mean: Floats, precisions: Floats, shares: Floats) -> Floats:
        """The `logliks` times these shares, at the dispersion that maximises their sum."""
        log_rates, density = np.log(self._rate(y, precisions)[y > 0]), _saturated(self._gamma_shape, True)
        counted, deviance = shares[y > 0], (shares * precisions) @ self.deviance(y, mean)
        dispersion, _ = self._best_dispersion(
            lambda log_phi: float(counted @ density(log_rates - log_phi)), counted.sum(), float(deviance)
        )
        return shares * self.logliks(y, mean, precisions / dispersion)

    def spread_scores(self, y: Floats, mean: Floats, precision: Floats) -> Floats:
        """In the log of the dispersion and, if it was estimated, in the power."""
        nudged = [self.logliks(y, mean, precision * np.exp(-_NUDGE))]
        if self.extra_parameters > 1:
            nudged.append(replace(self, power=self.power + _NUDGE).logliks(y, mean, precision))
        return (np.array(nudged) - self.logliks(y, mean, precision)) / _NUDGE

    def cdf(self, y: Floats, mean: Floats, precision: Floats) -> Floats:
        rate, shape = self._rate(mean, precision), self._gamma_shape
        total = np.exp(-rate)
        first, run, steps = _runs(rate, np.sqrt(rate))
        for step in range(steps if y.any() else 0):
            count = first + step * run
            chance = np.exp(_log_chance(count, rate, run))
            total += chance * scipy.special.gammainc(count * shape, y / mean * rate * shape)
        return total

    def mass(self, y: Floats, mean: Floats, precision: Floats, cdf: Floats) -> Floats:
        return cdf * (y == 0)


class EstimatedTweedie(Tweedie):
    """Its power was estimated once for the study, and counts in k."""

    extra_parameters = 2


def _runs(rate: Floats, sd: Floats) -> tuple[Floats, Floats, int]:
    """The numbers of amounts near each rate: the first, the run that each stands for, and how many."""
    first, width = np.maximum(1, np.floor(rate - 9 * sd - 5)), 18 * sd + 15
    run = np.ceil(width / 128)
    return first, run, int(np.max(width / run)) + 1


def _log_chance(count: Floats, rate: Floats, run: Floats) -> Floats:
    return scipy.special.xlogy(count, rate) - rate - scipy.special.gammaln(count + 1) + np.log(run)


def _saturated_at(log_rates: Floats, shape: float) -> Floats:
    rate = np.exp(log_rates)[:, None]
    first, run, steps = _runs(rate, np.sqrt(rate / (1 + shape)))
    count = first + np.arange(steps) * run
    terms = (
        _log_chance(count, rate, run)
        + count * shape * np.log(rate * shape)
        - rate * shape
        - scipy.special.gammaln(count * shape)
    )
    top = terms.max(axis=1)
    return top + np.log(np.exp(terms - top[:, None]).sum(axis=1))


@lru_cache(maxsize=16)
def _saturated(shape: float, coarse: bool = False) -> Callable[[Floats], Floats]:
    """The log of y times its density at a mean of y. It depends on the log rate alone, so it is tabulated."""
    grid = np.linspace(-30, 15, 9_001)
    if coarse:  # it bends only at moderate rates, and ripples there if the amounts are nearly equal
        middle = np.arange(-6, 6, 0.1 / (1 + shape))
        grid = np.concatenate([np.arange(-30, -6, 0.25), middle, np.arange(6.1, 15, 0.5)])
    # Low rates need few terms, so each stretch of the grid is summed by itself.
    stretches = np.split(grid, np.searchsorted(grid, [0, 3]))
    spline = scipy.interpolate.CubicSpline(
        grid, np.concatenate([_saturated_at(one, shape) for one in stretches])
    )

    def density(log_rate: Floats) -> Floats:
        beyond = log_rate - (inside := log_rate.clip(grid[0], grid[-1]))
        return spline(inside) + beyond * np.where(beyond < 0, 1 + shape, 0.5)

    return density


FAMILY = Tweedie
