"""A fitted joint model: its coefficients as R gives them, their covariance, and its record."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import scipy

from selreport.arrays import Floats, Mask
from selreport.core import Family, FittedModel, Outcome, Residuals, Sample, Step, Uncertainty
from selreport.core.basis import find_aliases
from selreport.core.coefficients import coefficient_rows
from selreport.core.inference import uncertainty_of_scores
from selreport.core.model import Extension, Misfits, Predictor
from selreport.formula import Design, Designs
from selreport.models.joint import variations
from selreport.models.joint.newton import Maximum, running_terms
from selreport.models.joint.problem import Problem
from selreport.models.joint.residuals import score_residuals
from selreport.record.model import Alias, ChosenModel, LinearPredictor, NoIndependentFit, SecondSide


class Reported(NamedTuple):
    """Coefficients, and how they would move with whitened coordinates: root @ root.T is their covariance."""

    coefficients: Floats
    root: Floats


@dataclass(frozen=True, kw_only=True)
class JointFit(FittedModel):
    """`eta` is the link of what it predicts. `coefficients` are those of its `linear_predictors` in turn."""

    problem: Problem
    maximum: Maximum

    label: ClassVar[str] = "{column}"  # of a coefficient, from its predictor's name and its column

    @classmethod
    def of(cls, problem: Problem, maximum: Maximum, outcome: Outcome, step: Step) -> Self:
        low, high = outcome.family.mean_range
        eta = outcome.family.link.apply(step.fitted.clip(low + 1e-300, high - 1e-16))
        fit = cls(problem.likelihood.design, outcome, step, eta, problem=problem, maximum=maximum)
        return replace(fit, coefficients=fit._reported.coefficients, separated=fit._separated_rows())

    @cached_property
    def etas(self) -> list[Floats]:
        """In the solver's own form."""
        return self.problem.etas(self.maximum.coordinates[None])

    @property
    def linear_predictors(self) -> list[Predictor]:
        components = self.problem.likelihood.components
        return Predictor.in_turn(
            (name, one.basis.design, one.offset) for one in components for name in one.names
        )

    def reported(self, own: Reported) -> Reported:
        """From the solver's coefficients, for a kind whose `linear_predictors` differ from the solver's."""
        return own

    def listed(self, predictor: Predictor) -> list[str | None]:
        """The name under which R lists each of a predictor's coefficients; None for one that it does not."""
        return [self.label.format(predictor=predictor.name, column=name) for name in predictor.design.columns]

    @cached_property
    def whitening(self) -> Floats:
        """From coordinates of unit covariance to the solver's."""
        values, vectors = np.linalg.eigh(self.maximum.hessian)
        return vectors / np.sqrt(np.abs(values))

    @cached_property
    def _reported(self) -> Reported:
        coefficients, root = map(self.problem.coefficients, (self.maximum.coordinates, self.whitening.T))
        return self.reported(Reported(coefficients, np.nan_to_num(root.T)))

    @cached_property
    def scores(self) -> Floats:
        """Rows x whitened coordinates: each row's pull on them."""
        return self.problem.likelihood.row_scores(self.problem.matrices, self.etas) @ self.whitening

    def _separated_rows(self) -> int:
        """Those whose predictors ran off beside the rest. A level that runs off takes no row apart."""
        if (direction := self.maximum.runaway) is None:
            return 0
        pairs = zip(self.problem.matrices, self.problem.places, strict=True)
        moves = np.array([matrix @ direction[place] for matrix, place in pairs])
        apart = np.abs(moves - np.median(moves, axis=1, keepdims=True)) > np.abs(moves).max() / 100
        return self.outcome.copies.count(apart.any(axis=0))

    @property
    def used_columns(self) -> Mask:
        return np.isin(np.arange(len(self.design.columns)), self.problem.likelihood.components[0].basis.kept)

    @cached_property
    def all_residuals(self) -> list[Residuals]:
        return score_residuals(self.problem, self.maximum, self.outcome, self.row_deviances)

    @property
    def residuals(self) -> Residuals:
        return self.all_residuals[0]

    @cached_property
    def row_deviances(self) -> Floats:
        return 2 * (self.outcome.saturated - self.problem.likelihood.logliks(self.etas)[0])

    def deviances_without_each(self) -> Floats:
        own = 2 * (self.outcome.saturated - self.problem.likelihood.logliks(self.etas)[0])
        each = self.outcome.copies.each
        return self.step.deviance - each(own) - each(np.einsum("ij,ij->i", self.scores, self.scores), 2)

    def row_gains(self, other: Self) -> Floats:
        return (
            2 * (other.problem.likelihood.logliks(other.etas) - self.problem.likelihood.logliks(self.etas))[0]
        )

    def in_family(self, family: Family) -> FittedModel | None:
        return self.refitted(self.design, self.outcome.in_family(family))

    def refitted(self, design: Design, outcome: Outcome) -> FittedModel | None:
        return variations.fitted_afresh(design, outcome)

    def with_columns(self, columns: Floats, beside: Residuals) -> Extension | None:
        return variations.with_columns(self.problem, self.maximum, columns, beside)

    def misfits(self, kept: Mask) -> Misfits | None:
        def deviances_at(coordinates: Floats, rows: Mask) -> Floats:
            some = Problem.of(self.problem.likelihood, self.problem.columns, rows[None])
            return replace(
                self, problem=some, maximum=replace(self.maximum, coordinates=coordinates)
            ).row_deviances

        return variations.misfits(self.problem, self.maximum, kept, deviances_at)

    @property
    def aliases(self) -> list[Alias]:
        return find_aliases(self.design)

    @cached_property
    def _classical(self) -> tuple[Uncertainty, Floats]:
        """In a basis with a triangular transform, as a GLM's; and the rotation from whitened coordinates."""
        coefficients, root = self._reported
        columns = np.flatnonzero(~np.isnan(coefficients) & root.any(axis=1))
        transform, rotation = scipy.linalg.rq(root[columns], mode="economic")
        return Uncertainty("classical", np.inf, columns, transform, np.eye(len(columns))), rotation

    def pulls(self, loadings: Floats) -> Floats:
        return self.scores @ (loadings @ self._classical[1]) / self.residuals.one_minus_leverage

    def uncertainty(self, sample: Sample, *, robust: bool = False) -> Uncertainty:
        classical, rotation = self._classical
        return uncertainty_of_scores(
            classical, lambda: (self.scores @ rotation.T, self.residuals.working), sample, robust=robust
        )

    @property
    def held_by_prior(self) -> bool:
        return bool(self.maximum.held)

    @property
    def unbounded_variables(self) -> set[str]:
        if self.maximum.runaway is None or not self.separated:
            return set()
        running = running_terms(self.problem, self.maximum.runaway)
        return {name for term in self.design.all_terms if term.name in running for name in term.variables}

    def independent_gap(self) -> float | NoIndependentFit:
        from selreport.models.joint.independent import gap

        return gap(self, self._reported, self._classical[0])

    def to_statsmodels(self, errors: Uncertainty | None) -> Any:
        from selreport.models.joint.independent import result

        return result(self, errors, self._reported, *self._classical)

    def record(self, designs: Designs, errors: Uncertainty | None) -> ChosenModel:
        design, family, second = self.design, self.family, self.design.second
        estimates, predictors = self._reported.coefficients, self.linear_predictors
        rows = []
        for one in predictors:
            own = coefficient_rows(one.design, estimates, errors, one.places.start)
            rows += [
                row.model_copy(update={"term": name, "predictor": one.name})
                for row, name in zip(own, self.listed(one), strict=True)
                if name is not None
            ]
        components = self.problem.likelihood.components
        return ChosenModel(
            formula=design.formula.text,
            origin="search" if self.terms_chosen else "formula",
            family=family.name,
            link=family.link.name,
            theta=None,
            dispersion=None,
            errors=errors.kind if errors else "none",
            ratio=family.ratios.get(family.link.name),
            coefficients=rows,
            reference_levels=(second.reference_levels if second else {}) | design.reference_levels,
            back_transform=None,
            statsmodels_gap=None,
            separated=self.separated,
            aliases=self.aliases,
            blueprint=design.blueprint,
            built_columns=list(design.columns),
            predictors=[
                LinearPredictor(
                    name=one.name,
                    side="first" if one.design is design else "second" if one.design is second else None,
                    weights=np.nan_to_num(estimates[one.places]).tolist(),
                    offset=one.offset is not None,
                )
                for one in predictors
            ],
            second=second
            and SecondSide(
                blueprint=second.blueprint, columns=list(second.columns), aliases=find_aliases(second)
            ),
            unbounded=[name for place in sorted(self.maximum.held) for name in components[place].names],
            classes=list(self.outcome.levels),
        )
