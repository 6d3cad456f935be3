"""Penalised quadratics, one per resample, minimised exactly by an active-set method.

Each is  b'Hb / 2 - target'b + l1 |b| + l2 b'b / 2.  Given which coefficients are active and their signs, the
minimum is one linear solve, so a few solves from the previous penalty's answer reach the next.
"""

from dataclasses import dataclass

import numpy as np

from selreport.arrays import Floats, Ints, Mask
from selreport.models.paths import padded

_MOST_SOLVES = 2_000
# A jitter turns a singular block into a long step along its null space, which a sign change ends. Where
# columns tie, it also divides the rounding error, so a small one would give each machine its own answer.
# But a large one is slow where columns are nearly collinear, so it gives way after some solves.
_JITTER, _LEAST_JITTER, _PATIENCE = 1e-8, 1e-11, 100


@dataclass(frozen=True)
class Quadratic:
    """The curvature in the slopes, once the intercept has adjusted to them."""

    mass: Floats  # the curvature in the intercept
    centre: Floats  # resamples x columns: the curvature-weighted means
    matrix: Floats  # H, or if `rooted` a columns x rows root of it, which is smaller when columns are many
    rooted: bool

    def times(self, slopes: Floats) -> Floats:
        if self.rooted:
            return (self.matrix @ (slopes[:, None] @ self.matrix).mT)[..., 0]
        return (self.matrix @ slopes[..., None])[..., 0]

    def renew(self, which: Ints | slice, fresh: "Quadratic") -> None:
        self.mass[which], self.centre[which], self.matrix[which] = fresh.mass, fresh.centre, fresh.matrix

    def solve(self, which: Ints, active: Mask, l2: Floats, right: Floats, jitter: float) -> Floats:
        """inv(H + l2) @ right among the active columns, for the resamples `which`."""
        index, real = padded(active)
        ridge = np.maximum(l2, jitter * self.mass[which])[:, None]
        right = (np.take_along_axis(right, index, axis=1) * real)[..., None]
        block, root = self._block(which, index, real, ridge)
        if root is None:
            packed = np.linalg.solve(block, right)[..., 0]
        else:
            packed = (right - root @ np.linalg.solve(block, root.mT @ right))[..., 0] / ridge
        solution = np.zeros(active.shape)
        solution[active] = packed[real]
        return solution

    def freedom(self, active: Mask, l2: Floats) -> Floats:
        """The trace of the smoother of the active columns."""
        block, _ = self._block(np.arange(len(active)), *padded(active), l2[:, None])
        return block.shape[1] - l2 * np.trace(np.linalg.inv(block), axis1=1, axis2=2)

    def _block(self, which: Ints, index: Ints, real: Mask, ridge: Floats) -> tuple[Floats, Floats | None]:
        """H + ridge among the indexed columns; or, with the root, among the rows if those are fewer."""
        root = None
        if self.rooted:
            rows = self.matrix[which[:, None], index]
            rows[~real] = 0
            if rows.shape[1] > rows.shape[2] and (ridge > 10 * _JITTER * self.mass[which, None]).all():
                root = rows
            block: Floats = rows @ rows.mT if root is None else rows.mT @ rows
        else:
            block = np.empty((*index.shape, index.shape[1]))
            for own, resample, columns in zip(block, which.tolist(), index, strict=True):
                self.matrix[resample].take(columns, axis=0).take(columns, axis=1, out=own, mode="clip")
            block[~real], block.mT[~real] = 0, 0
        np.einsum("rii->ri", block)[...] += ridge
        return block, root


def minimise(
    quadratic: Quadratic, target: Floats, slopes: Floats, l1: float, l2: Floats, tolerance: Floats, most: Ints
) -> tuple[Floats, Mask]:
    """The minimum, and which resamples reached it. It starts at `slopes`, and keeps about `most` active."""
    everyone = np.arange(len(slopes))
    if not l1:
        gradient = target - quadratic.times(slopes) - l2[:, None] * slopes
        step = quadratic.solve(everyone, np.ones(slopes.shape, dtype=bool), l2, gradient, _LEAST_JITTER)
        return slopes + step, everyone >= 0

    slopes, signs = slopes.copy(), np.sign(slopes)
    for solves in range(_MOST_SOLVES):
        gradient = target - quadratic.times(slopes) - l2[:, None] * slopes
        active = signs != 0
        residual = (gradient - l1 * signs) * active
        unsettled = np.abs(residual).max(axis=1) > tolerance
        # New columns enter only at the minimum over the present ones, where they are sure to help.
        excess = np.abs(gradient) - l1
        entering = (excess > tolerance[:, None]) & ~active & ~unsettled[:, None]
        counts = entering.sum(axis=1)
        if not len(which := np.flatnonzero(unsettled | (counts > 0))):
            return slopes, everyone >= 0
        if counts.any():
            sizes = active.sum(axis=1)
            room = np.clip(most - sizes, 1, 8 + sizes // 2)
            for crowded in np.flatnonzero(counts > room):
                rivals = np.flatnonzero(entering[crowded])
                strongest_first = rivals[np.argsort(-excess[crowded, rivals], kind="stable")]
                entering[crowded, strongest_first[room[crowded] :]] = False
            signs[entering] = np.sign(gradient[entering])
            residual[entering] = (excess * signs)[entering]
        step = np.zeros_like(slopes)
        jitter = _JITTER if solves < _PATIENCE else _LEAST_JITTER
        step[which] = quadratic.solve(which, signs[which] != 0, l2[which], residual[which], jitter)
        slopes, signs = _advance(quadratic, slopes, signs, step, residual, l2)
    return slopes, ~np.isin(everyone, which)


def _advance(
    quadratic: Quadratic, slopes: Floats, signs: Floats, step: Floats, residual: Floats, l2: Floats
) -> tuple[Floats, Floats]:
    """Take the step, but let no coefficient pass through zero."""
    whole = slopes + step
    if not (crossing := whole * signs < 0).any():
        return whole, np.sign(whole)
    reach = np.divide(-slopes, step, out=np.ones_like(step), where=crossing)
    share = reach.min(axis=1)
    # Stopping at the first zero always descends. Zeroing all that cross sheds several columns at once.
    stopped = crossing & (reach <= share[:, None])
    cut = np.where(crossing, -slopes, step)
    gain = (cut * (residual - (quadratic.times(cut) + l2[:, None] * cut) / 2)).sum(axis=1)
    bold = (gain > (step * residual).sum(axis=1) * share * (1 - share / 2))[:, None]
    stays = ~np.where(bold, crossing, stopped)
    return (slopes + np.where(bold, cut, step * share[:, None])) * stays, signs * stays
