"""Each class but the first has a linear predictor: its log odds against the first."""

from collections.abc import Iterator
from itertools import combinations_with_replacement

import numpy as np

from selreport.arrays import Floats
from selreport.core import Outcome
from selreport.core.basis import make_basis
from selreport.core.families.multinomial import softmax
from selreport.errors import StudyError
from selreport.formula import Design
from selreport.models.joint.likelihood import Component, Etas, JointLikelihood


class MultinomialLikelihood(JointLikelihood):
    rows_independent = True

    def __init__(self, design: Design, outcome: Outcome) -> None:
        super().__init__(design, outcome)
        if design.offset is not None:
            raise StudyError("An offset would not say which class it belongs to. Enter it as a term.")
        self.y = np.ascontiguousarray(outcome.y.T)[:, None]
        sizes = np.log(outcome.weights @ outcome.y + outcome.weights.mean() / 2)
        basis = make_basis(design, outcome.weights)
        self.components = [Component(basis, outcome.levels[1:], sizes[1:] - sizes[0], against_reference=True)]

    def logliks(self, etas: Etas) -> Floats:
        odds = np.array(np.broadcast_arrays(0.0, *etas))
        odds -= odds.max(axis=0)
        return self.weights * ((self.y * odds).sum(axis=0) - np.log(np.exp(odds).sum(axis=0)))

    def scores(self, etas: Etas) -> list[Floats]:
        return list((self.y[1:] - softmax(etas)[1:]) * self.weights)

    def curvatures(self, etas: Etas) -> Iterator[Floats]:
        shares = softmax(etas)[1:]
        for one, other in combinations_with_replacement(range(len(etas)), 2):
            yield self.weights * shares[one] * ((one == other) - shares[other])

    def information(self, etas: Etas) -> list[Floats]:
        return [self.weights * share * (1 - share) for share in softmax(etas)[1:]]


LIKELIHOOD = MultinomialLikelihood
