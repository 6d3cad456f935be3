"""A path whose steps are plain formulas, of any family, which every resample chooses for itself."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from hashlib import sha256
from typing import Any

import numpy as np

from selreport.arrays import Ints, Mask
from selreport.core import (
    FittedModel,
    Learner,
    LeaveOneOut,
    Outcome,
    PathLearner,
    Refits,
    Remark,
    Resamples,
    Step,
)
from selreport.errors import FitError
from selreport.formula import Design, Designs, Formula
from selreport.models.glm.learner import Regression
from selreport.models.joint.learner import JointRegression
from selreport.models.mixed.learner import MixedRegression
from selreport.study import Model

_KEPT_ROWS = 10**6  # of all the fits that are kept for the next resample


def plain_learner(design: Design, outcome: Outcome) -> Learner:
    if design.random:
        return MixedRegression(design, outcome)
    return (JointRegression if outcome.family.joint else Regression)(design, outcome)


def rows_key(train: Mask) -> bytes:
    """By which a search remembers what a training set chose."""
    return sha256(np.packbits(train).tobytes()).digest()


class FormulaPath(PathLearner):
    """The resamples that reach the same formula are refitted together, from its fit to all rows."""

    searches = True
    _regressions: list[Learner]  # by step

    def __init__(self, designs: Designs, design: Design, outcome: Outcome) -> None:
        self.designs, self.design, self.outcome = designs, design, outcome
        self._searched: dict[bytes, list[Formula]] = {}
        self._kept: dict[Formula, Learner] = {}

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_kept": {}}

    @abstractmethod
    def _search_each(self, trains: Mask, last: int) -> list[list[Formula]]:
        """For each training set, its formula at every step up to the `last`."""

    def _regression(self, formula: Formula) -> Learner:
        learner = self._kept.pop(formula, None) or plain_learner(self.designs.build(formula), self.outcome)
        if len(self._kept) >= max(1, min(1_000, _KEPT_ROWS // self.design.n_rows)):
            del self._kept[next(iter(self._kept))]
        self._kept[formula] = learner
        return learner

    def fit(self, step: int) -> FittedModel:
        chosen = self.selects or step > 0
        return replace(self._regressions[step].fit(0), step=self.steps[step], terms_chosen=chosen)

    def pinned(self, step: int) -> Model:
        return Model(formula=self.steps[step].formula)

    def fixed_form(self, step: int) -> tuple[Learner, int]:
        return self._regressions[step], 0

    def other_terms(self, step: int, trains: Mask) -> list[Step | None]:
        known: dict[frozenset[object], Step | None] = {_terms(self._regressions[step].design.formula): None}
        found = []
        for formula in (path[step] for path in self._paths(trains, step)):
            if _terms(formula) not in known:
                with suppress(FitError):
                    known[_terms(formula)] = self._regression(formula).steps[0]
            found.append(known.get(_terms(formula)))
        return found

    def _paths(self, trains: Mask, last: int) -> list[list[Formula]]:
        # A rerun of the rule asks again, by `other_terms`, about the rows that it has just searched.
        keys = [rows_key(train) for train in trains]
        if new := [place for place, key in enumerate(keys) if len(self._searched.get(key, [])) <= last]:
            found = self._search_each(trains[new], last)
            self._searched |= {keys[place]: path for place, path in zip(new, found, strict=True)}
        return [self._searched[key][: last + 1] for key in keys]

    def refit(
        self,
        resamples: Resamples | LeaveOneOut,
        *,
        likelihood: bool = False,
        coefficients_of: int | None = None,
    ) -> Iterator[Refits]:
        """Coefficients are the first linear predictor's, and only where steps `select` among the columns."""
        size = min(256, max(1, 2_000_000 // self.outcome.y.size))
        for first in range(0, len(resamples), size):
            some = resamples[first : first + size]
            run = self._refit_together(some, likelihood, coefficients_of if self.selects else None)
            yield replace(run, owners=run.owners + first)

    def _refit_together(self, some: Resamples, likelihood: bool, coefficients_of: int | None) -> Refits:
        owners, rows = some.tested
        predicted = np.full((len(self.steps), len(rows), *self.outcome.y.shape[1:]), np.nan)
        k, loglik = np.full((2, len(self.steps), len(some)), np.nan)
        coefficients = np.zeros((len(some), len(self.design.columns)))
        remarks, failure = Counter[Remark](), None
        for step, formulas in enumerate(zip(*self._paths(some.train, len(self.steps) - 1), strict=True)):
            counted, asked = Counter[Remark](), 0 if step == coefficients_of else None
            for formula in dict.fromkeys(formulas):
                which = np.flatnonzero([one == formula for one in formulas])
                try:
                    plain = self._regression(formula)
                    runs = list(plain.refit(some[which], likelihood=likelihood, coefficients_of=asked))
                except FitError as error:
                    failure = str(error)
                    continue
                predicted[step, np.isin(owners, which)] = np.concatenate([run.predicted[0] for run in runs])
                k[step, which] = np.hstack([run.k[0] for run in runs])
                if likelihood:
                    loglik[step, which] = np.hstack([np.asarray(run.loglik)[0] for run in runs])
                if asked is not None:
                    own, places = (
                        np.vstack([np.asarray(run.coefficients) for run in runs]),
                        self._places(plain),
                    )
                    coefficients[np.ix_(which, places)] = own[:, : len(places)]
                for run in runs:
                    counted.update(run.remarks)
                    failure = failure or run.failure
            remarks |= counted
        return Refits(
            owners,
            rows,
            predicted,
            k,
            loglik if likelihood else None,
            None if coefficients_of is None else coefficients,
            dict(remarks),
            failure,
        )

    def _places(self, plain: Learner) -> Ints:
        """Where the columns of some of the terms stand among those of all."""
        return np.array([self.design.columns.index(name) for name in plain.design.columns], dtype=np.intp)


def _terms(formula: Formula) -> frozenset[object]:
    """What is the same however its terms are ordered."""
    return frozenset([formula.intercept, *(frozenset(term.factors) for term in formula.terms)])
