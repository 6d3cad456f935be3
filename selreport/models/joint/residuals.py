"""Residuals of a joint model, one set for each linear predictor, and each row's influence on the whole."""

from contextlib import suppress
from functools import cached_property

import numpy as np

from selreport.arrays import Floats
from selreport.core import Outcome, Residuals, two_sided
from selreport.core.basis import make_basis, triangular_factor
from selreport.errors import FitError
from selreport.models.joint.newton import Maximum, maximise
from selreport.models.joint.problem import Problem

MOST_DELETED = 3  # rows whose influence is measured by a refit
OUTLYING = 0.01  # a row's p-value among all rows
WORTH_A_REFIT = 0.05  # Cook's distance by one step, which a row that has drawn the fit to itself understates


class ScoreResiduals(Residuals):
    """Of one linear predictor in a joint model: each row's score, in standard deviations.

    The other predictors are taken as known, which overstates the variance of a score, so a test of one more
    term errs on the side of silence. `cooks` and `studentised` speak of the whole model.
    """

    def __init__(
        self,
        problem: Problem,
        maximum: Maximum,
        place: int,
        outcome: Outcome,
        by_row: tuple[Floats, Floats, Floats, Floats],
    ) -> None:
        """`by_row` holds the predictor without its offset, and the weighted score, information, deviance."""
        self.problem, self.maximum, self.place = problem, maximum, place
        self.owner = problem.owners[place]
        self.component = component = problem.likelihood.components[self.owner]
        self.name = "" if component.against_reference else component.names[0]
        self.design, self.outcome, self.family = component.basis.design, outcome, outcome.family
        self._linear, score, information, deviances = by_row
        self.eta = self._linear if component.offset is None else self._linear + component.offset
        self.weights = np.maximum(information, 1e-15 * outcome.weights)
        self.basis = make_basis(self.design, self.weights, np.sort(component.basis.kept))
        self.root = np.sqrt(self.weights)
        self.rows, self.rank = self.design.n_rows, self.basis.rank
        self.df = self.copies.total - self.rank
        self.pearson, self.deviances = score / self.root, np.maximum(deviances, 0)

    @property
    def linear(self) -> Floats:
        return self._linear

    @cached_property
    def _whitening(self) -> Floats:
        values, vectors = np.linalg.eigh(self.maximum.hessian)
        return vectors / np.sqrt(np.abs(values))

    @property
    def factor(self) -> Floats:
        """With the other predictors and any baseline hazard estimated too, as R's vif has it."""
        root, basis = (
            triangular_factor(self._whitening[self.problem.places[self.place]].T),
            self.component.basis,
        )
        columns = np.linalg.inv(basis.transform @ root.T)
        return triangular_factor(columns[:, np.isin(basis.kept, self.basis.kept)])

    @cached_property
    def _deleted(self) -> tuple[Floats, Floats]:
        """Cook's distances and the falls in deviance: by one Newton step, and for the largest by a refit."""
        problem, full, rank = self.problem, self.maximum, max(1, self.maximum.rank)
        etas = problem.etas(full.coordinates[None])
        pulls = problem.likelihood.row_scores(problem.matrices, etas) @ self._whitening
        squares = self.copies.each(np.einsum("ij,ij->i", pulls, pulls), 2)
        cooks, falls = squares / self.one_minus_leverage**2 / rank, squares / self.one_minus_leverage
        for row in np.argsort(-cooks.astype(np.float32), kind="stable")[:MOST_DELETED]:
            if cooks[row] < WORTH_A_REFIT or self.copies.take(np.array([row])).total > 1:
                break
            rest = Problem.of(problem.likelihood, problem.columns, np.arange(self.rows)[None] != row)
            with suppress(FitError):
                without = maximise(rest, full.coordinates, full.held)
                move = without.coordinates - full.coordinates
                cooks[row] = move @ full.hessian @ move / rank
                falls[row] = max(0, 2 * (without.loglik - rest.logliks(etas)[0]))
                squared = (self.deviances[row] + falls[row]) / self.outcome.weights[row]
                if two_sided(np.sqrt(squared)) * self.copies.total > OUTLYING:
                    cooks[row] = np.fmin(cooks[row], self._displacement(without.coordinates) / rank)
        return cooks, self.copies.each(self.deviances) + falls

    def _displacement(self, coordinates: Floats) -> float:
        """Cook's likelihood displacement, which his distance approximates by the curvature at the fit.

        That overstates an ordinary row's pull where the likelihood levels off, as in a weak zeros' part.
        """
        problem, prior = self.problem, self.problem.penalties(self.maximum.held)[0]
        at_fit, moved = (
            2 * problem.logliks(problem.etas(end[None]))[0] - end @ prior @ end
            for end in (self.maximum.coordinates, coordinates)
        )
        return float(abs(at_fit - moved))

    @cached_property
    def cooks(self) -> Floats:
        return self._deleted[0]

    @cached_property
    def studentised(self) -> Floats:
        return np.copysign(np.sqrt(self._deleted[1]), self.pearson)


def score_residuals(
    problem: Problem, maximum: Maximum, outcome: Outcome, deviances: Floats
) -> list[Residuals]:
    """Of each linear predictor with columns; then of a reference class, whose fault the others only share."""
    likelihood, etas = problem.likelihood, problem.etas(maximum.coordinates[None])
    scores, information = likelihood.scores(etas), likelihood.information(etas)
    found: list[Residuals] = []
    for place, owner in enumerate(problem.owners):
        if not likelihood.components[owner].nuisance:
            linear = problem.matrices[place] @ maximum.coordinates[problem.places[place]]
            by_row = linear, scores[place][0], information[place][0], deviances
            found.append(ScoreResiduals(problem, maximum, place, outcome, by_row))
    if likelihood.components[0].against_reference:
        share = outcome.family.combine([eta[0] for eta in etas])[:, 0]
        linear, score = -np.mean([one.linear for one in found], axis=0), -np.sum(scores, axis=0)[0]
        by_row = linear, score, outcome.weights * share * (1 - share), deviances
        found.append(ScoreResiduals(problem, maximum, 0, outcome, by_row))
    return found
