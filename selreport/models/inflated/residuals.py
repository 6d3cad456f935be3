"""The outcome's residuals under a zero-inflated model, in which each row has a distribution of its own."""

from functools import cached_property

import numpy as np

from selreport.arrays import Floats
from selreport.core import Residuals
from selreport.core.predictive import InflatedCounts
from selreport.models.joint.fitted import JointFit

_FEWEST_SPARE = 5  # counts above zero, beyond the coefficients that they settle


class InflatedResiduals(Residuals):
    """A weight multiplies a row's log-likelihood, as in R, and leaves its distribution as it is."""

    def __init__(self, fit: JointFit, counts: InflatedCounts) -> None:
        self.design, self.outcome, self.family, self.eta = fit.design, fit.outcome, fit.family, fit.eta
        self.counts, self.mean, self.rows = counts, fit.step.fitted, fit.design.n_rows
        self.pearson = (self.outcome.y - self.mean) / np.sqrt(counts.whole_variance)
        self.leverage, self._scores = fit.residuals.leverage, fit.scores
        # How each row's two linear predictors move with coordinates of unit covariance.
        sides = zip(fit.problem.matrices[:2], fit.problem.places, strict=False)
        self._moves = [matrix @ fit.whitening[place] for matrix, place in sides]
        self._shape_moves = fit.whitening[-1] * fit.problem.matrices[-1][0, 0] * len(fit.etas[2:])

    @cached_property
    def normal(self) -> Floats:
        return self.counts.scores(self.outcome.y)

    @cached_property
    def chance_of_zero(self) -> Floats:
        return self.counts.cdf(np.zeros(self.rows))

    def zeros_matched(self, marks: Floats) -> tuple[Floats, float]:
        counts, marked = self.counts, marks * self.outcome.shares
        spread, log_zero = counts.variance / counts.mean, counts.log_chance_of_zero
        own = marked * (1 - counts.share) * np.exp(log_zero)
        tie = (own * counts.mean / spread) @ self._moves[0]
        tie -= (marked * counts.share * (1 - self.chance_of_zero)) @ self._moves[1]
        tie += own @ (counts.mean / spread + log_zero) * self._shape_moves
        # Rescaling the weights rescales the covariance, and must not change the test.
        return self._scores @ tie, float(tie @ tie * self.outcome.weights.mean())

    @cached_property
    def _above_zero(self) -> tuple[Floats, Floats, Floats, Floats, Floats]:
        """Given a count above zero: its deviation, its 2nd to 4th moments, and its leverage."""
        mean, variance, log_zero = self.counts.mean, self.counts.variance, self.counts.log_chance_of_zero
        spread, above, zero = variance / mean, -np.expm1(log_zero), np.exp(log_zero)
        central = (
            0 * mean,
            variance,
            variance * (2 * spread - 1),
            variance * (1 + 6 * spread * (spread - 1) + 3 * variance),
        )
        a, b, c, d = ((one - zero * (-mean) ** power) / above for power, one in enumerate(central, 1))
        second, third = np.maximum(b - a**2, 1e-9), c - 3 * a * b + 2 * a**3
        fourth = d - 4 * a * c + 6 * a**2 * b - 3 * a**4
        reach = np.einsum("ij,ij->i", self._moves[0], self._moves[0])
        leverage = np.minimum(self.outcome.weights * second / spread**2 * reach, 1)
        return self.outcome.y - mean - a, second, third, fourth, leverage

    @cached_property
    def pearson_dispersion(self) -> float:
        """Of the counts above zero. The extra zeros' own variance would hide any excess among all rows."""
        deviation, variance, _, _, leverage = self._above_zero
        if (self.outcome.y > 0) @ (1 - leverage) < _FEWEST_SPARE:
            return np.nan
        # One count of 2 where nearly all are 1 must not decide it.
        weights = self.outcome.shares * (self.outcome.y > 0) / np.maximum(variance, 1)
        return max(float(weights @ deviation**2 / (weights @ (variance * (1 - leverage)))), 1e-3)

    def dispersion_score(self) -> tuple[Floats, float]:
        """The score test for the shape of a negative binomial that is cut off at zero."""
        deviation, second, third, fourth, leverage = self._above_zero
        weights = (self.outcome.y > 0) * (self.counts.mean / self.counts.variance) ** 2
        excess = deviation**2 - second * (1 - leverage) - third / second * deviation
        return weights * excess, float(weights**2 @ (fourth - second**2 - third**2 / second).clip(1e-12))
