"""A likelihood as a function of coordinates, for many training sets at once."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from selreport.arrays import Floats, Ints, Mask, thinned
from selreport.core.basis import gram
from selreport.models.glm.columns import BatchColumns
from selreport.models.joint.likelihood import JointLikelihood

# The prior where there is no finite maximum: the SD of a level's effect, and of the predictor's own level.
EFFECT_SD, LEVEL_SD = 2.5, 10.0
NO_INFORMATION = 1e-11  # of what all the rows hold


@dataclass(frozen=True)
class Problem:
    """Coordinates are those of each predictor's orthonormal basis, end to end."""

    likelihood: JointLikelihood  # with the weights of these training sets
    columns: list[BatchColumns]  # by component
    train: Mask

    @classmethod
    def of(cls, likelihood: JointLikelihood, columns: list[BatchColumns], train: Mask) -> "Problem":
        return cls(likelihood.on(train), columns, train)

    def take(self, fits: Ints | Mask | slice) -> "Problem":
        return self.of(self.likelihood, [one.take(fits) for one in self.columns], self.train[fits])

    @cached_property
    def owners(self) -> list[int]:
        """Each predictor's component."""
        return [place for place, one in enumerate(self.likelihood.components) for _ in one.names]

    @cached_property
    def places(self) -> list[slice]:
        """Each predictor's coordinates."""
        ranks = (self.likelihood.components[owner].basis.rank for owner in self.owners)
        return [slice(*ends) for ends in pairwise([0, *accumulate(ranks)])]

    @cached_property
    def matrices(self) -> list[Floats]:
        """Each predictor's columns in the first fit."""
        own = [np.hstack([one.shared, one.own[0].T]) if one.own.size else one.shared for one in self.columns]
        return [own[owner] for owner in self.owners]

    def starts(self) -> Floats:
        """For each fit, the nearest that the columns come to each predictor's constant."""
        values = (value for one in self.likelihood.components for value in one.starts)
        weights, count = self.likelihood.outcome.weights, len(self.train)
        pairs = zip(values, self._stacks, strict=True)
        return np.hstack([value * weights @ own + np.zeros((count, 1)) for value, own in pairs])

    @cached_property
    def _stacks(self) -> list[Floats]:
        """Each predictor's columns: for each fit, where they differ."""
        own = [
            np.stack([np.hstack([one.shared, its.T]) for its in one.own]) if one.own.size else one.shared
            for one in self.columns
        ]
        return [own[owner] for owner in self.owners]

    def hessians(self, etas: list[Floats]) -> Floats:
        """Several fits need a likelihood whose `rows_independent`."""
        if len(self.train) == 1:
            return self.likelihood.hessian(self.matrices, etas)[None]
        return self.likelihood.hessians(self._stacks, etas)

    def etas(self, coordinates: Floats) -> list[Floats]:
        """`coordinates` are fits x coordinates, or one row for all."""
        offsets = (self.likelihood.components[owner].offset for owner in self.owners)
        pairs = zip(self.moves(coordinates), offsets, strict=True)
        return [eta if offset is None else eta + offset for eta, offset in pairs]

    def moves(self, coordinates: Floats) -> list[Floats]:
        """The linear predictors without their offsets."""
        etas = []
        for owner, place in zip(self.owners, self.places, strict=True):
            component, columns = self.likelihood.components[owner], self.columns[owner]
            own = coordinates[:, place]
            if columns.own.size:
                own = np.broadcast_to(own, (len(self.train), own.shape[1]))
            etas.append(columns.combine(own, slice(None if component.basis.design.terms else 1)))
        return etas

    def coefficients(self, coordinates: Floats) -> Floats:
        """Of each predictor's own design columns in turn; NaN where aliased."""
        bases = (self.likelihood.components[owner].basis for owner in self.owners)
        pairs = zip(bases, self.places, strict=True)
        return np.concatenate([basis.coefficients(coordinates[..., at]) for basis, at in pairs], axis=-1)

    def gradients(self, etas: list[Floats]) -> Floats:
        scores = zip(self.owners, self.likelihood.scores(etas), strict=True)
        # The score of a constant may come already summed over the rows.
        return np.hstack(
            [self.columns[owner].correlate(score, slice(score.shape[1])) for owner, score in scores]
        )

    def logliks(self, etas: list[Floats]) -> Floats:
        return self.likelihood.logliks(etas).sum(axis=1)

    def cross_products(self, owner: int, weights: Floats) -> Floats:
        """Fits x columns x columns, for a component: singular where the training rows determine nothing."""
        columns, telling = self.columns[owner], self.likelihood.telling(self.train)
        products = columns.hessians(weights, telling)
        if self.likelihood.apart:  # what differs only between strata tells nothing
            parts = [(telling[:, rows] * weights[rows], rows) for rows in self.likelihood.apart]
            sums = np.stack([columns.correlate(*part) for part in parts], axis=1)
            sizes = np.stack([own.sum(axis=1, keepdims=True) for own, _ in parts], axis=1) + 1e-300
            between = sums / sizes - sums.sum(axis=1, keepdims=True) / sizes.sum(axis=1, keepdims=True)
            products -= between.mT @ (between * sizes)
        return products

    def penalties(self, held: Collection[int]) -> Floats:
        """Each fit's precision of a weak normal prior on these components; one for all if there are none."""
        likelihood, weights, width = self.likelihood, self.likelihood.outcome.weights, self.places[-1].stop
        penalties = np.zeros((len(self.train) if held else 1, width, width))
        for owner in held:
            component, columns = likelihood.components[owner], self.columns[owner]
            count, first = len(component.names), self.places[self.owners.index(owner)].start
            own = slice(first, first + count * component.basis.rank)
            priors = np.array(
                [
                    _prior(columns.matrix(fit, rows), weights[rows], likelihood.level_cancels)
                    for fit, rows in enumerate(self.train)
                ]
            )
            penalties[:, own, own] = np.kron(
                np.eye(count) - component.against_reference / (count + 1), priors
            )
        if likelihood.level_cancels:
            # It is 0 in a median row. One wild row could take the mean so far that the others underflow.
            rows = np.sort(self.matrices[0][thinned(len(weights), 25)], axis=0)
            penalties += np.outer(median := rows[len(rows) // 2], median) * weights.sum()
        return penalties


def _prior(matrix: Floats, weights: Floats, level_cancels: bool) -> Floats:
    """It weighs each row's linear predictor by its leverage.

    So neither the units of a column nor the reference level matters, and a level of three rows is held as
    firmly as one of a thousand.
    """
    values, vectors = np.linalg.eigh(gram(matrix, weights))
    known = values > NO_INFORMATION * values.max(initial=0)
    unit = matrix @ (vectors[:, known] / np.sqrt(values[known]))
    leverage = weights * np.einsum("ij,ij->i", unit, unit)
    level = leverage @ matrix / leverage.sum()
    effects = gram(matrix - level, leverage) / EFFECT_SD**2
    return effects if level_cancels else effects + np.outer(level, level) / LEVEL_SD**2
