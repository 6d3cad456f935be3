"""Separated rows: Firth's estimate, which is finite, and the limit that the likelihood rises to."""

import numpy as np

from selreport.arrays import Floats, Mask
from selreport.core import Outcome
from selreport.errors import FitError
from selreport.models.glm.matrices import Information, Matrix, determined, information
from selreport.models.glm.newton import Separation, Solution, common_mean, maximise

_MOST_STEPS = 300


def maximise_despite_separation(
    matrix: Matrix, outcome: Outcome, offset: Floats, start: Floats | None = None
) -> Solution:
    """Maximum likelihood where it exists, else Firth's estimate."""
    try:
        return maximise(matrix, outcome, offset, start)
    except Separation:
        return firth(matrix, outcome, offset)


def firth(matrix: Matrix, outcome: Outcome, offset: Floats, start: Floats | None = None) -> Solution:
    """Maximise the log-likelihood plus half the log-determinant of the information.

    The exact Hessian would cost rows x columns³, so it is built up from the gradients, by BFGS.
    """
    family, y, weights = outcome.family, outcome.y, outcome.weights

    def at(coordinates: Floats) -> tuple[float, Floats, Floats]:
        """The penalised deviance, the penalised score, and each row's rough share of the curvature."""
        eta = matrix @ coordinates + offset
        expected = weights * (here := family.information(eta))
        try:
            variances, determinant = information(matrix, expected).spread()
        except np.linalg.LinAlgError:
            return np.inf, coordinates, eta
        leverage = expected * variances
        rise, fall = (np.log(family.information(eta + nudge) / here) for nudge in (1e-4, -1e-4))
        known = np.isfinite(rise + fall)
        pull, bend = (
            np.where(known, leverage * one, 0) for one in ((rise - fall) / 4e-4, (rise + fall) / -2e-8)
        )
        misfit = outcome.deviance(eta).sum() - determinant
        return misfit, (weights * family.score(y, eta) + pull) @ matrix, expected + bend.clip(0)

    coordinates, fresh = common_mean(matrix, outcome, offset) if start is None else start, True
    turns: list[tuple[Floats, Floats]] = []
    for number in range(_MOST_STEPS):
        before, family = family, family.with_best_shape(y, weights, matrix @ coordinates + offset)
        if number == 0 or family is not before:
            outcome = outcome.in_family(family)
            misfit, score, curvature = at(coordinates)
        if not np.isfinite(misfit):
            break
        if fresh:
            rough, turns = information(matrix, curvature), []
        step = _bfgs_step(rough, turns, score)
        if (size := np.abs(matrix @ step).max()) < 1e-7:
            eta = matrix @ (coordinates + step) + offset
            deviance = float(outcome.deviance(eta).sum())
            return Solution(coordinates + step, eta, outcome, deviance, separated=True)
        rounding = 1e-11 * (1 + abs(misfit)) + 1e-14 * weights.sum()  # each trial has its own
        for _ in range(40):
            if (trial := at(coordinates + step))[0] <= misfit + rounding:
                break
            step = step / 2
        else:
            break
        change, fresh = score - trial[1], size > 0.1  # after a long step, the old curvature is no guide
        if change @ step > 0:
            turns.append((step, change))
        coordinates, (misfit, score, curvature) = coordinates + step, trial
    raise FitError("the outcome is separated, and Firth's estimate does not converge")


def _bfgs_step(rough: Information, turns: list[tuple[Floats, Floats]], score: Floats) -> Floats:
    """Corrects a rough Hessian by the steps so far and their changes in the score, without forming it."""
    shares = []
    for step, change in reversed(turns):
        shares.append(step @ score / (step @ change))
        score = score - shares[-1] * change
    move = rough.solve(score, unit=1)
    for (step, change), share in zip(turns, reversed(shares), strict=True):
        move = move + (share - change @ move / (step @ change)) * step
    return move


def likelihood_limit(matrix: Matrix, outcome: Outcome, offset: Floats, separated: Mask) -> tuple[float, Mask]:
    """The log-likelihood that R reports, and all the separated rows, which the limit fits exactly."""
    if separated.all():
        return outcome.loglik(0.0), separated
    rest = outcome.take(~separated)
    try:
        fit = maximise(determined(matrix[~separated], rest.weights), rest, offset[~separated])
    except Separation as further:
        separated = separated.copy()
        separated[np.flatnonzero(~separated)[further.rows]] = True
        return likelihood_limit(matrix, outcome, offset, separated)
    return outcome.in_family(fit.outcome.family).loglik(fit.deviance), separated
