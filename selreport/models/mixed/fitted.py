"""A fitted mixed model. A gaussian one is the restricted (REML) fit, as lme4's is by default."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, cast

import numpy as np

from selreport.arrays import Floats, Ints, Mask
from selreport.core import FittedModel, Outcome, Residuals, Sample, Step, Uncertainty
from selreport.core.basis import find_aliases
from selreport.core.coefficients import coefficient_rows
from selreport.core.model import Extension, Misfits
from selreport.errors import FitError
from selreport.formula import Designs
from selreport.formula.groups import nested
from selreport.models.joint import variations
from selreport.models.joint.newton import Maximum, maximise
from selreport.models.joint.problem import Problem
from selreport.models.mixed import independent
from selreport.models.mixed.cells import applied, product
from selreport.models.mixed.likelihood import MixedLikelihood, Modes
from selreport.models.mixed.moments import outcome_moments
from selreport.models.mixed.reml import fixed_covariance, satterthwaite
from selreport.models.mixed.residuals import ConditionalResiduals
from selreport.models.mixed.robust import robust_by_cluster, robust_by_row
from selreport.record.mixed import RandomEffects, group_key
from selreport.record.model import Alias, BackTransform, ChosenModel, NoIndependentFit


@dataclass(frozen=True, kw_only=True)
class MixedFit(FittedModel):
    """`eta` has every group's estimated effects. The `step` predicts as the study does, and by likelihood."""

    problem: Problem
    maximum: Maximum
    modes: Modes
    likeliest: tuple[Problem, Maximum]  # the fit by maximum likelihood
    drawn: bool = False  # `eta` has a random draw of the effects

    @classmethod
    def of(
        cls, fit: tuple[Problem, Maximum], likeliest: tuple[Problem, Maximum], outcome: Outcome, step: Step
    ) -> "MixedFit":
        problem, maximum = fit
        likelihood = cast(MixedLikelihood, problem.likelihood)
        modes, design = likelihood.modes(problem.etas(maximum.coordinates[None])), likelihood.design
        coefficients = problem.coefficients(maximum.coordinates)[: len(design.columns)] * likelihood.unit
        eta = modes.eta[0] * likelihood.unit
        return cls(
            design,
            outcome,
            step,
            eta,
            coefficients,
            problem=problem,
            maximum=maximum,
            modes=modes,
            likeliest=likeliest,
        )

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
    def etas(self) -> list[Floats]:
        fixed, *others = self.problem.etas(self.maximum.coordinates[None])
        return [np.broadcast_to(fixed, (1, self.design.n_rows)), *others]

    @cached_property
    def conditional(self) -> ConditionalResiduals:
        return ConditionalResiduals(self.likelihood, self.problem.matrices[0], self.etas, self.modes)

    @cached_property
    def residuals(self) -> Residuals:
        if self.drawn:
            return Residuals(self.design, np.sort(self.basis_columns), self.outcome, self.eta)
        return self.conditional

    @cached_property
    def with_independent_rows(self) -> "MixedFit":
        return replace(self, eta=self.conditional.drawn_eta(), drawn=True)

    def variance_at(self, mean: Floats) -> Floats:
        """With what the effects of new groups add."""
        likelihood, outcome = self.likelihood, self.outcome
        variance = likelihood.variances(self.modes.root, likelihood.unknown())[0] * self.scale
        eta, noise = self.etas[0][0] * likelihood.unit, self.dispersion / outcome.precisions
        centre, total = outcome_moments(self.family, eta, variance, noise)
        return outcome.variance_at(mean) * np.fmax(1, total / (noise * self.family.variance(centre)))

    @property
    def held_by_prior(self) -> bool:
        return bool(self.maximum.held)

    @property
    def aliases(self) -> list[Alias]:
        return find_aliases(self.design, np.sort(self.basis_columns))

    def deviances_without_each(self) -> Floats:
        own = self.conditional
        if self.likelihood.linear:
            return self.step.deviance * (1 - own.standardised**2 / own.rows).clip(1e-9)
        return self.step.deviance - own.deletion

    def row_gains(self, other: Self) -> Floats:
        """What the rows' own deviances do not show of the gain in likelihood is shared among them."""
        own, gain = super().row_gains(other), 2 * (other.likeliest[1].loglik - self.likeliest[1].loglik)
        return own + (gain * self.dispersion - own.sum()) / len(own)

    def with_columns(self, columns: Floats, beside: Residuals) -> Extension | None:
        """Its `drop` is twice the gain in the log-likelihood."""
        # Without terms, the solver takes the fixed part to be one number.
        return variations.with_columns(*self.likeliest, columns, beside) if self.design.terms else None

    def misfits(self, kept: Mask) -> Misfits | None:
        whole, full = self.likeliest
        problem, outcome = Problem.of(whole.likelihood, whole.columns, kept[None]), self.outcome
        likelihood, matrix = cast(MixedLikelihood, problem.likelihood), whole.matrices[0]
        try:
            fit = maximise(problem, likelihood.away_from_rest(full.coordinates), full.held)
        except FitError:
            return None
        modes = likelihood.modes(problem.etas(fit.coordinates[None]))
        rest, eta = likelihood.without_effects(modes, matrix.T)[0], modes.eta[0] * likelihood.unit
        inverse = np.linalg.pinv(rest * modes.weights @ matrix, hermitian=True)
        variance = likelihood.unsure(modes)[0] + np.einsum("ji,ji->i", inverse @ rest, rest)
        leverage = variance * likelihood.outcome.weights * self.family.information(eta)
        nearer = eta + 2 * np.sqrt(variance) * np.sign(outcome.y - self.family.link.mean(eta))
        # A kept row's residual is shrunk, since its group's effects have fitted part of it.
        sizes = (
            np.sqrt(outcome.deviance(one).clip(0) / (1 - leverage * kept).clip(1e-8)) for one in (eta, nearer)
        )
        return Misfits(next(sizes), next(sizes), leverage)

    def pulls(self, loadings: Floats) -> Floats:
        """If it predicts new groups, they add up to each group's."""
        own = self.conditional
        column = loadings @ own.inverse @ self.problem.matrices[0].T
        if self.likelihood.new.all():
            return column * self.modes.scores[0]
        return loadings @ own.inverse @ own.rest * self.modes.scores[0] / own.one_minus_leverage

    def clusters(self, sample: Sample) -> Ints | None:
        """Independent sets of rows: the study's groups or its own outermost; None if groups are crossed."""
        cells = self.likelihood.cells
        own = [codes[cells.of] for codes in cells.codes]
        if sample.groups is not None:
            own.insert(0, np.unique(sample.groups.codes, return_inverse=True)[1])
        return next((one for one in own if all(nested(codes, one) for codes in own[-cells.width :])), None)

    @cached_property
    def _classical(self) -> Uncertainty:
        """Under Laplace's approximation it is from the whole Hessian, as lme4's."""
        problem, maximum, likelihood = self.problem, self.maximum, self.likelihood
        basis, hessian = likelihood.components[0].basis, maximum.hessian.copy()
        if likelihood.linear:
            covariance = fixed_covariance(problem, self.modes)
        else:
            own = slice(basis.rank)
            hessian[own, own] = likelihood.fixed_hessian(problem.matrices[0], self.etas)
            hessian[own, own] += problem.penalties(maximum.held)[0][own, own]
            exact = np.linalg.eigvalsh(hessian)[0] > 0
            covariance = np.linalg.inv(hessian if exact else maximum.hessian)[own, own]
        errors = Uncertainty("classical", np.inf, basis.kept, basis.transform * likelihood.unit, covariance)
        return satterthwaite(problem, maximum, errors) if likelihood.linear else errors

    def uncertainty(self, sample: Sample, *, robust: bool = False) -> Uncertainty:
        """The model's own; or a sandwich, if asked or if the study's groups are coarser than its own."""
        clusters, errors = self.clusters(sample), self._classical
        if clusters is None:
            return robust_by_row(self.conditional, errors) if robust else errors
        if robust or clusters.max() < self.likelihood.cells.codes.max(axis=1).min():
            return robust_by_cluster(self.conditional, errors, clusters)
        return errors

    def independent_gap(self) -> float | NoIndependentFit:
        return independent.gap(self)

    def to_statsmodels(self, errors: Uncertainty | None) -> Any:
        return independent.result(self, errors)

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
        corrections = [self.likelihood.corrections(self.etas, one).item() for one in (None, self.modes)]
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
