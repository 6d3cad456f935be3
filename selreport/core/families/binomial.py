"""Yes-or-no outcomes and proportions. A proportion's weight is its number of trials."""

from typing import ClassVar

import numpy as np
import scipy

from selreport.arrays import Floats, Mask
from selreport.core.family import Family, Modelled
from selreport.core.links import ProbabilityLink
from selreport.study.options import FamilyName, LinkName, LossName

_EDGE = float(np.finfo(float).eps)


class Binomial(Family):
    link: ProbabilityLink

    name: ClassVar[FamilyName] = "binomial"
    title = "binomial"
    statsmodels = "Binomial"
    links: ClassVar[tuple[LinkName, ...]] = ("logit", "probit", "cloglog")
    canonical: ClassVar[LinkName | None] = "logit"
    ratios = {"logit": "odds ratio"}  # noqa: RUF012
    response_kind: ClassVar[Modelled] = "proportion"
    support = "two values, cbind(successes, failures), or proportions with the trials as 'weights'"
    mean_range = (0, 1)
    likelihood = "probability"
    fixed_dispersion = True
    extra_parameters = 0
    default_loss: ClassVar[LossName] = "log_loss"

    def outside_support(self, y: Floats, weights: Floats) -> Mask:
        successes = y * weights
        return (y < 0) | (y > 1) | ((y % 1 > 0) & (np.abs(successes - successes.round()) > 1e-3))

    def variance(self, mean: Floats) -> Floats:
        return np.maximum(mean * (1 - mean), _EDGE)

    def information(self, eta: Floats) -> Floats:
        # As in R, a row whose probability rounds to 0 or 1 keeps a trace of weight, so its misfit shows.
        if self.link.name == self.canonical:  # it is symmetric, and a probability near 0 keeps its digits
            return super().information(-np.abs(eta))
        return np.maximum(super().information(eta), _EDGE)

    def deviance(self, y: Floats, mean: Floats) -> Floats:
        return 2 * (log_loss(y, mean) - _entropy(y))

    def deviance_at(self, y: Floats, eta: Floats) -> Floats:
        """The deviance computed from eta, since a gross misfit's probability would round to 0."""
        logs = self.link.logs(eta)
        return -2 * (y * logs.event + (1 - y) * logs.other + _entropy(y))

    def score(self, y: Floats, eta: Floats) -> Floats:
        if self.link.name == self.canonical:
            return super().score(y, eta)
        logs = self.link.logs(eta)
        return y * np.exp(logs.slope - logs.event) - (1 - y) * np.exp(logs.slope - logs.other)

    def constant(self, y: Floats, weights: Floats) -> Floats:
        if _binary(y):
            return np.zeros_like(y)
        ways = -np.log1p(weights) - scipy.special.betaln(weights * y + 1, weights * (1 - y) + 1)
        return ways - weights * _entropy(y)

    def cdf(self, y: Floats, mean: Floats, precision: Floats) -> Floats:
        successes, trials = (y * precision).round(), precision.round()
        return np.where(
            successes < trials, scipy.special.betaincc(successes + 1, trials - successes, mean), 1
        )

    def mass(self, y: Floats, mean: Floats, precision: Floats, cdf: Floats) -> Floats:
        return cdf - np.where(y > 0, self.cdf(y - 1 / precision, mean, precision), 0)

    def dispersion_score(
        self, y: Floats, mean: Floats, precisions: Floats, leverage: Floats
    ) -> tuple[Floats, Floats]:
        """Tarone's test, in which single trials count for nothing."""
        excess = super().dispersion_score(y, mean, precisions, leverage)[0]
        excess += (y - mean) * (2 * mean - 1) / self.variance(mean)
        return precisions * excess, 2 * precisions * (precisions - 1)


def log_loss(y: Floats, probability: Floats) -> Floats:
    """Minus the log-probability of what happened; a certain prediction that fails costs 36, not infinity."""
    if _binary(y):
        return -np.log(np.maximum(np.abs(1 - y - probability), _EDGE))
    probability = probability.clip(_EDGE, 1 - _EDGE)
    return -(y * np.log(probability) + (1 - y) * np.log1p(-probability))


def _binary(y: Floats) -> bool:
    return bool(((y == 0) | (y == 1)).all())


def _entropy(y: Floats) -> Floats | float:
    return 0.0 if _binary(y) else scipy.special.entr(y) + scipy.special.entr(1 - y)


FAMILY = Binomial
