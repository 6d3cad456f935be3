"""A comparison, described in the record's terms. Each part is worked out when it is first asked for."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from selreport.core import Sample
from selreport.core.bundles import POOLS
from selreport.core.classes import Classes
from selreport.core.copies import MOST_SINGLED_OUT
from selreport.core.exclusions import ExclusionLog, TableRows
from selreport.models.glm.leave_one_out import MOST_EXACT_ROWS, MOST_LEVERAGE
from selreport.numbers import counted
from selreport.record.benchmarks import BenchmarkResult
from selreport.record.model import ChosenModel
from selreport.record.selection import Choice, EvidenceRow, Override
from selreport.record.setting import Data, EstimatedPower, ResponseSummary, Study, Validation
from selreport.study import Options
from selreport.validation.benchmark_gaps import BenchmarkGap
from selreport.validation.benchmarks import BenchmarkRun
from selreport.validation.choice import ContenderChecks, describe_choice
from selreport.validation.evidence import evidence_rows
from selreport.validation.results import CVResults
from selreport.validation.sealed import SealedRows
from selreport.validation.validator import Validator
from selreport.validation.workers import numerics


@dataclass(frozen=True)
class Summary:
    validator: Validator
    results: CVResults
    rows: TableRows
    complete: Sample  # the rows that no gap excluded, before any were sealed
    exclusions: ExclusionLog
    sealed: SealedRows | None
    index: int  # of the selected entry
    override: Override | None
    contender_checks: ContenderChecks = field(default_factory=dict)
    tested: dict[str, Any] | None = None  # the sealed outcomes and their predictions, once scored
    benchmark_runs: list[BenchmarkRun] = field(default_factory=list)
    power: EstimatedPower | None = None

    @property
    def options(self) -> Options:
        return self.validator.candidates.options

    @property
    def selected(self) -> str:
        return self.results.name(self.index)

    @cached_property
    def study(self) -> Study:
        benchmarks = {run.name: run.spec for run in self.benchmark_runs}
        specs = dict(self.validator.candidates.specs)
        return Study(candidates=specs, options=self.options.with_estimated_power(None), benchmarks=benchmarks)

    @cached_property
    def benchmarks(self) -> list[BenchmarkResult]:
        """Without the sealed test, which only a defense scores."""
        results, index = self.results, self.index
        with numerics():
            gaps = (
                BenchmarkGap.of(run, results.response, results.held_out(index)) for run in self.benchmark_runs
            )
            return [
                gap.result(results.response, results.held_out(index), results.model(index)) for gap in gaps
            ]

    @cached_property
    def evidence(self) -> list[EvidenceRow]:
        with numerics():
            return evidence_rows(self.results, self.index, self.options.costs)

    @cached_property
    def choice(self) -> Choice:
        with numerics():
            return describe_choice(
                self.results, self.index, self.override, self.evidence, self.contender_checks
            )

    @cached_property
    def model(self) -> ChosenModel:
        with numerics():
            model, validator = self.results.model(self.index), self.validator
            return model.record(validator.designs, validator.uncertainty(model))

    @cached_property
    def response(self) -> ResponseSummary:
        response = self.results.response
        shares = dict(
            zip(response.levels, np.atleast_1d(np.average(response.y, 0, response.weights)), strict=False)
        )
        y = response.y[:, response.leading] if shares else response.y
        mean, rows = response.mean(y), response.copies.total
        return ResponseSummary(
            name=response.name,
            kind=response.kind,
            event=response.event,
            mean=mean,
            sd=np.sqrt(response.mean((y - mean) ** 2) * rows / (rows - 1)),
            loss=response.metric.name,
            loss_name=response.metric.title,
            classes=shares,
            ordered=isinstance(response, Classes) and response.ordered,
            horizon=self.options.horizon,
            power=self.power,
        )

    @cached_property
    def data(self) -> Data:
        table, sample, sealed = self.validator.candidates.table, self.validator.sample, self.sealed
        notes, rows = [], sample.copies.total
        if column := self.options.frequency:
            distinct = counted(len(np.unique(sample.origins)), "row")
            notes.append(f"Each of {distinct} is counted as often as {column} says: {rows:,} in all.")
        if sample.counts is not None:
            notes.append(
                f"The copies were dealt at random into {POOLS} pools, which folds and subsamples keep whole. "
                f"Quantile residuals, if any, are those of at most {MOST_SINGLED_OUT:,} evenly spaced copies."
            )
        if sealed and sealed.dropped:
            notes.append(
                f"{counted(sealed.dropped, 'incomplete row')} of the test table could not be scored."
            )
        return Data(
            source=table.source,
            test_source=sealed.table.source if sealed and sealed.table else None,
            rows=rows,
            excluded=self.exclusions.excluded,
            heavy_exclusions=self.complete.copies.total < 0.9 * self.rows.counts.sum(),
            missing=self.exclusions.missing,
            notes=notes,
        )

    @cached_property
    def validation(self) -> Validation:
        results = self.results
        splits, times = results.splits, self.validator.sample.times
        approximations = []
        in_one_step = (one for name, one in results.learners.items() if results.inputs.in_one_step(name))
        if not all(learner.outcome.family.least_squares for learner in in_one_step):
            approximations.append(
                f"With more than {MOST_EXACT_ROWS:,} rows, leave-one-out takes one Newton step from the "
                f"full fit for each row of leverage below {MOST_LEVERAGE}."
            )
        return Validation(
            scheme=splits.scheme,
            folds=splits.count,
            repeats=splits.repeats,
            stratified=splits.stratified,
            rows_scored=splits.rows_scored,
            unit=splits.units.kind,
            units=splits.units.count,
            effective_rows=None if splits.units.kind == "row" else self._effective_rows(),
            period=times and (times.show(times.values.min()), times.show(times.values.max())),
            approximations=approximations,
        )

    def _effective_rows(self) -> float:
        results, rows, units = self.results, len(self.validator.sample), self.results.splits.units
        with numerics():
            residuals = results.response.residuals(results.step(self.index).fitted)
            return max(units.count, rows / units.design_effect(residuals, results.response.weights))

    def predictions(self) -> pd.DataFrame:
        results = self.results
        repeats, rows = np.nonzero(results.splits.folds >= 0)
        folds = results.splits.folds[repeats, rows]
        own = self.validator.sample.folds
        return pd.DataFrame(
            {
                "row": self.validator.sample.rows[rows].to_flat_index(),
                "repeat": repeats + 1,
                "fold": folds + 1 if own is None else _as_written(own)[rows],
                **results.response.table(rows, results.held_out(self.index).predicted[repeats, rows]),
                **self.validator.sample.count_column(rows),
            }
        )


def _as_written(folds: pd.Categorical) -> np.ndarray:
    names = folds.categories.astype(str)
    return np.asarray(names.astype(int) if names.str.fullmatch(r"-?\d{1,15}").all() else names)[folds.codes]
