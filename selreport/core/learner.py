"""The one primitive: refit a candidate on these sets of rows.

Folds, subsamples, learning curves, row deletions and the sealed test all call `Learner.refit`.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from selreport.arrays import Floats, Ints, Mask
from selreport.core.model import FittedModel, Step
from selreport.core.outcome import Outcome
from selreport.core.resamples import LeaveOneOut, Resamples
from selreport.formula import Design
from selreport.record.selection import PathKind
from selreport.study import Candidate

# What had to be done about a training set: it lacked a level or cell, it was separated, or
# its likelihood had no finite maximum.
Remark = Literal["undetermined", "separated", "unbounded"]


@dataclass(frozen=True)
class Refits:
    """A run of consecutive refits. A step that cannot be refitted predicts NaN, and `failure` says why."""

    owners: Ints  # the resample behind each prediction, counted from the start of the call; ascending
    rows: Ints  # the row predicted; ascending within a resample
    predicted: Floats  # steps x predictions x the response's prediction_shape, on the study's scale
    k: Floats  # steps x resamples; it may be the full fit's, unless the likelihood was asked for
    loglik: Floats | None = None  # steps x resamples, on the training rows; when asked for
    coefficients: Floats | None = None  # resamples x design columns, of the step asked for
    remarks: dict[Remark, int] = field(default_factory=dict)  # how many resamples each applies to
    failure: str | None = None


class Learner(ABC):
    """One candidate. Making it fits all rows, or raises FitError. It is pickled for workers."""

    design: Design
    outcome: Outcome
    steps: tuple[Step, ...]  # its rows in the evidence matrix, the simplest first
    size: float  # of one refit; see `fit_size`

    steps_are_rivals = True  # False where they are one model by degrees, as penalties are
    pace = 1.0  # the share that a refit takes of the time that its size suggests; it only cuts the tasks
    searches = False  # for its terms, so that a step may have others in a resample
    leaves_out_in_one_step = False  # so that leave-one-out costs little more than one fit
    models_tried: float | None = None  # if more than its steps
    criteria_withheld: str | None = None  # why it gives no likelihood

    @abstractmethod
    def fit(self, step: int) -> FittedModel: ...

    @abstractmethod
    def pinned(self, step: int) -> Candidate:
        """A candidate whose only step is this one."""

    def fixed_form(self, step: int) -> tuple["Learner", int]:
        """The learner and step that refit this very model, without choosing its terms again."""
        return self, step

    def other_terms(self, step: int, trains: Mask) -> list[Step | None]:
        """The model that each training set chooses for this step, fitted to all rows; None if the same."""
        return [None] * len(trains)

    def predict_from(self, train: Mask) -> Floats:
        """Steps x rows: every row's prediction, learned from these rows alone. Give this, or `refit`."""
        raise NotImplementedError

    def refit(
        self,
        resamples: Resamples | LeaveOneOut,
        *,
        likelihood: bool = False,
        coefficients_of: int | None = None,
    ) -> Iterator[Refits]:
        """Learn everything afresh from each resample's training rows, and predict its test rows."""
        k = np.array([[step.k] for step in self.steps])
        for number in range(len(resamples)):
            one = resamples[number : number + 1]
            owners, rows = one.tested
            yield Refits(owners + number, rows, self.predict_from(one.train[0])[:, rows], k)


class PathLearner(Learner):
    """A search or a penalty."""

    kind: PathKind
    available: int  # terms or columns to choose from
    selects = True  # it leaves variables out
    brought_in: tuple[str, ...] = ()  # the term that each step adds to the formula given, if steps do

    @abstractmethod
    def coefficient_path(self) -> Floats:
        """Steps x the design's columns; 0 where a step leaves a column out."""

    def columns_kept(self, step: int, trains: Mask) -> Mask:
        """Training sets x the design's columns: those that each keeps at this step."""
        runs = self.refit(Resamples.to_fit(trains), coefficients_of=step)
        return np.vstack([np.nan_to_num(np.asarray(run.coefficients)) != 0 for run in runs])


def fit_size(design: Design, outcome: Outcome, effort: float = 1, columns: int | None = None) -> float:
    """The size of one refit, by which shortcuts are chosen. It is part of the method: see docs/methods.md."""
    rows, columns = design.n_rows, columns or len(design.columns)
    effort *= 1 if outcome.family.least_squares else 3
    if len(design.relearned):
        effort += 10
    if design.has_fills:
        effort += 50
    return max(1, rows / 250) * max(1, columns * min(columns, rows) / 30**2) * effort
