"""The basis as a batch of resamples sees it, with the matrix products that refitting needs."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from selreport.arrays import Floats, Ints, Mask
from selreport.core.basis import Basis, gram, row_blocks
from selreport.core.resamples import Cells, Resamples

_SMALL = 250_000  # rows x columns²: up to here, one product over all resamples beats a loop


@dataclass
class BatchColumns:
    """Columns that all resamples share, then each one's own (relearned splines)."""

    shared: Floats  # rows x columns
    own: Floats  # resamples x columns x rows

    def take(self, resamples: Ints | Mask | slice) -> "BatchColumns":
        return BatchColumns(self.shared, self.own[resamples])

    def matrix(self, resample: int, rows: Mask) -> Floats:
        return np.hstack([self.shared[rows], self.own[resample][:, rows].T])

    def combine(self, coordinates: Floats, rows: slice = slice(None)) -> Floats:
        """Resamples x rows: the linear predictors."""
        width = self.shared.shape[1]
        eta = coordinates[:, :width] @ self.shared[rows].T
        if self.own.size:
            eta += (coordinates[:, None, width:] @ self.own[:, :, rows])[:, 0]
        return eta

    def correlate(self, values: Floats, rows: slice | Ints) -> Floats:
        """Resamples x columns: the sum of each column times these values."""
        shared = values @ self.shared[rows]
        if not self.own.size:
            return shared
        return np.hstack([shared, (self.own[:, :, rows] @ values[:, :, None])[:, :, 0]])

    def at(self, coordinates: Floats, resamples: Resamples) -> Floats:
        """The linear predictors of each resample's test rows, end to end."""
        owners, rows = resamples.tested
        eta = np.empty(len(rows))
        if 20 * len(rows) > resamples.test.size:  # predicting a row is far quicker than fetching it
            for block, within, places in resamples.tested_by_block:
                eta[places] = self.combine(coordinates, block).ravel().take(within)
            return eta
        width, ends = self.shared.shape[1], np.searchsorted(owners, np.arange(len(coordinates) + 1))
        for resample, own in enumerate(self.own):
            part = slice(ends[resample], ends[resample + 1])
            eta[part] = self.shared.take(rows[part], axis=0) @ coordinates[resample, :width]
            if own.size:
                eta[part] += coordinates[resample, width:] @ own.take(rows[part], axis=1)
        return eta

    def sums(self, weights: Floats, scores: Floats | None, cells: Cells) -> tuple[Floats, Floats]:
        """Of the shared columns, as `sums_by_cell`."""
        stacks = (self.shared.take(stack, axis=0) for stack in cells.stacks)
        return sums_by_cell(stacks, self.shared.shape[1], weights, scores, cells)

    def hessians(self, weights: Floats, train: Mask, cells: Cells | None = None) -> Floats:
        """Weighted cross-products of the training rows; `weights` are by row, or by resample and row."""
        width = self.shared.shape[1]
        count, extra, rows = self.own.shape
        hessians = np.zeros((count, width + extra, width + extra))
        hessians[:, :width, :width] = _training_grams(self, weights, train, cells)
        for block in row_blocks(rows if extra else 0, count):
            own = self.own[:, :, block]
            weighted = own * (train[:, block] * weights[..., block])[:, None]
            across = weighted.reshape(count * extra, -1) @ self.shared[block]
            hessians[:, width:, :width] += across.reshape(count, extra, width)
            hessians[:, width:, width:] += weighted @ own.mT
        hessians[:, :width, width:] = hessians[:, width:, :width].mT
        return hessians


def batch_columns(basis: Basis, matrix: Floats, train: Mask) -> tuple[BatchColumns, dict[int, str]]:
    """With the resamples, if any, on whose rows a term cannot be learned, and why."""
    unlearned: dict[int, str] = {}
    design, relearned = basis.design, basis.relearned
    shared = matrix.shape[1] - relearned
    own = np.empty((len(train), relearned, len(matrix)))
    if relearned:
        # The transform is triangular and these columns come last, so new knots move only them.
        places = np.searchsorted(design.relearned, basis.kept[shared:])
        loadings = np.zeros((relearned, len(design.relearned)))
        loadings[:, places] = basis.transform[shared:, shared:].T
        rest = matrix[:, shared:].T - loadings @ [*map(design.column, design.relearned)]
        run = max(1, 150_000 // len(matrix))  # so that the columns stay in the cache
        for start in range(0, len(train), run):
            columns, failures = design.relearn(train[start : start + run])
            np.matmul(loadings, columns, out=own[start : start + run])
            own[start : start + run] += rest
            del columns  # before the next run takes as much again
            unlearned |= {start + number: why.rstrip(".") for number, why in sorted(failures.items())}
    return BatchColumns(np.ascontiguousarray(matrix[:, :shared]), own), unlearned


def sums_by_cell(
    stacks: Iterator[Floats], width: int, weights: Floats, scores: Floats | None, cells: Cells
) -> tuple[Floats, Floats]:
    """Each training set's weighted cross-products, and its columns times `scores`, in one pass.

    The `stacks` are cells x rows x columns, and are overwritten.
    """
    count, root = len(cells.trained), None if (weights == 1).all() else np.sqrt(weights)
    grams, sums, done = np.zeros((count, width**2)), np.zeros((count, width)), 0
    for stack, part in zip(cells.stacks, stacks, strict=True):
        trained = cells.trained[:, done : (done := done + len(stack))]
        if scores is not None:
            sums += trained @ (scores.take(stack)[:, None] @ part)[:, 0]
        if root is not None:
            part *= root.take(stack)[..., None]
        grams += trained @ (part.mT @ part).reshape(len(stack), -1)
    return grams.reshape(count, width, width), sums


def _training_grams(columns: BatchColumns, weights: Floats, train: Mask, cells: Cells | None) -> Floats:
    rows, width = (matrix := columns.shared).shape
    if rows * width**2 < _SMALL and (cells is None or not width):
        products = (matrix[:, :, None] * matrix[:, None, :]).reshape(rows, width**2)
        return ((train * weights) @ products).reshape(len(train), width, width)
    if weights.ndim == 2:
        return np.array([gram(matrix, own) for own in train * weights])
    if cells is not None:
        return columns.sums(weights, None, cells)[0]
    grams = np.zeros((len(train), width, width))
    # Those of all rows, less those of the rows left out.
    for start in range(0, rows, size := max(400_000 // width, 16 * width)):
        block = slice(start, start + size)
        weighted = matrix[block] * np.sqrt(weights[block, None])
        grams += weighted.T @ weighted
        for total, left_out in zip(grams, ~train[:, block], strict=True):
            part = weighted.compress(left_out, axis=0)
            total -= part.T @ part
    return grams
