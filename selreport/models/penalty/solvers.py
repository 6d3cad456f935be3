"""Whole paths for a batch of training sets. Each penalty starts from the answer to the one before."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from selreport.arrays import Floats, Ints, Mask
from selreport.core.basis import row_blocks
from selreport.models.paths import padded
from selreport.models.penalty.descent import Descent
from selreport.models.penalty.samples import (
    Columns,
    OwnColumns,
    SharedColumns,
    TrainingSets,
    WholeProducts,
    gather,
)

_STRIDE = 10.0  # between penalties, on the way to a single one


@dataclass(frozen=True)
class PenaltyGrid:
    penalties: Floats  # descending
    wanted: Mask  # those that are reported; the others only give these a closer start
    l1_ratio: float
    intercept: float  # the null model's

    def only(self, step: int) -> "PenaltyGrid":
        """That step alone, reached in long strides."""
        penalty = self.penalties[self.wanted][step]
        strides = max(1, math.ceil(math.log(self.penalties[0] / penalty, _STRIDE)))
        penalties = penalty * _STRIDE ** np.arange(strides)[::-1]
        return replace(self, penalties=penalties, wanted=penalties == penalty)

    @property
    def ratios(self) -> Floats:
        """Of each penalty to the one before, where the three before it are as evenly spaced; else 0."""
        ratios = np.append(0, self.penalties[1:] / self.penalties[:-1])
        even = np.isclose(ratios, np.roll(ratios, 1)) & np.isclose(ratios, np.roll(ratios, 2))
        return ratios * (even & (ratios > 0.5))  # a longer stride is no guide to the next


@dataclass(frozen=True)
class SolvedPath:
    """One resample's path."""

    columns: Ints  # the intercept, and those that are ever active
    coefficients: Floats  # steps x those columns, on the scale of `values`
    freedom: Floats  # NaN where the fit did not converge


def is_wide(columns: int, rows: int, l1_ratio: float) -> bool:
    """Whether to avoid the columns' cross-products."""
    return columns > max(rows, 200 if l1_ratio else 0)


class Solver:
    def __init__(self, values: Floats, grid: PenaltyGrid, whole: WholeProducts | None = None) -> None:
        self.values, self.grid, self.whole = values, grid, whole

    def solve(self, samples: TrainingSets, counted: bool) -> Iterator[SolvedPath]:
        """Unless `counted`, the degrees of freedom, which can cost more than the fit, may be left at 0."""
        if is_wide(len(self.values), len(samples.offset), self.grid.l1_ratio):
            return self._screened(samples, counted) if self.grid.l1_ratio else self._rotated(samples, counted)
        paths = self._follow(
            samples, SharedColumns(self.values, samples, self.whole), len(self.values), counted
        )
        every = np.arange(len(self.values))
        return (_unscaled(samples, r, every, *path) for r, path in enumerate(paths))

    def _follow(self, samples: TrainingSets, columns: Columns, width: int, counted: bool) -> Iterator[Any]:
        """For each resample: its intercepts, slopes and degrees of freedom, by step."""
        grid, count = self.grid, len(samples.y)
        descent = Descent(samples, columns, np.full(count, grid.intercept), np.zeros((count, width)))
        if samples.family.least_squares and not grid.l1_ratio:
            return zip(*_linear_ridge(descent, grid.penalties[grid.wanted]), strict=True)
        steps = []
        for penalty, wanted, ratio in zip(grid.penalties, grid.wanted, grid.ratios, strict=True):
            l1, l2 = penalty * grid.l1_ratio, samples.l2(penalty * (1 - grid.l1_ratio))
            descent.look_ahead(ratio, l1)
            converged = descent.solve(l1, l2)
            if wanted:
                freedom = np.where(converged, descent.freedom(l1, l2) if counted else 0, np.nan)
                steps.append((descent.intercept, descent.slopes, freedom))
        return zip(*(np.stack(part, axis=1) for part in zip(*steps, strict=True)), strict=True)

    def _rotated(self, samples: TrainingSets, counted: bool) -> Iterator[SolvedPath]:
        """A ridge fits the same on the principal components, and there are no more of those than rows."""
        each = (components(self.values, samples, resample) for resample in range(len(samples.y)))
        features, recipes = zip(*each, strict=True)
        paths = self._follow(samples, OwnColumns(np.array(features)), len(features[0]), counted)
        for resample, (intercepts, slopes, freedom) in enumerate(paths):
            slopes = slopes @ recipes[resample] @ self.values.T
            slopes *= samples.inverse_sd[resample]
            yield _unscaled(samples, resample, np.arange(len(self.values)), intercepts, slopes, freedom)

    def _screened(self, samples: TrainingSets, counted: bool) -> Iterator[SolvedPath]:
        """Fit on the columns that are nearly active, then check every other one against the fit."""
        grid, (count, rows) = self.grid, samples.y.shape
        inverse_sd = samples.inverse_sd.astype(np.float32)

        def pulls(eta: Floats) -> NDArray[np.float32]:
            residuals = samples.residuals(eta)
            residuals -= samples.weights * residuals.sum(axis=1, keepdims=True)
            found = (residuals / samples.spread[:, None]).astype(np.float32) @ self._rough
            found *= inverse_sd
            return np.abs(found, out=found)

        intercept, slopes = np.full(count, grid.intercept), np.zeros((count, len(self.values)))
        active = np.zeros(slopes.shape, dtype=bool)
        pull, everyone = pulls(intercept[:, None] + samples.offset), np.arange(count)[:, None]
        steps = []
        for penalty, wanted in zip(grid.penalties, grid.wanted, strict=True):
            l1, l2 = penalty * grid.l1_ratio, samples.l2(penalty * (1 - grid.l1_ratio))
            level = (l1 / samples.spread[:, None]).astype(np.float32)
            working, room = active.copy(), max(30, rows // 4, np.count_nonzero(active) // (3 * count))
            while True:
                _admit(working, pull, 0.85 * level, room)
                index, real = padded(working)
                own = gather(self.values, samples, index, real)
                descent = Descent(samples, own, intercept, slopes[everyone, index])
                converged = descent.solve(l1, l2)
                intercept, slopes[everyone, index] = descent.intercept, descent.slopes
                pull = pulls(descent.eta())
                # The margin is far more than single precision can miss by.
                if not ((pull > 0.99 * level) & ~working).any():
                    break
                room *= 3
            active[everyone, index] = descent.slopes != 0
            if wanted:
                freedom = np.where(converged, descent.freedom(l1, l2) if counted else 0, np.nan)
                steps.append((intercept, index, descent.slopes, freedom))

        intercepts, indexes, found, freedoms = zip(*steps, strict=True)
        for r in range(count):
            actives = [index[r, row[r] != 0] for index, row in zip(indexes, found, strict=True)]
            columns = np.unique(np.concatenate([[0], *actives]))
            path = np.zeros((len(steps), len(columns)))
            for step, (places, row) in enumerate(zip(actives, found, strict=True)):
                path[step, columns.searchsorted(places)] = row[r, row[r] != 0]
            yield _unscaled(samples, r, columns, np.array(intercepts)[:, r], path, np.array(freedoms)[:, r])

    @cached_property
    def _rough(self) -> NDArray[np.float32]:
        return np.ascontiguousarray(self.values.T, dtype=np.float32)


def _admit(working: Mask, pull: NDArray[np.float32], levels: NDArray[np.float32], most: int) -> None:
    """Add to each working set the columns whose gradient is above its level: the `most` largest."""
    working[:, 0] = True  # the intercept's column is all zero here, and keeps the set from being empty
    for members, strength, near in zip(working, pull, (pull > levels) & ~working, strict=True):
        columns = np.flatnonzero(near)
        if len(columns) > most:
            columns = columns[np.argpartition(strength[columns], -most)[-most:]]
        members[columns] = True


def components(values: Floats, samples: TrainingSets, resample: int) -> tuple[Floats, Floats]:
    """The training rows' principal components, and their axes as combinations of rows; both rows x rows."""
    train, rows = np.flatnonzero(samples.train[resample]), values.shape[1]
    kernel = np.zeros((rows, rows))
    for block in row_blocks(*values.shape):
        scaled = values[block] * samples.inverse_sd[resample, block, None]
        kernel += scaled.T @ scaled
    centring = np.eye(len(train)) - samples.weights[resample, train]
    squares, axes = np.linalg.eigh(centring @ kernel[np.ix_(train, train)] @ centring.T)
    known = squares > 1e-11 * squares[-1]
    lengths, axes = np.sqrt(squares[known, None]), axes[:, known].T
    features, recipes = np.zeros((2, rows, rows))
    features[: len(axes), train], recipes[: len(axes), train] = axes * lengths, axes / lengths @ centring
    return features, recipes


def _linear_ridge(descent: Descent, penalties: Floats) -> tuple[Floats, Floats, Floats]:
    """One eigendecomposition gives every penalty."""
    squares, axes = np.linalg.eigh(descent.quadratic.matrix)
    squares = np.where(squares > 1e-13 * squares[:, -1:], squares, 0)[:, None]
    inverses = (squares > 0) / (squares + (descent.samples.l2(1.0)[:, None] * penalties)[..., None])
    slopes = (descent.target[:, None] @ axes * inverses) @ axes.mT
    intercepts = descent.intercept[:, None].repeat(len(penalties), axis=1)
    return intercepts, slopes, (squares * inverses).sum(axis=2) + 1


def _unscaled(
    samples: TrainingSets, resample: int, columns: Ints, intercepts: Floats, slopes: Floats, freedom: Floats
) -> SolvedPath:
    slopes *= samples.inverse_sd[resample, columns]
    slopes[:, 0] = intercepts - slopes @ samples.mean[resample, columns]
    slopes[np.isnan(freedom)] = np.nan
    return SolvedPath(columns, slopes, freedom)
