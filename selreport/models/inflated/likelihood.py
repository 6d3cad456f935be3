"""The log of the count's mean, the log odds of an extra zero and, for a negative binomial, its log shape."""

from collections.abc import Iterator, Sequence

import numpy as np
import scipy

from selreport.arrays import Floats
from selreport.core import Outcome
from selreport.core.basis import make_basis
from selreport.core.families.negbin import NegativeBinomial
from selreport.core.family import make_family
from selreport.core.links import LINKS
from selreport.errors import FitError
from selreport.formula import Design
from selreport.models.glm.firth import maximise_despite_separation
from selreport.models.joint.likelihood import LARGEST_ETA, Component, Etas, JointLikelihood

ZEROS, SHAPE = 1, 2  # the components after the count's
_NO_ROW = 1e-3  # extra zeros expected in all the rows
_logistic = LINKS["logit"].mean


class InflatedLikelihood(JointLikelihood):
    """Without a bar the zeros get the count's terms, as in R, but never its offset."""

    rows_independent = True

    def __init__(self, design: Design, outcome: Outcome) -> None:
        super().__init__(design, outcome)
        y, weights, zeros = outcome.y, outcome.weights, design.second or design
        self.zero, (self.counts, self.place) = y == 0, np.unique(y, return_inverse=True)
        self.negbin = NegativeBinomial(outcome.family.link)
        self.least_shape = self.negbin.shape_range(y)[0]
        share = np.clip(np.average(self.zero, weights=weights) / 2, 0.01, 0.5)
        rate = (weights @ y) / (weights @ np.exp(design.offset_or_zeros)) / (1 - share)
        offset = design.second.offset if design.second else None
        odds = scipy.special.logit(share) - (0 if offset is None else offset.mean())
        self.components = [
            Component(make_basis(design, weights), ("count",), [np.log(rate)], design.offset),
            Component(make_basis(zeros, weights), ("zero",), [odds], offset),
        ]
        if outcome.family.extra_parameters:
            self.components.append(self.constants(["shape"], [-1.0]))

    def shape(self, etas: Etas) -> Floats | None:
        """1 / theta; None for the Poisson."""
        return self.least_shape + np.exp(np.minimum(etas[2], 14)) if etas[2:] else None

    def _count(self, etas: Etas) -> tuple[Floats, Floats, Floats | float]:
        """Without the extra zeros: the mean, the log chance of a zero, and the variance over the mean."""
        mean = np.exp(np.minimum(etas[0], LARGEST_ETA))
        if (shape := self.shape(etas)) is None:
            return mean, -mean, 1.0
        return mean, -np.log1p(mean * shape) / shape, 1 + mean * shape

    def logliks(self, etas: Etas) -> Floats:
        (_, log_zero, spread), counts = self._count(etas), self.counts
        ways: Floats = -scipy.special.gammaln(counts + 1)
        if (shape := self.shape(etas)) is not None:
            ways = counts * np.log(shape) - np.log(counts) - scipy.special.betaln(counts, 1 / shape)
        others = ways[..., self.place] + self.outcome.y * (etas[0] - np.log(spread)) + log_zero
        either = np.where(self.zero, np.logaddexp(etas[1], log_zero), others)
        return self.weights * (either + scipy.special.log_expit(-etas[1]))

    def scores(self, etas: Etas) -> list[Floats]:
        (mean, log_zero, spread), y = self._count(etas), self.outcome.y
        extra = _logistic(etas[1] - log_zero) * self.zero  # the chance that this row's zero is an extra one
        counted, surplus = (1 - extra) * self.weights, (y - mean) / spread
        scores = [surplus * counted, (extra - _logistic(etas[1])) * self.weights]
        if (shape := self.shape(etas)) is not None:
            rising = scipy.special.digamma(self.counts + 1 / shape) - scipy.special.digamma(1 / shape)
            slope = surplus - log_zero - (rising / shape).take(self.place, axis=1)
            scores.append(slope * counted * (1 - self.least_shape / shape))
        return scores

    def curvatures(self, etas: Etas) -> Iterator[Floats]:
        """Those of the count, less what is lost by not knowing whether a zero is an extra one."""
        (mean, log_zero, spread), y, shape = self._count(etas), self.outcome.y, self.shape(etas)
        extra, share = _logistic(etas[1] - log_zero) * self.zero, _logistic(etas[1])
        counted, surplus, damped = (1 - extra) * self.weights, (y - mean) / spread, mean / spread
        doubt, of_count = counted * extra, damped if shape is None else damped * (1 + shape * y) / spread
        yield counted * of_count - doubt * surplus**2
        yield doubt * surplus
        of_zero = self.weights * share * (1 - share) - doubt
        if shape is None:
            yield of_zero
            return
        theta, free, special = 1 / shape, 1 - self.least_shape / shape, scipy.special
        rising = theta * (special.digamma(self.counts + theta) - special.digamma(theta))
        bending = rising + theta**2 * (special.zeta(2, self.counts + theta) - special.zeta(2, theta))
        slope, across = (
            free * (surplus - log_zero - rising.take(self.place, axis=1)),
            surplus * damped * shape,
        )
        of_shape = (
            free**2 * (across - log_zero - damped - bending.take(self.place, axis=1)) - (1 - free) * slope
        )
        yield counted * free * across - doubt * surplus * slope
        yield of_zero
        yield doubt * slope
        yield counted * of_shape - doubt * slope**2

    def information(self, etas: Etas) -> list[Floats]:
        (mean, log_zero, spread), share = self._count(etas), _logistic(etas[1])
        extra, chance = _logistic(etas[1] - log_zero), np.exp(log_zero)
        of_count = (1 - share) * mean / spread * (1 - extra * chance * mean / spread)
        of_zero = extra * share * (1 - share) * -np.expm1(log_zero)
        return [self.weights * of_count, self.weights * of_zero, self.weights][: len(etas)]

    def fitted_outcome(self, etas: Etas) -> Outcome:
        shape, share, family = self.shape(etas), _logistic(etas[1]), self.outcome.family
        squares = self.weights * np.exp(2 * etas[0]) * (1 - share)
        excess = np.sum(squares * (share + (0 if shape is None else shape))) / np.sum(squares * (1 - share))
        return self.outcome.in_family(family.with_shape(float(excess)))

    def other_starts(self, matrices: Sequence[Floats]) -> list[Floats]:
        """R's: a Poisson regression, a logistic one of whether the count is zero, and a theta of 1.

        Steeper starts do reach higher now and then, but only by walling off a few zeros by chance.
        """
        y, weights, starts = self.outcome.y, self.outcome.weights, []
        outcomes = (
            Outcome(make_family("poisson"), y, weights),
            Outcome(make_family("binomial"), 1.0 * self.zero, weights),
        )
        for component, matrix, outcome in zip(self.components, matrices, outcomes, strict=False):
            offset = np.zeros(len(y)) if component.offset is None else component.offset
            try:
                starts.append(maximise_despite_separation(matrix, outcome, offset).coordinates)
            except FitError:
                return []
        return [np.hstack([*starts, np.zeros(len(matrices) - 2)])]

    def boundaries(self, etas: Etas) -> dict[int, str]:
        found, shape = {}, self.shape(etas)
        if np.broadcast_to(_logistic(etas[1]), self.weights.shape).sum() < _NO_ROW:
            found[ZEROS] = "The counts show no extra zeros, so this fit equals the one without them."
        if shape is not None and shape.item() < 1.1 * self.least_shape:
            found[SHAPE] = (
                "The counts show no overdispersion, so this fit equals the zero-inflated Poisson one."
            )
        return found

    def notes(self, etas: Etas) -> list[str]:
        if self.design.second:
            return []
        notes = ["It has no bar, so the extra zeros get the count's terms."] if self.design.terms else []
        if self.design.offset is not None:
            notes.append("The offset is the count's alone. To give the zeros one too, write it after a bar.")
        return notes


LIKELIHOOD = InflatedLikelihood
