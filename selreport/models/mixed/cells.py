"""The random effects of many fits, and the linear algebra of their precision matrix.

A cell is a set of rows that share all their groups. Each has the same few effects, so every array here is
effects (x effects) x fits x cells. The grouping with the most effects is eliminated group by group. What that
leaves of the others is a stack of dense blocks, one for each set of groups that rows connect: single numbers
if the groupings are nested, and one block if they are crossed.
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np
import scipy

from selreport.arrays import Floats, Ints
from selreport.errors import StudyError

MOST_BLOCK_CELLS = 9_000_000  # of the dense blocks of one fit: 3,000 effects, if they are crossed
_CHUNK_CELLS = 2_000_000
_LONG = 500  # rows


class EffectCells:
    def __init__(self, columns: Floats, codes: Sequence[Ints], leading: int) -> None:
        """`columns` are effects x rows, each with its groups' `codes`. The first `leading` share theirs."""
        self.columns, self.leading, self.width = columns, leading, len(columns)
        self.of = codes[0]
        for own in codes[leading:]:
            self.of = np.unique(self.of * (own.max() + 1) + own, return_inverse=True)[1]
        self.count = int(self.of.max()) + 1
        self.codes = np.zeros((self.width, self.count), dtype=np.intp)
        self.codes[:, self.of] = codes
        # A sum over cells counts each effect once if it is weighted by these.
        self.shares = np.array([1 / np.bincount(own)[own] for own in self.codes])[:, None]
        self.starts = np.flatnonzero(np.diff(self.codes[0], prepend=-1))
        self._order = np.argsort(self.of, kind="stable") if (np.diff(self.of) < 0).any() else None
        self._firsts = np.append(0, np.bincount(self.of).cumsum()[:-1])
        self._ones = (columns == 1).all(axis=1)
        self.blocks = self.slots = 0
        if leading < self.width:
            self._connect()

    def _connect(self) -> None:
        """Gives each of the other effects a block, and a slot in it."""
        sizes = self.codes.max(axis=1) + 1
        first = np.append(0, sizes[self.leading :].cumsum())
        effects = self.codes[self.leading :] + first[:-1, None]
        ends = effects.ravel(), np.tile(self.codes[0] + first[-1], len(effects))
        links = scipy.sparse.coo_array((np.ones(effects.size), ends), shape=(first[-1] + sizes[0],) * 2)
        self.blocks, block = scipy.sparse.csgraph.connected_components(links, directed=False)
        block, order = block[: first[-1]], np.argsort(block[: first[-1]], kind="stable")
        slot = np.empty(len(block), dtype=np.intp)
        slot[order] = np.arange(len(block)) - np.searchsorted(block[order], block[order])
        self.slots = int(slot.max()) + 1
        if self.blocks * self.slots**2 > MOST_BLOCK_CELLS:
            raise StudyError(
                f"Beside its largest grouping it has {len(block):,} random effects, {self.slots:,} of them "
                f"crossed with each other; the limit is about {MOST_BLOCK_CELLS**0.5:,.0f}. Drop a grouping "
                "or a slope, or keep only the largest grouping and give another as 'group'."
            )
        self.slot, self.place = slot[effects], (block * self.slots + slot)[effects]

    def summed(self, values: Floats) -> Floats:
        if self._order is not None and len(self.of) > _LONG:  # quicker than putting them in order
            return np.reshape([np.bincount(self.of, one, self.count) for one in values], (-1, self.count))
        ordered = values if self._order is None else values.take(self._order, axis=-1)
        return np.add.reduceat(ordered, self._firsts, axis=-1)

    def _times(self, values: Floats, effect: int) -> Floats:
        return values if self._ones[effect] else values * self.columns[effect]

    def sums(self, values: Floats) -> Floats:
        """From fits x rows to each effect's column times those, by cell."""
        return np.array([self.summed(self._times(values, effect)) for effect in range(self.width)])

    def products(self, weights: Floats) -> Floats:
        """The weighted cross-products of the effects' columns, by cell."""
        products = np.empty((self.width, self.width, len(weights), self.count))
        for one, other in combinations_with_replacement(range(self.width), 2):
            products[one, other] = products[other, one] = self.summed(
                self._times(self._times(weights, one), other)
            )
        return products

    def to_rows(self, effects: Floats) -> Floats:
        """Fits x rows: what these effects add to the linear predictor."""
        total = self._times(effects[0].take(self.of, axis=1), 0)
        for effect in range(1, self.width):
            total += self._times(effects[effect].take(self.of, axis=1), effect)
        return total

    def variances(self, covariances: Floats) -> Floats:
        """Fits x rows: the variance that effects of this covariance give the linear predictor."""
        return np.sum(
            [self._times(self.to_rows(own), effect) for effect, own in enumerate(covariances)], axis=0
        )

    def over_groups(self, values: Floats) -> Floats:
        """From cells to the leading grouping's groups."""
        return np.add.reduceat(values, self.starts, axis=-1) if self.blocks else values

    def in_cells(self, values: Floats) -> Floats:
        return values.take(self.codes[0], axis=-1) if self.blocks else values


class EffectPrecision:
    """The identity plus the sum of these matrices of the cells, factored."""

    def __init__(self, cells: EffectCells, parts: Floats) -> None:
        self.cells, self.fits, q = cells, parts.shape[2], cells.leading
        self.inverses, logs = _inverted(cells.over_groups(parts[:q, :q]) + np.eye(q)[..., None, None])
        self.log_determinant: Floats = logs.sum(axis=1)
        if not cells.blocks:
            return
        self.reach = product(cells.in_cells(self.inverses), parts[:q, q:])
        size = self.fits * cells.blocks * cells.slots
        rest: Floats = (
            np.bincount(self._pairs.ravel(), parts[q:, q:].ravel(), size * cells.slots).reshape(size, -1)
            * 1.0
        )
        rest -= (self._sparse(parts[:q, q:], True).T @ self._sparse(self.reach, False)).toarray()
        rest = np.nan_to_num(rest.reshape(self.fits, cells.blocks, cells.slots, -1)) + np.eye(cells.slots)
        nested = cells.slots == 1  # LAPACK is slow on very many single numbers
        logs = np.log(np.abs(rest[..., 0, 0])) if nested else np.linalg.slogdet(rest)[1]
        self.log_determinant += logs.sum(axis=1)
        self.rest = 1 / rest if nested else np.linalg.inv(rest)

    def _places(self, fits: int) -> Ints:
        """Other effects x fits x cells: where each stands in the stack of blocks."""
        return self.cells.place[:, None] + (np.arange(fits) * self.cells.blocks * self.cells.slots)[:, None]

    @cached_property
    def _pairs(self) -> Ints:
        return self._places(self.fits)[:, None] * self.cells.slots + self.cells.slot[:, None]

    def _sparse(self, values: Floats, by_place: bool) -> scipy.sparse.csr_array:
        """A row for each leading effect of each fit, and a column for each place or slot of the others."""
        cells, (leading, others, fits, count) = self.cells, values.shape
        columns = self._places(fits) if by_place else cells.slot[:, None]
        indices = np.broadcast_to(np.moveaxis(columns, 0, -1), (leading, fits, count, others)).ravel()
        starts = (np.arange(leading * fits)[:, None] * count + cells.starts).ravel() * others
        shape = len(starts), cells.slots * (fits * cells.blocks if by_place else 1)
        data = np.moveaxis(values, 1, -1).ravel()
        return scipy.sparse.csr_array((data, indices, np.append(starts, len(data))), shape)

    def solve(self, parts: Floats) -> Floats:
        """The effects, by cell, for a right side that is the sum of these parts. One fit serves many."""
        cells, q, fits = self.cells, self.cells.leading, parts.shape[1]
        leading = cells.over_groups(parts[:q])
        first = applied(self.inverses, leading)
        if not cells.blocks:
            return first
        left = parts[q:] - applied(self.reach.swapaxes(0, 1), cells.in_cells(leading))
        sums = np.bincount(
            (places := self._places(fits)).ravel(), left.ravel(), fits * cells.blocks * cells.slots
        )
        others = (self.rest @ sums.reshape(fits, cells.blocks, -1, 1)).take(places)
        return np.concatenate(
            [cells.in_cells(first - cells.over_groups(applied(self.reach, others))), others]
        )

    @cached_property
    def covariances(self) -> Floats:
        """The part of its inverse that concerns each cell's effects."""
        cells, q = self.cells, self.cells.leading
        if not cells.blocks:
            return self.inverses
        reach, stack = self._sparse(self.reach, True), self.rest.reshape(-1, cells.slots)
        carried = np.empty(reach.nnz)
        for start in range(0, reach.shape[0], size := max(1, _CHUNK_CELLS // cells.slots)):
            some = reach[start : start + size] if size < reach.shape[0] else reach
            rows = np.arange(some.shape[0]).repeat(np.diff(some.indptr))
            carried[reach.indptr[start] :][: some.nnz] = (some @ stack)[rows, some.indices % cells.slots]
        across = np.moveaxis(carried.reshape(q, self.fits, cells.count, -1), -1, 1)
        own = self.inverses + cells.over_groups(product(across, self.reach.swapaxes(0, 1)))
        whole = np.empty((cells.width, cells.width, self.fits, cells.count))
        whole[:q, :q], whole[q:, q:] = cells.in_cells(own), self.rest.take(self._pairs)
        whole[:q, q:], whole[q:, :q] = -across, -across.swapaxes(0, 1)
        return whole


def product(left: Floats, right: Floats) -> Floats:
    """Of matrices whose rows and columns are the first two axes."""
    return np.einsum("ij...,jk...->ik...", left, right)


def applied(matrices: Floats, vectors: Floats) -> Floats:
    return np.einsum("ij...,j...->i...", matrices, vectors)


def _inverted(matrices: Floats) -> tuple[Floats, Floats]:
    """Inverses and log determinants of very many tiny positive matrices, by the sweep operator."""
    swept, logs = matrices.copy(), np.zeros(matrices.shape[2:])
    for place in range(len(swept)):
        pivot, column = swept[place, place].copy(), swept[place].copy()
        logs += np.log(pivot)
        swept -= column[:, None] * column / pivot
        swept[place] = swept[:, place] = column / pivot
        swept[place, place] = -1 / pivot
    return -swept, logs
