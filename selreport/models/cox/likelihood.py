"""The partial likelihood, and the baseline hazard up to the horizon."""

from collections.abc import Sequence
from typing import NamedTuple, Self, cast

import numpy as np

from selreport.arrays import Floats, Ints, Mask, sums_by
from selreport.core import Outcome
from selreport.core.basis import independent_columns, make_basis, triangular_factor
from selreport.core.families.cox import Cox
from selreport.errors import StudyError, listing
from selreport.formula import Design
from selreport.models.cox.risk_sets import RiskSets
from selreport.models.joint.likelihood import LARGEST_ETA, Component, Etas, JointLikelihood

MOST_STRATA = 200
NO_HAZARD = 1e-100  # stands for the cumulative hazard of a stratum without an event, whose log is needed


class Hazards(NamedTuple):
    risks: Floats  # by row: its weight times its relative hazard
    totals: Floats  # by event: the sum of those over its risk set
    steps: Floats  # by event: the rise in the baseline's cumulative hazard


class PartialLikelihood(JointLikelihood):
    level_cancels = True

    def __init__(self, design: Design, outcome: Outcome) -> None:
        super().__init__(design, outcome)
        self.times, self.status = np.ascontiguousarray(np.asarray(outcome.follow_up).T)
        self.horizon = cast(float, cast(Cox, outcome.family).horizon)
        self.stratum_columns, self.strata = _strata(design)
        self.sets = RiskSets(self.times, self.status, self.strata, self.weights)
        self.observed = self.weights * self.status
        # A row that is censored before the first event says nothing of any coefficient.
        weights = outcome.weights * (self.sets.latest < len(self.sets.events))
        basis = make_basis(design, weights, _varying(design, self.strata, weights))
        offset = None if design.offset is None else design.offset - design.offset.mean()
        self.components = [Component(basis, ("hazard",), [0.0], offset)]
        if len(self.stratum_columns) > 1:
            self.apart = [self.sets.order[run] for run in self.sets.row_runs]

    def on(self, train: Mask) -> Self:
        other = super().on(train)
        other.sets, other.observed = self.sets.with_weights(other.weights), other.weights * self.status
        return other

    def telling(self, train: Mask) -> Mask:
        """The rows at risk for an event that is trained on."""
        sets = self.sets
        places = (sets.counts > 0) * np.arange(1, len(sets.events) + 1, dtype=np.int32)
        ends = np.column_stack([places[:, run].max(axis=1, initial=0) for run in sets.event_runs])
        return train & (sets.latest < (ends[:, self.strata] if self.apart else ends))

    def hazards(self, etas: Etas) -> Hazards:
        risks = np.minimum(etas[0], LARGEST_ETA)
        np.exp(risks, out=risks)  # in place, since refits spend most of their time here
        risks = np.multiply(risks, self.weights, out=risks if risks.shape == self.weights.shape else None)
        totals = self.sets.totals(risks)
        np.maximum(totals, 1e-300, out=totals)
        return Hazards(risks, totals, self.sets.counts / totals)

    def expected(self, etas: Etas) -> Floats:
        """Each row's weighted number of events, under the model, in the time for which it was followed."""
        hazards = self.hazards(etas)
        sums = self.sets.accumulated(hazards.steps)
        sums *= hazards.risks
        return sums

    def logliks(self, etas: Etas) -> Floats:
        """With each row's martingale residual, which sums to 0 and stands for its place in the risk sets."""
        hazards, events = self.hazards(etas), self.observed
        parts = events * (np.minimum(etas[0], LARGEST_ETA) + 1)
        parts -= hazards.risks * self.sets.accumulated(hazards.steps)
        parts[:, self.sets.events] -= self.sets.counts * np.log(hazards.totals)
        return parts

    def scores(self, etas: Etas) -> list[Floats]:
        expected = self.expected(etas)
        return [np.subtract(self.observed, expected, out=expected)]

    def information(self, etas: Etas) -> list[Floats]:
        return [self.expected(etas).clip(0)]

    def means(self, matrix: Floats, hazards: Hazards) -> Floats:
        """Columns x events: each column's mean over the risk set, weighted by risk."""
        return self.sets.totals(matrix.T * hazards.risks) / hazards.totals

    def hessian(self, matrices: Sequence[Floats], etas: Etas) -> Floats:
        (matrix,), means = matrices, self.means(matrices[0], self.hazards(etas))
        return (matrix.T * self.expected(etas)) @ matrix - (means * self.sets.counts) @ means.T

    def row_scores(self, matrices: Sequence[Floats], etas: Etas) -> Floats:
        """The score residuals."""
        hazards = self.hazards(etas)
        return matrices[0] * self.scores(etas)[0].T - self.martingales(
            self.means(matrices[0], hazards), hazards
        )

    def martingales(self, values: Floats, hazards: Hazards) -> Floats:
        """Rows x series: the value at a row's own event, less those expected while it was at risk."""
        sets = self.sets
        sums = -hazards.risks * sets.accumulated(values * hazards.steps)
        own = sets.over_ties(values * sets.counts) / np.maximum(sets.over_ties(sets.counts), 1e-300)
        sums[:, sets.events] += self.weights[:, sets.events] * own
        return sums.T

    def baselines(self, hazards: Hazards) -> Floats:
        """Fits x strata: the cumulative hazard at the horizon; Kaplan and Meier's without predictors."""
        steps = hazards.steps
        if self.components[0].basis.rank == 1 and self.design.offset is None:
            steps = -np.log1p(-np.minimum(steps, 1 - 1e-15))
        baselines = self.sets.by_stratum(steps * (self.sets.times <= self.horizon))
        if len(self.stratum_columns) > 1:  # one that a training set lacks gets the mean of the others
            sizes = np.array([np.bincount(self.strata, own, baselines.shape[1]) for own in self.weights])
            mean = np.average(baselines, axis=1, weights=sizes, keepdims=True)
            baselines = np.where(sizes > 0, baselines, mean)
        return np.maximum(baselines, NO_HAZARD)

    def predicting(self, etas: Etas) -> Etas:
        logs = np.log(self.baselines(self.hazards(etas)))
        return [etas[0], logs[:, self.strata] if logs.shape[1] > 1 else logs]

    def notes(self, etas: Etas) -> list[str]:
        if not self.design.second:
            return []
        # A stratum in which all had their event needs no later follow-up.
        last = self.sets.order[[run.start for run in self.sets.row_runs]]
        short = self.stratum_columns[(self.times[last] < self.horizon) & (self.status[last] == 0)]
        names = listing([self.design.second.columns[column] for column in short])
        return [f"No row is followed to the horizon in {names}, so the risk there is understated."] * bool(
            names
        )


def _strata(design: Design) -> tuple[Ints, Ints]:
    """The columns of the second right side that hold a stratum, and each row's place among them."""
    if design.second is None:
        return np.zeros(1, dtype=np.intp), np.zeros(design.n_rows, dtype=np.intp)
    if (count := len(design.second.columns)) > MOST_STRATA:
        raise StudyError(
            f"strata() makes {count:,} strata, and the limit is {MOST_STRATA}: each needs a baseline of its "
            "own to predict from. Merge some or, for matched sets and centres, use the group option."
        )
    codes = sum((place * design.second.column(place) for place in range(count)), np.zeros(design.n_rows))
    return np.unique(codes.astype(np.intp), return_inverse=True)


def stratum_names(design: Design) -> tuple[list[str], Ints]:
    """And each row's place among them."""
    columns, codes = _strata(design)
    return [design.second.columns[column] if design.second else "" for column in columns], codes


def _varying(design: Design, strata: Ints, weights: Floats) -> Ints | slice:
    """The intercept, and the columns that the strata and earlier columns do not reproduce."""
    if not strata.any() or len(design.columns) == 1:
        return slice(None)
    matrix, sizes = design.matrix()[:, 1:], np.maximum(sums_by(strata, weights), 1e-300)
    means = np.column_stack([sums_by(strata, weights * column) / sizes for column in matrix.T])
    root = np.sqrt(weights)[:, None]
    norms = np.maximum(np.linalg.norm(matrix * root, axis=0), 1e-300)
    return np.append(0, 1 + independent_columns(triangular_factor((matrix - means[strata]) * root / norms)))


LIKELIHOOD = PartialLikelihood
