"""The response as one candidate models it, and the way back to the scale on which all are scored."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from selreport.arrays import Floats, Ints, Mask
from selreport.core.copies import Copies
from selreport.core.family import Family
from selreport.formula import Scale


@dataclass(frozen=True)
class Outcome:
    family: Family
    y: Floats
    weights: Floats  # positive; for a binomial response, the trials
    scale: Scale | None = None  # set when `y` is a transform of the response that the study scores
    sampling: Floats | None = None  # the part of `weights` that says how rows were drawn; its mean is 1
    follow_up: Floats | None = None  # rows x (time, 1 for an event); `y` is then the event by the horizon
    levels: tuple[str, ...] = ()  # the classes, if `y` has a column for each
    groups: Ints | None = None  # for a mixed model: those that the study holds out whole
    counts: Floats | None = None  # the part of `weights` that says how many individuals a row holds

    def take(self, rows: Ints | Mask | slice) -> "Outcome":
        names = "y", "weights", "sampling", "follow_up", "groups", "counts"
        by_row = {name: getattr(self, name) for name in names}
        return replace(self, **{name: one[rows] for name, one in by_row.items() if one is not None})

    def singly(self, rows: Ints) -> "Outcome":
        """One individual from each of these rows."""
        return replace(self, weights=self._unit_weights, counts=None).take(rows)

    @cached_property
    def copies(self) -> Copies:
        return Copies(len(self.y), self.counts)

    @cached_property
    def _unit_weights(self) -> Floats:
        return self.copies.each(self.weights)

    def in_family(self, family: Family) -> "Outcome":
        return self if family is self.family else replace(self, family=family)

    @cached_property
    def shares(self) -> Floats:
        """Each row's part of the population, relative to the average individual's."""
        return self.copies.times(np.ones(len(self.y)) if self.sampling is None else self.sampling)

    @cached_property
    def precisions(self) -> Floats:
        """What divides each row's variance: its trials, or its weight as in R."""
        return self._unit_weights if self.sampling is None else self._unit_weights / self.sampling

    def variance_at(self, mean: Floats, precisions: Floats | None = None) -> Floats:
        """How the model expects each row's variance to scale, on the study's scale."""
        precisions = self.precisions if precisions is None else precisions
        if self.scale is None:
            return (np.abs(self.family.variance(mean)).T / precisions).T  # each of a row's classes alike
        power = {"identity": 0, "sqrt": 1, "log": 2}[self.scale.function]
        return np.abs(mean + self.scale.shift) ** power / precisions

    def deviance(self, eta: Floats) -> Floats:
        """Each row's weighted deviance."""
        return self.weights * self.family.deviance_at(self.y, eta)

    def loglik(self, deviance: float) -> float:
        """The log-likelihood of a fit with this deviance, on the study's scale."""
        remainder = self.family.remainder(self.y, self.weights, deviance, self.copies)
        return float(self.saturated.sum() + remainder)

    def refit_deviances(self, eta: Floats, shapes: Floats, train: Mask | bool = True) -> Floats:
        """The deviance of many fits, each with its own shape; `eta` and `train` are fits x rows."""
        by_row = self.weights * self.family.with_shape(shapes[:, None]).deviance_at(self.y, eta)
        return by_row.sum(axis=1, where=train)

    def refit_logliks(self, deviances: Floats, shapes: Floats, train: Mask | None = None) -> Floats:
        logliks = np.empty(len(shapes))
        for fit, (deviance, shape) in enumerate(zip(deviances, shapes, strict=True)):
            rows = slice(None) if train is None else train[fit]
            y, weights = self.y[rows], self.weights[rows]
            copies = Copies(len(y), None if self.counts is None else self.counts[rows])
            remainder = self.family.with_shape(shape).remainder(y, weights, deviance, copies)
            logliks[fit] = self.saturated[rows].sum() + remainder
        return logliks

    def logliks_without_each(self, deviances: Floats) -> Floats:
        """The log-likelihoods without each row in turn, from their deviances."""
        remainders = self.family.remainders_without_each(self.y, self.weights, deviances, self.copies)
        return self.saturated.sum() - self.copies.each(self.saturated) + remainders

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
    def saturated(self) -> Floats:
        """The part of each row's greatest log-likelihood that is free of dispersion and shape."""
        if self.levels:
            return np.zeros(len(self.y))
        constant = self.family.constant(self.y, self._unit_weights)
        if self.scale is None:
            return self.copies.times(constant)
        # The Jacobian turns a density of the transform into a density of the response.
        inner = (self.y - self.scale.constant) / self.scale.slope
        if self.scale.function != "identity":
            constant -= inner if self.scale.function == "log" else np.log(2 * inner)
        return self.copies.times(constant + np.log(abs(self.scale.slope)))


def back_transform(fitted: Floats, scale: Scale, correction: Floats | float) -> Floats:
    inner = (fitted - scale.constant) / scale.slope
    if scale.function == "log":
        inner = np.exp(inner) * correction
    elif scale.function == "sqrt":
        inner = inner**2 + correction
    return inner - scale.shift


def widened(correction: Floats | float, variance: Floats, scale: Scale) -> Floats:
    """The correction once a normal error of this variance is added to the transformed response."""
    variance = variance / scale.slope**2
    if scale.function == "log":
        return correction * np.exp(variance / 2)
    return correction + variance * (scale.function == "sqrt")
