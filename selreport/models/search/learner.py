"""A search as a path of candidates: one subset per size, chosen afresh in every resample."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from selreport.arrays import Floats, Mask
from selreport.core.learner import Fit, LeaveOneOut, Refits, Resamples, Step
from selreport.core.outcome import Outcome
from selreport.errors import FitError
from selreport.formula import Design, Designs
from selreport.models.glm.regression import Regression
from selreport.models.paths import Trail, as_refits, failed, withhold_criteria
from selreport.models.search import exhaustive, likelihood, stepwise
from selreport.models.search.likelihood import Likelihood
from selreport.models.search.menu import make_menu
from selreport.models.search.plan import make_plan, models_tried
from selreport.models.search.squares import Scaled, Squares, Training
from selreport.models.search.winners import fit_winners
from selreport.study.candidates import Search


class SubsetSearch:
    """The learner for a `Search`."""

    def __init__(self, designs: Designs, design: Design, outcome: Outcome, spec: Search) -> None:
        self.designs, self.design, self.outcome = designs, design, outcome
        self.offset = design.offset_or_zeros
        self.menu = menu = make_menu(designs, design, spec.force)
        self.plan = make_plan(menu, spec, outcome.family, design.n_rows)
        self.kind, self.available, self.work = spec.method, len(menu), self.plan.seconds
        self.criteria_withheld = withhold_criteria(int(menu.widths.sum()), design.n_rows)

        self._first = 0 if len(menu.forced) else 1  # the forced terms alone are a step; no terms are not
        self._subsets = np.zeros((0, len(menu)), dtype=bool)  # by size, from none
        everything = np.ones(design.n_rows, dtype=bool)
        (self._subsets,) = self._search([self._judge(Scaled(design, outcome).training(everything))])
        self.models_tried = models_tried(menu, self.plan, self._subsets)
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
        self.steps: tuple[Step, ...] = tuple(steps[: fitted[-1] + 2])
        self._subsets = self._subsets[: self._first + len(self.steps)]
        self.plan = replace(self.plan, most=len(self._subsets) - 1)

    def fit(self, step: int) -> Fit:
        if (fit := self._fits[step]) is None:
            raise FitError(self.steps[step].failure)
        return fit

    def coefficient_path(self) -> Floats:
        """Steps x the full design's columns; 0 where a term is absent, or the step has no fit."""
        path = np.zeros((len(self.steps), len(self.design.columns)))
        for row, subset, fit in zip(path, self._subsets[self._first :], self._fits, strict=False):
            if fit is not None:
                row[self.menu.covered(subset)] = np.nan_to_num(fit.coefficients)
        return path

    def refit(
        self,
        resamples: Resamples | LeaveOneOut,
        *,
        likelihood: bool = False,
        coefficients_of: int | None = None,
    ) -> Iterator[Refits]:
        scaled, rows = Scaled(self.design, self.outcome), self.design.n_rows

        @lru_cache(maxsize=max(1, min(256, 10**7 // rows)))
        def own(subset: bytes) -> Regression:
            return Regression(self._design(np.frombuffer(subset, dtype=bool)), self.outcome)

        size = min(max(2_000_000 // scaled.values.size, 1), 64)
        for first in range(0, len(resamples), size):
            run = resamples[first : first + size]
            trails = self._trails(scaled, run.train, lambda subset: own(subset.tobytes()))
            coefficients = None
            if coefficients_of is not None:
                coefficients = np.array([scaled.to_original(t.coefficients[coefficients_of]) for t in trails])
            yield as_refits(trails, run, first, self.outcome, self.offset, likelihood, coefficients)

    def _trails(self, scaled: Scaled, trains: Mask, own: Callable[[Mask], Regression]) -> list[Trail]:
        trails, ready = {}, {}
        for number, train in enumerate(trains):
            try:
                training = scaled.training(train)
                ready[number] = self._judge(training), training
            except FitError as error:
                trails[number] = failed(len(self.steps), len(train), str(error))
        try:
            found = self._search([judge for judge, _ in ready.values()])
        except FitError as error:
            return [failed(len(self.steps), len(train), str(error)) for train in trains]
        for (number, (judge, training)), subsets in zip(ready.items(), found, strict=True):
            trails[number] = fit_winners(judge, subsets[self._first : self.plan.most + 1], training, own)
        return [trails[number] for number in range(len(trains))]

    def _judge(self, training: Training) -> Squares | Likelihood:
        train = training.rows
        if self.plan.starts_full and train.sum() <= len(self.design.columns):
            raise FitError("the search starts from all the terms, and has too few training rows for them")
        if not self.outcome.family.linear:
            return Likelihood(self.menu, training, self.offset)
        target = (self.outcome.y - self.offset)[train]
        return training.squares(self.menu, target, np.ones(len(target)))

    def _search(self, judges: Sequence[Squares | Likelihood]) -> list[Mask]:
        """Each one's chosen subsets, by size from none."""
        route, most = self.plan.route, self.plan.most
        if route == "enumeration":
            return [exhaustive.by_enumeration(judge, most) for judge in judges]
        if linear := [judge for judge in judges if isinstance(judge, Squares)]:
            if route == "bounds":
                return list(exhaustive.by_squares(linear, most, self._subsets))
            if route == "forward":
                return [stepwise.forward(squares, most) for squares in linear]
            return [stepwise.backward(squares) for squares in linear]
        others = [judge for judge in judges if isinstance(judge, Likelihood)]
        if route == "bounds":
            return [exhaustive.by_likelihood(judge, most, self._subsets) for judge in others]
        if route == "forward":
            return [likelihood.forward(judge, most) for judge in others]
        return [likelihood.backward(judge) for judge in others]

    def _design(self, subset: Mask) -> Design:
        return self.designs.build(self.menu.formula(self.design, subset))

    def _step(self, subset: Mask) -> tuple[Step, Fit | None]:
        design = self._design(subset)
        formula, terms = design.formula, len(design.terms)
        try:
            regression = Regression(design, self.outcome)
        except FitError as error:
            fitted = np.full(design.n_rows, np.nan)
            step = Step(str(terms), formula.text, formula.variables, terms, np.nan, np.nan, np.nan, fitted)
            step, fit = replace(step, failure=str(error)), None
        else:
            step, fit = (
                replace(regression.steps[0], label=str(terms)),
                replace(regression.fit(), origin="search"),
            )
        return replace(step, loglik=None) if self.criteria_withheld else step, fit
