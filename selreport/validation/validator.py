"""Fitting and cross-validating candidates on one sample."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from selreport.arrays import Mask
from selreport.core import Family, FittedModel, Learner, Outcome, Response, Sample, Uncertainty
from selreport.core.encoding import make_response
from selreport.errors import FitError, StudyError
from selreport.formula import Design, Designs, parse_formula
from selreport.models import make_learner
from selreport.study import Candidate, Model
from selreport.validation.candidates import CandidateSet, naming
from selreport.validation.crossvalidation import LARGEST_LOSS, FoldResults, RefitInputs, cross_validate
from selreport.validation.imputing import Imputations, make_filler
from selreport.validation.results import CVResults, Entry, HeldOut
from selreport.validation.splits import Splits, make_splits
from selreport.validation.workers import Task, Workers


@dataclass(frozen=True)
class Validator:
    candidates: CandidateSet
    sample: Sample
    designs: Designs
    response: Response
    families: Mapping[str, Family]  # by candidate
    workers: Workers
    _imputations: dict[tuple[str, Family, float | None], Imputations] = field(default_factory=dict)

    @classmethod
    def on(cls, candidates: CandidateSet, sample: Sample, workers: Workers) -> "Validator":
        if filler := make_filler(candidates, sample) if candidates.options.impute else None:
            sample = replace(sample, columns=sample.columns | filler.filled, gaps=filler.gaps)
        response, families = make_response(
            candidates.specs, candidates.formulas, sample, candidates.options, candidates.table.labelled
        )
        weighs = any(formula.weighed for formula in candidates.formulas.values())
        designs = Designs(
            sample.columns, sample.rows, response.tallied() if weighs else None, filler, sample.counts
        )
        return cls(candidates, sample, designs, response, families, workers)

    def imputations(self, model: FittedModel) -> Imputations | None:
        """None unless the model rests on filled values."""
        if not (model.design.has_fills and self.sample.filled(model.predictors).any()):
            return None
        if (key := (model.formula.text, model.family, model.step.penalty)) not in self._imputations:
            self._imputations[key] = Imputations(
                model, self.candidates, self.sample, self.designs, self.response
            )
        return self._imputations[key]

    def uncertainty(self, model: FittedModel, *, robust: bool = False) -> Uncertainty | None:
        """The model's own or, if it rests on filled values, that pooled over imputations."""
        own = model.uncertainty(self.sample if model.design.random else self.sample.clustered, robust=robust)
        imputations = own and self.imputations(model)
        return imputations.pooled(own, robust) if own and imputations else own

    def fit_all(self) -> tuple[dict[str, Learner], dict[str, str]]:
        """Each candidate's learner or, where it cannot be fitted, the reason."""
        tasks, failures, learners = [], dict(self.candidates.withdrawn), {}
        for name, formula in self.candidates.remaining.items():
            try:
                with naming(name):
                    design = self.designs.build(formula)
                    outcome = self.response.outcome(self.families[name], formula, self.sample)
            except FitError as error:
                failures[name] = str(error).rstrip(".")
                continue
            if formula.random and self.sample.groups is not None:
                outcome = replace(outcome, groups=self.sample.groups.codes.astype(np.intp))
            size = len(self.sample) * len(design.columns) / (100 if outcome.family.least_squares else 30)
            tasks.append(Task(_fit, name, (self.candidates.specs[name], design, outcome), size))
        for name, (learner,) in self.workers.local().run("Fitting", self.designs, tasks).items():
            if isinstance(learner, FitError):
                failures[name] = str(learner).rstrip(".")
            else:
                learners[name] = learner
        return learners, failures

    def run(
        self, splits: Splits | None = None, *, likelihood: bool = False, most: float = np.inf
    ) -> CVResults:
        """Fits and cross-validates: on the first repeat alone if all would pass the size `most`.

        `likelihood` also keeps each training fold's log-likelihood.
        """
        splits = splits or make_splits(self.sample, self.response, self.candidates.options)
        learners, failures = self.fit_all()
        inputs = RefitInputs(learners, self.response, splits)
        if sum(map(inputs.size, learners)) > most:
            inputs = replace(inputs, splits=splits.first_repeat())
        validations, entries = cross_validate(inputs, self.workers, likelihood=likelihood), []
        for name, spec in self.candidates.specs.items():
            entry = Entry(name, name, spec.kind, self.families[name], self.candidates.formulas[name].text)
            if name in failures:
                entries.append(replace(entry, failure=failures[name]))
                continue
            for place, step in enumerate(learners[name].steps):
                failure = step.failure or _fold_failure(validations[name], place)
                label = f"{name}[{step.label}]" if step.label else name
                entries.append(replace(entry, name=label, formula=step.formula, step=place, failure=failure))
        if len({entry.name for entry in entries}) < len(entries):
            raise StudyError("A candidate has the same name as a row of a search or penalty. Rename it.")
        if all(entry.failure for entry in entries):
            reasons = " ".join(f"Candidate {entry.name!r}: {entry.failure}." for entry in entries[:3])
            raise FitError(f"No candidate can be fitted. {reasons}")
        return CVResults(inputs, validations, entries, self.candidates.options.deciding_rule)

    def run_without(self, dropped: Mask, splits: Splits) -> CVResults:
        """The whole study again without these rows, in the same folds."""
        rest = Validator.on(self.candidates, self.sample.take(~dropped), self.workers.local())
        return rest.run(splits.take(~dropped))

    def run_others(
        self, formulas: list[str], family: Family, splits: Splits, most: float = np.inf
    ) -> CVResults:
        """Cross-validates other formulas on the same rows and scale."""
        specs = {str(place): Model(formula=formula) for place, formula in enumerate(formulas)}
        candidates = CandidateSet.parse(self.candidates.table, specs, self.candidates.options)
        families = dict.fromkeys(specs, family)
        others = replace(self, candidates=candidates, families=families, workers=self.workers.local())
        return others.run(splits, most=most)

    def run_again(self, results: CVResults, index: int, splits: Splits) -> HeldOut:
        """One entry of another validator's results, on splits that keep this one's groups whole."""
        entry, own = results.entries[index], self.candidates
        name = entry.candidate
        alone = replace(own, specs={name: own.specs[name]}, formulas={name: own.formulas[name]})
        # It is fitted afresh, since a mixed model's learner knows which groups are new.
        again = replace(self, candidates=alone, workers=self.workers.local()).run(splits)
        if failure := again.entries[entry.step].failure:
            raise FitError(failure)
        return again.held_out(entry.step)

    def fit_other(self, text: str, model: FittedModel) -> FittedModel:
        """Another formula, fitted to the same outcome as this model."""
        formula = parse_formula(text, self.candidates.table, (), self.candidates.options.functions)
        return make_learner(
            Model(formula=text), self.designs, self.designs.build(formula), model.outcome
        ).fit(0)

    def null_model(self, model: FittedModel) -> FittedModel:
        """The fit of an intercept with the model's offsets and strata."""
        return self.fit_other(model.formula.without_predictors(strata=True).text, model)


def _fit(
    designs: Designs, name: str, spec: Candidate, design: Design, outcome: Outcome
) -> Learner | FitError:
    try:
        with naming(name):
            return make_learner(spec, designs, design, outcome)
    except FitError as error:
        return error


def _fold_failure(validation: FoldResults, step: int) -> str | None:
    if not np.isnan(validation.losses[step, 0]):
        return None
    folds = validation.fold_losses[step]
    failed = max(1, int((~(np.abs(folds) < LARGEST_LOSS)).sum()))
    cause = validation.failure or "its held-out predictions are not finite, or are impossible for the loss"
    return f"it cannot be scored in {failed:,} of {len(folds):,} folds, because {cause}"
