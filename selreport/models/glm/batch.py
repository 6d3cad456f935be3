"""Many refits of one model at once.

Every resample starts at the full fit, with the full Hessian minus the share of the rows it leaves out, and
all move together as matrix products. Least squares is there in one step. Refits that stall start again with
full Newton steps, and the few that still do not settle are fitted alone.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from selreport.arrays import Floats, Ints, Mask, true_counts
from selreport.core import Family, FreeShape, Outcome, Remark, Resamples
from selreport.core.basis import row_blocks
from selreport.errors import FitError
from selreport.models.glm.columns import BatchColumns
from selreport.models.glm.firth import firth, maximise_despite_separation
from selreport.models.glm.newton import Solution
from selreport.models.glm.undetermined import null_spaces, ridged

_CLOSE_ENOUGH = 1e-6  # the error left in a fitted value, relative to the noise of one row
_CHEAP_STEPS, _NEWTON_STEPS = 30, 12


@dataclass
class Batch:
    coordinates: Floats  # resamples x columns; NaN where the refit failed
    shape: Floats  # of the family
    rank: Ints
    remarks: dict[Remark, Mask]
    failure: str | None = None


@dataclass(frozen=True)
class _Problem:
    """The resamples of a batch that are still moving."""

    columns: BatchColumns
    offset: Floats
    full: Solution
    train: Mask
    places: Ints  # in the batch

    def take(self, which: Mask | Ints) -> "_Problem":
        columns, train, places = self.columns.take(which), self.train[which], self.places[which]
        return _Problem(columns, self.offset, self.full, train, places)


def refit_batch(
    columns: BatchColumns,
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
    problem = _Problem(columns, offset, full, train, np.arange(count))
    outcome, family, gradients = full.outcome, full.outcome.family, None
    if resamples.cells and width and not (columns.own.size or isinstance(family, FreeShape)):
        scores = outcome.weights * family.score(outcome.y, full.eta)
        hessians, gradients = columns.sums(full.curvature, scores, resamples.cells)
    else:
        hessians = columns.hessians(_curvature(outcome, family, full.eta), train, resamples.cells)
    nulls, rank = null_spaces(hessians), np.full(count, width)
    for resample, null in nulls.items():
        hessians[resample] += null @ null.T  # no gradient points that way, so no step will
        rank[resample] -= null.shape[1]

    remarks: dict[Remark, Mask] = {"undetermined": rank < width, "separated": np.zeros(count, dtype=bool)}
    for resample, null in nulls.items() if columns.own.size else ():
        # A level that this training set merged into another leaves a direction that no row needs.
        needed = columns.matrix(resample, ~train[resample]) @ null
        remarks["undetermined"][resample] = (
            np.abs(needed).max(initial=0) > 1e-6 * np.abs(columns.own[resample]).max()
        )
    batch = Batch(np.empty((count, width)), np.full(count, family.shape, dtype=float), rank, remarks)
    if family.least_squares:  # one step is exact, and repays no inverse
        start = np.tile(full.coordinates, (count, 1))
        if gradients is None:
            gradients, _ = _gradients(problem, family, start if columns.own.size else None)
        batch.coordinates = start + np.linalg.solve(hessians, gradients[:, :, None])[:, :, 0]
        stalled = problem.places[:0]
    else:
        stalled = (
            problem.places if separated else _iterate(batch, problem, np.linalg.inv(hessians), gradients)
        )
    stalled = stalled[rank[stalled] < true_counts(train)[stalled]]
    if not separated and len(whole := stalled[rank[stalled] == width]) > 2:
        stalled = np.append(np.setdiff1d(stalled, whole), _iterate(batch, problem.take(whole), None))
    for resample in stalled.tolist():
        _fit_alone(batch, problem, resample, nulls.get(resample, np.empty((width, 0))), separated)

    for resample, null in nulls.items():
        pull = null.T @ variation()
        batch.coordinates[resample] -= null @ np.linalg.pinv(pull @ null) @ pull @ batch.coordinates[resample]
    return batch


def _curvature(outcome: Outcome, family: Family, eta: Floats) -> Floats:
    curvature = outcome.weights * family.curvature(outcome.y, eta)
    return np.where(np.isfinite(curvature), curvature, 0)  # a refit that has run off must not spoil the rest


def _iterate(batch: Batch, problem: _Problem, fixed: Floats | None, first: Floats | None = None) -> Ints:
    """Steps from the full fit with these inverse Hessians, or else with fresh ones. Returns the stalled.

    `first` holds the gradients at the full fit, if they are known.
    """
    full, family, y = problem.full, problem.full.outcome.family, problem.full.outcome.y
    batch.coordinates[problem.places], batch.shape[problem.places] = full.coordinates, family.shape
    unit = max(full.deviance, 1e-6 * family.fixed_dispersion)
    last = np.full(len(problem.places), np.inf)
    shape_information = _shape_information(problem, family, full.eta)
    stalled = []
    for number in range(_NEWTON_STEPS if fixed is None else _CHEAP_STEPS):
        coordinates, shape = batch.coordinates[problem.places], batch.shape[problem.places]
        current = family.with_shape(shape[:, None])
        at_full_fit = number == 0 and not problem.columns.own.size
        shape_gradient: Floats
        if at_full_fit and first is not None:
            gradient, shape_gradient = first, np.zeros(len(first))
        else:
            gradient, shape_gradient = _gradients(
                problem, family if at_full_fit else current, None if at_full_fit else coordinates
            )
        if fixed is None:
            eta = problem.columns.combine(coordinates) + problem.offset
            fresh = problem.columns.hessians(_curvature(full.outcome, current, eta), problem.train)
            step = np.linalg.solve(ridged(fresh), gradient[:, :, None])[:, :, 0]
            shape_information = _shape_information(problem, current, eta)
        else:
            step = (fixed @ gradient[:, :, None])[:, :, 0]
        batch.coordinates[problem.places] += step

        # The step is judged, not the gain in likelihood, which also vanishes under separation.
        distance = np.einsum("ij,ij->i", step, step)
        if isinstance(family, FreeShape):
            moved = np.clip(shape + shape_gradient / shape_information, *family.shape_range(y))
            batch.shape[problem.places] = moved
            distance += (moved - shape) ** 2 * shape_information
        distance = np.sqrt(distance / unit)
        # Steps shrink at a steady rate, which tells how much is left after this one.
        rate = np.minimum(1, 3 * distance / last) if number and not problem.columns.own.size else 1
        done = distance * rate < _CLOSE_ENOUGH
        going = ~done & (distance < (100 if fixed is None else 0.6 * last))
        stalled.append(problem.places[~done & ~going])
        last, shape_information = distance[going], shape_information[going]
        if not going.all():
            problem, fixed = problem.take(going), None if fixed is None else fixed[going]
        if not going.any():
            break
    return np.concatenate([*stalled, problem.places])


def _gradients(problem: _Problem, family: Family, coordinates: Floats | None) -> tuple[Floats, Floats]:
    """In the coordinates and in the shape; at the full fit if no coordinates are given."""
    full, count = problem.full, len(problem.places)
    y, weights, offset = full.outcome.y, full.outcome.weights, problem.offset
    shifted, weighted = offset.any(), (weights != 1).any()
    gradient, shape_gradient = np.zeros((count, len(full.coordinates))), np.zeros(count)
    for block in row_blocks(len(y), min(count, 100)):
        if coordinates is None:
            eta = full.eta[block]
        else:
            eta = problem.columns.combine(coordinates, block)
            if shifted:
                eta += offset[block]
        kept = problem.train[:, block] * weights[block] if weighted else problem.train[:, block]
        gradient += problem.columns.correlate(family.score(y[block], eta) * kept, block)
        if isinstance(family, FreeShape):
            shape_gradient += (family.shape_score(y[block], eta) * kept).sum(axis=1)
    return gradient, shape_gradient


def _shape_information(problem: _Problem, family: Family, eta: Floats) -> Floats:
    if not isinstance(family, FreeShape):
        return np.zeros(len(problem.places))
    by_row = problem.full.outcome.weights * family.shape_slopes(problem.full.outcome.y, eta)[1]
    return np.abs(np.broadcast_to(by_row, problem.train.shape).sum(axis=1, where=problem.train))


def _fit_alone(batch: Batch, problem: _Problem, resample: int, null: Floats, separated: bool) -> None:
    """With step halving and a test for separation, in the directions that the training rows determine."""
    rows, full = problem.train[resample], problem.full
    span = np.linalg.qr(null, mode="complete")[0][:, null.shape[1] :]
    own = problem.columns.matrix(resample, rows) @ span, problem.full.outcome.take(rows), problem.offset[rows]
    try:
        alone = (firth if separated else maximise_despite_separation)(*own, full.coordinates @ span)
        batch.remarks["separated"][resample] = alone.separated and not separated
        batch.coordinates[resample] = span @ alone.coordinates
        batch.shape[resample] = alone.outcome.family.shape
    except FitError as error:
        batch.coordinates[resample], batch.failure = np.nan, str(error)
