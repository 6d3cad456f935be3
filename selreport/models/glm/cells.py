"""The basis for folds of many rows, where forming it would cost as much as the refits."""

from collections.abc import Callable, Iterator
from copy import copy

import numpy as np

from selreport.arrays import Floats, Ints, Mask
from selreport.core.basis import Basis
from selreport.core.resamples import Cells, Resamples
from selreport.models.glm.columns import BatchColumns, sums_by_cell

_WELL_CONDITIONED = 20  # cross-products of the design's own columns lose the square of this


class CellColumns(BatchColumns):
    """It reads the design's own columns, and transforms coordinates and sums instead.

    All candidates share one copy of each column in the cells' order, where a cell is a run of rows.
    """

    def __init__(self, basis: Basis, formed: Callable[[], Floats], cells: Cells) -> None:
        """`formed` gives the basis row by row, for the few refits that need more than these sums."""
        self.basis, self._formed, self._cells = basis, formed, cells
        self._by_cell = basis.design.reordered(cells.order, cells.columns)
        self.own = np.empty((len(cells.trained), 0, basis.design.n_rows))

    @property
    def shared(self) -> Floats:  # type: ignore[override]
        return self._formed()

    def take(self, resamples: Ints | Mask | slice) -> "CellColumns":
        some = copy(self)
        some.own = self.own[resamples]
        return some

    def combine(self, coordinates: Floats, rows: slice = slice(None)) -> Floats:
        return coordinates @ self.basis.transform.T @ self.basis.design.matrix(rows, self.basis.kept).T

    def correlate(self, values: Floats, rows: slice | Ints) -> Floats:
        return values @ self.basis.design.matrix(rows, self.basis.kept) @ self.basis.transform

    def sums(self, weights: Floats, scores: Floats | None, cells: Cells) -> tuple[Floats, Floats]:
        transform, stacks = self.basis.transform, self._raw_stacks()
        if np.abs(transform.T * np.linalg.norm(np.linalg.inv(transform), axis=0)).max() > _WELL_CONDITIONED:
            return sums_by_cell(
                (stack @ transform for stack in stacks), len(transform), weights, scores, cells
            )
        grams, sums = sums_by_cell(stacks, len(transform), weights, scores, cells)
        return transform.T @ grams @ transform, sums @ transform

    def at(self, coordinates: Floats, resamples: Resamples) -> Floats:
        """Each cell is predicted only by the few resamples that hold it out."""
        testers, places = self._cells.held_out
        coefficients, done = (coordinates @ self.basis.transform.T)[testers].mT, 0
        eta, start = np.empty((len(self._cells.order), testers.shape[1])), 0
        for stack in self._raw_stacks():
            count, size, _ = stack.shape
            own = eta[start : (start := start + count * size)].reshape(count, size, -1)
            np.matmul(stack, coefficients[done : (done := done + count)], out=own)
        return eta.take(places)

    def _raw_stacks(self) -> Iterator[Floats]:
        start = 0
        for stack in self._cells.stacks:
            rows = slice(start, start := start + stack.size)
            yield self._by_cell.matrix(rows, self.basis.kept).reshape(*stack.shape, -1)
