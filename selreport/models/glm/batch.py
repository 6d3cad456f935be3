"""Many refits of one model at once.

Every resample starts at the full fit, with the full Hessian minus the share of the rows it leaves out, and
all move together as matrix products. Least squares is there in one step. Refits that stall start again with
full Newton steps, and the few that still do not settle are fitted alone.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from selreport.arrays import Floats, Ints, Mask, true_counts
from selreport.core.basis import row_blocks
from selreport.core.family import NegativeBinomial
from selreport.core.learner import Cells, Remark, Resamples
from selreport.core.outcome import Outcome
from selreport.errors import FitError
from selreport.models.glm.columns import Columns
from selreport.models.glm.firth import firth
from selreport.models.glm.newton import Separation, Solution, maximise

# Hessians are relative to the full fit's, so this is the share of a direction's information that is left.
_NO_INFORMATION = 1e-11
_CLOSE_ENOUGH = 1e-6  # the error left in a fitted value, relative to the noise of one row
_CHEAP_STEPS, _NEWTON_STEPS = 30, 12


@dataclass
class Batch:
    coordinates: Floats  # resamples x columns; NaN where the refit failed
    theta: Floats
    rank: Ints
    remarks: dict[Remark, Mask]
    failure: str | None = None


@dataclass(frozen=True)
class _Problem:
    """The resamples of a batch that are still moving."""

    columns: Columns
    outcome: Outcome
    offset: Floats
    full: Solution
    train: Mask
    places: Ints  # in the batch
    cells: Cells | None = None

    def take(self, which: Mask | Ints) -> "_Problem":
        columns, train, places = self.columns.take(which), self.train[which], self.places[which]
        return _Problem(columns, self.outcome, self.offset, self.full, train, places)


def refit_batch(
    columns: Columns,
    outcome: Outcome,
    offset: Floats,
    full: Solution,
    resamples: Resamples,
    variation: Callable[[], Floats],
    separated: bool,
) -> Batch:
    """Refit on each training set. The basis is orthonormal under the full fit's curvature.

    What a training set leaves undetermined is set to minimise the quadratic form `variation()`. A model that
    is `separated` on all rows gets Firth's estimate on every training set.
    """
    train, count, width = resamples.train, len(resamples), len(full.coordinates)
    problem = _Problem(columns, outcome, offset, full, train, np.arange(count), resamples.cells)
    hessians = columns.hessians(_curvature(outcome, full.eta, full.theta), train, resamples.cells)
    inverses = _inverses(hessians)
    rank = np.full(count, width)
    spans: dict[int, Floats] = {}
    nulls: dict[int, Floats] = {}
    for resample in np.flatnonzero(~(np.abs(inverses).max(axis=(1, 2), initial=0) < 1e6)).tolist():
        values, vectors = np.linalg.eigh(hessians[resample])
        known = values > _NO_INFORMATION * max(1, values[-1])
        inverses[resample] = (vectors[:, known] / values[known]) @ vectors[:, known].T
        if not known.all():
            spans[resample], nulls[resample] = vectors[:, known], vectors[:, ~known]
            rank[resample] = known.sum()

    remarks: dict[Remark, Mask] = {"undetermined": rank < width, "separated": np.zeros(count, dtype=bool)}
    batch = Batch(np.empty((count, width)), np.empty(count), rank, remarks)
    exhausted = rank >= true_counts(train)
    stalled = problem.places if separated else _iterate(batch, problem, inverses)
    stalled = stalled[~exhausted[stalled]]
    if not separated and len(whole := stalled[rank[stalled] == width]) > 2:
        stalled = np.append(np.setdiff1d(stalled, whole), _iterate(batch, problem.take(whole), None))
    for resample in stalled.tolist():
        _fit_alone(batch, problem, resample, spans.get(resample, np.eye(width)), separated)

    for resample, null in nulls.items():
        pull = null.T @ variation()
        batch.coordinates[resample] -= null @ np.linalg.pinv(pull @ null) @ pull @ batch.coordinates[resample]
    if exhausted.any():
        batch.coordinates[exhausted], batch.failure = np.nan, "it has as many coefficients as training rows"
    return batch


def _curvature(outcome: Outcome, eta: Floats, theta: Floats | float) -> Floats:
    curvature = outcome.weights * outcome.family.curvature(outcome.y, eta, theta)
    return np.where(np.isfinite(curvature), curvature, 0)  # a refit that has run off must not spoil the rest


def _inverses(hessians: Floats) -> Floats:
    """A trace of ridge keeps one singular matrix from failing the whole stack."""
    ridge = 1e-14 * np.maximum(1, hessians.max(axis=(1, 2), initial=0, keepdims=True))
    return np.linalg.inv(hessians + np.eye(hessians.shape[1]) * ridge)


def _iterate(batch: Batch, problem: _Problem, fixed: Floats | None) -> Ints:
    """Steps from the full fit with these inverse Hessians, or else with fresh ones. Returns the stalled."""
    full, family, y = problem.full, problem.outcome.family, problem.outcome.y
    batch.coordinates[problem.places], batch.theta[problem.places] = full.coordinates, full.theta
    unit = max(full.deviance, 1e-6 * family.discrete)
    last = np.full(len(problem.places), np.inf)
    theta_information = _theta_information(problem, full.eta, full.theta)
    stalled = []
    for number in range(_NEWTON_STEPS if fixed is None else _CHEAP_STEPS):
        coordinates, theta = batch.coordinates[problem.places], batch.theta[problem.places, None]
        at_full_fit = number == 0 and not problem.columns.own.size
        gradient, theta_gradient = _gradients(problem, None if at_full_fit else coordinates, theta)
        inverses = fixed
        if inverses is None:
            eta = problem.columns.combine(coordinates) + problem.offset
            inverses = _inverses(
                problem.columns.hessians(_curvature(problem.outcome, eta, theta), problem.train)
            )
            theta_information = _theta_information(problem, eta, theta)
        step = (inverses @ gradient[:, :, None])[:, :, 0]
        batch.coordinates[problem.places] += step
        if family.linear:
            return problem.places[:0]

        # The step is judged, not the gain in likelihood, which also vanishes under separation.
        distance = np.einsum("ij,ij->i", step, step)
        if isinstance(family, NegativeBinomial):
            smallest, largest = family.theta_range(y)
            before = 1 / theta[:, 0]
            after = np.clip(before + theta_gradient / theta_information, 1 / largest, 1 / smallest)
            batch.theta[problem.places] = 1 / after
            distance += (after - before) ** 2 * theta_information
        distance = np.sqrt(distance / unit)
        # Steps shrink at a steady rate, which tells how much is left after this one.
        rate = np.minimum(1, 3 * distance / last) if number and not problem.columns.own.size else 1
        done = distance * rate < _CLOSE_ENOUGH
        going = ~done & (distance < (100 if fixed is None else 0.6 * last))
        stalled.append(problem.places[~done & ~going])
        last, theta_information = distance[going], theta_information[going]
        if not going.all():
            problem, fixed = problem.take(going), None if fixed is None else fixed[going]
        if not going.any():
            break
    return np.concatenate([*stalled, problem.places])


def _gradients(problem: _Problem, coordinates: Floats | None, theta: Floats) -> tuple[Floats, Floats]:
    """In the coordinates and in 1 / theta; at the full fit if no coordinates are given."""
    family, y, weights = problem.outcome.family, problem.outcome.y, problem.outcome.weights
    shifted, weighted = problem.offset.any(), (weights != 1).any()
    gradient, theta_gradient = np.zeros((len(theta), len(problem.full.coordinates))), np.zeros(len(theta))
    if coordinates is None and problem.cells and not isinstance(family, NegativeBinomial):
        scores = weights * family.score(y, problem.full.eta, np.inf)
        return problem.columns.correlate_by_cell(scores, problem.cells), theta_gradient
    for block in row_blocks(len(y), min(len(theta), 100)):
        if coordinates is None:
            eta, theta = problem.full.eta[block], theta[:1]
        else:
            eta = problem.columns.combine(coordinates, block)
            if shifted:
                eta += problem.offset[block]
        kept = problem.train[:, block] * weights[block] if weighted else problem.train[:, block]
        gradient += problem.columns.correlate(family.score(y[block], eta, theta) * kept, block)
        if isinstance(family, NegativeBinomial):
            theta_gradient += (family.theta_score(y[block], eta, theta) * kept).sum(axis=1)
    return gradient, theta_gradient


def _theta_information(problem: _Problem, eta: Floats, theta: Floats | float) -> Floats:
    """Each resample's curvature in 1 / theta, by a difference of slopes; 0 for the other families."""
    family, y = problem.outcome.family, problem.outcome.y
    if not isinstance(family, NegativeBinomial):
        return np.zeros(len(problem.places))
    nudge = 1e-3 * (1 / theta + 1 / max(1, y.mean()))
    here, beyond = (family.theta_score(y, eta, 1 / (1 / theta + shift)) for shift in (0, nudge))
    by_row = np.broadcast_to(problem.outcome.weights * (here - beyond) / nudge, problem.train.shape)
    return np.abs(by_row.sum(axis=1, where=problem.train))


def _fit_alone(batch: Batch, problem: _Problem, resample: int, span: Floats, separated: bool) -> None:
    """With step halving and a test for separation, in the directions that the training rows determine."""
    rows, full = problem.train[resample], problem.full
    own = problem.columns.matrix(resample, rows) @ span, problem.outcome.take(rows), problem.offset[rows]
    try:
        try:
            alone = (firth if separated else maximise)(*own, full.coordinates @ span, full.theta)
        except Separation:
            alone = firth(*own)
            batch.remarks["separated"][resample] = True
        batch.coordinates[resample], batch.theta[resample] = span @ alone.coordinates, alone.theta
    except FitError as error:
        batch.coordinates[resample], batch.failure = np.nan, str(error)
