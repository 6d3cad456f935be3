"""A fitted GLM: its residuals, its variations, and its record."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from selreport.arrays import Floats, Ints, Mask
from selreport.core import Family, FittedModel, Outcome, Residuals, Sample, Uncertainty
from selreport.core.basis import Basis, find_aliases, gram, make_basis
from selreport.core.coefficients import coefficient_rows
from selreport.core.inference import uncertainty
from selreport.core.model import Extension, Misfits
from selreport.errors import FitError, SelreportError
from selreport.formula import Design, Designs
from selreport.models.glm import independent
from selreport.models.glm.firth import firth, maximise_despite_separation
from selreport.models.glm.newton import Solution, maximise
from selreport.record.model import Alias, BackTransform, ChosenModel, NoIndependentFit


@dataclass(frozen=True)
class GLMFit(FittedModel):
    coefficients: Floats = field(default_factory=lambda: np.empty(0))
    basis: Basis | None = None  # that of a least-squares fit, which serves its residuals too

    @property
    def origin(self) -> Literal["formula", "search", "penalty"]:
        return "penalty" if self.penalised else "search" if self.terms_chosen else "formula"

    @property
    def estimated(self) -> Ints:
        """The columns that are not aliased."""
        return np.flatnonzero(~np.isnan(self.coefficients))

    @cached_property
    def residuals(self) -> Residuals | None:
        return Residuals(self.design, self.estimated, self.outcome, self.eta, self.basis)

    @property
    def aliases(self) -> list[Alias]:
        return find_aliases(self.design, self.estimated)

    def uncertainty(self, sample: Sample, *, robust: bool = False) -> Uncertainty | None:
        if self.penalised or self.residuals is None:
            return None
        return uncertainty(self.residuals, sample, robust=robust)

    def deviances_without_each(self) -> Floats:
        if self.penalised or self.residuals is None:
            return super().deviances_without_each()
        return self.step.deviance - self.residuals.deletion

    @property
    def _maximise(self) -> Callable[..., Solution]:
        """Rows that are separated stay so under another link, or with more columns."""
        return firth if self.separated else maximise_despite_separation

    def in_family(self, family: Family) -> FittedModel | None:
        if self.penalised or self.residuals is None:
            return None
        basis = self.residuals.basis
        try:
            fit = self._maximise(basis.matrix(), self.outcome.in_family(family), self.offset)
        except FitError:
            return None
        k = basis.rank + int(self.design.prefitted[basis.kept].sum()) + family.extra_parameters
        step = replace(self.step, k=k, loglik=None, deviance=fit.deviance, fitted=fit.outcome.fitted(fit.eta))
        return GLMFit(self.design, fit.outcome, step, fit.eta, basis.coefficients(fit.coordinates))

    def refitted(self, design: Design, outcome: Outcome) -> FittedModel | None:
        if self.penalised:  # its residuals are those of a refit
            eta = design.matrix() @ self.coefficients + design.offset_or_zeros
            return replace(self, design=design, outcome=outcome, eta=eta)
        if design.n_rows <= len(self.estimated) + 1:
            return None
        basis = make_basis(design, outcome.weights, self.estimated)
        try:
            fit = self._maximise(basis.matrix(), outcome, design.offset_or_zeros)
        except FitError:
            return None
        step = replace(self.step, loglik=None, deviance=fit.deviance, fitted=fit.outcome.fitted(fit.eta))
        coefficients = basis.coefficients(fit.coordinates)
        return replace(
            self,
            design=design,
            outcome=fit.outcome,
            step=step,
            eta=fit.eta,
            coefficients=coefficients,
            basis=None,
        )

    def with_columns(self, columns: Floats, beside: Residuals) -> Extension | None:
        new = np.linalg.qr(beside.beyond_model(columns * beside.root).T)[0]
        matrix = np.hstack([beside.matrix, new]) / beside.root[:, None]
        outcome, family = self.outcome, self.family
        try:
            eta = self._maximise(matrix, outcome, beside.eta, np.zeros(matrix.shape[1])).eta
        except FitError:
            return None
        drop, mean = max(0.0, beside.deviances.sum() - outcome.deviance(eta).sum()), family.link.mean(eta)
        pearson = float(outcome.weights @ ((outcome.y - mean) ** 2 / family.variance(mean)))
        return Extension(drop, len(columns), pearson / beside.df)

    def misfits(self, kept: Mask) -> Misfits | None:
        if self.residuals is None:
            return None
        matrix = self.residuals.basis.matrix()
        try:
            fit = maximise(matrix[kept], self.outcome.take(kept), self.offset[kept])
            outcome, eta = self.outcome.in_family(fit.outcome.family), matrix @ fit.coordinates + self.offset
            information = outcome.weights * outcome.family.information(eta)
            covariance = np.linalg.inv(gram(matrix, information * kept))
        except (FitError, np.linalg.LinAlgError):
            return None
        variance = np.einsum("ij,ij->i", matrix @ covariance, matrix)
        nearer = eta + 2 * np.sqrt(variance) * np.sign(outcome.y - outcome.family.link.mean(eta))
        sizes = (np.sqrt(outcome.deviance(one).clip(0)) for one in (eta, nearer))
        return Misfits(next(sizes), next(sizes), information * variance)

    def independent_gap(self) -> float | NoIndependentFit:
        if self.separated or not len(self.estimated):
            return "no such model"
        return independent.gap(self)

    def to_statsmodels(self, errors: Uncertainty | None) -> Any:
        if errors and self.design.has_fills:
            raise SelreportError(
                "These coefficients are pooled over imputations, and a statsmodels result is one fit to one "
                "table. Use .coefficients and .predict(), or drop 'impute'."
            )
        return independent.result(self, errors)

    def needed_design(self, designs: Designs) -> Design:
        """The design that new rows must supply."""
        return self.design

    def record(self, designs: Designs, errors: Uncertainty | None) -> ChosenModel:
        design, family, scale = self.design, self.family, self.outcome.scale
        coefficients = coefficient_rows(design, self.coefficients, errors)
        needed = self.needed_design(designs)
        return ChosenModel(
            formula=design.formula.text,
            origin=self.origin,
            family=family.name,
            link=family.link.name,
            theta=family.theta,
            dispersion=None if family.fixed_dispersion or not self.residuals else self.residuals.dispersion,
            errors=errors.kind if errors else "none",
            ratio=family.ratios.get(family.link.name),
            coefficients=coefficients,
            reference_levels=design.reference_levels,
            back_transform=scale
            and BackTransform(**scale._asdict(), correction=self.outcome.correction(self.eta)),
            statsmodels_gap=None,
            separated=self.separated,
            weighed=tuple(name for name in self.step.variables if name in design.formula.weighed),
            aliases=self.aliases,
            blueprint=needed.blueprint,
            built_columns=None if needed is design else list(needed.columns),
            filling=designs.filler and designs.filler.filling,
        )
