"""Distributions for a new outcome of known mean and variance.

None need be right: out-of-fold errors decide at which of its quantiles an interval ends. It only has to
change its shape from row to row about as the outcome does.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import scipy

from selreport.arrays import Floats, stream
from selreport.core.family import Family

LEVELS = (0.025, 0.05, 0.95, 0.975)
_EDGE = 1e-14


@dataclass(frozen=True)
class Normal:
    mean: Floats
    variance: Floats

    def scores(self, y: Floats) -> Floats:
        """Standard normal if the distribution is right."""
        return (y - self.mean) / np.sqrt(self.variance)

    def interval(self, cuts: Sequence[float]) -> tuple[Floats, Floats]:
        """The 95% interval, given the scores' quantiles at `LEVELS`."""
        return self.mean + cuts[0] * np.sqrt(self.variance), self.mean + cuts[-1] * np.sqrt(self.variance)


@dataclass(frozen=True)
class Bounded(ABC):
    """An outcome from zero up, some of whose values may have a probability of their own."""

    mean: Floats
    variance: Floats

    @abstractmethod
    def cdf(self, y: Floats) -> Floats: ...

    @abstractmethod
    def below(self, y: Floats) -> Floats:
        """The chance of less than `y`."""

    @abstractmethod
    def quantile(self, level: Floats) -> Floats: ...

    def scores(self, y: Floats) -> Floats:
        below = self.below(y)
        uniform = below + (self.cdf(y) - below) * stream(0, "interval scores").random(len(y))
        return scipy.special.ndtri(uniform.clip(_EDGE, 1 - _EDGE))

    def interval(self, cuts: Sequence[float]) -> tuple[Floats, Floats]:
        """What one tail cannot use of its 2.5%, as when the interval starts at zero, goes to the other."""
        nominal, actual = [0, *scipy.special.ndtr(cuts).clip(_EDGE, 1 - _EDGE), 1], [0, *LEVELS, 1]
        low = self.quantile(np.full(len(self.mean), nominal[1]))
        high = self.quantile(np.interp(np.interp(self.below(low), nominal, actual) + 0.95, actual, nominal))
        spare = np.interp(self.cdf(high), nominal, actual) - 0.95
        return np.maximum(low, self.quantile(np.interp(spare, actual, nominal))), high


@dataclass(frozen=True)
class AmountDistribution(Bounded):
    """Zero with some chance, and otherwise gamma."""

    zero: Floats

    @cached_property
    def _gamma(self) -> tuple[Floats, Floats]:
        """The shape and scale that leave the whole its mean and variance."""
        squared_cv = np.maximum((1 - self.zero) * self.variance / self.mean**2 - self.zero, _EDGE)
        return 1 / squared_cv, self.mean / (1 - self.zero) * squared_cv

    def cdf(self, y: Floats) -> Floats:
        shape, scale = self._gamma
        return self.zero + (1 - self.zero) * scipy.special.gammainc(shape, y / scale)

    def below(self, y: Floats) -> Floats:
        return np.where(y > 0, self.cdf(y), 0)

    def quantile(self, level: Floats) -> Floats:
        shape, scale = self._gamma
        return scale * scipy.special.gammaincinv(shape, ((level - self.zero) / (1 - self.zero)).clip(0))


class CountDistribution(Bounded):
    """Negative binomial, and never tighter than the Poisson."""

    @cached_property
    def _excess(self) -> Floats:
        return np.maximum(self.variance / self.mean - 1, 1e-6)

    def cdf(self, y: Floats) -> Floats:
        return scipy.special.betainc(self.mean / self._excess, y + 1, 1 / (1 + self._excess))

    def below(self, y: Floats) -> Floats:
        return np.where(y > 0, self.cdf(y - 1), 0)

    def ceiling(self, level: Floats) -> Floats:
        """A value that the quantile cannot exceed, by Cantelli's inequality."""
        return np.ceil(self.mean + np.sqrt(self.mean * (1 + self._excess) * level / (1 - level)))

    def quantile(self, level: Floats) -> Floats:
        short, enough = np.full(len(level), -1.0), self.ceiling(level)
        for _ in range(int(np.log2(np.nan_to_num(enough).max(initial=0) + 2)) + 1):
            middle = np.ceil((short + enough) / 2)
            reached = self.cdf(middle) >= level
            short, enough = np.where(reached, short, middle), np.where(reached, middle, enough)
        return enough


@dataclass(frozen=True)
class InflatedCounts(CountDistribution):
    """An extra zero with the chance `share`, and otherwise a count of this mean and variance."""

    share: Floats

    @classmethod
    def of(cls, log_mean: Floats, log_odds: Floats, shape: float) -> Self:
        mean = np.exp(log_mean.clip(-30, 40))
        return cls(mean, mean + mean**2 * shape, scipy.special.expit(np.minimum(log_odds, 30)))

    @property
    def whole_variance(self) -> Floats:
        return (1 - self.share) * (self.variance + self.share * self.mean**2)

    @property
    def log_chance_of_zero(self) -> Floats:
        """Of the count alone."""
        excess = np.maximum(self.variance / self.mean - 1, 1e-100)
        return -self.mean * np.log1p(excess) / excess

    def cdf(self, y: Floats) -> Floats:
        return self.share + (1 - self.share) * super().cdf(y)


@dataclass(frozen=True)
class ShareDistribution(CountDistribution):
    """Successes over trials: binomial, with as many independent trials as would give the variance."""

    trials: Floats

    def cdf(self, y: Floats) -> Floats:
        """`y` counts successes."""
        worth = np.maximum(self.mean * (1 - self.mean), _EDGE) / self.variance / self.trials
        successes, failures = worth * (y + 0.5) + 0.5, worth * (self.trials - y - 0.5) + 0.5
        return np.where(y < self.trials, scipy.special.betainc(failures, successes, 1 - self.mean), 1)

    def ceiling(self, level: Floats) -> Floats:
        return self.trials

    def scores(self, y: Floats) -> Floats:
        return super().scores((y * self.trials).round())

    def interval(self, cuts: Sequence[float]) -> tuple[Floats, Floats]:
        low, high = super().interval(cuts)
        return low / self.trials, np.minimum(high / self.trials, 1)


def predictive(family: Family, mean: Floats, variance: Floats, precisions: Floats) -> Normal | Bounded:
    if family.normal_errors:
        return Normal(mean, variance)
    if family.models_probability:
        return ShareDistribution(mean, variance, precisions)
    if family.response_kind == "count":
        return CountDistribution(mean, variance)
    zero = family.cdf(np.zeros(len(mean)), mean, family.variance(mean) / variance)
    return AmountDistribution(mean, variance, np.minimum(zero, 1 - _EDGE))
