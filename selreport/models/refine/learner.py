"""A formula and its refinements as a path of candidates, searched afresh in every resample."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from itertools import islice

import numpy as np

from selreport.arrays import Floats, Mask, stream
from selreport.core import Learner, LeaveOneOut, Outcome, Refits, Resamples, fit_size
from selreport.errors import FitError, StudyError
from selreport.formula import Design, Designs, Formula
from selreport.formula.evaluation import Expression
from selreport.models.formulas import FormulaPath, plain_learner, rows_key
from selreport.models.refine.changes import SPLINE_DFS, TermChange, columns_in, logs_of, predictors_of
from selreport.models.refine.search import MOST_PAIRS, ChangeSearch
from selreport.study.candidates import Refine

MOST_SEARCHED_ROWS = 20_000  # more are fitted, but have no say in which changes are made
MOST_WORK = 2e9  # searched rows x columns²
EFFORT = 500  # of one step, in `fit_size`


class Refinement(FormulaPath):
    """The learner for a `Refine`. Step j has j changes, or as many as a resample finds."""

    kind, selects, models_tried = "refine", False, 1.0

    def __init__(
        self,
        designs: Designs,
        design: Design,
        outcome: Outcome,
        offered: Sequence[Expression] = (),
    ) -> None:
        """It has no changes until it is made to `grow`. `offered` holds outside factors that may join it."""
        super().__init__(designs, design, outcome)
        self.offered = offered
        rows, columns = min(outcome.copies.total, MOST_SEARCHED_ROWS), len(design.columns)
        copies = outcome.y[0].size  # of each column, at most: one for each class
        if rows * (columns + len(offered)) ** 2 * copies > MOST_WORK:
            chooser = "a Search" if outcome.family.joint or design.random else "a Search or a Lasso"
            raise StudyError(
                f"{columns:,} coefficients on {design.n_rows:,} rows are too many to refine in every fold. "
                f"Start from fewer terms, such as those that {chooser} keeps."
            )
        self._regressions = [plain_learner(design, outcome)]
        predictors = predictors_of(columns_in(designs, design.formula), design.formula, offered)
        # Whether a log exists is settled on all rows, or a held-out row could have no prediction.
        self._logs = logs_of(predictors)
        self.changes: list[TermChange] = []
        self.available = len(predictors)
        self._end_at(0)

    def grow(self, most: int) -> Iterator[TermChange]:
        """Searches all the rows, and adds each change to the path as it is asked for."""
        count = self.available
        on_offer = count * (2 + len(SPLINE_DFS)) + min(MOST_PAIRS, count * (count - 1) // 2)
        for change, found in self._search(np.ones(self.design.n_rows, dtype=bool), most):
            try:
                if not self._sees_all:
                    found = plain_learner(self.designs.build(found.design.formula), self.outcome)
            except FitError:
                return
            self._regressions.append(found)
            self.changes.append(change)
            self.models_tried = 1.0 + on_offer * len(self.changes)
            self._end_at(len(self.changes))
            yield change

    def _end_at(self, changes: int) -> None:
        self.changes, self._regressions = self.changes[:changes], self._regressions[: changes + 1]
        self.steps = tuple(replace(one.steps[0], label=str(j)) for j, one in enumerate(self._regressions))
        self.brought_in = tuple(change.text for change in self.changes)
        last = self._regressions[-1]
        self.size = last.size * (1 + changes) + fit_size(last.design, self.outcome, EFFORT) * changes

    def shortened(self, changes: int) -> "Refinement":
        shorter = copy(self)
        shorter._end_at(changes)
        return shorter

    def coefficient_path(self) -> Floats:
        """None to trace: a column changes its meaning as curves and interactions join it."""
        return np.zeros((len(self.steps), len(self.design.columns)))

    @property
    def _sees_all(self) -> bool:
        """Whether a search of all the rows has them as the study does."""
        return self.outcome.counts is None and self.design.n_rows <= MOST_SEARCHED_ROWS

    def _search(
        self, train: Mask, most: int, start: Formula | None = None
    ) -> Iterator[tuple[TermChange, Learner]]:
        designs, outcome, rows = self.designs, self.outcome, np.flatnonzero(train)
        if not (self._sees_all and train.all()):
            rows = rows[outcome.copies.take(rows).drawn(MOST_SEARCHED_ROWS, stream(0, "refine"))]
            designs, outcome = designs.take(rows, singly=True), outcome.singly(rows)
        search = ChangeSearch(designs, start or self.design.formula, outcome, self._logs, self.offered)
        return islice(search.path(), most)

    def _search_each(self, trains: Mask, last: int) -> list[list[Formula]]:
        paths = []
        for train in trains:
            # The repair search asks for longer and longer paths. One that has ended repeats its last formula.
            path = self._searched.get(rows_key(train), [self.design.formula])
            if path[-1] not in path[-2:-1]:
                found = self._search(train, last + 1 - len(path), path[-1])
                path = path + [one.design.formula for _, one in found]
            paths.append(path + path[-1:] * (last + 1 - len(path)))
        return paths

    def refit(
        self,
        resamples: Resamples | LeaveOneOut,
        *,
        likelihood: bool = False,
        coefficients_of: int | None = None,
    ) -> Iterator[Refits]:
        """Gives no coefficients, since each resample has columns of its own; see `fixed_form`."""
        refit = super().refit if self.changes else self._regressions[0].refit
        return refit(resamples, likelihood=likelihood)


def make_learner(spec: Refine, designs: Designs, design: Design, outcome: Outcome) -> Refinement:
    learner = Refinement(designs, design, outcome)
    list(learner.grow(spec.max_changes))
    return learner
