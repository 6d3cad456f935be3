"""A fitted Cox model. Its second predictor is the log of each stratum's cumulative hazard at the horizon.

So it predicts as a binomial model with the cloglog link does, and every interval has the baseline's error.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import cast

import numpy as np
import scipy

from selreport.arrays import Floats, Mask
from selreport.core import Sample, Uncertainty
from selreport.core.model import Predictor
from selreport.formula import Design, constant_design
from selreport.models.cox.likelihood import NO_HAZARD, Hazards, PartialLikelihood, stratum_names
from selreport.models.joint.fitted import JointFit, Reported


class CoxFit(JointFit):
    @property
    def likelihood(self) -> PartialLikelihood:
        return cast(PartialLikelihood, self.problem.likelihood)

    @cached_property
    def hazards(self) -> Hazards:
        return self.likelihood.hazards(self.etas)

    @cached_property
    def linear_predictors(self) -> list[Predictor]:
        strata = self.design.second or constant_design(self.design)
        return Predictor.in_turn([("hazard", self.design, self.design.offset), ("baseline", strata, None)])

    @cached_property
    def _early(self) -> Floats:
        """Strata x events: which of them add to each baseline."""
        sets = self.likelihood.sets
        return (
            (sets.strata == np.arange(len(sets.event_runs))[:, None])
            * (sets.times <= self.likelihood.horizon)
            * 1.0
        )

    @cached_property
    def _baseline_sds(self) -> Floats:
        """Of the cumulative hazards, if the coefficients were known."""
        return np.sqrt(self._early @ (self.hazards.steps / self.hazards.totals)[0])

    def reported(self, own: Reported) -> Reported:
        likelihood, steps = self.likelihood, self._early * self.hazards.steps
        totals = np.maximum(steps.sum(axis=1), NO_HAZARD)
        means = steps @ likelihood.means(self.problem.matrices[0], self.hazards).T / totals[:, None]
        # The solver centres the predictor and its offset. Here the baseline is that at zero in every column.
        level = own.coefficients[0] - self.offset.mean()
        logs = np.full(len(self.linear_predictors[1].design.columns), np.nan)
        logs[likelihood.stratum_columns] = np.log(likelihood.baselines(self.hazards)[0]) + level
        root = np.zeros((len(logs), own.root.shape[1] + len(totals)))
        moves = np.hstack([own.root[0] - means @ self.whitening, np.diag(self._baseline_sds / totals)])
        root[likelihood.stratum_columns] = moves * (totals > NO_HAZARD)[:, None]
        slopes = np.pad(own.root[1:], ((1, 0), (0, len(totals))))
        return Reported(np.hstack([0, own.coefficients[1:], logs]), np.vstack([slopes, root]))

    @cached_property
    def scores(self) -> Floats:
        """Then each row's pull on the baselines."""
        own = self.likelihood.row_scores(self.problem.matrices, self.etas) @ self.whitening
        pulls = self.likelihood.martingales(self._early / self.hazards.totals, self.hazards)
        return np.hstack([own, pulls / np.maximum(self._baseline_sds, 1e-300)])

    @cached_property
    def row_deviances(self) -> Floats:
        """The squares of the deviance residuals."""
        weights, status = self.outcome.weights, self.likelihood.status
        expected = self.likelihood.expected(self.etas)[0] / weights
        return 2 * weights * (expected - status - scipy.special.xlogy(status, expected))

    def deviances_without_each(self) -> Floats:
        pulls = self.scores[:, : len(self.whitening)]
        return (
            self.step.deviance
            + 2 * self.likelihood.logliks(self.etas)[0]
            - np.einsum("ij,ij->i", pulls, pulls)
        )

    def uncertainty(self, sample: Sample, *, robust: bool = False) -> Uncertainty:
        """Robust too if the weights are not whole numbers, as in R."""
        return super().uncertainty(sample, robust=robust or bool((self.outcome.weights % 1).any()))

    def baseline_courses(self) -> Iterator[tuple[str, Floats, Floats]]:
        """Each stratum's name, its events' times in order, and its cumulative hazard from 0 on."""
        sets = self.likelihood.sets
        for name, run in zip(stratum_names(self.design)[0], sets.event_runs, strict=True):
            yield name, sets.times[run][::-1], np.append(0, self.hazards.steps[0, run][::-1].cumsum())

    def expected_events(self, design: Design, rows: Mask, follow_up: Floats, risks: Floats) -> Floats:
        """In the time for which these rows were followed, up to the horizon, given their risks by then.

        The baseline says what share of the hazard had come by that time. A new stratum borrows the largest's.
        """
        likelihood, horizon = self.likelihood, self.likelihood.horizon
        known = {name: place for place, name in enumerate(stratum_names(self.design)[0])}
        names, codes = stratum_names(design)
        strata = np.array([known.get(name, np.bincount(likelihood.strata).argmax()) for name in names])[
            codes[rows]
        ]
        shares, ends = np.ones((2, len(follow_up))), np.minimum(follow_up[:, 0], horizon)
        for place, (_, moments, totals) in enumerate(self.baseline_courses()):
            inside = strata == place
            if whole := totals[np.searchsorted(moments, horizon, "right")]:
                shares[0, inside] = totals[np.searchsorted(moments, ends[inside], "left")] / whole
                shares[1, inside] = totals[np.searchsorted(moments, ends[inside], "right")] / whole
        return events_in_follow_up(shares, follow_up, horizon, risks)

    def listed(self, predictor: Predictor) -> list[str | None]:
        if predictor.design is self.design:
            return [None, *self.design.columns[1:]]
        return [None] * len(predictor.design.columns)


def events_in_follow_up(shares: Floats, follow_up: Floats, horizon: float, risks: Floats) -> Floats:
    """`shares` are those of each row's hazard that had come just before its time, and just after."""
    (times, status), (before, after) = follow_up.T, shares * -np.log1p(-np.minimum(risks, 1 - 1e-16))
    # Where times are coarse, a row was at risk for only a part of the step in which its event came.
    at_event = before + 1 - 1 / scipy.special.exprel(after - before)
    return np.maximum(np.where((status == 1) & (times <= horizon), at_event, after), 1e-9)


FIT = CoxFit
