"""A fitted mixed model. A gaussian one is the restricted (REML) fit, as lme4's is by default."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np

from selreport.arrays import Floats, Ints
from selreport.core import FittedModel, Outcome, Residuals, Sample, Step, Uncertainty
from selreport.core.basis import find_aliases
from selreport.core.coefficients import coefficient_rows
from selreport.formula import Designs
from selreport.formula.groups import nested
from selreport.models.joint.newton import Maximum
from selreport.models.joint.problem import Problem
from selreport.models.mixed.cells import applied, product
from selreport.models.mixed.likelihood import MixedLikelihood, Modes
from selreport.models.mixed.reml import fixed_covariance, satterthwaite
from selreport.record.mixed import RandomEffects, group_key
from selreport.record.model import Alias, BackTransform, ChosenModel

_NUDGE = 1e-4


class ConditionalResiduals(Residuals):
    """Around the fitted values with the groups' effects, whose estimation is in the leverage."""

    def __init__(self, model: "MixedFit") -> None:
        super().__init__(model.design, np.sort(model.basis_columns), model.outcome, model.eta)
        likelihood, modes, matrix = model.likelihood, model.modes, model.problem.matrices[0]
        beyond = likelihood.beyond_effects(modes, matrix.T)[0]
        weights = np.maximum(modes.weights[0], 1e-300)
        # The part of the leverage by which a row moves the fixed coefficients.
        self.fixed_leverage = (
            np.einsum("ji,ji->i", np.linalg.pinv(beyond @ matrix) @ beyond, beyond) / weights
        )
        self.leverage = self.fixed_leverage + weights * likelihood.cells.variances(model.unsure)[0]
        self.df = max(1, round(self.rows - self.leverage.sum()))
        self.dispersion = model.dispersion

    @cached_property
    def cooks(self) -> Floats:
        return self.standardised**2 * self.fixed_leverage / self.one_minus_leverage / max(self.rank, 1)


@dataclass(frozen=True, kw_only=True)
class MixedFit(FittedModel):
    """`eta` has every group's estimated effects. The `step` predicts as the study does, and by likelihood."""

    problem: Problem
    maximum: Maximum
    modes: Modes

    @classmethod
    def of(cls, problem: Problem, maximum: Maximum, outcome: Outcome, step: Step) -> "MixedFit":
        likelihood = cast(MixedLikelihood, problem.likelihood)
        modes, design = likelihood.modes(problem.etas(maximum.coordinates[None])), likelihood.design
        coefficients = problem.coefficients(maximum.coordinates)[: len(design.columns)] * likelihood.unit
        eta = modes.eta[0] * likelihood.unit
        return cls(design, outcome, step, eta, coefficients, problem=problem, maximum=maximum, modes=modes)

    @property
    def likelihood(self) -> MixedLikelihood:
        return cast(MixedLikelihood, self.problem.likelihood)

    @property
    def basis_columns(self) -> Ints:
        return self.likelihood.components[0].basis.kept

    @cached_property
    def scale(self) -> float:
        """The variance, in the outcome's units, of a row of average weight; 1 unless it is gaussian."""
        return float(self.likelihood.dispersion(self.modes)[0]) * self.likelihood.unit**2

    @property
    def dispersion(self) -> float:
        return self.scale * (float(self.outcome.weights.mean()) if self.likelihood.linear else 1)

    @cached_property
    def unsure(self) -> Floats:
        """By cell: the covariance of its effects given the rows, over the `scale`."""
        root = self.modes.root
        return product(product(root, self.modes.precision.covariances), root.swapaxes(0, 1))

    @cached_property
    def residuals(self) -> ConditionalResiduals:
        return ConditionalResiduals(self)

    @property
    def aliases(self) -> list[Alias]:
        return find_aliases(self.design, np.sort(self.basis_columns))

    def deviances_without_each(self) -> Floats:
        own = self.residuals
        if self.likelihood.linear:
            return self.step.deviance * (1 - own.standardised**2 / own.rows).clip(1e-9)
        return self.step.deviance - own.deletion

    def pulls(self, loadings: Floats) -> Floats:
        beyond = self.likelihood.beyond_effects(
            self.modes, (self.problem.matrices[0] @ (self._covariance @ loadings))[None]
        )[0]
        errors = (
            self.modes.scores
            / np.maximum(self.modes.weights, 1e-300)
            / self.likelihood.dispersion(self.modes)
        )
        return (beyond * errors)[0] / self.residuals.one_minus_leverage

    @cached_property
    def _covariance(self) -> Floats:
        """Of the fixed coordinates. Under Laplace's approximation it is from the whole Hessian, as lme4's."""
        problem, maximum, width = self.problem, self.maximum, len(self.basis_columns)
        if self.likelihood.linear:
            return fixed_covariance(problem, self.modes)
        nudges = np.eye(len(maximum.coordinates))[:width] * _NUDGE * np.sqrt(self.likelihood.weights.sum())
        hessian, penalty = maximum.hessian.copy(), problem.penalties(maximum.held)[0]
        for place, nudge in enumerate(nudges):
            lower, upper = problem.gradients(problem.etas(maximum.coordinates + np.array([-nudge, nudge])))
            hessian[place] = hessian[:, place] = (lower - upper) / (2 * nudge[place]) + penalty[place]
        exact = np.linalg.eigvalsh(hessian)[0] > 0
        return np.linalg.inv(hessian if exact else maximum.hessian)[:width, :width]

    def uncertainty(self, sample: Sample, *, robust: bool = False) -> Uncertainty:
        """The model's own; or cluster-robust, if asked or if the study's groups are coarser than its own."""
        basis, cells = self.likelihood.components[0].basis, self.likelihood.cells
        errors = Uncertainty(
            "classical", np.inf, basis.kept, basis.transform * self.likelihood.unit, self._covariance
        )
        own = [codes[cells.of] for codes in cells.codes]
        declared = [] if sample.groups is None else [np.unique(sample.groups.codes, return_inverse=True)[1]]
        clusters = next((one for one in declared + own if all(nested(codes, one) for codes in own)), None)
        if clusters is None or not (robust or clusters.max() < min(codes.max() for codes in own)):
            return satterthwaite(self.problem, self.maximum, errors) if self.likelihood.linear else errors
        scores = self.likelihood.scores(self.problem.etas(self.maximum.coordinates[None]))[0][0]
        sums = np.array([np.bincount(clusters, scores * column) for column in self.problem.matrices[0].T])
        pulls, count = self._covariance @ sums, sums.shape[1]
        return replace(
            errors, kind="cluster-robust", df=count - 1, covariance=pulls @ pulls.T * count / (count - 1)
        )

    def random_effects(self) -> list[RandomEffects]:
        cells, root, unit = self.likelihood.cells, self.modes.root, self.likelihood.unit
        effects, found = applied(root, self.modes.standard)[:, 0] * unit, []
        for term in self.likelihood.terms.terms:
            own = term.transform @ root[term.places, term.places, 0, 0]
            present, rows = np.unique(term.groups.codes, return_index=True)
            labels, values = term.groups.labels, (term.transform @ effects[term.places][:, cells.of[rows]]).T
            keys = (group_key(labels[code]) for code in present)
            found.append(
                RandomEffects(
                    grouping=list(term.groups.columns),
                    texts=list(term.groups.texts),
                    columns=list(term.design.columns),
                    blueprint=term.design.blueprint,
                    covariance=(own @ own.T * self.scale).tolist(),
                    singular=is_singular(root[term.places, term.places, 0, 0]),
                    effects=dict(sorted(zip(keys, values.tolist(), strict=True))),
                )
            )
        return found

    def record(self, designs: Designs, errors: Uncertainty | None) -> ChosenModel:
        design, family, scale = self.design, self.family, self.outcome.scale
        coefficients = np.asarray(self.coefficients)
        fixed = self.problem.etas(self.maximum.coordinates[None])[0][0] * self.likelihood.unit
        corrections = [
            float(self.outcome.correction(np.broadcast_to(eta, self.eta.shape))) for eta in (fixed, self.eta)
        ]
        return ChosenModel(
            formula=design.formula.text,
            origin="search" if self.terms_chosen else "formula",
            family=family.name,
            link=family.link.name,
            theta=None,
            dispersion=self.dispersion if self.likelihood.linear else None,
            errors=errors.kind if errors else "none",
            ratio=family.ratios.get(family.link.name),
            coefficients=coefficient_rows(design, coefficients, errors),
            reference_levels=design.reference_levels,
            back_transform=scale
            and BackTransform(**scale._asdict(), correction=corrections[0], in_known_groups=corrections[1]),
            statsmodels_gap=None,
            aliases=self.aliases,
            blueprint=design.blueprint,
            built_columns=None,
            unbounded=[
                name
                for place in sorted(self.maximum.held)
                for name in self.likelihood.components[place].names[:1]
            ],
            random=self.random_effects(),
        )


def is_singular(root: Floats) -> bool:
    """Whether a variance is 0, or a correlation ±1; by lme4's tolerance."""
    return bool(np.linalg.svd(root, compute_uv=False)[-1] < 1e-4)
