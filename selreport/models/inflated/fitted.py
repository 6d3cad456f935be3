"""A fitted zero-inflated model."""

from typing import cast

from selreport.core import Uncertainty
from selreport.core.model import Predictor
from selreport.formula import Designs
from selreport.models.inflated.likelihood import InflatedLikelihood
from selreport.models.joint.fitted import JointFit, Reported
from selreport.record.model import ChosenModel


class InflatedFit(JointFit):
    label = "{predictor}_{column}"

    @property
    def linear_predictors(self) -> list[Predictor]:
        """The shape has no part in the mean."""
        return super().linear_predictors[:2]

    def reported(self, own: Reported) -> Reported:
        width = self.linear_predictors[-1].places.stop
        return Reported(own.coefficients[:width], own.root[:width])

    def record(self, designs: Designs, errors: Uncertainty | None) -> ChosenModel:
        shape = cast(InflatedLikelihood, self.problem.likelihood).shape(self.etas)
        theta = None if shape is None else 1 / shape.item()
        return super().record(designs, errors).model_copy(update={"theta": theta})


FIT = InflatedFit
