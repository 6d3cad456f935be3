"""What the size of an effect is measured against."""

from dataclasses import dataclass

import numpy as np

from selreport.arrays import Floats, Mask
from selreport.core import FittedModel

EXPLAINABLE = 5  # times what can be explained
MATERIAL = 0.05  # of the yardstick


def yardstick(unexplained: float, explained: float) -> float:
    """The loss that is left, but at most five times what can be explained.

    A sound model of rare events removes 1 to 3% of the loss, and beside the rest any fault looks small.
    """
    return min(unexplained, EXPLAINABLE * explained) if explained > 0 else unexplained


@dataclass(frozen=True)
class Likeness:
    """Tells whether other fitted values are materially different from one model's."""

    model: FittedModel
    null: FittedModel
    y: Floats

    def differs(self, fitted: Floats, rows: Mask | slice = slice(None)) -> bool:
        outcome, own = self.model.outcome, self.model.step.fitted
        weights = (outcome.shares / outcome.variance_at(own).T).T[rows]
        others = self.y[rows], self.null.step.fitted[rows], fitted
        noise, signal, difference = (float(np.vdot(weights, (other - own[rows]) ** 2)) for other in others)
        return difference / yardstick(noise, signal + difference) >= MATERIAL
