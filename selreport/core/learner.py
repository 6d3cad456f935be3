"""The one primitive: refit a candidate on these sets of rows.

Folds, subsamples, learning curves, row deletions and the sealed test all call `Learner.refit`.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Literal, Protocol, runtime_checkable

import numpy as np
import pandas as pd

from selreport.arrays import Floats, Ints, Mask, true_counts
from selreport.core.outcome import Outcome
from selreport.formula import Design

# What had to be done about a training set: it lacked a level or cell, or it was separated.
Remark = Literal["undetermined", "separated"]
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


@dataclass(frozen=True)
class Refits:
    """A run of consecutive refits. A step that cannot be refitted predicts NaN, and `failure` says why."""

    owners: Ints  # the resample behind each prediction, counted from the start of the call; ascending
    rows: Ints  # the row predicted; ascending within a resample
    predicted: Floats  # steps x predictions: means on the study's scale
    k: Floats  # steps x resamples
    loglik: Floats | None = None  # steps x resamples, on the training rows; when asked for
    coefficients: Floats | None = None  # resamples x design columns, of the step asked for
    remarks: dict[Remark, int] = field(default_factory=dict)  # how many resamples each applies to
    failure: str | None = None


@dataclass(frozen=True)
class Step:
    """One row of the evidence matrix, fitted to all rows."""

    label: str  # empty for a plain formula; on a path, what stands in NAME[label]
    formula: str
    variables: tuple[str, ...]  # the source columns that it needs
    terms: int
    k: float  # effective for a penalty; counts sigma, dispersion or theta
    loglik: float | None  # None where criteria are withheld
    deviance: float
    fitted: Floats  # means on the study's scale
    penalty: float | None = None
    notes: tuple[str, ...] = ()
    failure: str | None = None  # why this step of a path has no fit; its numbers are then NaN


@dataclass(frozen=True)
class Fit:
    """One step's model, for inference, diagnostics and prediction."""

    design: Design
    outcome: Outcome
    coefficients: Floats  # by design column: NaN where aliased, 0 where a penalty removed it
    eta: Floats  # the offset included
    theta: float = np.inf
    origin: Literal["formula", "search", "penalty"] = "formula"
    separated: int = 0  # rows whose outcome is predicted perfectly; if any, the estimate is Firth's

    @property
    def offset(self) -> Floats:
        return self.design.offset_or_zeros


class Learner(Protocol):
    """One entry of `models`. Making it fits all rows, or raises FitError. It is pickled for workers."""

    design: Design
    outcome: Outcome
    steps: tuple[Step, ...]  # the simplest first
    work: float  # roughly the seconds that one refit takes, from sizes alone so that results never vary

    def refit(
        self,
        resamples: Resamples | LeaveOneOut,
        *,
        likelihood: bool = False,
        coefficients_of: int | None = None,
    ) -> Iterator[Refits]:
        """Learn everything afresh from each resample's training rows, and predict its test rows."""

    def fit(self, step: int) -> Fit: ...


@runtime_checkable
class PathLearner(Learner, Protocol):
    """A search or a penalty."""

    kind: Literal["exhaustive", "forward", "backward", "lasso", "ridge", "elastic-net"]
    available: int  # terms or columns to choose from
    models_tried: float | None
    criteria_withheld: str | None

    def coefficient_path(self) -> Floats:
        """Steps x the design's columns; 0 where a step leaves a column out."""
