"""Link functions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy

from selreport.arrays import Floats
from selreport.study.options import LinkName


class Logs(NamedTuple):
    """Of a probability, its complement and its slope in eta. They stay exact where it rounds to 0 or 1."""

    event: Floats
    other: Floats
    slope: Floats


@dataclass(frozen=True)
class Link:
    name: LinkName
    statsmodels: str  # the name of its class there
    apply: Callable[[Floats], Floats]
    mean: Callable[[Floats], Floats]
    slope: Callable[[Floats], Floats]  # d mean / d eta
    additive: bool = False  # effects add up in the outcome's own units
    multiplicative: bool = False  # effects and offsets multiply the mean
    direction: int = 1  # -1 if the mean falls as eta rises
    # What a change in eta is measured in.
    unit: Callable[[Floats], Floats] = lambda eta: 1 + np.abs(eta) / 100

    def averaged(self, eta: Floats, variance: Floats) -> Floats:
        """The mean, averaged over a normal effect of this variance in the linear predictor."""
        if self.additive or self.multiplicative:
            return self.mean(eta + self.multiplicative * variance / 2)
        # On an even grid, since Gauss-Hermite nodes are too far apart for a steep logistic curve.
        sds = np.sqrt(variance.clip(0))
        step = 0.8 / np.clip(np.nanmax(sds, initial=0), 1, 50)
        grid = np.arange(-np.ceil(6.5 / step), np.ceil(6.5 / step) + 1) * step
        total = np.zeros(np.broadcast_shapes(eta.shape, sds.shape))
        for node, weight in zip(grid, scipy.special.softmax(-(grid**2) / 2), strict=True):
            total += weight * self.mean(eta + node * sds)
        return total


@dataclass(frozen=True, kw_only=True)
class ProbabilityLink(Link):
    logs: Callable[[Floats], Logs]


def _logistic(eta: Floats) -> Floats:
    """The logistic function, computed in place for speed."""
    mean = np.negative(eta)
    np.exp(mean, out=mean)
    mean += 1
    return np.divide(1, mean, out=mean)  # twice as quick as np.reciprocal


def _logit_logs(eta: Floats) -> Logs:
    event = np.minimum(eta, 0) - np.log(1 + np.exp(-np.abs(eta)))
    return Logs(event, event - eta, 2 * event - eta)


def _probit_logs(eta: Floats) -> Logs:
    log_cdf = scipy.special.log_ndtr
    return Logs(log_cdf(eta), log_cdf(-eta), -(eta**2 + np.log(2 * np.pi)) / 2)


def _cloglog_logs(eta: Floats) -> Logs:
    hazard = np.exp(np.minimum(eta, 300))
    return Logs(np.where(eta < -40, eta, np.log(-np.expm1(-hazard))), -hazard, eta - hazard)


def _probability_link(
    name: LinkName,
    statsmodels: str,
    apply: Callable[[Floats], Floats],
    mean: Callable[[Floats], Floats],
    logs: Callable[[Floats], Logs],
) -> ProbabilityLink:
    return ProbabilityLink(name, statsmodels, apply, mean, lambda eta: np.exp(logs(eta).slope), logs=logs)


LINKS: dict[LinkName, Link] = {
    link.name: link
    for link in (
        Link("identity", "Identity", lambda mean: mean, lambda eta: eta, np.ones_like, additive=True),
        Link("log", "Log", np.log, np.exp, np.exp, multiplicative=True),
        Link(
            "inverse",
            "InversePower",
            np.reciprocal,
            np.reciprocal,
            lambda eta: -(eta**-2.0),
            direction=-1,
            unit=np.abs,
        ),
        _probability_link("logit", "Logit", lambda mean: np.log(mean / (1 - mean)), _logistic, _logit_logs),
        _probability_link(
            "probit",
            "Probit",
            lambda mean: scipy.special.ndtri(mean),
            lambda eta: scipy.special.ndtr(eta),
            _probit_logs,
        ),
        _probability_link(
            "cloglog",
            "CLogLog",
            lambda mean: np.log(-np.log1p(-mean)),
            lambda eta: -np.expm1(-np.exp(eta)),
            _cloglog_logs,
        ),
    )
}
