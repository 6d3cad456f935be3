"""A search that refits every subset that it considers as a plain formula, and so suits any family."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice

import numpy as np

from selreport.arrays import Floats, Mask
from selreport.core import Outcome, Resamples
from selreport.errors import FitError
from selreport.formula import Design, Designs, Formula
from selreport.models.formulas import FormulaPath
from selreport.models.paths import criteria_withheld
from selreport.models.search.plan import models_tried, plan_refits
from selreport.models.search.pool import make_pool
from selreport.study.candidates import Search

EFFORT = 5  # of a subset that all resamples share, in plain refits


class RefittingSearch(FormulaPath):
    """The learner for a `Search` of a joint or mixed model. Only the first right side's fixed terms vary."""

    def __init__(self, spec: Search, designs: Designs, design: Design, outcome: Outcome) -> None:
        super().__init__(designs, design, outcome)
        self.pool = pool = make_pool(designs, design, spec.force)
        self.kind, self.available = spec.method, len(pool)
        self._first = 0 if len(pool.forced) else 1  # the forced terms alone are a step; no terms are not
        least = self._regression(pool.formula(design, np.zeros(len(pool), dtype=bool))).fit(0)
        self._copies = least.coefficients_per_column
        self.criteria_withheld = criteria_withheld(
            self._copies * int(pool.widths.sum()), outcome.copies.total
        )
        self.plan, subsets = plan_refits(pool, spec, outcome.family, design.n_rows, self._copies)
        if spec.method == "backward":  # it cannot start without this fit
            self._regression(design.formula)
        (found,) = self._subsets(np.ones((1, design.n_rows), dtype=bool), self.plan.most)
        self.models_tried, self._regressions = models_tried(pool, self.plan, found), []
        for subset in found[self._first : self.plan.most + 1]:
            try:
                self._regressions.append(self._regression(pool.formula(design, subset)))
            except FitError:
                if not self._regressions:
                    raise
                break
        self.steps = tuple(
            replace(
                one.steps[0],
                label=str(len(one.design.terms)),
                loglik=None if self.criteria_withheld else one.steps[0].loglik,
            )
            for one in self._regressions
        )
        # The longer a stepwise path, the fewer resamples share a subset, and the more its own fit counts.
        effort = EFFORT if spec.method == "exhaustive" else max(EFFORT, subsets)
        self.size = self._regressions[-1].size * subsets * effort

    def coefficient_path(self) -> Floats:
        """None to trace where a column has a coefficient in each of several linear predictors."""
        path = np.zeros((len(self.steps), len(self.design.columns)))
        for row, plain in zip(path, self._regressions, strict=True) if self._copies == 1 else ():
            places = self._places(plain)
            row[places] = np.nan_to_num(np.asarray(plain.fit(0).coefficients)[: len(places)])
        return path

    def _search_each(self, trains: Mask, last: int) -> list[list[Formula]]:
        most = self._first + last
        found = self._subsets(trains, most)[:, self._first : most + 1]
        distinct, places = np.unique(found.reshape(-1, len(self.pool)), axis=0, return_inverse=True)
        formulas = [self.pool.formula(self.design, subset) for subset in distinct]
        return [[formulas[place] for place in path] for path in places.reshape(len(trains), -1).tolist()]

    def _subsets(self, trains: Mask, most: int) -> Mask:
        """Training sets x sizes from none x terms."""
        pool, each = self.pool, np.eye(len(self.pool), dtype=bool)
        if self.plan.route == "backward":
            found = np.ones((len(trains), len(pool) + 1, len(pool)), dtype=bool)
            for size in range(len(pool), 0, -1):
                moves = [own ^ each[pool.removable(own)] for own in found[:, size]]
                found[:, size - 1] = self._best(trains, moves)
            return found
        found = np.zeros((len(trains), most + 1, len(pool)), dtype=bool)
        if self.plan.route == "forward":
            for size in range(most):
                moves = [own ^ each[pool.addable(own)] for own in found[:, size]]
                found[:, size + 1] = self._best(trains, moves)
            return found
        for size, subsets in enumerate(islice(pool.by_size(), most), start=1):
            found[:, size] = self._best(trains, [subsets] * len(trains))
        return found

    def _best(self, trains: Mask, offers: list[Mask]) -> Mask:
        """For each training set, the subset with the lowest AIC among those that it is offered."""
        askers: dict[bytes, list[tuple[int, int]]] = defaultdict(list)
        for number, subsets in enumerate(offers):
            for place, subset in enumerate(subsets if len(subsets) > 1 else ()):
                askers[subset.tobytes()].append((number, place))
        aic = np.full((len(trains), max(map(len, offers))), np.inf)
        for key, asked in askers.items():
            numbers, places = np.transpose(asked)
            with suppress(FitError):  # a subset without a fit cannot win
                aic[numbers, places] = np.hstack([*self._aic(np.frombuffer(key, bool), trains[numbers])])
        aic[np.isnan(aic)] = np.inf
        # Of equal subsets the first wins, on every machine.
        winners = (aic <= aic.min(axis=1, keepdims=True) + 1e-6).argmax(axis=1)
        return np.array([subsets[place] for subsets, place in zip(offers, winners, strict=True)])

    def _aic(self, subset: Mask, trains: Mask) -> Iterator[Floats]:
        """Every column is charged for, even one that these rows leave undetermined, as for a GLM."""
        plain = self._regression(self.pool.formula(self.design, subset))
        charge = self._copies * self.pool.charge(subset)
        if trains.all():
            yield np.full(len(trains), charge - 2 * np.asarray(plain.steps[0].loglik))
            return
        for run in plain.refit(Resamples.to_fit(trains), likelihood=True):
            yield charge - 2 * np.asarray(run.loglik)[0]
