"""A fitted ordinal model, with cut-points in place of an intercept, as R's polr gives it."""

from itertools import pairwise

import numpy as np

from selreport.core.model import Predictor
from selreport.models.joint.fitted import JointFit, Reported


class OrdinalFit(JointFit):
    @property
    def linear_predictors(self) -> list[Predictor]:
        constant = self.problem.likelihood.components[1].basis.design
        cuts = [(f"{low}|{high}", constant, None) for low, high in pairwise(self.outcome.levels)]
        return Predictor.in_turn([("odds", self.design, self.design.offset), *cuts])

    def reported(self, own: Reported) -> Reported:
        width = len(self.design.columns)
        gaps = np.exp(own.coefficients[width:])
        cuts = np.append(0, gaps).cumsum() - own.coefficients[0]
        moves = np.vstack([-own.root[:1], gaps[:, None] * own.root[width:]]).cumsum(axis=0)
        return Reported(
            np.hstack([0, own.coefficients[1:width], cuts]),
            np.vstack([0 * own.root[:1], own.root[1:width], moves]),
        )

    def listed(self, predictor: Predictor) -> list[str | None]:
        return [None, *self.design.columns[1:]] if predictor.design is self.design else [predictor.name]


FIT = OrdinalFit
