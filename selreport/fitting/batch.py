"""Many refits of one model at once.

Every resample starts at the full fit, with the full Hessian minus the share of the rows it leaves out, and
all move together as matrix products. Least squares is there in one step. A refit that stalls goes on alone.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from selreport.arrays import Floats, Ints, Mask
from selreport.errors import FitError
from selreport.fitting.basis import row_blocks
from selreport.fitting.families import NegativeBinomial
from selreport.fitting.learner import Remark
from selreport.fitting.newton import Separation, Solution, maximise, maximise_despite_separation
from selreport.fitting.outcome import Outcome

# Hessians are relative to the full fit's, so this is the share of a direction's information that is left.
_NO_INFORMATION = 1e-11
_CLOSE_ENOUGH = 1e-5  # the last step, in standard errors
_MOST_STEPS = 60


@dataclass(frozen=True)
class Columns:
    """The basis for a batch: columns that all resamples share, then each one's own (relearned splines)."""

    shared: Floats  # rows x columns
    own: Floats  # resamples x columns x rows

    def take(self, resamples: Ints | slice) -> "Columns":
        return Columns(self.shared, self.own[resamples])

    def matrix(self, resample: int, rows: Mask) -> Floats:
        return np.hstack([self.shared[rows], self.own[resample][:, rows].T])

    def combine(self, coordinates: Floats, rows: slice = slice(None)) -> Floats:
        width = self.shared.shape[1]
        eta = coordinates[:, :width] @ self.shared[rows].T
        if self.own.size:
            eta += (coordinates[:, None, width:] @ self.own[:, :, rows])[:, 0]
        return eta

    def correlate(self, values: Floats, rows: slice) -> Floats:
        shared = values @ self.shared[rows]
        if not self.own.size:
            return shared
        return np.hstack([shared, (self.own[:, :, rows] @ values[:, :, None])[:, :, 0]])

    def hessians(self, weights: Floats, train: Mask) -> Floats:
        width = self.shared.shape[1]
        count, extra, rows = self.own.shape
        hessians = np.zeros((count, width + extra, width + extra))
        hessians[:, :width, :width] = _training_grams(self.shared, weights, train)
        for block in row_blocks(rows if extra else 0, count):
            own = self.own[:, :, block]
            weighted = own * (train[:, block] * weights[block])[:, None]
            across = weighted.reshape(count * extra, -1) @ self.shared[block]
            hessians[:, width:, :width] += across.reshape(count, extra, width)
            hessians[:, width:, width:] += weighted @ own.mT
        hessians[:, :width, width:] = hessians[:, width:, :width].mT
        return hessians


@dataclass
class Batch:
    coordinates: Floats  # resamples x columns; NaN where the refit failed
    theta: Floats
    rank: Ints
    remarks: dict[Remark, Mask]
    failure: str | None = None


def _training_grams(matrix: Floats, weights: Floats, train: Mask) -> Floats:
    """Each resample's weighted cross-products: those of all rows, less those of the rows left out."""
    rows, width = matrix.shape
    if rows * width**2 < 250_000:  # one product over all resamples beats a loop
        products = (matrix[:, :, None] * matrix[:, None, :]).reshape(rows, width**2)
        return ((train * weights) @ products).reshape(len(train), width, width)
    grams = np.zeros((len(train), width, width))
    for start in range(0, rows, size := max(400_000 // width, 16 * width)):
        block = slice(start, start + size)
        weighted = matrix[block] * np.sqrt(weights[block, None])
        grams += weighted.T @ weighted
        for total, left_out in zip(grams, ~train[:, block], strict=True):
            part = weighted.compress(left_out, axis=0)
            total -= part.T @ part
    return grams


def refit_batch(
    columns: Columns,
    outcome: Outcome,
    offset: Floats,
    full: Solution,
    train: Mask,
    variation: Callable[[], Floats],
) -> Batch:
    """Refit on each row of `train`. The basis is orthonormal under the full fit's curvature.

    What a training set leaves undetermined is set to minimise the quadratic form `variation()`.
    """
    count, width = len(train), len(full.coordinates)
    curvature = outcome.weights * outcome.family.curvature(outcome.y, full.eta, full.theta)
    hessians = columns.hessians(curvature, train)
    inverses = np.linalg.inv(hessians + np.eye(width) * 1e-14)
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
    batch = Batch(np.tile(full.coordinates, (count, 1)), np.full(count, full.theta), rank, remarks)
    for resample in _iterate(batch, columns, outcome, offset, full, train, inverses).tolist():
        span, rows = spans.get(resample, np.eye(width)), train[resample]
        problem = columns.matrix(resample, rows) @ span, outcome.take(rows), offset[rows]
        try:
            try:
                alone = maximise(*problem, full.coordinates @ span, full.theta)
            except Separation:
                alone = maximise_despite_separation(*problem)
                remarks["separated"][resample] = True
            batch.coordinates[resample], batch.theta[resample] = span @ alone.coordinates, alone.theta
        except FitError as error:
            batch.coordinates[resample], batch.failure = np.nan, str(error)

    for resample, null in nulls.items():
        pull = null.T @ variation()
        batch.coordinates[resample] -= null @ np.linalg.pinv(pull @ null) @ pull @ batch.coordinates[resample]
    if (exhausted := rank >= train.sum(axis=1)).any():
        batch.coordinates[exhausted], batch.failure = np.nan, "it has as many coefficients as training rows"
    return batch


def _iterate(
    batch: Batch,
    columns: Columns,
    outcome: Outcome,
    offset: Floats,
    full: Solution,
    train: Mask,
    inverses: Floats,
) -> Ints:
    """Newton steps with fixed Hessians, applied to `batch`. Returns the resamples that stalled."""
    family, y, weights = outcome.family, outcome.y, outcome.weights
    if isinstance(family, NegativeBinomial):
        nudge = 1e-3 * (1 / full.theta + 1 / max(1, y.mean()))
        slopes = [family.theta_score(y, full.eta, 1 / (1 / full.theta + shift)) for shift in (0, nudge)]
        theta_information = np.abs(train @ (weights * (slopes[0] - slopes[1]) / nudge))
        smallest, largest = family.theta_range(y)

    unit = full.deviance / len(y)
    shifted, weighted = offset.any(), (weights != 1).any()
    active = np.arange(len(train))
    last = np.full(len(train), np.inf)
    stalled = []
    for number in range(_MOST_STEPS):
        coordinates, theta = batch.coordinates[active], batch.theta[active, None]
        gradient, theta_gradient = np.zeros_like(coordinates), np.zeros(len(active))
        at_full_fit = number == 0 and not columns.own.size
        for block in row_blocks(len(y), min(len(active), 100)):
            if at_full_fit:
                eta = full.eta[block]
            else:
                eta = columns.combine(coordinates, block)
                if shifted:
                    eta += offset[block]
            kept = train[:, block] * weights[block] if weighted else train[:, block]
            gradient += columns.correlate(family.score(y[block], eta, theta) * kept, block)
            if isinstance(family, NegativeBinomial):
                theta_gradient += (family.theta_score(y[block], eta, theta) * kept).sum(axis=1)
        step = (inverses @ gradient[:, :, None])[:, :, 0]
        batch.coordinates[active] += step
        if family.linear:
            return np.empty(0, dtype=np.intp)

        distance = np.abs((step * gradient).sum(axis=1))
        if isinstance(family, NegativeBinomial):
            before, information = 1 / theta[:, 0], theta_information[active]
            after = np.clip(before + theta_gradient / information, 1 / largest, 1 / smallest)
            batch.theta[active] = 1 / after
            distance += (after - before) ** 2 * information
        distance = np.sqrt(distance / unit)
        done = distance < _CLOSE_ENOUGH
        going = ~done & (distance < 0.8 * last)
        stalled.append(active[~done & ~going])
        last = distance[going]
        if not going.all():
            active, train, inverses = active[going], train[going], inverses[going]
            columns = columns.take(np.flatnonzero(going))
        if not len(active):
            break
    return np.concatenate([*stalled, active])
