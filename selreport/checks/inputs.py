"""All that a check can ask for, by naming it as a parameter. Each is worked out once, when first needed."""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from weakref import proxy

import numpy as np

from selreport.core import FittedModel, Resamples, Residuals
from selreport.findings.agreement import Agreement, out_of_fold
from selreport.findings.benchmarks import benchmark_gaps
from selreport.findings.exposure import describe_exposure, needs_robust_errors
from selreport.findings.features import MainEffects, main_effects
from selreport.findings.group_errors import groups_alone
from selreport.findings.learning import ordinary_folds
from selreport.findings.perturbation import Picks
from selreport.findings.proportionality import Proportionality
from selreport.findings.sealed_test import TestScores, score_sealed
from selreport.findings.segments import Division, divisions
from selreport.findings.yardstick import Likeness
from selreport.formula import Designs
from selreport.record.draft import Finding
from selreport.record.effects import Exposure
from selreport.record.findings import Benchmark, ExpectedError
from selreport.study.options import CheckCode
from selreport.validation import HeldOut, Shortcuts, Units, Validator
from selreport.validation.benchmark_gaps import BenchmarkGap
from selreport.validation.expected import expected_error
from selreport.validation.summary import Summary


class CheckInputs:
    """The inputs for one entry of the evidence matrix. No check is given this object itself."""

    def __init__(
        self,
        summary: Summary,
        index: int,
        shortcuts: Shortcuts,
        subsamples: Picks | None = None,
        one_percent: Picks | None = None,
    ) -> None:
        self.summary = summary
        self.index, self.results, self.validator = index, summary.results, summary.validator
        self.shortcuts, self.subsamples, self.one_percent = shortcuts, subsamples, one_percent
        self.options, self.rows, self.sealed = summary.options, summary.rows, summary.sealed
        self.candidates, self.table = self.validator.candidates, self.validator.candidates.table
        self.sample, self.designs = self.validator.sample, self.validator.designs
        self.response = self.results.response
        self.model, self.held_out = self.results.model(index), self.results.held_out(index)
        self.units, self.coefficients = self.held_out.units, self.model.coefficients
        self.benchmark_runs = summary.benchmark_runs
        self.findings: dict[CheckCode, Finding] = {}  # of the checks that have run

        self.place = 0  # of the class that these are for
        self.whole: CheckInputs | None = None  # the inputs for all classes together
        self.classes = 1  # of which this is one: a check of each multiplies its p-values by their number
        self.levels = self.response.levels
        self.order = bool(self.options.time or self.options.coordinates)
        self.random_effects = bool(self.model.design.random)
        self.fixed_dispersion = self.model.family.fixed_dispersion
        self.several_trials = not (self.response.is_binary and self.model.family.models_probability)

    def about(self, model: FittedModel) -> "CheckInputs":
        """For a check that reads only a fit: another model of the same rows."""
        view = CheckInputs(self.summary, self.index, {})
        view.model = model
        return view

    @property
    def residuals(self) -> Residuals | None:
        return self.model.residuals

    @property
    def distribution(self) -> bool:
        return self.model.has_distribution or self.model.outcome_residuals is not None

    @property
    def outcome_residuals(self) -> Residuals | None:
        return self.model.outcome_residuals

    @cached_property
    def _of_classes(self) -> list["CheckInputs"]:
        views = []
        for place, response in enumerate(self.response.each_class() if self.response.levels else ()):
            view = CheckInputs(self.summary, self.index, self.shortcuts)
            view.response, view.findings, view.classes = response, self.findings, len(self.response.levels)
            view.model, view.held_out = self.model.of_class(place), self.held_out.of_class(place)
            view.place, view.whole = place, proxy(self)
            views.append(view)
        return views

    @property
    def each_class(self) -> list["CheckInputs"]:
        """Each class against the rest, for what judges a predicted mean; itself if it has no classes."""
        return self._of_classes or [self]

    @property
    def leading(self) -> "CheckInputs":
        return self.each_class[self.response.leading]

    @cached_property
    def _completed(self) -> "CheckInputs | None":
        if self.residuals is None or not (imputations := self.validator.imputations(self.model)):
            return None
        model, columns = next(imputations.completions())
        sample = replace(self.sample, columns=columns, gaps={})
        validator = replace(self.validator, sample=sample, designs=Designs(columns, sample.rows))
        completed = CheckInputs(replace(self.summary, validator=validator), self.index, self.shortcuts)
        completed.model, completed.coefficients, completed.findings = model, model.coefficients, self.findings
        return completed

    @property
    def completed(self) -> "CheckInputs":
        """With the gaps drawn at random. A best guess would add its own error to the residual."""
        return self._completed or self

    @property
    def with_independent_rows(self) -> "CheckInputs":
        if (model := self.model.with_independent_rows) is self.model:
            return self
        view = copy(self)
        view.model, view.units = model, self.clusters
        return view

    @property
    def clusters(self) -> Units:
        """The units; but a mixed model's fewest groups, even if the folds hold out rows."""
        if not self.model.design.random or self.units.kind == "group":
            return self.units
        groups = min((one for _, one in self.model.design.random), key=lambda one: one.size)
        return Units("group", groups.codes, groups.size).take(np.arange(len(groups.codes)))

    @property
    def as_if_complete(self) -> Validator | None:
        """The validator of those rows; None unless the model rests on filled values."""
        return self._completed.validator if self._completed else None

    @property
    def divisions(self) -> Iterator[Division]:
        return divisions(self.leading.model, self.leading.held_out, self.options, self.table, self.sample)

    @cached_property
    def null(self) -> FittedModel:
        return self.validator.null_model(self.model)

    @cached_property
    def baseline(self) -> HeldOut:
        """The null model, cross-validated. Strata help to predict, so it goes without them."""
        bare = self.model.formula.without_predictors().text
        return self.validator.run_others([bare], self.model.family, self.results.splits).held_out(0)

    @cached_property
    def groups_alone(self) -> Benchmark | None:
        return groups_alone(self.model, self.held_out, self.validator)

    @cached_property
    def likeness(self) -> Likeness:
        return Likeness(self.model, self.null, self.response.y)

    @cached_property
    def agreement(self) -> Agreement:
        if (own := self.leading) is not self:
            return own.agreement
        return out_of_fold(self.model, self.response, self.held_out)

    @property
    def agreements(self) -> list[Agreement]:
        return [one.agreement for one in self.each_class]

    @cached_property
    def proportionality(self) -> Proportionality | None:
        censored = self.model.outcome.follow_up is not None
        return Proportionality(self.model, self.validator, self.units) if censored else None

    @cached_property
    def main_effects(self) -> MainEffects:
        rivals = [learner.design for learner in self.results.learners.values()]
        return partial(main_effects, self.model.design, rivals, self.validator)

    @cached_property
    def folds(self) -> Resamples:
        return ordinary_folds(self.results, self.sample, self.options)

    @cached_property
    def expected(self) -> ExpectedError:
        if self.whole:
            return self.whole.expected
        return expected_error(self.results, self.index, self.options, self.validator.workers)

    @cached_property
    def test(self) -> TestScores | None:
        if self.whole:
            return self.whole.test and self.whole.test.of_class(self.place)
        if self.sealed is None:
            return None
        return score_sealed(self.results, self.index, self.validator, self.sealed, self.expected)

    @cached_property
    def benchmarks(self) -> list[BenchmarkGap]:
        return benchmark_gaps(self.benchmark_runs, self.validator, self.held_out, self.test)

    @property
    def robust(self) -> bool:
        """Whether the classical standard errors will not do, by a check or for the exposure's sake."""
        found = any(one.facts.get("robust") and one.is_open for one in self.findings.values())
        return found or needs_robust_errors(self.model, self.validator)

    @cached_property
    def exposure(self) -> Exposure | None:
        if self.options.exposure is None:
            return None
        challenger = self.findings["challenger"].facts.get("benchmark")
        flexible = challenger.formula if challenger else None
        return describe_exposure(
            self.options.exposure, self.results, self.index, self.validator, self.robust, flexible
        )
