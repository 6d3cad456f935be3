"""A GLM fitted under one penalty."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from selreport.arrays import Floats
from selreport.core import Residuals
from selreport.core.basis import make_basis
from selreport.core.residuals import ROWS_PER_COLUMN
from selreport.errors import FitError
from selreport.formula import Design, Designs
from selreport.models.glm import independent
from selreport.models.glm.firth import maximise_despite_separation
from selreport.models.glm.fitted import GLMFit
from selreport.record.model import NoIndependentFit

MOST_INDEPENDENT_COLUMNS = 500  # statsmodels makes a model for each column in each sweep


@dataclass(frozen=True, kw_only=True)
class PenalisedFit(GLMFit):
    coded: Callable[[], tuple[Floats, Floats]]  # the columns that the penalty sees, and their coefficients
    l1_ratio: float
    l2_unit: float

    penalised = True

    @cached_property
    def residuals(self) -> Residuals | None:
        """Of its columns refitted without the penalty, if the rows allow that."""
        active = np.flatnonzero(self.used_columns)
        if len(active) * ROWS_PER_COLUMN > self.outcome.copies.total:
            return None
        basis = make_basis(self.design, self.outcome.weights, active)
        try:
            eta = maximise_despite_separation(basis.matrix(), self.outcome, self.offset).eta
        except FitError:
            return None
        exact = basis if self.family.least_squares else None
        return Residuals(self.design, np.sort(basis.kept), self.outcome, eta, exact)

    def needed_design(self, designs: Designs) -> Design:
        """Without the terms that the penalty removed, so that new rows need only the variables that count."""
        design = self.design
        active = [place for place, term in enumerate(design.terms) if self.coefficients[term.columns].any()]
        # Margins stay, since they decide how an interaction is coded.
        kept = sorted({*active, *(margin for place in active for margin in design.terms[place].margins)})
        if len(kept) == len(design.terms):
            return design
        smaller = designs.build(design.formula.with_terms([design.formula.terms[place] for place in kept]))
        return smaller if set(smaller.columns) <= set(design.columns) else design

    def independent_gap(self) -> float | NoIndependentFit:
        """statsmodels' coordinate descent starts from our estimate, and must find no way down from there."""
        width = len(self.design.columns)
        if width > MOST_INDEPENDENT_COLUMNS or width * self.design.n_rows > independent.MOST_CELLS:
            return "too large"
        (matrix, start), weights = self.coded(), self.outcome.weights
        centre = np.average(matrix, axis=0, weights=weights)
        sds = np.sqrt(np.average((matrix - centre) ** 2, axis=0, weights=weights))
        l1, l2 = (self.step.penalty or 0) * np.array([self.l1_ratio, (1 - self.l1_ratio) * self.l2_unit])

        def misfit(coefficients: Floats) -> float:
            deviance = self.outcome.deviance(matrix @ coefficients + self.offset).sum()
            slopes = coefficients * sds
            return deviance / (2 * weights.sum()) + l1 * np.abs(slopes).sum() + l2 * (slopes @ slopes) / 2

        def refit() -> tuple[Floats, float]:
            scale = np.where(sds > 0, sds, 1)
            alpha = (l1 + l2) * weights.mean() * (sds > 0)
            # At an L1 weight of exactly 0, statsmodels leaves coordinate descent for a looser method.
            fitted = independent.glm(self, matrix / scale).fit_regularized(
                alpha=alpha,
                L1_wt=max(l1 / (l1 + l2), 1e-12),
                start_params=start * scale,
                maxiter=1,
                check_step=False,
            )
            return matrix @ (fitted.params / scale) + self.offset, misfit(fitted.params / scale)

        return independent.compare(self, misfit(start), refit)
