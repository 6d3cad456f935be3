"""Counts of variance mean + mean² / theta.

The shape is 1 / theta, in which the likelihood is nearly quadratic.
"""

from functools import cache
from typing import Any, Self

import numpy as np
import scipy

from selreport.arrays import Floats, Ints
from selreport.core.copies import Copies
from selreport.core.families.poisson import Counts
from selreport.core.family import FreeShape


class NegativeBinomial(Counts, FreeShape):
    name = "negbin"
    title = "negative binomial"
    statsmodels = "NegativeBinomial"
    inflated_form = "zinb"

    @property
    def theta(self) -> Any:
        return np.divide(1, self.shape)

    def to_statsmodels(self, **settings: Any) -> Any:
        return super().to_statsmodels(alpha=self.shape)

    def fit_notes(self, y: Floats) -> tuple[str, ...]:
        if self.shape > self.shape_range(y)[0]:
            return ()
        return ("The counts show no overdispersion, so this fit equals the Poisson one.",)

    def variance(self, mean: Floats) -> Floats:
        return mean + mean**2 * self.shape

    def score(self, y: Floats, eta: Floats) -> Floats:
        mean = np.exp(eta)
        return (y - mean) / (1 + mean * self.shape)

    def deviance(self, y: Floats, mean: Floats) -> Floats:
        excess = (y + self.theta) * np.log1p((y - mean) / (mean + self.theta))
        return 2 * (y * np.log(np.where(y > 0, y / mean, 1)) - excess)

    def remainder(self, y: Floats, weights: Floats, deviance: float, copies: Copies) -> float:
        (counts, place), theta = _tabulated(y), self.theta
        # lgamma(y + theta) - lgamma(theta), by a route that stays exact when theta is huge.
        rising = np.where(counts > 0, scipy.special.gammaln(counts) - scipy.special.betaln(counts, theta), 0)
        extra = rising - counts * np.log(theta + counts) - theta * np.log1p(counts / theta) + counts
        return float(weights @ extra[place]) - deviance / 2

    def cdf(self, y: Floats, mean: Floats, precision: Floats) -> Floats:
        return scipy.special.betaincc(y + 1, self.theta, mean / (mean + self.theta))

    def shape_range(self, y: Floats) -> tuple[float, float]:
        """At the lower end the variance is the Poisson's to four digits."""
        return 1e-4 / max(1.0, float(y.mean())), 1e6

    def shape_unit(self, y: Floats) -> Floats | float:
        return self.shape + 1 / max(1, y.mean())

    def shape_score(self, y: Floats, eta: Floats) -> Floats:
        mean, (counts, place), theta = np.exp(eta), _tabulated(y), self.theta
        rising = (scipy.special.digamma(counts + theta) - scipy.special.digamma(theta))[..., place]
        return (np.log1p(mean / theta) + (y - mean) / (mean + theta) - rising) * theta**2

    def with_best_shape(self, y: Floats, weights: Floats, eta: Floats) -> Self:
        @cache
        def score(log_shape: float) -> float:
            return float(weights @ self.with_shape(np.exp(log_shape)).shape_score(y, eta))

        (low, high), near = self.shape_range(y), float(self.shape)
        if low * 1.1 < near < high / 1.1 and score(np.log(near * 1.1)) < 0 < score(np.log(near / 1.1)):
            low, high = near / 1.1, near * 1.1
        if not score(np.log(low)) > 0:
            return self.with_shape(low)
        if not score(np.log(high)) < 0:
            return self.with_shape(high)
        return self.with_shape(
            float(np.exp(scipy.optimize.brentq(score, np.log(low), np.log(high), xtol=1e-10)))
        )


def _tabulated(counts: Floats) -> tuple[Floats, Ints | slice]:
    """Values at which to evaluate a costly function, and where each count finds its own."""
    whole = counts.astype(np.intp)
    if (largest := whole.max(initial=0)) < len(counts) and (whole == counts).all():
        return np.arange(largest + 1.0), whole
    return counts, slice(None)


FAMILY = NegativeBinomial
