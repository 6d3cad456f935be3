"""Fitting and cross-validating every candidate on one sample."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from selreport.arrays import Floats, Mask
from selreport.core.learner import Fit, Learner, Step
from selreport.core.response import Target
from selreport.core.sample import Sample
from selreport.errors import FitError, StudyError
from selreport.formula import Designs
from selreport.study import Candidate, Options
from selreport.study.options import RuleName
from selreport.validation.candidates import Field, fit_field
from selreport.validation.crossvalidation import LARGEST_LOSS, Bench, CrossValidation, cross_validate
from selreport.validation.rules import CRITERIA, lowest, pick_by_error
from selreport.validation.splits import Splits, make_splits
from selreport.validation.units import UnitLosses
from selreport.validation.workers import Workers


@dataclass(frozen=True)
class Entry:
    """One row of the evidence matrix."""

    name: str
    candidate: str
    step: int  # within its learner
    failure: str | None


@dataclass(frozen=True)
class Contest:
    field: Field
    sample: Sample
    designs: Designs
    bench: Bench
    validations: Mapping[str, CrossValidation]
    entries: list[Entry]
    workers: Workers

    @property
    def options(self) -> Options:
        return self.field.options

    @property
    def target(self) -> Target:
        return self.bench.target

    @property
    def splits(self) -> Splits:
        return self.bench.splits

    @cached_property
    def fitted(self) -> list[int]:
        """The entries that are in the running."""
        return [index for index, entry in enumerate(self.entries) if entry.failure is None]

    @cached_property
    def failures(self) -> dict[str, str]:
        """The candidates with no entry in the running, and why."""
        running = {self.entries[index].candidate for index in self.fitted}
        failed = [entry for entry in self.entries if entry.candidate not in running]
        return {entry.candidate: entry.failure or "" for entry in failed}

    def name(self, index: int) -> str:
        return self.entries[index].name

    def learner(self, index: int) -> Learner:
        return self.bench.learners[self.entries[index].candidate]

    def step(self, index: int) -> Step:
        return self.learner(index).steps[self.entries[index].step]

    def fit(self, index: int) -> Fit:
        return self.learner(index).fit(self.entries[index].step)

    def predicted(self, index: int) -> Floats:
        """Repeats x rows, out of fold."""
        entry = self.entries[index]
        return self.validations[entry.candidate].predicted[entry.step]

    def stack(self, arrays: Mapping[str, Floats]) -> Floats:
        """From each learner's steps x ... to entries x ...; NaN for an entry that failed or is not given."""
        shape = next(iter(arrays.values())).shape[1:]
        stacked = np.full((len(self.entries), *shape), np.nan)
        for index in self.fitted:
            entry = self.entries[index]
            if entry.candidate in arrays:
                stacked[index] = arrays[entry.candidate][entry.step]
        return stacked

    def of_steps(self, attribute: str) -> Floats:
        learners = self.bench.learners.items()
        return self.stack(
            {
                name: np.array([getattr(s, attribute) for s in one.steps], dtype=float)
                for name, one in learners
            }
        )

    @cached_property
    def k(self) -> Floats:
        return self.of_steps("k")

    @cached_property
    def loglik(self) -> Floats:
        return self.of_steps("loglik") * (1 if self.target.sampling is None else np.nan)

    @cached_property
    def row_losses(self) -> Floats:
        return self.stack({name: validation.losses for name, validation in self.validations.items()})

    @cached_property
    def fold_losses(self) -> Floats:
        return self.stack({name: validation.fold_losses for name, validation in self.validations.items()})

    @cached_property
    def scored_weights(self) -> Floats:
        return self.target.weights * self.splits.scored

    @cached_property
    def losses(self) -> UnitLosses:
        return self.summed(self.row_losses)

    def summed(self, row_losses: Floats) -> UnitLosses:
        return UnitLosses.of(row_losses, self.scored_weights, self.splits.units)

    def paired(self, first: Floats, second: Floats, rows: Mask | bool = True) -> UnitLosses:
        """Two sets of row losses, side by side on these rows."""
        return UnitLosses.of(np.array([first, second]), self.scored_weights * rows, self.splits.units)

    def criterion(self, rule: RuleName) -> Floats:
        return CRITERIA[rule](self.loglik, self.k, len(self.sample))

    @cached_property
    def incomparable(self) -> str | None:
        """Why the likelihoods cannot be ranked, if they cannot."""
        if self.target.sampling is not None:
            return "With sampling weights a fit has no true likelihood, so AIC and BIC are withheld."
        if len({self.learner(index).outcome.family.discrete for index in self.fitted}) > 1:
            return (
                "Some candidates give probabilities to whole numbers and others give densities, and the two "
                "kinds of likelihood cannot be compared."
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
        asked = self.options.deciding_rule
        return asked if self.judges_all(asked) else "paired-one-se"

    @cached_property
    def merit(self) -> Floats:
        """The deciding measure; lower is better."""
        return self.criterion(self.rule) if self.rule in CRITERIA else self.losses.means

    def index(self, name: str) -> int | None:
        return next((index for index, entry in enumerate(self.entries) if entry.name == name), None)

    def pick(self, rule: RuleName | None = None) -> int:
        rule = rule or self.rule
        if rule in CRITERIA:
            return lowest(self.criterion(rule), self.k)
        return pick_by_error(rule, self.losses, self.k)

    @cached_property
    def seconds(self) -> float:
        """The estimated time to cross-validate everything once more."""
        return sum(map(self.bench.seconds, self.bench.learners))

    def without(self, dropped: Mask) -> "Contest":
        """The whole contest again without these rows, in the same folds."""
        sample, splits = self.sample.take(~dropped), self.splits.take(~dropped)
        return hold_contest(self.field, sample, self.workers.local(), splits)

    def refolded(self, splits: Splits) -> "Contest":
        """The same fits, cross-validated on other splits."""
        bench = replace(self.bench, splits=splits)
        return replace(self, bench=bench, validations=cross_validate(bench, self.workers.local()))

    def side_contest(self, candidates: Mapping[str, Candidate], splits: Splits | None = None) -> "Contest":
        """Other candidates, each with its family stated, on the same rows, folds and scale."""
        field = Field.parse(self.field.table, candidates, self.options)
        target = self.target.for_candidates(candidates)
        return _hold(
            field, self.sample, self.designs, target, splits or self.splits, self.workers.local(), False
        )


def hold_contest(
    field: Field, sample: Sample, workers: Workers, splits: Splits | None = None, *, likelihood: bool = False
) -> Contest:
    """`likelihood` also keeps each training fold's log-likelihood."""
    target = field.target(sample)
    splits = splits or make_splits(sample, target, field.options)
    return _hold(field, sample, Designs(sample.columns, sample.rows), target, splits, workers, likelihood)


def _hold(
    field: Field,
    sample: Sample,
    designs: Designs,
    target: Target,
    splits: Splits,
    workers: Workers,
    likelihood: bool,
) -> Contest:
    learners, failures = fit_field(field, sample, designs, target, workers)
    bench = Bench(learners, target, splits)
    validations = cross_validate(bench, workers, likelihood=likelihood)
    entries = []
    for name in field.candidates:
        if name in failures:
            entries.append(Entry(name, name, 0, failures[name]))
            continue
        for place, step in enumerate(learners[name].steps):
            failure = step.failure or _fold_failure(validations[name], place)
            entries.append(Entry(f"{name}[{step.label}]" if step.label else name, name, place, failure))
    if len({entry.name for entry in entries}) < len(entries):
        raise StudyError("A candidate has the same name as a row of a search or penalty. Rename it.")
    if all(entry.failure for entry in entries):
        reasons = " ".join(f"Candidate {entry.name!r}: {entry.failure}." for entry in entries[:3])
        raise FitError(f"No candidate can be fitted. {reasons}")
    return Contest(field, sample, designs, bench, validations, entries, workers)


def _fold_failure(validation: CrossValidation, step: int) -> str | None:
    if not np.isnan(validation.losses[step, 0]):
        return None
    folds = validation.fold_losses[step]
    failed = max(1, int((~(np.abs(folds) < LARGEST_LOSS)).sum()))
    cause = validation.failure or "its held-out predictions are not finite, or are impossible for the loss"
    return f"it cannot be scored in {failed:,} of {len(folds):,} folds, because {cause}"
