"""A search as a path of candidates: one subset per size, chosen afresh in every resample."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache
from typing import cast

import numpy as np

from selreport.arrays import Floats, Mask
from selreport.core import Learner, LeaveOneOut, Outcome, Resamples, Step, fit_size
from selreport.errors import FitError
from selreport.formula import Design, Designs
from selreport.models.glm.fitted import GLMFit
from selreport.models.glm.learner import Regression
from selreport.models.paths import GLMPath, PathFit
from selreport.models.search import exhaustive, stepwise
from selreport.models.search.likelihood import Likelihood, Scorer
from selreport.models.search.plan import effort, make_plan, models_tried
from selreport.models.search.pool import make_pool
from selreport.models.search.refitting import RefittingSearch
from selreport.models.search.squares import ScaledDesign, TrainingRows
from selreport.models.search.winners import fit_winners
from selreport.study.candidates import Model, Search


class SubsetSearch(GLMPath):
    """The learner for a `Search`."""

    searches = True

    def __init__(self, spec: Search, designs: Designs, design: Design, outcome: Outcome) -> None:
        self.designs = designs
        self.pool = pool = make_pool(designs, design, spec.force)
        super().__init__(design, outcome, int(pool.widths.sum()))
        self.plan = make_plan(pool, spec, outcome.family, design.n_rows)
        self.kind, self.available = spec.method, len(pool)
        self.size = fit_size(design, outcome, effort(pool, self.plan, outcome.family))

        self._first = 0 if len(pool.forced) else 1  # the forced terms alone are a step; no terms are not
        self._subsets = np.zeros((0, len(pool)), dtype=bool)  # by size, from none
        everything = np.ones(design.n_rows, dtype=bool)
        (self._subsets,) = self._search([self._scorer(ScaledDesign(design, outcome).training(everything))])
        self.models_tried = models_tried(pool, self.plan, self._subsets)
        steps, self._fits = [], []
        for subset in self._subsets[self._first : self.plan.most + 1]:
            step, fit = self._step(subset)
            steps.append(step)
            self._fits.append(fit)
            if fit and fit.separated == design.n_rows:  # no further term has anything left to explain
                break
        if not (fitted := [place for place, step in enumerate(steps) if step.failure is None]):
            raise FitError(steps[0].failure)
        # Of the failures at the end, the first says why the path stops; the others would only cost time.
        self.steps = tuple(steps[: fitted[-1] + 2])
        self._subsets = self._subsets[: self._first + len(self.steps)]
        self.plan = replace(self.plan, most=len(self._subsets) - 1)

    def fit(self, step: int) -> GLMFit:
        if (fit := self._fits[step]) is None:
            raise FitError(self.steps[step].failure)
        return replace(fit, step=self.steps[step], terms_chosen=True)

    def pinned(self, step: int) -> Model:
        return Model(formula=self.steps[step].formula)

    def fixed_form(self, step: int) -> tuple[Learner, int]:
        return Regression(self.fit(step).design, self.outcome), 0

    def other_terms(self, step: int, trains: Mask) -> list[Step | None]:
        if (size := self._first + step) in (0, len(self.pool)):
            return super().other_terms(step, trains)
        scaled = ScaledDesign(self.design, self.outcome)
        steps: dict[bytes, Step | None] = {self._subsets[size].tobytes(): None}
        found = []
        for train in trains:
            try:
                subset = self._search([self._scorer(scaled.training(train))], size)[0][size]
            except FitError:  # the rule won by its folds, and there are no other terms to name
                subset = self._subsets[size]
            if subset.tobytes() not in steps:
                steps[subset.tobytes()] = self._step(subset)[0]
            found.append(steps[subset.tobytes()])
        return found

    def coefficient_path(self) -> Floats:
        """Steps x the full design's columns; 0 where a term is absent, or the step has no fit."""
        path = np.zeros((len(self.steps), len(self.design.columns)))
        for row, subset, fit in zip(path, self._subsets[self._first :], self._fits, strict=False):
            if fit is not None:
                row[self.pool.covered(subset)] = np.nan_to_num(fit.coefficients)
        return path

    def path_fits(self, resamples: Resamples | LeaveOneOut, likelihood: bool) -> Iterator[list[PathFit]]:
        scaled = ScaledDesign(self.design, self.outcome)

        @lru_cache(maxsize=max(1, min(256, 10**7 // self.design.n_rows)))
        def regression(subset: bytes) -> Regression:
            return Regression(self._design(np.frombuffer(subset, dtype=bool)), self.outcome)

        size = min(max(2_000_000 // scaled.values.size, 1), 64)
        for first in range(0, len(resamples), size):
            yield self._search_together(scaled, resamples[first : first + size].train, regression)

    def _search_together(
        self, scaled: ScaledDesign, trains: Mask, regression: Callable[[bytes], Regression]
    ) -> list[PathFit]:
        fits, ready = {}, {}
        for number, train in enumerate(trains):
            try:
                training = scaled.training(train)
                ready[number] = self._scorer(training), training
            except FitError as error:
                fits[number] = self.failed(error)
        try:
            found = self._search([scorer for scorer, _ in ready.values()])
        except FitError as error:
            return [self.failed(error)] * len(trains)
        for (number, (scorer, training)), subsets in zip(ready.items(), found, strict=True):
            fits[number] = fit_winners(
                scorer, subsets[self._first : self.plan.most + 1], training, regression
            )
        return [fits[number] for number in range(len(trains))]

    def _scorer(self, training: TrainingRows) -> Scorer:
        train = training.rows
        if self.plan.route in ("backward", "bounds") and train.sum() <= len(self.design.columns):
            raise FitError("the search starts from all the terms, and has too few training rows for them")
        if not self.outcome.family.least_squares:
            return Likelihood(self.pool, training, self.offset)
        target = (self.outcome.y - self.offset)[train]
        return training.squares(self.pool, target, np.ones(len(target)))

    def _search(self, scorers: list[Scorer], most: int | None = None) -> list[Mask]:
        """The subsets chosen on each training set, by size from none."""
        route, most = self.plan.route, most or self.plan.most
        hints = self._subsets[: most + 1]
        if route == "forward":
            return [stepwise.forward(scorer, most) for scorer in scorers]
        if route == "backward":
            return [stepwise.backward(scorer) for scorer in scorers]
        if route == "enumeration":
            return [exhaustive.by_enumeration(scorer, most) for scorer in scorers]
        if linear := [scorer for scorer in scorers if not isinstance(scorer, Likelihood)]:
            return list(exhaustive.by_squares(linear, most, hints))
        return [exhaustive.by_likelihood(cast(Likelihood, scorer), most, hints) for scorer in scorers]

    def _design(self, subset: Mask) -> Design:
        return self.designs.build(self.pool.formula(self.design, subset))

    def _step(self, subset: Mask) -> tuple[Step, GLMFit | None]:
        design = self._design(subset)
        formula, terms, fit = design.formula, len(design.terms), None
        try:
            regression = Regression(design, self.outcome)
        except FitError as error:
            fitted = np.full(design.n_rows, np.nan)
            step = Step("", formula.text, formula.variables, terms, np.nan, np.nan, np.nan, fitted)
            step = replace(step, failure=str(error))
        else:
            step, fit = regression.steps[0], regression.fit()
        return replace(step, label=str(terms), loglik=None if self.criteria_withheld else step.loglik), fit


def make_learner(spec: Search, designs: Designs, design: Design, outcome: Outcome) -> Learner:
    return (RefittingSearch if outcome.family.joint or design.random else SubsetSearch)(
        spec, designs, design, outcome
    )
