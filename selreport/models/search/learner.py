"""A search as a path of candidates: one subset per size, chosen afresh in every resample."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from selreport.arrays import Floats, Mask
from selreport.core import Learner, LeaveOneOut, Outcome, PathLearner, Refits, Resamples, Step, fit_size
from selreport.errors import FitError
from selreport.formula import Design, Designs
from selreport.models.glm.fitted import GLMFit
from selreport.models.glm.learner import Regression
from selreport.models.paths import PathFit, as_refits, failed, withhold_criteria
from selreport.models.search import exhaustive, likelihood, stepwise
from selreport.models.search.likelihood import Likelihood
from selreport.models.search.plan import effort, make_plan, models_tried
from selreport.models.search.pool import make_pool
from selreport.models.search.squares import ScaledDesign, SumsOfSquares, TrainingRows
from selreport.models.search.winners import fit_winners
from selreport.study.candidates import Model, Search


class SubsetSearch(PathLearner):
    """The learner for a `Search`."""

    def __init__(self, spec: Search, designs: Designs, design: Design, outcome: Outcome) -> None:
        self.designs, self.design, self.outcome = designs, design, outcome
        self.offset = design.offset_or_zeros
        self.pool = pool = make_pool(designs, design, spec.force)
        self.plan = make_plan(pool, spec, outcome.family, design.n_rows)
        self.kind, self.available = spec.method, len(pool)
        self.size = fit_size(design, outcome, effort(pool, self.plan, outcome.family))
        self.criteria_withheld = withhold_criteria(int(pool.widths.sum()), design.n_rows)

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

    def coefficient_path(self) -> Floats:
        """Steps x the full design's columns; 0 where a term is absent, or the step has no fit."""
        path = np.zeros((len(self.steps), len(self.design.columns)))
        for row, subset, fit in zip(path, self._subsets[self._first :], self._fits, strict=False):
            if fit is not None:
                row[self.pool.covered(subset)] = np.nan_to_num(fit.coefficients)
        return path

    def refit(
        self,
        resamples: Resamples | LeaveOneOut,
        *,
        likelihood: bool = False,
        coefficients_of: int | None = None,
    ) -> Iterator[Refits]:
        scaled, rows = ScaledDesign(self.design, self.outcome), self.design.n_rows

        @lru_cache(maxsize=max(1, min(256, 10**7 // rows)))
        def own(subset: bytes) -> Regression:
            return Regression(self._design(np.frombuffer(subset, dtype=bool)), self.outcome)

        size = min(max(2_000_000 // scaled.values.size, 1), 64)
        for first in range(0, len(resamples), size):
            run = resamples[first : first + size]
            path_fits = self._path_fits(scaled, run.train, lambda subset: own(subset.tobytes()))
            coefficients = None
            if coefficients_of is not None:
                coefficients = np.array(
                    [scaled.to_original(t.coefficients[coefficients_of]) for t in path_fits]
                )
            yield as_refits(path_fits, run, first, self.outcome, self.offset, likelihood, coefficients)

    def _path_fits(
        self, scaled: ScaledDesign, trains: Mask, own: Callable[[Mask], Regression]
    ) -> list[PathFit]:
        path_fits, ready = {}, {}
        for number, train in enumerate(trains):
            try:
                training = scaled.training(train)
                ready[number] = self._scorer(training), training
            except FitError as error:
                path_fits[number] = failed(len(self.steps), len(train), str(error))
        try:
            found = self._search([scorer for scorer, _ in ready.values()])
        except FitError as error:
            return [failed(len(self.steps), len(train), str(error)) for train in trains]
        for (number, (scorer, training)), subsets in zip(ready.items(), found, strict=True):
            path_fits[number] = fit_winners(scorer, subsets[self._first : self.plan.most + 1], training, own)
        return [path_fits[number] for number in range(len(trains))]

    def _scorer(self, training: TrainingRows) -> SumsOfSquares | Likelihood:
        train = training.rows
        if self.plan.starts_full and train.sum() <= len(self.design.columns):
            raise FitError("the search starts from all the terms, and has too few training rows for them")
        if not self.outcome.family.least_squares:
            return Likelihood(self.pool, training, self.offset)
        target = (self.outcome.y - self.offset)[train]
        return training.squares(self.pool, target, np.ones(len(target)))

    def _search(self, scorers: Sequence[SumsOfSquares | Likelihood]) -> list[Mask]:
        """Each one's chosen subsets, by size from none."""
        route, most = self.plan.route, self.plan.most
        if route == "enumeration":
            return [exhaustive.by_enumeration(scorer, most) for scorer in scorers]
        if linear := [scorer for scorer in scorers if isinstance(scorer, SumsOfSquares)]:
            if route == "bounds":
                return list(exhaustive.by_squares(linear, most, self._subsets))
            if route == "forward":
                return [stepwise.forward(squares, most) for squares in linear]
            return [stepwise.backward(squares) for squares in linear]
        others = [scorer for scorer in scorers if isinstance(scorer, Likelihood)]
        if route == "bounds":
            return [exhaustive.by_likelihood(scorer, most, self._subsets) for scorer in others]
        if route == "forward":
            return [likelihood.forward(scorer, most) for scorer in others]
        return [likelihood.backward(scorer) for scorer in others]

    def _design(self, subset: Mask) -> Design:
        return self.designs.build(self.pool.formula(self.design, subset))

    def _step(self, subset: Mask) -> tuple[Step, GLMFit | None]:
        design = self._design(subset)
        formula, terms = design.formula, len(design.terms)
        try:
            regression = Regression(design, self.outcome)
        except FitError as error:
            fitted = np.full(design.n_rows, np.nan)
            step = Step(str(terms), formula.text, formula.variables, terms, np.nan, np.nan, np.nan, fitted)
            step, fit = replace(step, failure=str(error)), None
        else:
            step, fit = (replace(regression.steps[0], label=str(terms)), regression.fit())
        return replace(step, loglik=None) if self.criteria_withheld else step, fit


make_learner = SubsetSearch
