"""Sets of rows to train on and to predict."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from selreport.arrays import Floats, Ints, Mask, true_counts

FEWEST_TRAINING_ROWS = 3
ROWS_PER_CELL = 20  # from here on, it pays to work on cells of rows
_BLOCK, _STACK = 2_000, 8_000  # rows


@dataclass(frozen=True)
class Cells:
    """Sets of rows that every training set takes or leaves together, so that one pass serves them all."""

    stacks: list[Ints]  # cells x rows: cells of one size, few enough to stay in the processor's cache
    trained: Floats  # resamples x cells, in the stacks' order: 1 or 0
    columns: dict[int, Any] = field(default_factory=dict)  # in that order; see `Design.reordered`

    @cached_property
    def order(self) -> Ints:
        return np.concatenate([stack.ravel() for stack in self.stacks])

    @cached_property
    def held_out(self) -> tuple[Ints, Ints]:
        """Cells x slots: the resamples that leave each cell out, then others to fill the slots.

        Also where each resample's left-out rows stand, in turn, among the reordered rows x slots.
        """
        left_out = self.trained.T == 0
        testers = np.argsort(~left_out, axis=1, kind="stable")[:, : left_out.sum(axis=1).max()]
        owners = np.where(np.take_along_axis(left_out, testers, 1), testers, len(self.trained))
        sizes = np.concatenate([np.full(*stack.shape) for stack in self.stacks])
        slots, places = testers.shape[1], np.empty_like(self.order)
        places[self.order] = np.arange(len(places))
        by_row = owners.astype(np.uint8).repeat(sizes, axis=0).take(places, axis=0)
        ranked = np.argsort(by_row.ravel(), kind="stable")[: sizes @ left_out.sum(axis=1)]
        return testers, (places[:, None] * slots + np.arange(slots)).take(ranked)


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
    def tests_few(self) -> bool:
        """Whether fetching the test rows beats predicting all."""
        return self.test.shape[1] > 5_000 and 4 * int(np.count_nonzero(self.test)) < self.test.size

    @cached_property
    def tests_the_rest(self) -> bool:
        return bool((self.train != self.test).all())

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
            alike, depth = order[starts[sizes == size, None] + np.arange(size)], max(1, _STACK // size)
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
