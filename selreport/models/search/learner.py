"""A search as a path of candidates: one subset per size, chosen afresh in every resample."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from selreport.arrays import Floats, Mask
from selreport.core import Learner, LeaveOneOut, Outcome, Resamples, Step, fit_size
from selreport.errors import FitError
from selreport.formula import Design, Designs
from selreport.models.formulas import rows_key
from selreport.models.glm.fitted import GLMFit
from selreport.models.glm.learner import Regression
from selreport.models.paths import GLMPath, PathFit
from selreport.models.search.plan import effort, make_plan, models_tried
from selreport.models.search.pool import make_pool
from selreport.models.search.refitting import RefittingSearch
from selreport.models.search.routes import Found, search_each
from selreport.models.search.squares import ScaledDesign
from selreport.models.search.winners import fit_winners
from selreport.study.candidates import Model, Search

_REMEMBERED = 10**7  # training sets x sizes x terms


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
        self._searched: dict[bytes, NDArray[np.uint8]] = {}
        ((found,),) = self._search(Resamples.to_fit(np.ones((1, design.n_rows), dtype=bool)), self.plan.most)
        if isinstance(found, FitError):
            raise found
        self._subsets = found.subsets
        self.models_tried = models_tried(pool, self.plan, self._subsets)
        steps, self._fits = [], []
        for subset in self._subsets[self._first : self.plan.most + 1]:
            step, fit = self._step(subset)
            steps.append(step)
            self._fits.append(fit)
            if fit and fit.separated == outcome.copies.total:  # no further term has anything left to explain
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
        own = self._subsets[self._first + step]
        # Where the search fails, the rule won by its folds, and there are no other terms to name.
        keys = [(own if one is None else one).tobytes() for one in self._chosen(step, trains)]
        others = set(keys) - {own.tobytes()}
        steps = {key: self._step(np.frombuffer(key, dtype=bool))[0] for key in others}
        return [steps.get(key) for key in keys]

    def columns_kept(self, step: int, trains: Mask) -> Mask:
        """Training sets x the design's columns: those of the terms that each chooses for this step."""
        none = np.zeros(len(self.design.columns), dtype=bool)
        return np.array(
            [none if one is None else self.pool.covered(one) for one in self._chosen(step, trains)]
        )

    def _chosen(self, step: int, trains: Mask) -> list[Mask | None]:
        """Each training set's subset at this step; None where its search fails."""
        if (size := self._first + step) in (0, len(self.pool)):
            return [self._subsets[size]] * len(trains)
        paths = [self._searched.get(rows_key(train)) for train in trains]
        chosen = [
            None if path is None else np.unpackbits(path[size], count=len(self.pool)) > 0 for path in paths
        ]
        if new := [place for place, path in enumerate(paths) if path is None]:
            runs = self._search(Resamples.to_fit(trains[new]), size)
            for place, found in zip(new, chain.from_iterable(runs), strict=True):
                chosen[place] = None if isinstance(found, FitError) else found.subsets[size]
        return chosen

    def coefficient_path(self) -> Floats:
        """Steps x the full design's columns; 0 where a term is absent, or the step has no fit."""
        path = np.zeros((len(self.steps), len(self.design.columns)))
        for row, subset, fit in zip(path, self._subsets[self._first :], self._fits, strict=False):
            if fit is not None:
                row[self.pool.covered(subset)] = np.nan_to_num(fit.coefficients)
        return path

    def path_fits(self, resamples: Resamples | LeaveOneOut, likelihood: bool) -> Iterator[list[PathFit]]:
        @lru_cache(maxsize=max(1, min(256, 10**7 // self.design.n_rows)))
        def regression(subset: bytes) -> Regression:
            return Regression(self._design(np.frombuffer(subset, dtype=bool)), self.outcome)

        def fitted(found: Found | FitError) -> PathFit:
            if isinstance(found, FitError):
                return self.failed(found)
            # A rerun of the rule asks again, by `other_terms`, about the rows that it has just searched.
            if len(self._searched) * found.subsets.size > _REMEMBERED:
                self._searched.clear()
            self._searched[rows_key(found.training.rows)] = np.packbits(found.subsets, axis=1)
            return fit_winners(found, slice(self._first, self.plan.most + 1), self.pool, regression)

        return ([fitted(found) for found in run] for run in self._search(resamples, self.plan.most))

    def _search(self, resamples: Resamples | LeaveOneOut, most: int) -> Iterator[list[Found | FitError]]:
        scaled, plan = ScaledDesign(self.design, self.outcome), replace(self.plan, most=most)
        return search_each(self.pool, plan, scaled, resamples, self._subsets[: most + 1])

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
