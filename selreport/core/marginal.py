"""What the checks of form need of residuals whose rows share random effects."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from selreport.arrays import Floats
from selreport.core.residuals import Residuals


class Added(NamedTuple):
    """Columns x rows, weighted, with the model's own columns taken out by generalised least squares."""

    beyond_fixed: Floats
    beyond_effects: Floats  # with what the groups' effects would fit taken out too
    parts: Floats  # of each column's score; they add up within groups to independent totals


class MarginalResiduals(Residuals, ABC):
    @abstractmethod
    def added(self, columns: Floats) -> Added:
        """For these columns x rows, which are not weighted."""

    @property
    @abstractmethod
    def explained(self) -> float:
        """By the fixed terms, in the measure of `unexplained`."""

    def whitened(self, columns: Floats) -> tuple[Floats, Floats]:
        """`beyond_fixed` and `parts` of the new directions among these columns, each of unit information."""
        lengths = np.sqrt(columns**2 @ self.weights)
        fixed, new, parts = self.added(columns[lengths > 0] / lengths[lengths > 0, None])
        sizes, axes = np.linalg.eigh(fixed @ new.T)
        axes = (axes[:, sizes > 1e-12] / np.sqrt(sizes[sizes > 1e-12])).T
        return axes @ fixed, axes @ parts
