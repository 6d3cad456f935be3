"""The response as one candidate models it, and the way back to the scale on which all are scored."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from selreport.arrays import Floats, Ints, Mask
from selreport.core.family import Family, Theta
from selreport.formula import Scale


@dataclass(frozen=True)
class Outcome:
    family: Family
    y: Floats
    weights: Floats  # positive; for a binomial response, the trials
    scale: Scale | None = None  # set when `y` is a transform of the response that the study scores
    sampling: Floats | None = None  # the part of `weights` that says how rows were drawn; its mean is 1

    def take(self, rows: Ints | Mask | slice) -> "Outcome":
        sampling = None if self.sampling is None else self.sampling[rows]
        return Outcome(self.family, self.y[rows], self.weights[rows], self.scale, sampling)

    @cached_property
    def shares(self) -> Floats:
        """Each row's part of the population, relative to the average row's."""
        return np.ones(len(self.y)) if self.sampling is None else self.sampling

    @cached_property
    def precisions(self) -> Floats:
        """What divides each row's variance: its trials, or its weight as in R."""
        return self.weights if self.sampling is None else self.weights / self.sampling

    def deviance(self, eta: Floats, theta: Theta = np.inf) -> Floats:
        """Each row's weighted deviance."""
        return self.weights * self.family.deviance_at(self.y, eta, theta)

    def loglik(self, deviance: float, theta: float = np.inf, rows: Mask | slice = slice(None)) -> float:
        """The log-likelihood of a fit with this deviance on these rows, on the study's scale."""
        remainder = self.family.remainder(self.y[rows], self.weights[rows], deviance, theta)
        return float(self._constant[rows].sum() + remainder)

    def logliks(self, eta: Floats, train: Mask, theta: Floats | None = None) -> Floats:
        """The training log-likelihood of each resample; `eta` and `train` are resamples x rows."""
        thetas = np.full(len(eta), np.inf) if theta is None else theta
        deviances = self.deviance(eta, thetas[:, None]).sum(axis=1, where=train)
        return np.array([self.loglik(*fit) for fit in zip(deviances, thetas, train, strict=True)])

    def logliks_without_each(self, deviances: Floats, theta: float) -> Floats:
        """The log-likelihoods without each row in turn, from their deviances; exact if gaussian."""
        rows = len(self.y)
        if self.family.name == "gaussian":
            remainders = -(rows - 1) / 2 * (np.log(deviances / (rows - 1)) + 1)
            return self._constant.sum() - self._constant + remainders
        # With the nuisance parameter held fixed, each row takes away an average share of its terms.
        typical = float(np.median(deviances))
        dispersion = 1 if self.family.discrete else typical / (rows - 1)
        return self.loglik(typical, theta) - self._constant - (deviances - typical) / (2 * dispersion)

    def correction(self, eta: Floats, train: Mask | bool = True) -> Floats:
        """Duan's smearing, from training residuals: without it exp(fitted) estimates the median."""
        if self.scale is None or self.scale.function == "identity":
            return np.zeros(eta.shape[:-1])
        residuals = (self.y - eta) / self.scale.slope
        smeared = np.exp(residuals) if self.scale.function == "log" else residuals**2
        return np.where(train, smeared, 0) @ self.weights / (self.weights * train).sum(axis=-1)

    def predict(self, eta: Floats, train: Mask, test: Mask) -> Floats:
        """The predicted mean of every resample's test rows, end to end; all three are resamples x rows."""
        mean = self.family.link.mean(eta.ravel().compress(test.ravel()))
        if self.scale is None:
            return mean
        return back_transform(mean, self.scale, self.correction(eta, train).repeat(test.sum(axis=1)))

    def fitted(self, eta: Floats) -> Floats:
        """The fitted means of a fit to all rows, on the study's scale."""
        mean = self.family.link.mean(eta)
        return mean if self.scale is None else back_transform(mean, self.scale, self.correction(eta))

    @cached_property
    def _constant(self) -> Floats:
        constant = self.family.constant(self.y, self.weights)
        if self.scale is None:
            return constant
        # The Jacobian turns a density of the transform into a density of the response.
        inner = (self.y - self.scale.constant) / self.scale.slope
        if self.scale.function != "identity":
            constant -= inner if self.scale.function == "log" else np.log(2 * inner)
        return constant + np.log(abs(self.scale.slope))


def back_transform(fitted: Floats, scale: Scale, correction: Floats | float) -> Floats:
    inner = (fitted - scale.constant) / scale.slope
    if scale.function == "log":
        inner = np.exp(inner) * correction
    elif scale.function == "sqrt":
        inner = inner**2 + correction
    return inner - scale.shift
