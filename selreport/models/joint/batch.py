"""Many refits at once.

Every resample starts at the full fit, with the full Hessian scaled by the share of each direction's
information that it keeps. All take quasi-Newton (BFGS) steps together, which need only the gradient.
"""

import numpy as np

from selreport.arrays import Floats, Ints
from selreport.models.joint.newton import Maximum
from selreport.models.joint.problem import Problem

_CLOSE_ENOUGH = 1e-6  # the root mean square of the error left in the linear predictors
_MOST_STEPS = 25  # without a finite maximum the steps never shrink, and end here
_LITTLE_LEFT = 1e-6  # of a direction's information


def refit_together(problem: Problem, whole: Problem, full: Maximum) -> Floats:
    """Each training set's coordinates; NaN for those that need to be fitted alone."""
    found = np.full((len(problem.train), len(full.coordinates)), np.nan)
    inverses, fits = _first_inverses(problem, whole, full)
    if len(fits) < len(found):
        problem, inverses = problem.take(fits), inverses[fits]
    if not len(fits):
        return found
    penalties, unit = problem.penalties(full.held), np.sqrt(whole.likelihood.outcome.weights.sum())
    start = whole.likelihood.away_from_rest(full.coordinates)
    coordinates = np.tile(start, (len(fits), 1))
    gradients = problem.gradients(problem.etas(start[None])) - _times(penalties, coordinates)
    going, last = np.ones(len(fits), dtype=bool), np.zeros(len(fits))
    for _ in range(_MOST_STEPS):
        steps = _times(inverses, gradients)
        distance = np.linalg.norm(steps, axis=1) / unit
        steps = np.where(going[:, None], steps / np.maximum(1, distance)[:, None], 0)
        coordinates += steps
        # Steps shrink at least at a steady rate, which tells how much is left after this one.
        done = going & (distance * np.fmin(1, 3 * distance / last) < _CLOSE_ENOUGH)
        found[fits[done]], last = coordinates[done], distance
        going &= ~done & np.isfinite(distance)
        if not going.any():
            break
        if 2 * going.sum() <= len(going):
            problem, fits, last = problem.take(going), fits[going], last[going]
            coordinates, gradients, steps = coordinates[going], gradients[going], steps[going]
            penalties = penalties[going] if full.held else penalties
            inverses, going = inverses[going], going[going]
        before = gradients
        gradients = problem.gradients(problem.etas(coordinates)) - _times(penalties, coordinates)
        falls = before - gradients
        curvature = np.einsum("ij,ij->i", steps, falls)
        # Powell's damping: where the likelihood is far flatter than was thought, steps grow only fivefold.
        foreseen = before / np.maximum(1, last)[:, None]
        due = np.einsum("ij,ij->i", steps, foreseen)
        share = np.where(curvature < due / 5, 0.8 * due / (due - curvature), 1)
        falls = foreseen + share[:, None] * (falls - foreseen)
        curvature = due + share * (curvature - due)
        going &= curvature > 0
        _update(inverses, steps / np.where(going, curvature, np.inf)[:, None], falls, curvature)
    return found


def _times(matrices: Floats, vectors: Floats) -> Floats:
    """Each fit's symmetric matrix, or one for all, times its vector."""
    return vectors @ matrices[0] if len(matrices) == 1 else (matrices @ vectors[:, :, None])[:, :, 0]


def _update(inverses: Floats, scaled: Floats, falls: Floats, curvature: Floats) -> None:
    """The BFGS update, in place. `scaled` is each step over its curvature."""
    moved = _times(inverses, falls)
    other = scaled * ((curvature + np.einsum("ij,ij->i", falls, moved)) / 2)[:, None] - moved
    inverses += np.stack([scaled, other], axis=2) @ np.stack([other, scaled], axis=1)


def _first_inverses(problem: Problem, whole: Problem, full: Maximum) -> tuple[Floats, Ints]:
    """About each training set's inverse Hessian, and the training sets that determine every direction."""
    count, width = len(problem.train), len(full.coordinates)
    stretches = np.zeros((count, width, width))
    information = whole.likelihood.information(whole.etas(full.coordinates[None]))
    for owner, place, own in zip(whole.owners, whole.places, information, strict=True):
        total, kept = (one.cross_products(owner, own[0]) for one in (whole, problem))
        ridge = np.eye(total.shape[1]) * 1e-13 * total.max(initial=1e-250)
        ridges = ridge * np.maximum(
            1, kept.max(axis=(1, 2), initial=0, keepdims=True) / total.max(initial=1e-250)
        )
        roots = np.linalg.cholesky(kept + ridges, upper=True)
        stretches[:, place, place] = np.linalg.inv(roots) @ np.linalg.cholesky(total + ridge, upper=True)
    sound = np.abs(stretches).max(axis=(1, 2), initial=0) ** 2 < 1 / _LITTLE_LEFT
    return stretches @ np.linalg.inv(full.hessian) @ stretches.mT, np.flatnonzero(sound)
