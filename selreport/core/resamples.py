"""Sets of rows to train on and to predict."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from selreport.arrays import Floats, Ints, Mask, true_counts

FEWEST_TRAINING_ROWS = 3
ROWS_PER_CELL = 20  # from here on, it pays to work on cells of rows
_BLOCK = 2_000  # rows


@dataclass(frozen=True)
class Cells:
    """Sets of rows that every training set takes or leaves together, so that one pass serves them all."""

    stacks: list[Ints]  # cells x rows: cells of one size, few enough to stay in the processor's cache
    trained: Floats  # resamples x cells, in the stacks' order: 1 or 0


@dataclass(frozen=True)
class Resamples:
    """The rows to train on and the rows to predict, each resamples x rows."""

    train: Mask
    test: Mask

    @classmethod
    def to_fit(cls, train: Mask) -> "Resamples":
        """For refits that predict nothing."""
        return cls(train, np.broadcast_to(False, train.shape))

    def __len__(self) -> int:
        return len(self.train)

    def __getitem__(self, which: slice | Ints) -> "Resamples":
        if np.array_equal(np.arange(len(self))[which], np.arange(len(self))):
            return self  # with what it has cached, which every candidate needs
        return Resamples(self.train[which], self.test[which])

    def within(self, kept: Mask) -> "Resamples":
        """Every resample on each of these subsets of the rows: subsets x 1 x rows."""
        train, test = self.train & kept, self.test & kept
        # A subset can take away the whole past of an early period. That split then scores nothing.
        starved = (train.sum(axis=-1) < FEWEST_TRAINING_ROWS)[..., None]
        if starved.any():
            train, test = np.where(starved, self.train, train), test & ~starved
        return Resamples(*(mask.reshape(-1, mask.shape[-1]) for mask in (train, test)))

    @cached_property
    def tested(self) -> tuple[Ints, Ints]:
        """The resample and the row of every prediction asked for."""
        numbers, counts, rows = np.arange(len(self)), true_counts(self.test), np.flatnonzero(self.test)
        if len(self) > 1:
            rows -= (numbers * self.test.shape[1]).repeat(counts)
        return numbers.repeat(counts), rows

    @cached_property
    def tested_by_block(self) -> list[tuple[slice, Ints, Ints]]:
        """Runs of rows, with where their predictions stand in resamples x run, and in `tested`."""
        owners, rows = self.tested
        blocks, count = rows // _BLOCK, self.test.shape[1]
        order = np.argsort(blocks.astype(np.min_scalar_type(count // _BLOCK)), kind="stable")
        parts = np.split(order, np.cumsum(np.bincount(blocks))[:-1])
        return [
            (slice(start, start + _BLOCK), owners[own] * min(_BLOCK, count - start) + rows[own] - start, own)
            for start, own in zip(range(0, count, _BLOCK), parts, strict=False)
        ]

    @cached_property
    def cells(self) -> Cells | None:
        """None unless there are few of them."""
        rows = self.train.shape[1]
        if len(self) > 64 or rows < 100 * ROWS_PER_CELL:
            return None
        patterns = np.zeros((8, rows), dtype=np.uint8)
        for number, train in enumerate(self.train):
            patterns[number // 8] += train.view(np.uint8) * np.uint8(1 << number % 8)
        cell, distinct = pd.factorize(np.ascontiguousarray(patterns.T).view(np.uint64).ravel())
        if len(distinct) > min(rows // ROWS_PER_CELL, 2**15):
            return None
        order, sizes = np.argsort(cell.astype(np.uint16), kind="stable"), np.bincount(cell)
        starts, stacks = np.cumsum(sizes) - sizes, []
        for size in np.unique(sizes).tolist():
            alike, depth = order[starts[sizes == size, None] + np.arange(size)], max(1, _BLOCK // size)
            stacks += [alike[start : start + depth] for start in range(0, len(alike), depth)]
        return Cells(stacks, self.train[:, np.concatenate([one[:, 0] for one in stacks])].astype(float))


@dataclass(frozen=True)
class LeaveOneOut:
    """Each row left out in turn. The masks are made on demand, since all at once would take n² bytes."""

    rows: int

    def __len__(self) -> int:
        return self.rows

    def __getitem__(self, which: slice | Ints) -> Resamples:
        test = np.arange(self.rows)[which, None] == np.arange(self.rows)
        return Resamples(~test, test)
