"""Link functions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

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
    apply: Callable[[Floats], Floats]
    mean: Callable[[Floats], Floats]
    slope: Callable[[Floats], Floats]  # d mean / d eta


@dataclass(frozen=True)
class ProbabilityLink(Link):
    logs: Callable[[Floats], Logs]


def _logistic(eta: Floats) -> Floats:
    mean = np.negative(eta)
    np.exp(mean, out=mean)
    mean += 1
    return np.reciprocal(mean, out=mean)


def _logit_logs(eta: Floats) -> Logs:
    event = np.minimum(eta, 0) - np.log(1 + np.exp(-np.abs(eta)))
    return Logs(event, event - eta, 2 * event - eta)


def _normal_cdf(eta: Floats) -> Floats:
    from scipy.special import ndtr

    return ndtr(eta)


def _normal_quantile(mean: Floats) -> Floats:
    from scipy.special import ndtri

    return ndtri(mean)


def _probit_logs(eta: Floats) -> Logs:
    from scipy.special import log_ndtr

    return Logs(log_ndtr(eta), log_ndtr(-eta), -(eta**2 + np.log(2 * np.pi)) / 2)


def _cloglog_logs(eta: Floats) -> Logs:
    hazard = np.exp(np.minimum(eta, 300))
    return Logs(np.where(eta < -40, eta, np.log(-np.expm1(-hazard))), -hazard, eta - hazard)


def _probability_link(
    name: LinkName,
    apply: Callable[[Floats], Floats],
    mean: Callable[[Floats], Floats],
    logs: Callable[[Floats], Logs],
) -> ProbabilityLink:
    return ProbabilityLink(name, apply, mean, lambda eta: np.exp(logs(eta).slope), logs)


LINKS: dict[LinkName, Link] = {
    link.name: link
    for link in (
        Link("identity", lambda mean: mean, lambda eta: eta, np.ones_like),
        Link("log", np.log, np.exp, np.exp),
        Link("inverse", np.reciprocal, np.reciprocal, lambda eta: -(eta**-2.0)),
        _probability_link("logit", lambda mean: np.log(mean / (1 - mean)), _logistic, _logit_logs),
        _probability_link("probit", _normal_quantile, _normal_cdf, _probit_logs),
        _probability_link(
            "cloglog",
            lambda mean: np.log(-np.log1p(-mean)),
            lambda eta: -np.expm1(-np.exp(eta)),
            _cloglog_logs,
        ),
    )
}
