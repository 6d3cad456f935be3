"""Maximum likelihood for one set of rows, by Newton's method."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import scipy

from selreport.arrays import Floats
from selreport.core.basis import gram
from selreport.errors import FitError
from selreport.models.glm.undetermined import variation
from selreport.models.joint.problem import Problem

_MOST_STEPS = 100
_NO_INFORMATION = 1e-11  # of what all the rows hold
_NO_GAIN = 1e-9  # in the log-likelihood, at a mean weight of 1
_LONGEST_STEP = 2  # in the root mean square of the linear predictors


@dataclass(frozen=True)
class Maximum:
    coordinates: Floats
    loglik: float  # its limit, if it has no finite maximum
    hessian: Floats  # with the penalty
    rank: int
    undetermined: bool  # these rows lack a level or a cell
    held: frozenset[int]  # the components that a prior holds
    runaway: Floats | None  # the direction in which they ran off without it


@dataclass(frozen=True)
class _Climb:
    coordinates: Floats
    height: float
    hessian: Floats
    runaway: Floats | None  # the last step, if the likelihood settled and the coordinates did not


def maximise(problem: Problem, start: Floats | None = None, held: Collection[int] = ()) -> Maximum:
    """Fits a problem of one training set. A component that runs off without end gets a weak prior.

    What the rows leave undetermined is set as for a GLM. With `held`, the likelihood is the prior's fit's.
    """
    nulls = [_undetermined(matrix, problem.likelihood.weights[0]) for matrix in problem.matrices]
    pins = scipy.linalg.block_diag(*(null @ null.T for null in nulls))
    start = problem.start() if start is None else start
    climb = first = _climb(problem, start, pins + problem.penalty(held))
    given, held = bool(held), frozenset(held)
    while climb.runaway is not None:
        moved = np.array([np.linalg.norm(climb.runaway[place]) for place in problem.places])
        running = {problem.owners[place] for place in np.flatnonzero(moved > moved.max() / 100)}
        if running <= held:
            raise FitError("the fit does not converge")
        held |= running
        climb = _climb(problem, start, pins + problem.penalty(held))
    coordinates = climb.coordinates.copy()
    loglik = float(problem.logliks(problem.etas((climb if given else first).coordinates[None]))[0])
    for owner, place, null in zip(problem.owners, problem.places, nulls, strict=True):
        if null.size:
            pull = null.T @ variation(problem.likelihood.components[owner].basis)
            coordinates[place] -= null @ np.linalg.pinv(pull @ null) @ pull @ coordinates[place]
    lacking = sum(null.shape[1] for null in nulls)
    rank = len(coordinates) - lacking - problem.likelihood.level_cancels
    return Maximum(coordinates, loglik, climb.hessian, rank, lacking > 0, held, first.runaway)


def _undetermined(matrix: Floats, weights: Floats) -> Floats:
    values, vectors = np.linalg.eigh(gram(matrix, weights))
    return vectors[:, values < _NO_INFORMATION * values.max(initial=1)]


def _climb(problem: Problem, coordinates: Floats, penalty: Floats) -> _Climb:
    weights = problem.likelihood.outcome.weights
    negligible, longest = _NO_GAIN * weights.mean(), _LONGEST_STEP * np.sqrt(weights.sum())

    def height_at(point: Floats) -> tuple[float, list[Floats]]:
        etas = problem.etas(point[None])
        return float(problem.logliks(etas)[0] - point @ penalty @ point / 2), etas

    (height, etas), last, moved = height_at(coordinates), np.inf, np.inf
    for _ in range(_MOST_STEPS):
        gradient = problem.gradients(etas)[0] - penalty @ coordinates
        if moved > 1e-4:  # a tiny step leaves it as it was
            hessian = problem.likelihood.hessian(problem.matrices, etas) + penalty
            if not np.isfinite(hessian).all():
                break
            values, vectors = np.linalg.eigh(hessian)
            # Where the likelihood curves upward, as a mixture's can, this still leads uphill.
            sizes = np.abs(values) + 1e-15 * np.abs(values).max(initial=0)
        step = vectors @ (gradient @ vectors / sizes)
        gain = gradient @ step
        changes = zip(problem.matrices, problem.places, etas, strict=True)
        moved = max(np.abs(own @ step[at] / (1 + np.abs(eta[0]) / 100)).max() for own, at, eta in changes)
        # It is judged on the predictors: without a maximum the likelihood settles, and they never do.
        if moved <= 1e-7 and values.min(initial=1) > 0:
            return _Climb(coordinates + step, height, hessian, None)
        if max(gain, last) < negligible:
            return _Climb(coordinates, height, hessian, step if moved > 1e-3 or values.min() <= 0 else None)
        step *= min(1, longest / np.linalg.norm(step))
        for _ in range(40):
            if (trial := height_at(coordinates + step))[0] >= height - 1e-12 * abs(height) - negligible:
                break
            step /= 2
        else:
            break
        # Along a direction without a maximum every step gains the same share of the last, so it is hastened.
        for _ in range(2 if last / 10 < gain < weights.mean() else 0):
            if not (further := height_at(coordinates + 2 * step))[0] > trial[0]:
                break
            step, trial = 2 * step, further
        coordinates, (height, etas), last = coordinates + step, trial, gain
    if np.isfinite(height) and (last < 1e6 * negligible or 1 < moved < np.inf):  # or still running off
        return _Climb(coordinates, height, hessian, step)
    raise FitError("the fit does not converge")
