"""Grambsch and Therneau's score test of proportional hazards, as R's cox.zph makes it."""

from functools import cached_property

import numpy as np
import scipy

from selreport.arrays import Floats, Ints, sums_by
from selreport.core.censoring import KaplanMeier
from selreport.models.cox.fitted import CoxFit


class TrendTest:
    """Of adding each column times g(t), the share of all rows that had their event before t."""

    def __init__(self, model: CoxFit) -> None:
        self.model, self.likelihood, self.sets = model, model.likelihood, model.likelihood.sets
        self.columns = np.flatnonzero(model.used_columns)[1:]
        matrix = model.design.matrix()[:, self.columns]
        self.sds = matrix.std(axis=0)
        self.matrix = (matrix - matrix.mean(axis=0)) / self.sds
        self.means = self.likelihood.means(self.matrix, model.hazards)
        curve = KaplanMeier.of(np.asarray(model.outcome.follow_up), np.ones(len(matrix)))
        g = 1 - np.append(1, curve.survival)[curve.places[self.sets.events]]
        self.g = g - g.mean()
        own = self.matrix[self.sets.events].T * self.likelihood.weights[:, self.sets.events]
        self.schoenfeld = own - self.means * self.sets.counts  # columns x events, weighted
        plain, mixed, squared = (self._information(self.g**power) for power in range(3))
        self.inverse = np.linalg.pinv(plain, 1e-12, hermitian=True)
        self.explained = self.inverse @ mixed
        self.score = self.schoenfeld @ self.g - self.schoenfeld.sum(axis=1) @ self.explained
        self.variance = squared - mixed @ self.explained

    def _expected(self, values: Floats) -> Floats:
        hazards = self.model.hazards
        return (hazards.risks * self.sets.accumulated(hazards.steps * values))[0]

    def _information(self, values: Floats) -> Floats:
        among = (self.matrix.T * self._expected(values)) @ self.matrix
        return among - (self.means * self.sets.counts * values) @ self.means.T

    def places(self, columns: slice) -> Ints:
        """Of these design columns among those tested."""
        return np.flatnonzero((self.columns >= columns.start) & (self.columns < columns.stop))

    def statistic(self, places: Ints) -> float:
        return self._quadratic(places, self.variance[np.ix_(places, places)])

    def clustered_p(self, places: Ints, units: Ints) -> float:
        """With the score's variance taken from its scatter between units, which allows for any weights."""
        sums = np.array([sums_by(units, column) for column in self._row_scores.T[places]])
        return float(scipy.special.chdtrc(len(places), self._quadratic(places, sums @ sums.T)))

    def _quadratic(self, places: Ints, variance: Floats) -> float:
        values, vectors = np.linalg.eigh(variance)
        kept = values > 1e-10 * self.sets.counts.sum()
        return float(np.sum((self.score[places] @ vectors[:, kept]) ** 2 / values[kept]))

    @cached_property
    def _row_scores(self) -> Floats:
        def residuals(values: Floats) -> Floats:
            own = -self._expected(values)
            own[self.sets.events] += self.likelihood.weights[0, self.sets.events] * values
            means = self.likelihood.martingales(self.means * values, self.model.hazards)
            return self.matrix * own[:, None] - means

        return residuals(self.g) - residuals(np.ones(len(self.g))) @ self.explained

    def course(self, contrast: Floats, bins: Ints) -> tuple[Floats, Floats]:
        """A contrast of the design's columns in each bin of events: its mean scaled residual, and the SE."""
        scaled, counts = contrast[self.columns] / self.sds, self.sets.counts[0]
        estimate = contrast[self.columns] @ np.asarray(self.model.coefficients)[self.columns]
        shares = sums_by(bins, counts) / counts.sum()
        moves = sums_by(bins, scaled @ self.inverse @ self.schoenfeld) / shares
        return estimate + moves, np.sqrt(scaled @ self.inverse @ scaled / shares)
