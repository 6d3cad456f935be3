"""A formula and its refinements as a path of candidates, searched afresh in every resample."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import lru_cache
from hashlib import sha256
from itertools import islice

import numpy as np

from selreport.arrays import Floats, Mask, stream
from selreport.core import (
    Learner,
    LeaveOneOut,
    Outcome,
    PathLearner,
    Refits,
    Remark,
    Resamples,
    Step,
    fit_size,
)
from selreport.errors import FitError, StudyError
from selreport.formula import Design, Designs, Formula
from selreport.formula.evaluation import Expression
from selreport.models.glm.fitted import GLMFit
from selreport.models.glm.learner import Regression
from selreport.models.refine.changes import SPLINE_DFS, TermChange, columns_in, logs_of, predictors_of
from selreport.models.refine.search import MOST_PAIRS, ChangeSearch
from selreport.study.candidates import Model, Refine

MOST_SEARCHED_ROWS = 20_000  # more are fitted, but have no say in which changes are made
MOST_WORK = 2e9  # searched rows x columns²
EFFORT = 500  # of one step, in `fit_size`


class Refinement(PathLearner):
    """The learner for a `Refine`. Step j has j changes, or as many as a resample finds."""

    kind, searches, selects = "refine", True, False

    def __init__(
        self,
        spec: Refine,
        designs: Designs,
        design: Design,
        outcome: Outcome,
        offered: Sequence[Expression] = (),
    ) -> None:
        """`offered` holds factors from outside the formula that may join it."""
        self.designs, self.design, self.outcome, self.offered = designs, design, outcome, offered
        rows, columns = min(design.n_rows, MOST_SEARCHED_ROWS), len(design.columns)
        if rows * (columns + len(offered)) ** 2 > MOST_WORK:
            raise StudyError(
                f"{columns:,} coefficients on {design.n_rows:,} rows are too many to refine in every fold. "
                "Start from fewer terms, such as those that a Search or a Lasso keeps."
            )
        self._regressions = [Regression(design, outcome)]
        predictors = predictors_of(columns_in(designs, design.formula), design.formula, offered)
        # Whether a log exists is settled on all rows, or a held-out row could have no prediction.
        self._logs = logs_of(predictors)
        self._searched: dict[bytes, list[Formula]] = {}
        self.changes: list[TermChange] = []
        for change, formula in self._search(np.ones(design.n_rows, dtype=bool), spec.max_changes):
            try:
                self._regressions.append(Regression(designs.build(formula), outcome))
            except FitError:
                break
            self.changes.append(change)
        self.available = count = len(predictors)
        on_offer = count * (2 + len(SPLINE_DFS)) + min(MOST_PAIRS, count * (count - 1) // 2)
        self.models_tried = 1.0 + on_offer * len(self.changes)
        self._end_at(len(self.changes))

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

    def fit(self, step: int) -> GLMFit:
        return replace(self._regressions[step].fit(), step=self.steps[step], terms_chosen=step > 0)

    def pinned(self, step: int) -> Model:
        return Model(formula=self.steps[step].formula)

    def fixed_form(self, step: int) -> tuple[Learner, int]:
        return self._regressions[step], 0

    def coefficient_path(self) -> Floats:
        """None to trace: a column changes its meaning as curves and interactions join it."""
        return np.zeros((len(self.steps), len(self.design.columns)))

    def other_terms(self, step: int, trains: Mask) -> list[Step | None]:
        known: dict[frozenset[object], Step | None] = {_terms(self._regressions[step].design.formula): None}
        found = []
        for formula in (self._formulas(train, step)[step] for train in trains):
            if _terms(formula) not in known:
                with suppress(FitError):
                    known[_terms(formula)] = Regression(self.designs.build(formula), self.outcome).steps[0]
            found.append(known.get(_terms(formula)))
        return found

    def _search(self, train: Mask, most: int) -> list[tuple[TermChange, Formula]]:
        if not most:
            return []
        rows = np.flatnonzero(train)
        if len(rows) > MOST_SEARCHED_ROWS:
            rows = np.sort(stream(0, "refine").choice(rows, MOST_SEARCHED_ROWS, replace=False))
        search = ChangeSearch(
            self.designs.take(rows), self.design.formula, self.outcome.take(rows), self._logs, self.offered
        )
        return list(islice(search.path(), most))

    def _formulas(self, train: Mask, most: int) -> list[Formula]:
        """One for each step up to `most`, as these rows alone would have them."""
        # A rerun of the rule asks again, by `other_terms`, about the rows that it has just searched.
        key = sha256(np.packbits(train).tobytes()).digest()
        if len(formulas := self._searched.get(key, [])) <= most:
            formulas = [self.design.formula, *(formula for _, formula in self._search(train, most))]
            self._searched[key] = formulas = formulas + formulas[-1:] * (most + 1 - len(formulas))
        return formulas[: most + 1]

    def refit(
        self,
        resamples: Resamples | LeaveOneOut,
        *,
        likelihood: bool = False,
        coefficients_of: int | None = None,
    ) -> Iterator[Refits]:
        """Gives no coefficients, since each resample has columns of its own; see `fixed_form`."""
        if not self.changes:
            yield from self._regressions[0].refit(resamples, likelihood=likelihood)
            return

        @lru_cache(maxsize=max(1, min(256, 10**6 // self.design.n_rows)))
        def regression(formula: Formula) -> Regression:
            return Regression(self.designs.build(formula), self.outcome)

        size = min(64, max(1, 2_000_000 // self.design.n_rows))
        for first in range(0, len(resamples), size):
            some = resamples[first : first + size]
            paths = [self._formulas(train, len(self.changes)) for train in some.train]
            owners, rows = some.tested
            predicted = np.full((len(self.steps), len(rows)), np.nan)
            k, loglik = np.full((2, len(self.steps), len(some)), np.nan)
            remarks, failure = Counter[Remark](), None
            # The resamples that reach the same formula at a step are refitted together.
            for step, formulas in enumerate(zip(*paths, strict=True)):
                counted = Counter[Remark]()
                for formula in dict.fromkeys(formulas):
                    which = np.flatnonzero([one == formula for one in formulas])
                    try:
                        runs = list(regression(formula).refit(some[which], likelihood=likelihood))
                    except FitError as error:
                        failure = str(error)
                        continue
                    predicted[step, np.isin(owners, which)] = np.hstack([run.predicted[0] for run in runs])
                    k[step, which] = np.hstack([run.k[0] for run in runs])
                    if likelihood:
                        loglik[step, which] = np.hstack([np.asarray(run.loglik)[0] for run in runs])
                    for run in runs:
                        counted.update(run.remarks)
                        failure = failure or run.failure
                remarks |= counted
            yield Refits(
                owners + first,
                rows,
                predicted,
                k,
                loglik if likelihood else None,
                None,
                dict(remarks),
                failure,
            )


def _terms(formula: Formula) -> frozenset[object]:
    """What is the same however its terms are ordered."""
    return frozenset([formula.intercept, *(frozenset(term.factors) for term in formula.terms)])


make_learner = Refinement
