"""One linear predictor, and the logs of the gaps between cut-points, which keeps those in order.

The first cut-point is 0, since the predictor has an intercept.
"""

import numpy as np
import scipy

from selreport.arrays import Floats
from selreport.core import Outcome
from selreport.core.basis import make_basis
from selreport.core.links import LINKS
from selreport.errors import StudyError
from selreport.formula import Design
from selreport.models.joint.likelihood import Component, Etas, JointLikelihood

_logistic = LINKS["logit"].mean


class OrdinalLikelihood(JointLikelihood):
    rows_independent = True

    def __init__(self, design: Design, outcome: Outcome) -> None:
        super().__init__(design, outcome)
        if not design.formula.intercept:
            raise StudyError("An ordinal model's cut-points are its intercepts. Remove the 0 or -1.")
        self.ranks = outcome.y.argmax(axis=1)
        sizes = outcome.weights @ outcome.y + outcome.weights.mean() / 2
        cuts = scipy.special.logit(sizes.cumsum()[:-1] / sizes.sum())
        level = -cuts[0] - np.average(design.offset_or_zeros, weights=outcome.weights)
        self.components = [
            Component(make_basis(design, outcome.weights), ("odds",), [level], design.offset),
            self.constants(outcome.levels[1:-1], np.log(np.diff(cuts)).tolist()),
        ]

    def _cuts(self, etas: Etas) -> Floats:
        """Fits x (minus infinity, the cut-points, infinity)."""
        gaps = np.exp(np.hstack(np.broadcast_arrays(*etas[1:])))
        return np.hstack([np.tile([-np.inf, 0], (len(gaps), 1)), gaps.cumsum(axis=1), gaps[:, :1] + np.inf])

    def predicting(self, etas: Etas) -> Etas:
        return [etas[0], *self._cuts(etas).T[1:-1, :, None]]

    def logliks(self, etas: Etas) -> Floats:
        # F(upper) - F(lower) is F(upper) (1 - F(lower)) (1 - exp(lower - upper)), in which nothing cancels.
        cuts, log_expit = self._cuts(etas), scipy.special.log_expit
        ends = log_expit(cuts[:, self.ranks + 1] - etas[0]) + log_expit(etas[0] - cuts[:, self.ranks])
        return self.weights * (ends + np.log(-np.expm1(-np.diff(cuts)))[:, self.ranks])

    def scores(self, etas: Etas) -> list[Floats]:
        cuts = self._cuts(etas)
        above = _logistic(etas[0] - cuts.take(self.ranks + 1, axis=1)) * self.weights
        scores: list[Floats] = [_logistic(cuts.take(self.ranks, axis=1) - etas[0]) * self.weights - above]
        for rank, gap in enumerate(np.diff(cuts).T[1:-1, :, None], start=1):
            # A wider gap raises this class's upper cut-point, and both of every higher class's.
            own = (above + self.weights / np.expm1(gap)) * (self.ranks == rank)
            scores.append(gap * (own - scores[0] * (self.ranks > rank)))
        return scores

    def information(self, etas: Etas) -> list[Floats]:
        shares = self.outcome.family.combine(self.predicting(etas))
        return [self.weights * (1 - (shares**3).sum(axis=-1)) / 3, *[self.weights] * (len(etas) - 1)]


LIKELIHOOD = OrdinalLikelihood
