"""Response distributions. Every method works elementwise and broadcasts over resamples."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from selreport.arrays import Floats, Ints
from selreport.core.links import LINKS, Link, ProbabilityLink
from selreport.errors import StudyError, listing
from selreport.study.options import FamilyName, LinkName

Theta = float | Floats  # the negative binomial's shape, which the other families ignore
_EDGE = float(np.finfo(float).eps)


def _log_gamma(values: Floats) -> Floats:
    from scipy.special import gammaln

    return gammaln(values)


def _tabulated(counts: Floats) -> tuple[Floats, Ints | slice]:
    """Values at which to evaluate a costly function, and where each count finds its own."""
    whole = counts.astype(np.intp)
    if (largest := whole.max(initial=0)) < len(counts) and (whole == counts).all():
        return np.arange(largest + 1.0), whole
    return counts, slice(None)


def _binary(y: Floats) -> bool:
    return bool(((y == 0) | (y == 1)).all())


def _xlogx(values: Floats) -> Floats:
    return values * np.log(np.where(values > 0, values, 1))


def _entropy(y: Floats) -> Floats | float:
    return 0.0 if _binary(y) else -_xlogx(y) - _xlogx(1 - y)


@dataclass(frozen=True)
class Family:
    link: Link

    name: ClassVar[FamilyName]
    links: ClassVar[tuple[LinkName, ...]]  # the default first
    canonical: ClassVar[LinkName | None] = None
    discrete: ClassVar[bool] = False  # probabilities and densities cannot be ranked together
    nuisance: ClassVar[int] = 1  # sigma, dispersion or theta: it counts in k

    @property
    def linear(self) -> bool:
        return self.link.name == "identity"

    def variance(self, mean: Floats, theta: Theta) -> Floats:
        raise NotImplementedError

    def deviance(self, y: Floats, mean: Floats, theta: Theta) -> Floats:
        raise NotImplementedError

    def deviance_at(self, y: Floats, eta: Floats, theta: Theta) -> Floats:
        return self.deviance(y, self.link.mean(eta), theta)

    def constant(self, y: Floats, weights: Floats) -> Floats:
        """The part of each row's saturated log-likelihood that is free of the nuisance parameter."""
        raise NotImplementedError

    def remainder(self, y: Floats, weights: Floats, deviance: float, theta: float) -> float:
        """The log-likelihood of these rows, less their `constant`."""
        return -deviance / 2

    def cdf(self, y: Floats, mean: Floats, precision: Floats, theta: float) -> Floats:
        """The chance of an outcome up to `y`; `precision` is a row's weight over the dispersion."""
        raise NotImplementedError

    def likeliest_dispersion(self, precisions: Floats, deviance: float) -> float:
        """Pearson's would rest on the few largest values of a skewed outcome."""
        return 1.0 if self.discrete else deviance / len(precisions)

    def spacing(self, precision: Floats) -> Floats | float:
        """The distance between neighbouring values of the outcome."""
        return float(self.discrete)

    def boundary(self, y: Floats) -> Floats:
        """+1 or -1 where a row would be fitted best by an infinite linear predictor, else 0."""
        return np.zeros_like(y)

    def score(self, y: Floats, eta: Floats, theta: Theta) -> Floats:
        """The slope of a row's log-likelihood in eta, at unit weight and dispersion."""
        mean = self.link.mean(eta)
        if self.link.name == self.canonical:
            return y - mean
        return (y - mean) * self.link.slope(eta) / self.variance(mean, theta)

    def information(self, eta: Floats, theta: Theta) -> Floats:
        """A row's expected information: R's working weight."""
        variance = self.variance(self.link.mean(eta), theta)
        return variance if self.link.name == self.canonical else self.link.slope(eta) ** 2 / variance

    def curvature(self, y: Floats, eta: Floats, theta: Theta) -> Floats:
        """A row's observed information, kept positive. It only steers Newton's method."""
        expected = self.information(eta, theta)
        if self.link.name in (self.canonical, "inverse"):
            return expected
        observed = (self.score(y, eta - 1e-4, theta) - self.score(y, eta + 1e-4, theta)) / 2e-4
        return np.maximum(observed, expected / 1000)


class Gaussian(Family):
    name = "gaussian"
    links = ("identity", "log")
    canonical = "identity"

    def variance(self, mean: Floats, theta: Theta) -> Floats:
        return np.ones_like(mean)

    def deviance(self, y: Floats, mean: Floats, theta: Theta) -> Floats:
        return (y - mean) ** 2

    def constant(self, y: Floats, weights: Floats) -> Floats:
        return np.log(weights / (2 * np.pi)) / 2

    def remainder(self, y: Floats, weights: Floats, deviance: float, theta: float) -> float:
        return -len(y) / 2 * (np.log(deviance / len(y)) + 1)


class Gamma(Family):
    name = "gamma"
    links = ("log", "inverse")

    def variance(self, mean: Floats, theta: Theta) -> Floats:
        return mean**2

    def score(self, y: Floats, eta: Floats, theta: Theta) -> Floats:
        return y * np.exp(-eta) - 1 if self.link.name == "log" else 1 / eta - y

    def deviance(self, y: Floats, mean: Floats, theta: Theta) -> Floats:
        ratio = y / mean
        return 2 * (ratio - 1 - np.log(ratio))

    def constant(self, y: Floats, weights: Floats) -> Floats:
        return -np.log(y)

    def cdf(self, y: Floats, mean: Floats, precision: Floats, theta: float) -> Floats:
        from scipy.special import gammainc

        return gammainc(precision, precision * y / mean)

    def likeliest_dispersion(self, precisions: Floats, deviance: float) -> float:
        from scipy.special import digamma

        dispersion = deviance / len(precisions)
        values, counts = np.unique(precisions, return_counts=True)
        for _ in range(12):  # the expected deviance is nearly proportional to it
            shape = values / dispersion
            dispersion *= deviance / (2 * (counts * values) @ (np.log(shape) - digamma(shape)))
        return dispersion

    def remainder(self, y: Floats, weights: Floats, deviance: float, theta: float) -> float:
        # R takes deviance / n for the dispersion here, not its maximum-likelihood estimate.
        shape = weights * len(y) / deviance
        return float(np.sum(_xlogx(shape) - shape - _log_gamma(shape))) - len(y) / 2


class Binomial(Family):
    """The response is a proportion, and its weight the number of trials."""

    link: ProbabilityLink

    name = "binomial"
    links = ("logit", "probit", "cloglog")
    canonical = "logit"
    discrete = True
    nuisance = 0

    def variance(self, mean: Floats, theta: Theta) -> Floats:
        return np.maximum(mean * (1 - mean), _EDGE)

    def deviance(self, y: Floats, mean: Floats, theta: Theta) -> Floats:
        return 2 * (log_loss(y, mean) - _entropy(y))

    def deviance_at(self, y: Floats, eta: Floats, theta: Theta) -> Floats:
        """From eta, since a gross misfit's probability rounds to 0 and would hide how gross it is."""
        logs = self.link.logs(eta)
        return -2 * (y * logs.event + (1 - y) * logs.other + _entropy(y))

    def score(self, y: Floats, eta: Floats, theta: Theta) -> Floats:
        if self.link.name == self.canonical:
            return super().score(y, eta, theta)
        logs = self.link.logs(eta)
        return y * np.exp(logs.slope - logs.event) - (1 - y) * np.exp(logs.slope - logs.other)

    def constant(self, y: Floats, weights: Floats) -> Floats:
        if _binary(y):
            return np.zeros_like(y)
        ways = _log_gamma(weights + 1) - _log_gamma(weights * y + 1) - _log_gamma(weights * (1 - y) + 1)
        return ways - weights * _entropy(y)

    def cdf(self, y: Floats, mean: Floats, precision: Floats, theta: float) -> Floats:
        from scipy.special import betaincc

        successes, trials = (y * precision).round(), precision.round()
        return np.where(successes < trials, betaincc(successes + 1, trials - successes, mean), 1)

    def spacing(self, precision: Floats) -> Floats | float:
        return 1 / precision

    def boundary(self, y: Floats) -> Floats:
        return (y == 1).astype(float) - (y == 0)


class Poisson(Family):
    name: ClassVar[FamilyName] = "poisson"
    links = ("log",)
    canonical: ClassVar[LinkName | None] = "log"
    discrete = True
    nuisance = 0

    def variance(self, mean: Floats, theta: Theta) -> Floats:
        return mean

    def deviance(self, y: Floats, mean: Floats, theta: Theta) -> Floats:
        return 2 * (y * np.log(np.where(y > 0, y / mean, 1)) - (y - mean))

    def constant(self, y: Floats, weights: Floats) -> Floats:
        return weights * (_xlogx(y) - y - _log_gamma(y + 1))

    def cdf(self, y: Floats, mean: Floats, precision: Floats, theta: float) -> Floats:
        from scipy.special import gammaincc

        return gammaincc(y + 1, mean)

    def boundary(self, y: Floats) -> Floats:
        return -(y == 0).astype(float)


class NegativeBinomial(Poisson):
    """Variance mean + mean² / theta, with theta estimated by maximum likelihood."""

    name = "negbin"
    canonical = None
    nuisance = 1

    def variance(self, mean: Floats, theta: Theta) -> Floats:
        return mean + mean**2 / theta

    def score(self, y: Floats, eta: Floats, theta: Theta) -> Floats:
        mean = np.exp(eta)
        return (y - mean) / (1 + mean / theta)

    def deviance(self, y: Floats, mean: Floats, theta: Theta) -> Floats:
        excess = (y + theta) * np.log1p((y - mean) / (mean + theta))
        return 2 * (y * np.log(np.where(y > 0, y / mean, 1)) - excess)

    def remainder(self, y: Floats, weights: Floats, deviance: float, theta: float) -> float:
        from scipy.special import betaln

        counts, place = _tabulated(y)
        # lgamma(y + theta) - lgamma(theta), by a route that stays exact when theta is huge.
        rising = np.where(counts > 0, _log_gamma(counts) - betaln(counts, theta), 0)
        extra = rising - counts * np.log(theta + counts) - theta * np.log1p(counts / theta) + counts
        return float(weights @ extra[place]) - deviance / 2

    def cdf(self, y: Floats, mean: Floats, precision: Floats, theta: float) -> Floats:
        from scipy.special import betaincc

        return betaincc(y + 1, theta, mean / (mean + theta))

    def theta_score(self, y: Floats, eta: Floats, theta: Theta) -> Floats:
        """The slope of a row's log-likelihood in 1 / theta, in which it is nearly quadratic."""
        from scipy.special import digamma

        mean = np.exp(eta)
        counts, place = _tabulated(y)
        rising = (digamma(counts + theta) - digamma(theta))[..., place]
        return (np.log1p(mean / theta) + (y - mean) / (mean + theta) - rising) * theta**2

    def theta_range(self, y: Floats) -> tuple[float, float]:
        """At the upper end the variance is the Poisson's to four digits."""
        return 1e-6, 1e4 * max(1.0, float(y.mean()))


def log_loss(y: Floats, probability: Floats) -> Floats:
    """Minus the log-probability of what happened; a certain prediction that fails costs 36, not infinity."""
    if _binary(y):
        return -np.log(np.maximum(np.abs(1 - y - probability), _EDGE))
    probability = probability.clip(_EDGE, 1 - _EDGE)
    return -(y * np.log(probability) + (1 - y) * np.log1p(-probability))


FAMILIES = {family.name: family for family in (Gaussian, Binomial, Poisson, NegativeBinomial, Gamma)}


def make_family(name: FamilyName, link: LinkName | None = None) -> Family:
    family = FAMILIES[name]
    if link is not None and link not in family.links:
        raise StudyError(f"The {name} family has no {link} link here. Its links: {listing(family.links)}.")
    return family(LINKS[link or family.links[0]])
