"""The likelihood with the random effects integrated out: exact if gaussian, else Laplace's, as in lme4.

Its predictors are the fixed part, and the entries of a triangular root of each term's covariance. Each is the
sinh of its coordinate: linear near 0, where a variance may end, and a log scale for large ones.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from selreport.arrays import Floats, Mask
from selreport.core import Outcome, Resamples
from selreport.core.basis import make_basis
from selreport.core.outcome import back_transform, widened
from selreport.formula import Design
from selreport.formula.groups import nested
from selreport.models.glm.firth import maximise_despite_separation
from selreport.models.joint.likelihood import LARGEST_ETA, Component, Etas, JointLikelihood
from selreport.models.mixed.cells import EffectPrecision, applied, product
from selreport.models.mixed.terms import RandomTerms

_MOST_STEPS = 200
_NUDGE = 1e-4
_SURE = 1  # a variance of the linear predictor
_FLAT = 1e-4  # added to the information on the root, so that a variance which no row tells of stays put


class Modes(NamedTuple):
    """The likeliest effects, given the fixed part and the covariance."""

    root: Floats  # effects x effects x fits x 1
    precision: EffectPrecision
    weighted_root: Floats  # the cells' weighted cross-products times the root
    standard: Floats  # effects x fits x cells, in units that make them independent and standard
    eta: Floats  # fits x rows, with the effects
    weights: Floats  # the rows' information, at a dispersion of 1
    scores: Floats  # likewise
    penalty: Floats  # by fit: the sum of the squares of `standard`


class MixedLikelihood(JointLikelihood):
    """A gaussian response is measured in `unit`s, at a mean weight of 1. Its variance is profiled out."""

    def __init__(self, design: Design, outcome: Outcome) -> None:
        self.linear, self.family, self.unit = outcome.family.normal_errors, outcome.family, 1.0
        self.modelled, offset = outcome, design.offset_or_zeros
        weights = outcome.weights / (outcome.weights.mean() if self.linear else 1)
        basis = make_basis(design, weights)
        plain = maximise_despite_separation(basis.matrix(), replace(outcome, weights=weights), offset)
        if self.linear:
            self.unit = float(np.sqrt(plain.deviance / len(weights)))
        super().__init__(design, Outcome(outcome.family, outcome.y / self.unit, weights))
        self.rows = np.array([len(weights)])
        self.terms = RandomTerms(design, one_each=self.linear)
        self.cells, (rows, columns) = self.terms.cells, self.terms.entries
        start = (plain.eta - offset) / self.unit
        self.components = [
            Component(basis, ("fixed",), [start], None if design.offset is None else offset / self.unit),
            self.constants(["variance"] * len(rows), (0.7 * (rows == columns)).tolist()),
        ]
        # Groups that the study holds out whole are new even to the rows that were trained on.
        held_out = outcome.groups
        self.new = np.array(
            [held_out is not None and nested(own[self.cells.of], held_out) for own in self.cells.codes]
        )
        self._last: Floats = np.zeros((self.cells.width, 1, self.cells.count))

    def on(self, train: Mask) -> Self:
        other = super().on(train)
        vars(other).pop("_products", None)
        other.rows = train.sum(axis=1)
        return other

    @cached_property
    def _products(self) -> Floats:
        return self.cells.products(self.weights)

    def root(self, etas: Etas) -> Floats:
        entries = np.sinh(np.array(np.broadcast_arrays(*etas[1:])))
        root = np.zeros((self.cells.width, self.cells.width, *entries.shape[1:]))
        root[self.terms.entries] = entries
        return root

    def modes(self, etas: Etas) -> Modes:
        """By Newton's method from the last ones found; a gaussian model needs one step from none."""
        cells, root, y = self.cells, self.root(etas), self.outcome.y
        upper, standard = root.swapaxes(0, 1), self._last
        fits = max(len(self.weights), len(etas[0]), root.shape[2])
        if self.linear:
            weighted_root = product(self._products, root)
            precision = EffectPrecision(cells, product(upper, weighted_root))
            standard = precision.solve(applied(upper, cells.sums(self.weights * (y - etas[0]))))
            eta = etas[0] + cells.to_rows(applied(root, standard))
            weights, scores = self.weights, self.weights * (y - eta)
        else:
            standard = np.nan_to_num(
                standard if standard.shape[1] == fits else standard[:, :1].repeat(fits, axis=1)
            )
            eta, longest = etas[0] + cells.to_rows(applied(root, standard)), np.full(fits, np.inf)
            for _ in range(_MOST_STEPS):
                mean = self.family.link.mean(np.minimum(eta, LARGEST_ETA))
                weights, scores = self.weights * self.family.variance(mean), self.weights * (y - mean)
                weighted_root = product(cells.products(weights), root)
                precision = EffectPrecision(cells, product(upper, weighted_root))
                if not (longest > 1e-5).any():  # what that step left is its square
                    break
                step = precision.solve(applied(upper, cells.sums(scores)) - standard * cells.shares)
                change = cells.to_rows(applied(root, step))
                longest = np.abs(change).max(axis=1, where=self.weights > 0, initial=1e-300)
                # No row's information changes faster than exp(eta), so this much of a step always gains.
                share = (np.log1p(longest) / longest)[:, None]
                standard, eta = standard + step * share, eta + change * share
            else:
                eta = np.where(longest[:, None] > 1e-5, np.nan, eta)
                scores = scores + 0 * eta
            self._last = standard
        penalty = np.einsum("qfc,qfc,qc->f", standard, standard, cells.shares[:, 0])
        return Modes(root, precision, weighted_root, standard, eta, weights, scores, penalty)

    def dispersion(self, modes: Modes) -> Floats:
        """By fit."""
        if not self.linear:
            return np.ones(len(modes.penalty))
        return (np.einsum("fr,fr->f", modes.scores, self.outcome.y - modes.eta) + modes.penalty) / self.rows

    def logliks(self, etas: Etas) -> Floats:
        """Rows are not independent, so each fit has one part."""
        modes, outcome = self.modes(etas), self.modelled
        constant = (self.weights > 0) @ outcome.saturated - modes.precision.log_determinant / 2
        if self.linear:
            variance = self.dispersion(modes) * self.unit**2 * outcome.weights.mean()
            return (constant - self.rows / 2 * (np.log(variance) + 1))[:, None]
        deviances = self.weights * self.family.deviance_at(outcome.y, np.minimum(modes.eta, LARGEST_ETA))
        return (constant - (deviances.sum(axis=1) + modes.penalty) / 2)[:, None]

    def scores(self, etas: Etas) -> list[Floats]:
        cells, modes = self.cells, self.modes(etas)
        root, upper, covariances = modes.root, modes.root.swapaxes(0, 1), modes.precision.covariances
        pulls = -product(modes.weighted_root, covariances).sum(axis=-1)
        if self.linear:
            scores = modes.scores / self.dispersion(modes)[:, None]
        else:
            # The determinant moves with the weights, and they move with the modes.
            mean = self.family.link.mean(np.minimum(modes.eta, LARGEST_ETA))
            bend = 1 - 2 * mean if self.family.models_probability else 1
            drag = -modes.weights * bend / 2 * self.unsure(modes)
            # What is left of the modes' own slope goes in too, since large counts magnify it.
            shift = modes.precision.solve(
                applied(upper, cells.sums(drag + modes.scores)) - modes.standard * cells.shares
            )
            scores = modes.scores + drag - modes.weights * cells.to_rows(applied(root, shift))
            pulls = pulls + np.einsum("ifc,jfc->ijf", cells.sums(modes.scores), shift)
        pulls = pulls + np.einsum("ifc,jfc->ijf", cells.sums(scores), modes.standard)
        return [
            scores,
            *(
                own[:, None] * np.cosh(eta)
                for own, eta in zip(pulls[self.terms.entries], etas[1:], strict=True)
            ),
        ]

    def information(self, etas: Etas) -> list[Floats]:
        return [self.weights if self.linear else self.modes(etas).weights, *[self.weights] * len(etas[1:])]

    def without_effects(self, modes: Modes, columns: Floats) -> tuple[Floats, Floats]:
        """What one fit's effects would leave of these columns x rows, and those effects."""
        sums = self.cells.sums(columns * modes.weights)
        effects = modes.precision.solve(applied(modes.root.swapaxes(0, 1), sums))
        return columns - self.cells.to_rows(applied(modes.root, effects)), effects

    def beyond_effects(self, modes: Modes, columns: Floats) -> tuple[Floats, Floats]:
        """The same, weighted: the columns times the inverse of the marginal covariance."""
        rest, effects = self.without_effects(modes, columns)
        return rest * modes.weights, effects

    def hessian(self, matrices: Sequence[Floats], etas: Etas) -> Floats:
        """In the fixed part it takes the weights as known, if the rows all but settle the effects."""
        modes, fixed, width = self.modes(etas), matrices[0], matrices[0].shape[1]
        sizes, count = np.array([matrix[0, 0] for matrix in matrices[1:]]), len(etas) - 1
        nudges = np.vstack([np.eye(count), -np.eye(count)]) * _NUDGE
        scores = self.scores(
            [etas[0], *(eta + nudge[:, None] for eta, nudge in zip(etas[1:], nudges.T, strict=True))]
        )
        slopes = np.hstack([scores[0] @ fixed, np.hstack(scores[1:]) * sizes])
        rows = (slopes[count:] - slopes[:count]) * sizes[:, None] / (2 * _NUDGE)
        own = (rows[:, width:] + rows[:, width:].T) / 2 + np.diag(_FLAT * sizes**2)
        if self.linear or self.unsure(modes).max() < _SURE:
            known: Floats = self.beyond_effects(modes, fixed.T)[0] @ fixed / self.dispersion(modes)
        else:
            known = self.fixed_hessian(fixed, etas)
        return np.block([[known, rows[:, :width].T], [rows[:, :width], own]])

    def fixed_hessian(self, fixed: Floats, etas: Etas) -> Floats:
        """By differences, which also follow the weights as they move."""
        sizes = _NUDGE / np.abs(fixed).max(axis=0)
        rows: list[Floats] = [np.empty((0, fixed.shape[1]))]
        for start in range(0, len(sizes), run := max(1, 50_000 // len(fixed))):
            nudges = (fixed[:, start : start + run] * sizes[start : start + run]).T
            slopes = self.scores([etas[0] + np.vstack([-nudges, nudges]), *etas[1:]])[0] @ fixed
            rows.append(slopes[: len(nudges)] - slopes[len(nudges) :])
        hessian = np.vstack(rows) / (2 * sizes[:, None])
        return (hessian + hessian.T) / 2

    def unsure(self, modes: Modes) -> Floats:
        """Fits x rows: the variance that the rows leave in their groups' effects, at a dispersion of 1."""
        root = modes.root
        return self.cells.variances(product(product(root, modes.precision.covariances), root.swapaxes(0, 1)))

    def variances(self, root: Floats, counted: Floats | None = None) -> Floats:
        """Fits x rows: the variance that the effects, or those `counted` in each cell, give the predictor."""
        counted = np.ones((self.cells.width, 1, self.cells.count)) if counted is None else counted
        return self.cells.variances(product(root, root.swapaxes(0, 1)) * counted)

    def unknown(self) -> Floats:
        """Effects x fits x cells: 1 for a group that is held out whole, or has no training row."""
        sizes = self.cells.summed(self.weights)
        unseen = np.array([[np.bincount(own, one)[own] == 0 for one in sizes] for own in self.cells.codes])
        return (unseen | self.new[:, None, None]) * 1.0

    def corrections(self, etas: Etas, modes: Modes | None) -> Floats:
        """By fit: the smearing of a transformed response in a new group or, given `modes`, a known one."""
        outcome, train = self.modelled, self.weights > 0
        if modes is None or outcome.scale is None:
            return outcome.correction(np.broadcast_to(etas[0] * self.unit, train.shape), train)
        # A new row's error has the variance that is left in its group's effects; a fitted row's lacks it.
        unsure = np.average(self.unsure(modes), 1, self.weights) * self.dispersion(modes) * self.unit**2
        return widened(outcome.correction(modes.eta * self.unit, train), 2 * unsure, outcome.scale)

    def predict(self, etas: Etas, resamples: Resamples) -> Floats:
        """With known groups' effects, and averaged over the others'."""
        root, scale, eta, modes, unknown = self.root(etas), self.modelled.scale, etas[0], None, None

        def tested(values: Floats) -> Floats:
            return np.broadcast_to(values, resamples.test.shape)[resamples.tested]

        if not self.new.all():
            modes, unknown = self.modes(etas), self.unknown()
            eta = eta + self.cells.to_rows(applied(root, modes.standard) * (1 - unknown))
        if not self.linear:
            return self.family.link.averaged(tested(eta), tested(self.variances(root, unknown)))
        if scale is None:
            return tested(eta) * self.unit
        correction = tested(self.corrections(etas, None)[:, None])
        if modes and unknown is not None:
            variance = self.variances(root, unknown) * self.dispersion(modes)[:, None] * self.unit**2
            own = widened(tested(self.corrections(etas, modes)[:, None]), tested(variance), scale)
            correction = np.where(tested(unknown.min(axis=0)[:, self.cells.of]), correction, own)
        return back_transform(tested(eta) * self.unit, scale, correction)

    def away_from_rest(self, coordinates: Floats) -> Floats:
        """At a variance of 0 the likelihood is level whatever the rows, so no refit may start there."""
        (rows, columns), size = self.terms.entries, abs(self.components[1].basis.transform.item())
        own = coordinates[-len(rows) :]
        moved = np.where((rows == columns) & (np.abs(own) * size < 0.05), 0.1 / size, own)
        return np.append(coordinates[: -len(rows)], moved)


LIKELIHOOD = MixedLikelihood
