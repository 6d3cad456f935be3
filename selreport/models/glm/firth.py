"""Separated rows: Firth's estimate, which is finite, and the limit that the likelihood rises to."""

import numpy as np

from selreport.arrays import Floats, Mask
from selreport.core import Outcome
from selreport.core.basis import gram, triangular_factor
from selreport.errors import FitError
from selreport.models.glm.newton import Separation, Solution, common_mean, maximise

_MOST_STEPS = 300


def maximise_despite_separation(
    matrix: Floats, outcome: Outcome, offset: Floats, start: Floats | None = None
) -> Solution:
    """Maximum likelihood where it exists, else Firth's estimate."""
    try:
        return maximise(matrix, outcome, offset, start)
    except Separation:
        return firth(matrix, outcome, offset)


def firth(matrix: Floats, outcome: Outcome, offset: Floats, start: Floats | None = None) -> Solution:
    """Maximise the log-likelihood plus half the log-determinant of the information.

    The exact Hessian would cost rows x columns³, so it is built up from the gradients, by BFGS.
    """
    family, y, weights = outcome.family, outcome.y, outcome.weights

    def at(coordinates: Floats) -> tuple[float, Floats, Floats]:
        """The penalised deviance, the penalised score, and each row's rough share of the curvature."""
        eta = matrix @ coordinates + offset
        information = weights * family.information(eta)
        try:
            root = np.linalg.cholesky(gram(matrix, information))
        except np.linalg.LinAlgError:
            return np.inf, coordinates, eta
        whitened = matrix @ np.linalg.inv(root).T
        leverage = information * np.einsum("ij,ij->i", whitened, whitened)
        above, below = (family.information(eta + nudge) for nudge in (1e-4, -1e-4))
        pull = np.nan_to_num(leverage * np.log(above / below) / 4e-4, posinf=0, neginf=0)
        misfit = outcome.deviance(eta).sum() - 2 * np.log(root.diagonal()).sum()
        return misfit, (weights * family.score(y, eta) + pull) @ matrix, information * (1 + leverage)

    coordinates, inverse, fresh = common_mean(matrix, outcome, offset) if start is None else start, None, True
    for number in range(_MOST_STEPS):
        before, family = family, family.with_best_shape(y, weights, matrix @ coordinates + offset)
        if number == 0 or family is not before:
            outcome = outcome.in_family(family)
            misfit, score, curvature = at(coordinates)
        if not np.isfinite(misfit):
            break
        if inverse is None or fresh:
            inverse = np.linalg.inv(gram(matrix, curvature))
        step = inverse @ score
        if (size := np.abs(matrix @ step).max()) < 1e-7:
            eta = matrix @ (coordinates + step) + offset
            deviance = float(outcome.deviance(eta).sum())
            return Solution(coordinates + step, eta, outcome, deviance, separated=True)
        for _ in range(40):
            if (trial := at(coordinates + step))[0] <= misfit + 1e-11 * (1 + abs(misfit)):
                break
            step = step / 2
        else:
            break
        change, fresh = score - trial[1], size > 1  # after a long step, the old curvature is no guide
        if (bend := change @ step) > 0:
            turn = np.eye(len(step)) - np.outer(step, change) / bend
            inverse = turn @ inverse @ turn.T + np.outer(step, step) / bend
        coordinates, (misfit, score, curvature) = coordinates + step, trial
    raise FitError("the outcome is separated, and Firth's estimate does not converge")


def likelihood_limit(matrix: Floats, outcome: Outcome, offset: Floats, separated: Mask) -> tuple[float, Mask]:
    """The log-likelihood that R reports, and all the separated rows, which the limit fits exactly."""
    if separated.all():
        return outcome.loglik(0.0), separated
    rest = matrix[~separated]
    _, sizes, axes = np.linalg.svd(triangular_factor(rest), full_matrices=False)
    kept = sizes > 1e-7 * sizes[0]
    try:
        fit = maximise(rest @ (axes[kept].T / sizes[kept]), outcome.take(~separated), offset[~separated])
    except Separation as further:
        separated = separated.copy()
        separated[np.flatnonzero(~separated)[further.rows]] = True
        return likelihood_limit(matrix, outcome, offset, separated)
    return outcome.in_family(fit.outcome.family).loglik(fit.deviance), separated
