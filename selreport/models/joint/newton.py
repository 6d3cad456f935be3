"""Maximum likelihood for sets of rows that may share nothing, by Newton's method."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from selreport.arrays import Floats, Ints, Mask
from selreport.core.basis import column_sds
from selreport.errors import FitError
from selreport.models.glm.undetermined import variation
from selreport.models.joint.problem import NO_INFORMATION, Problem

NO_CONVERGENCE = "the fit does not converge"
_MOST_STEPS = 100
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
    limit: Floats  # how far the coordinates had got by then


@dataclass(frozen=True)
class _Climb:
    coordinates: Floats
    loglik: float
    hessian: Floats
    runaway: Floats | None  # the last step, if the likelihood settled and the coordinates did not


def maximise(problem: Problem, start: Floats | None = None, held: Collection[int] = ()) -> Maximum:
    """Fits a problem of one training set. A component that runs off without end gets a weak prior.

    What the rows leave undetermined is set as for a GLM. With `held`, the likelihood is the prior's fit's.
    """
    if (found := maximise_each(problem, start, held)[0]) is None:
        raise FitError(NO_CONVERGENCE)
    return found


def maximise_each(
    problem: Problem, start: Floats | None = None, held: Collection[int] = ()
) -> list[Maximum | None]:
    """The same for several training sets, which share only the calls. None for one that does not converge."""
    weights, count = problem.likelihood.outcome.weights, len(problem.train)
    lacks = {owner: _undetermined(problem.cross_products(owner, weights)) for owner in set(problem.owners)}
    nulls = [[lacks[owner][fit] for owner in problem.owners] for fit in range(count)]
    starts = problem.starts() if start is None else np.tile(start, (count, 1))
    pins = np.zeros((*starts.shape, starts.shape[1]))
    for own, pin in zip(nulls, pins, strict=True):
        for null, place in zip(own, problem.places, strict=True):
            pin[place, place] = null @ null.T

    holds, firsts = [frozenset(held)] * count, dict[int, _Climb]()
    found: list[Maximum | None] = [None] * count
    waiting = list(range(count))
    while waiting:
        hold = holds[waiting[0]]
        fits = np.array([fit for fit in waiting if holds[fit] == hold])
        waiting, some = [fit for fit in waiting if holds[fit] != hold], _part(problem, fits)
        for fit, climb in zip(
            fits, _climb(some, starts[fits], pins[fits] + some.penalties(hold)), strict=True
        ):
            if climb is None:
                continue
            first = firsts.setdefault(fit, climb)
            if climb.runaway is None:
                found[fit] = _maximum(
                    problem, nulls[fit], climb, first, hold, (climb if held else first).loglik
                )
                continue
            moved = np.array([np.linalg.norm(climb.runaway[place]) for place in problem.places])
            holds[fit] |= {problem.owners[place] for place in np.flatnonzero(moved > moved.max() / 100)}
            if holds[fit] != hold:
                waiting.append(fit)
    return found


def _maximum(
    problem: Problem, nulls: list[Floats], climb: _Climb, first: _Climb, held: frozenset[int], loglik: float
) -> Maximum:
    coordinates = climb.coordinates.copy()
    for owner, place, null in zip(problem.owners, problem.places, nulls, strict=True):
        if null.size:
            pull = null.T @ variation(problem.likelihood.components[owner].basis)
            coordinates[place] -= null @ np.linalg.pinv(pull @ null) @ pull @ coordinates[place]
    lacking = sum(null.shape[1] for null in nulls)
    rank = len(coordinates) - lacking - problem.likelihood.level_cancels
    return Maximum(
        coordinates, loglik, climb.hessian, rank, lacking > 0, held, first.runaway, first.coordinates
    )


def running_terms(problem: Problem, direction: Floats) -> list[str]:
    """The terms along which the coefficients run off."""
    sizes: Counter[str] = Counter()
    for owner, place in zip(problem.owners, problem.places, strict=True):
        basis = problem.likelihood.components[owner].basis
        reach = np.nan_to_num(np.abs(basis.coefficients(direction[place]))) * column_sds(basis.design)
        sizes.update({term.name: reach[term.columns].sum() for term in basis.design.terms})
    least = max([*sizes.values(), np.linalg.norm(direction) / np.sqrt(problem.likelihood.weights.sum())]) / 10
    return [name for name, size in sizes.items() if size > least]


def _undetermined(products: Floats) -> list[Floats]:
    each = zip(*np.linalg.eigh(products), strict=True)
    return [vectors[:, values < NO_INFORMATION * values.max(initial=1)] for values, vectors in each]


def _part(problem: Problem, fits: Ints) -> Problem:
    return problem if len(fits) == len(problem.train) else problem.take(fits)


def _climb(problem: Problem, coordinates: Floats, penalties: Floats) -> list[_Climb | None]:
    """Of each training set. The arrays keep a place for all of them, and `fits` are those still going."""
    weights, count = problem.likelihood.outcome.weights, len(coordinates)
    typical = weights.sum() / problem.likelihood.outcome.copies.total
    negligible, shares = _NO_GAIN * typical, problem.likelihood.weights / weights.sum()
    found: list[_Climb | None] = [None] * count

    def pull(fits: Ints, points: Floats) -> Floats:
        return (penalties[fits] @ points[:, :, None])[:, :, 0]

    def height_after(fits: Ints, steps: Floats) -> Floats:
        some, points = _part(problem, fits), coordinates[fits] + steps
        return some.logliks(some.etas(points)) - np.vecdot(points, pull(fits, points)) / 2

    def end(fits: Ints, running: Mask) -> None:
        logliks = heights[fits] + np.vecdot(coordinates[fits], pull(fits, coordinates[fits])) / 2
        for fit, loglik, runs in zip(fits, logliks.tolist(), running, strict=True):
            found[fit] = _Climb(coordinates[fit], loglik, hessians[fit], steps[fit] if runs else None)

    fits, steps, hessians = np.arange(count), np.zeros_like(coordinates), np.zeros_like(penalties)
    values, vectors = np.zeros_like(coordinates), np.zeros_like(penalties)
    heights, (last, moved) = height_after(fits, steps), np.full((2, count), np.inf)
    for _ in range(_MOST_STEPS):
        some = _part(problem, fits)
        etas = some.etas(coordinates[fits])
        gradients, sound = (
            some.gradients(etas) - pull(fits, coordinates[fits]),
            np.ones(len(fits), dtype=bool),
        )
        if (stale := moved[fits] > 1e-4).any():  # a tiny step leaves it as it was
            fresh = some.hessians(etas) + penalties[fits]
            sound &= np.isfinite(fresh).all(axis=(1, 2))
            hessians[fits[stale & sound]] = fresh = fresh[stale & sound]
            values[fits[stale & sound]], vectors[fits[stale & sound]] = np.linalg.eigh(fresh)
        # Where the likelihood curves upward, as a mixture's can, this still leads uphill.
        sizes = np.abs(values[fits])
        sizes += 1e-15 * sizes.max(axis=1, initial=0, keepdims=True)
        step = (vectors[fits] @ ((gradients[:, None] @ vectors[fits]).mT / sizes[:, :, None]))[:, :, 0]
        gains, curved = np.vecdot(gradients, step), values[fits].min(axis=1, initial=1) > 0
        changes = [(np.abs(change), np.abs(eta)) for change, eta in zip(some.moves(step), etas, strict=True)]
        reach = np.max([(change / (1 + size / 100)).max(axis=1) for change, size in changes], axis=0)
        steps[fits[sound]], moved[fits[sound]] = step[sound], reach[sound]
        # It is judged on the predictors: without a maximum the likelihood settles, and they never do.
        arrived = sound & (reach <= 1e-7) & curved
        if (over := arrived | sound & (np.maximum(gains, last[fits]) < negligible)).any():
            end(fits[over], ((reach > 1e-3) | ~curved)[over])
            coordinates[fits[arrived]] += step[arrived]  # in place, so the climbs see it
        # A wild row's predictor may have thousands to go, so it may go further the further it has come.
        squares = sum((change / np.maximum(1, size / 5)) ** 2 for change, size in changes)
        going, lengths = sound & ~over, np.sqrt((shares[fits] * squares).sum(axis=1))
        fits, gains = fits[going], gains[going]
        steps[fits] /= np.maximum(1, lengths[going] / _LONGEST_STEP)[:, None]
        trials, short = heights.copy(), fits
        for _ in range(40):
            if not len(short):
                break
            trials[short] = height_after(short, steps[short])
            short = short[~(trials[short] >= heights[short] - 1e-12 * np.abs(heights[short]) - negligible)]
            steps[short] /= 2
        if len(short):
            fits, gains = fits[going := ~np.isin(fits, short)], gains[going]
        if not len(fits):
            break
        # Along a direction without a maximum every step gains the same share of the last, so it is hastened.
        slow = fits[(last[fits] / 10 < gains) & (gains < typical)]
        for _ in range(2):
            if len(slow):
                better = (further := height_after(slow, 2 * steps[slow])) > trials[slow]
                slow = slow[better]
                steps[slow], trials[slow] = 2 * steps[slow], further[better]
        coordinates[fits] += steps[fits]
        heights[fits], last[fits] = trials[fits], gains
    running = np.isfinite(heights) & ((last < 1e6 * negligible) | (moved > 1) & (moved < np.inf))
    end(fits := np.flatnonzero(running & [one is None for one in found]), running[fits])
    return found
