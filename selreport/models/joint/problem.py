"""A likelihood as a function of coordinates, for many training sets at once."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np
import scipy

from selreport.arrays import Floats, Ints, Mask
from selreport.core.basis import gram
from selreport.models.glm.columns import BatchColumns
from selreport.models.joint.likelihood import JointLikelihood

# The prior where there is no finite maximum: the SD of a level's effect, and of the predictor's own level.
EFFECT_SD, LEVEL_SD = 2.5, 10.0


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

    def start(self) -> Floats:
        """The nearest that the columns come to each predictor's constant."""
        starts = (value for one in self.likelihood.components for value in one.starts)
        weights = self.likelihood.outcome.weights
        return np.hstack([value * weights @ own for value, own in zip(starts, self.matrices, strict=True)])

    def etas(self, coordinates: Floats) -> list[Floats]:
        """`coordinates` are fits x coordinates, or one row for all."""
        etas = []
        for owner, place in zip(self.owners, self.places, strict=True):
            component, columns = self.likelihood.components[owner], self.columns[owner]
            own = coordinates[:, place]
            if columns.own.size:
                own = np.broadcast_to(own, (len(self.train), own.shape[1]))
            eta = columns.combine(own, slice(None if component.basis.design.terms else 1))
            etas.append(eta if component.offset is None else eta + component.offset)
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

    def penalty(self, held: Collection[int]) -> Floats:
        """The precision of a weak normal prior on these components, for the first fit.

        It weighs each row's linear predictor by its leverage, so that neither the units of a column nor the
        reference level matters, and a level of three rows is held as firmly as one of a thousand.
        """
        weights, blocks = self.likelihood.weights[0], []
        for place, component in enumerate(self.likelihood.components):
            matrix, count = self.matrices[self.owners.index(place)], len(component.names)
            prior = np.zeros((matrix.shape[1],) * 2)
            if place in held:
                inverse = np.linalg.pinv(gram(matrix, weights), 1e-11, hermitian=True)
                leverage = weights * np.einsum("ij,ij->i", matrix @ inverse, matrix)
                level = leverage @ matrix / leverage.sum()
                prior += gram(matrix - level, leverage) / EFFECT_SD**2 + np.outer(level, level) / LEVEL_SD**2
            blocks.append(np.kron(np.eye(count) - component.against_reference / (count + 1), prior))
        penalty: Floats = scipy.linalg.block_diag(*blocks)
        if self.likelihood.level_cancels:  # the first axis is the intercept, and this keeps it at 0
            penalty[0, 0] += 1
        return penalty
