"""What a kind of model tells the solver: its linear predictors, and its likelihood as a function of them."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import ClassVar, Self

import numpy as np

from selreport.arrays import Floats, Ints, Mask
from selreport.core import Outcome, Resamples
from selreport.core.basis import Basis, make_basis
from selreport.formula import Design, constant_design

# One array for each linear predictor: fits x rows. Either axis has length 1 where nothing varies along it.
Etas = Sequence[Floats]

LARGEST_ETA = (
    200.0  # to be exponentiated; a wild row that is held out must not spoil its fit with an infinity
)
_NUDGE = 1e-4


@dataclass(frozen=True)
class Component:
    """Linear predictors on the same columns, which a prior holds or leaves together."""

    basis: Basis
    names: tuple[str, ...]
    starts: Sequence[Floats | float]  # the values from which to fit each
    offset: Floats | None = None
    nuisance: bool = False  # constants to which no term could be added
    against_reference: bool = False  # they are differences from one more class, which must be held alike


class JointLikelihood(ABC):
    """Of many fits at once, each with its own `weights`. A folder's `likelihood.LIKELIHOOD` is one."""

    components: list[Component]
    rows_independent: ClassVar[bool] = False  # a row's score depends on its own predictors alone
    level_cancels: ClassVar[bool] = False  # adding a constant to the first predictor changes nothing
    apart: Sequence[Ints] = ()  # nor does adding one to any of these sets of rows alone

    def __init__(self, design: Design, outcome: Outcome) -> None:
        self.design, self.outcome = design, outcome
        self.weights = outcome.weights[None]

    def on(self, train: Mask) -> Self:
        """For these training sets: fits x rows."""
        other = copy(self)
        other.weights = self.outcome.weights * train
        return other

    def telling(self, train: Mask) -> Mask:
        """Those of its training rows on whose predictors the likelihood depends."""
        return train

    def constants(self, names: Sequence[str], starts: Sequence[float]) -> Component:
        basis = make_basis(constant_design(self.design), self.outcome.weights)
        return Component(basis, tuple(names), starts, nuisance=True)

    @abstractmethod
    def logliks(self, etas: Etas) -> Floats:
        """Fits x rows: each row's weighted part of the log-likelihood."""

    @abstractmethod
    def scores(self, etas: Etas) -> list[Floats]:
        """For each predictor, fits x rows: the log-likelihood's slope in it."""

    @abstractmethod
    def information(self, etas: Etas) -> list[Floats]:
        """For each predictor, fits x rows: the weighted variance of its score; for a nuisance, the weight."""

    def predicting(self, etas: Etas) -> Etas:
        """The predictors in the form that the family combines."""
        return etas

    def predict(self, etas: Etas, resamples: Resamples) -> Floats:
        """Every resample's test rows, end to end."""
        whole = (np.broadcast_to(eta, resamples.test.shape) for eta in self.predicting(etas))
        return self.outcome.family.combine([eta[resamples.tested] for eta in whole])

    def away_from_rest(self, coordinates: Floats) -> Floats:
        """Where refits start, given the full fit."""
        return coordinates

    def fitted_outcome(self, etas: Etas) -> Outcome:
        """With anything in its family that the fit to all rows has estimated."""
        return self.outcome

    def notes(self, etas: Etas) -> list[str]:
        """What the evidence matrix should say of the fit to all rows."""
        return []

    def other_starts(self, matrices: Sequence[Floats]) -> list[Floats]:
        """Coordinates from which one fit might climb to a higher maximum than from the constants."""
        return []

    def boundaries(self, etas: Etas) -> dict[int, str]:
        """The components whose running off to here leaves a simpler model, each with a note that says so."""
        return {}

    def hessian(self, matrices: Sequence[Floats], etas: Etas) -> Floats:
        """The observed information of one fit, whose predictors have these columns."""
        return self.hessians(matrices, etas)[0]

    def hessians(self, matrices: Sequence[Floats], etas: Etas) -> Floats:
        """That of each fit, if `rows_independent`."""
        blocks: list[list[Floats]] = [[np.empty(0)] * len(etas) for _ in etas]
        pairs = combinations_with_replacement(range(len(etas)), 2)
        for (one, other), curvature in zip(pairs, self.curvatures(etas), strict=True):
            blocks[one][other] = (matrices[one].mT * curvature[:, None]) @ matrices[other]
            blocks[other][one] = blocks[one][other].mT
        return np.concatenate([np.concatenate(row, axis=2) for row in blocks], axis=1)

    def curvatures(self, etas: Etas) -> Iterator[Floats]:
        """Fits x rows: minus the second derivative, in each predictor paired with itself and the later ones.

        Rows are independent, so one nudge of a predictor gives those of all of them.
        """
        for one in range(len(etas)):
            below, above = (
                self.scores([eta + nudge if place == one else eta for place, eta in enumerate(etas)])[one:]
                for nudge in (-_NUDGE, _NUDGE)
            )
            yield from ((low - high) / (2 * _NUDGE) for low, high in zip(below, above, strict=True))

    def row_scores(self, matrices: Sequence[Floats], etas: Etas) -> Floats:
        """Rows x coordinates: what each row adds to the gradient of one fit."""
        return np.hstack(
            [matrix * score.T for matrix, score in zip(matrices, self.scores(etas), strict=True)]
        )
