"""The cross-validated candidates, side by side."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from selreport.arrays import Floats, Mask
from selreport.core import Family, FittedModel, Learner, Response, Step
from selreport.record.selection import Versus
from selreport.study.options import RuleName
from selreport.validation.crossvalidation import FoldResults, RefitInputs, cross_validate
from selreport.validation.rules import CRITERIA, lowest, pick_by_error, versus
from selreport.validation.splits import Splits
from selreport.validation.units import UnitLosses, Units
from selreport.validation.workers import Workers


@dataclass(frozen=True)
class Entry:
    """One row of the evidence matrix."""

    name: str
    candidate: str
    kind: str
    family: Family
    formula: str
    step: int = 0  # within its learner
    failure: str | None = None


@dataclass(frozen=True)
class HeldOut:
    """One entry's out-of-fold predictions and losses."""

    splits: Splits
    weights: Floats  # 0 where a row is never held out
    predicted: Floats  # repeats x rows; NaN where a row is never held out
    row_losses: Floats
    loss: float

    @property
    def scored(self) -> Mask:
        return self.splits.scored

    @property
    def units(self) -> Units:
        return self.splits.units

    @cached_property
    def mean(self) -> Floats:
        """Each row's prediction, averaged over repeats."""
        return self.predicted.mean(axis=0)

    def of_class(self, place: int) -> "HeldOut":
        """With that class's probabilities alone. The losses remain the study's."""
        return HeldOut(self.splits, self.weights, self.predicted[..., place], self.row_losses, self.loss)

    def row_losses_on(self, splits: Splits, response: Response) -> Floats:
        """As `row_losses`, on as many repeats as these splits have."""
        return np.where(self.scored, response.losses(self.predicted[: splits.repeats]).mean(axis=0), 0)

    def beside(self, row_losses: Floats, rows: Mask | bool = True) -> UnitLosses:
        """Its own losses, then these, on the rows given."""
        return UnitLosses.of(np.array([self.row_losses, row_losses]), self.weights * rows, self.units)


@dataclass(frozen=True)
class CVResults:
    """An `index` counts `entries`. The numbers of an entry that failed are NaN."""

    inputs: RefitInputs
    validations: Mapping[str, FoldResults]
    entries: list[Entry]
    asked_rule: RuleName

    @property
    def learners(self) -> Mapping[str, Learner]:
        return self.inputs.learners

    @property
    def response(self) -> Response:
        return self.inputs.response

    @property
    def splits(self) -> Splits:
        return self.inputs.splits

    @cached_property
    def size(self) -> float:
        """The size of one cross-validation of all candidates."""
        return sum(map(self.inputs.size, self.learners))

    @cached_property
    def fitted(self) -> list[int]:
        """The entries that are in the running."""
        return [index for index, entry in enumerate(self.entries) if entry.failure is None]

    @cached_property
    def failures(self) -> dict[str, str]:
        """The candidates with no entry in the running, and why."""
        running = {self.entries[index].candidate for index in self.fitted}
        return {
            entry.candidate: entry.failure or "" for entry in self.entries if entry.candidate not in running
        }

    @cached_property
    def paths(self) -> dict[str, list[int]]:
        """The entries in the running that belong to each search or penalty."""
        members: dict[str, list[int]] = {}
        for index in self.fitted:
            if self.step(index).label:
                members.setdefault(self.entries[index].candidate, []).append(index)
        return members

    def name(self, index: int) -> str:
        return self.entries[index].name

    def index(self, name: str) -> int | None:
        return next((index for index, entry in enumerate(self.entries) if entry.name == name), None)

    def learner(self, index: int) -> Learner:
        return self.learners[self.entries[index].candidate]

    def step(self, index: int) -> Step:
        return self.learner(index).steps[self.entries[index].step]

    def predictors(self, index: int) -> list[str]:
        return self.step(index).predictors(self.learner(index).design)

    def model(self, index: int) -> FittedModel:
        return self.learner(index).fit(self.entries[index].step)

    def fixed_form(self, index: int) -> tuple[Learner, int]:
        return self.learner(index).fixed_form(self.entries[index].step)

    def held_out(self, index: int) -> HeldOut:
        entry = self.entries[index]
        predicted = self.validations[entry.candidate].predicted[entry.step]
        return HeldOut(
            self.splits, self.scored_weights, predicted, self.row_losses[index], self.losses.means[index]
        )

    def same_choice(self, index: int) -> list[int]:
        """The entries that count as this model. Fewer rows call for another penalty, not another model."""
        return [index] if self.learner(index).steps_are_rivals else self.paths[self.entries[index].candidate]

    def same_outcome(self, index: int, other: int) -> bool:
        """Whether two entries model the response on the same scale, and in the same family and strata."""
        one, two = (
            (type(own.outcome.family), own.outcome.scale, frozenset(own.design.formula.strata))
            for own in map(self.learner, (index, other))
        )
        return one == two

    def stack(self, arrays: Mapping[str, Floats]) -> Floats:
        """From each learner's steps x ... to entries x ...; NaN for an entry that failed or is not given."""
        stacked = np.full((len(self.entries), *next(iter(arrays.values())).shape[1:]), np.nan)
        for index in self.fitted:
            entry = self.entries[index]
            if entry.candidate in arrays:
                stacked[index] = arrays[entry.candidate][entry.step]
        return stacked

    @cached_property
    def k(self) -> Floats:
        return self.stack(
            {name: np.array([s.k for s in one.steps], float) for name, one in self.learners.items()}
        )

    @cached_property
    def loglik(self) -> Floats:
        if self.response.sampling is not None:
            return self.k * np.nan
        return self.stack(
            {name: np.array([s.loglik for s in one.steps], float) for name, one in self.learners.items()}
        )

    def coefficient_count(self, index: int) -> float:
        return self.k[index] - self.entries[index].family.extra_parameters

    @cached_property
    def row_losses(self) -> Floats:
        return self.stack({name: validation.losses for name, validation in self.validations.items()})

    @cached_property
    def fold_losses(self) -> Floats:
        return self.stack({name: validation.fold_losses for name, validation in self.validations.items()})

    @cached_property
    def scored_weights(self) -> Floats:
        return self.response.weights * self.splits.scored

    @cached_property
    def losses(self) -> UnitLosses:
        return self.summed(self.row_losses)

    def summed(self, row_losses: Floats) -> UnitLosses:
        return UnitLosses.of(row_losses, self.scored_weights, self.splits.units)

    def gap(self, index: int, against: int) -> tuple[float, float]:
        """One entry's CV error minus another's, and the paired standard error of that."""
        pair = self.losses.among([index, against])
        return float(pair.means[0] - pair.means[1]), float(pair.errors(1)[0])

    def versus(self, index: int, against: int) -> Versus:
        """How one entry's CV error compares with another's."""
        pair = self.losses.among([against, index])
        return versus(pair.means[1] - pair.means[0], pair.tie_errors(0)[1], pair.means[0])

    def criterion(self, rule: RuleName) -> Floats:
        return CRITERIA[rule](self.loglik, self.k, self.response.counted.sum())

    @cached_property
    def incomparable(self) -> str | None:
        """Why the likelihoods cannot be ranked, if they cannot."""
        if self.response.sampling is not None:
            return "With sampling weights a fit has no true likelihood, so AIC and BIC are withheld."
        if len(kinds := {self.entries[index].family.likelihood for index in self.fitted}) > 1:
            values = "whole numbers" if "probability" in kinds else "zeros"
            return (
                f"Some candidates give probabilities to {values} and others give densities, and the two "
                "kinds of likelihood cannot be compared."
            )
        if len({frozenset(self.learner(index).design.formula.strata) for index in self.fitted}) > 1:
            return (
                "The candidates have different strata. A partial likelihood compares rows only within a "
                "stratum, so theirs cannot be compared."
            )
        if np.isnan(self.loglik).all():
            return "There are too many columns for the rows to estimate the noise variance that they need."
        return None

    def judges_all(self, rule: RuleName) -> bool:
        """Whether the rule has a number for every candidate in the running."""
        if rule not in CRITERIA:
            return True
        complete = np.isfinite(self.loglik[self.fitted]).all() and np.isfinite(self.criterion(rule)).any()
        return bool(complete) and not self.incomparable

    @cached_property
    def rule(self) -> RuleName:
        """The rule asked for, unless its criterion is withheld: then cross-validation decides."""
        return self.asked_rule if self.judges_all(self.asked_rule) else "paired-one-se"

    @cached_property
    def scores(self) -> Floats:
        """The deciding measure; lower is better."""
        return self.criterion(self.rule) if self.rule in CRITERIA else self.losses.means

    def pick(self, rule: RuleName | None = None) -> int:
        rule = rule or self.rule
        if rule in CRITERIA:
            return lowest(self.criterion(rule), self.k)
        return pick_by_error(rule, self.losses, self.k)

    def on_splits(self, splits: Splits, workers: Workers) -> "CVResults":
        """The same fits, cross-validated on other splits."""
        inputs = replace(self.inputs, splits=splits)
        return replace(self, inputs=inputs, validations=cross_validate(inputs, workers.local()))
