"""Restricted maximum likelihood, whose variances allow for the fixed coefficients having been estimated."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from selreport.arrays import Floats
from selreport.core import Uncertainty
from selreport.models.joint.likelihood import Etas
from selreport.models.joint.newton import Maximum, maximise
from selreport.models.joint.problem import Problem
from selreport.models.mixed.likelihood import MixedLikelihood, Modes

_NUDGE = 1e-4


class RestrictedLikelihood(MixedLikelihood):
    """Of one training set of a gaussian model."""

    def __init__(self, whole: MixedLikelihood, matrix: Floats) -> None:
        vars(self).update(vars(whole))
        values, vectors = np.linalg.eigh((matrix.T * self.weights) @ matrix)
        self.fixed = (matrix @ vectors[:, values > 1e-11 * values.max(initial=0)]).T
        self.rows = whole.rows - len(self.fixed)

    def _each(self, etas: Etas) -> Iterator[tuple[Floats, Floats, Floats]]:
        """For each root: the fixed columns' information, and both results of `beyond_effects`."""
        for entries in np.hstack(np.broadcast_arrays(*etas[1:])):
            modes = self.modes([etas[0][:1], *entries[:, None, None]])
            beyond, effects = self.beyond_effects(modes, self.fixed)
            yield beyond @ self.fixed.T, beyond, effects

    def logliks(self, etas: Etas) -> Floats:
        return super().logliks(etas) - [[np.linalg.slogdet(own)[1] / 2] for own, _, _ in self._each(etas)]

    def scores(self, etas: Etas) -> list[Floats]:
        pulls = np.array(
            [
                np.einsum(
                    "ikc,kl,jlc->ij", self.cells.sums(beyond), np.linalg.inv(own), effects, optimize=True
                )[self.terms.entries]
                for own, beyond, effects in self._each(etas)
            ]
        )
        fixed, *others = super().scores(etas)
        return [
            fixed,
            *(
                own + pull[:, None] * np.cosh(eta)
                for own, pull, eta in zip(others, pulls.T, etas[1:], strict=True)
            ),
        ]


def restricted(problem: Problem, maximum: Maximum) -> tuple[Problem, Maximum]:
    """From a fit by maximum likelihood. Any other than a gaussian model stays as it is."""
    if not (likelihood := cast(MixedLikelihood, problem.likelihood)).linear:
        return problem, maximum
    problem = replace(problem, likelihood=RestrictedLikelihood(likelihood, problem.matrices[0]))
    return problem, maximise(problem, likelihood.away_from_rest(maximum.coordinates), maximum.held)


@dataclass(frozen=True)
class Satterthwaite(Uncertainty):
    """Each estimate has the degrees of freedom of the variance that it rests on. `df` is the residual's."""

    # How the covariance moves with one standard error in each independent direction of the variances.
    slopes: Floats
    modelled: Floats  # the model's own covariance, which a robust one may have replaced

    def _df(self, loadings: Floats) -> Floats:
        variances = np.einsum("ij,jk,ik->i", loadings, self.modelled, loadings)
        moves = np.einsum("ij,tjk,ik->ti", loadings, self.slopes, loadings) / np.where(
            variances > 0, variances, 1
        )
        return np.maximum(1, 2 / ((moves**2).sum(axis=0) + 2 / self.df))

    def df_of(self, combinations: Floats) -> list[float]:
        return list(self._df(combinations @ self.transform).tolist())

    def of_estimate(self, gradient: Floats, draws: Floats) -> tuple[float, float]:
        own = gradient[None, self.columns]
        return self.of(own)[0], self.df_of(own)[0]

    def jointly(self, axes: Floats) -> tuple[Floats, float]:
        """By Fai and Cornelius's rule, which matches the mean of the F statistic."""
        covariance = axes.T @ self.covariance @ axes
        each = self._df((axes @ np.linalg.eigh(covariance)[1]).T)
        mean = np.mean(each / (each - 2))
        return covariance, float(2 * mean / (mean - 1) if each.min() > 2 else each.min())


def satterthwaite(problem: Problem, maximum: Maximum, errors: Uncertainty) -> Satterthwaite:
    likelihood, width = cast(MixedLikelihood, problem.likelihood), len(errors.covariance)
    values, vectors = np.linalg.eigh(np.linalg.inv(maximum.hessian)[width:, width:])
    nudges = np.pad(vectors.T * _NUDGE * np.sqrt(problem.likelihood.weights.sum()), ((0, 0), (width, 0)))

    def covariance(coordinates: Floats) -> Floats:
        return fixed_covariance(problem, likelihood.modes(problem.etas(coordinates[None])))

    slopes = [
        (covariance(maximum.coordinates + nudge) - covariance(maximum.coordinates - nudge))
        * np.sqrt(abs(value))
        / (2 * np.linalg.norm(nudge))
        for value, nudge in zip(values, nudges, strict=True)
    ]
    return Satterthwaite(
        **vars(replace(errors, df=float(likelihood.rows[0]))),
        slopes=np.array(slopes),
        modelled=errors.covariance,
    )


def fixed_covariance(problem: Problem, modes: Modes) -> Floats:
    """Of the fixed coordinates, if the effects' covariance were known."""
    likelihood, matrix = cast(MixedLikelihood, problem.likelihood), problem.matrices[0]
    return np.linalg.inv(likelihood.beyond_effects(modes, matrix.T)[0] @ matrix) * likelihood.dispersion(
        modes
    )
