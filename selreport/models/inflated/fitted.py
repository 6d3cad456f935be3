"""A fitted zero-inflated model."""

from functools import cached_property
from typing import cast

import numpy as np

from selreport.arrays import Floats
from selreport.core import Residuals, Uncertainty
from selreport.core.model import Predictor
from selreport.core.predictive import InflatedCounts
from selreport.formula import Designs
from selreport.models.inflated.likelihood import SHAPE, ZEROS, InflatedLikelihood
from selreport.models.inflated.residuals import InflatedResiduals
from selreport.models.joint.fitted import JointFit, Reported
from selreport.record.model import ChosenModel


class InflatedFit(JointFit):
    label = "{predictor}_{column}"

    @property
    def _likelihood(self) -> InflatedLikelihood:
        return cast(InflatedLikelihood, self.problem.likelihood)

    @property
    def linear_predictors(self) -> list[Predictor]:
        """The shape has no part in the mean."""
        return super().linear_predictors[:2]

    def reported(self, own: Reported) -> Reported:
        width = self.linear_predictors[-1].places.stop
        return Reported(own.coefficients[:width], own.root[:width])

    def _separated_rows(self) -> int:
        """A share of extra zeros that runs to 0 predicts no row perfectly."""
        return super()._separated_rows() if 0 in self.maximum.held else 0

    @cached_property
    def _shape(self) -> float | None:
        return None if (shape := self._likelihood.shape(self.etas)) is None else shape.item()

    @cached_property
    def inflated(self) -> InflatedCounts:
        count, zero = (np.broadcast_to(eta[0], self.design.n_rows) for eta in self.etas[:2])
        return InflatedCounts.of(count, zero, self._shape or 0)

    @cached_property
    def outcome_residuals(self) -> Residuals:
        return InflatedResiduals(self, self.inflated)

    def variance_at(self, mean: Floats) -> Floats:
        share = self.inflated.share
        return mean + mean**2 * (share + (self._shape or 0)) / (1 - share)

    def record(self, designs: Designs, errors: Uncertainty | None) -> ChosenModel:
        at = self._likelihood.boundaries(self.problem.etas(self.maximum.limit[None]))
        found = {
            "theta": None if self._shape is None or SHAPE in at else 1 / self._shape,
            "lacks": [
                name for place, name in ((ZEROS, "extra zeros"), (SHAPE, "overdispersion")) if place in at
            ],
        }
        return super().record(designs, errors).model_copy(update=found)


FIT = InflatedFit
