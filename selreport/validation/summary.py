"""A contest, described in the record's terms. Each part is worked out when it is first asked for."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from selreport.core.exclusions import Account, TableRows
from selreport.core.inference import uncertainty
from selreport.core.residuals import Residuals
from selreport.core.sample import Sample
from selreport.models.glm.fitted import describe_fit
from selreport.models.glm.leave_one_out import MOST_EXACT_ROWS, MOST_LEVERAGE
from selreport.numbers import counted
from selreport.record.model import ChosenModel
from selreport.record.selection import Choice, EvidenceRow, Override
from selreport.record.setting import Data, Response, Study, Validation
from selreport.validation.choice import ContenderChecks, describe_choice
from selreport.validation.evidence import evidence_rows
from selreport.validation.results import Contest
from selreport.validation.sealed import Sealed
from selreport.validation.workers import numerics


@dataclass(frozen=True)
class Summary:
    contest: Contest
    rows: TableRows
    complete: Sample  # the rows that no gap excluded, before any were sealed
    account: Account
    sealed: Sealed | None
    index: int  # of the selected entry
    override: Override | None
    contender_checks: ContenderChecks = field(default_factory=dict)

    @property
    def selected(self) -> str:
        return self.contest.name(self.index)

    @cached_property
    def study(self) -> Study:
        return Study(candidates=dict(self.contest.field.candidates), options=self.contest.options)

    @cached_property
    def evidence(self) -> list[EvidenceRow]:
        with numerics():
            return evidence_rows(self.contest, self.index)

    @cached_property
    def choice(self) -> Choice:
        with numerics():
            return describe_choice(
                self.contest, self.index, self.override, self.evidence, self.contender_checks
            )

    @cached_property
    def model(self) -> ChosenModel:
        with numerics():
            fit = self.contest.fit(self.index)
            if fit.origin == "penalty":
                return describe_fit(fit, self.contest.designs, None, None)
            residuals = Residuals(fit)
            return describe_fit(
                fit, self.contest.designs, uncertainty(residuals, self.contest.sample), residuals.dispersion
            )

    @cached_property
    def response(self) -> Response:
        target = self.contest.target
        mean = target.mean(target.y)
        return Response(
            name=target.name,
            kind=target.kind,
            event=target.event,
            mean=mean,
            sd=np.sqrt(target.mean((target.y - mean) ** 2) * len(target.y) / (len(target.y) - 1)),
            loss=target.loss.name,
            loss_name=target.loss.title,
        )

    @cached_property
    def data(self) -> Data:
        table, sample, sealed = self.contest.field.table, self.contest.sample, self.sealed
        notes = []
        if column := self.contest.options.frequency:
            distinct = counted(len(np.unique(sample.origins)), "row")
            notes.append(f"Each of {distinct} is counted as often as {column} says: {len(sample):,} in all.")
        if sealed and sealed.dropped:
            notes.append(
                f"{counted(sealed.dropped, 'incomplete row')} of the test table could not be scored."
            )
        return Data(
            source=table.source,
            test_source=sealed.table.source if sealed and sealed.table else None,
            rows=len(sample),
            excluded=self.account.excluded,
            heavy_exclusions=len(self.complete) < 0.9 * self.rows.counts.sum(),
            missing=self.account.missing,
            notes=notes,
        )

    @cached_property
    def validation(self) -> Validation:
        contest = self.contest
        splits, times = contest.splits, contest.sample.times
        approximations = []
        learners = contest.bench.learners.items()
        if any(contest.bench.in_one_step(name) and not one.outcome.family.linear for name, one in learners):
            approximations.append(
                f"With more than {MOST_EXACT_ROWS:,} rows, leave-one-out takes one Newton step from the "
                f"full fit for each row of leverage below {MOST_LEVERAGE}."
            )
        return Validation(
            scheme=splits.scheme,
            folds=splits.count,
            repeats=splits.repeats,
            stratified=splits.stratified,
            rows_scored=int(splits.scored.sum()),
            unit=splits.units.kind,
            units=splits.units.count,
            effective_rows=None if splits.units.kind == "row" else self._effective_rows(),
            period=times and (times.show(times.values.min()), times.show(times.values.max())),
            approximations=approximations,
        )

    def _effective_rows(self) -> float:
        contest, rows, units = self.contest, len(self.contest.sample), self.contest.splits.units
        with numerics():
            residuals = contest.target.y - contest.step(self.index).fitted
            return max(units.count, rows / units.design_effect(residuals, contest.target.weights))

    def predictions(self) -> pd.DataFrame:
        contest = self.contest
        repeats, rows = np.nonzero(contest.splits.folds >= 0)
        folds = contest.splits.folds[repeats, rows]
        own = contest.sample.folds
        return pd.DataFrame(
            {
                "row": contest.sample.rows[rows].to_flat_index(),
                "repeat": repeats + 1,
                "fold": folds + 1 if own is None else _as_written(own)[rows],
                "observed": contest.target.y[rows],
                "predicted": contest.predicted(self.index)[repeats, rows],
            }
        )


def _as_written(folds: pd.Categorical) -> np.ndarray:
    names = folds.categories.astype(str)
    return np.asarray(names.astype(int) if names.str.fullmatch(r"-?\d{1,15}").all() else names)[folds.codes]
