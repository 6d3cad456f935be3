"""Sets of rows to train on and to predict."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import pandas as pd

from selreport.arrays import Floats, Ints, Mask, true_counts

FEWEST_TRAINING_ROWS = 3
ROWS_PER_CELL = 20  # from here on, it pays to work on cells of rows


@dataclass(frozen=True)
class Cells:
    """Sets of rows that every training set takes or leaves together, so that one pass serves them all."""

    of: Ints  # each row's cell
    members: list[Ints]
    trained: Floats  # resamples x cells: 1 or 0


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
        order, ends = np.argsort(cell.astype(np.uint16), kind="stable"), np.cumsum(np.bincount(cell)).tolist()
        members = [order[start:end] for start, end in pairwise([0, *ends])]
        return Cells(cell, members, self.train[:, [own[0] for own in members]].astype(float))


@dataclass(frozen=True)
class LeaveOneOut:
    """Each row left out in turn. The masks are made on demand, since all at once would take n² bytes."""

    rows: int

    def __len__(self) -> int:
        return self.rows

    def __getitem__(self, which: slice | Ints) -> Resamples:
        test = np.arange(self.rows)[which, None] == np.arange(self.rows)
        return Resamples(~test, test)
