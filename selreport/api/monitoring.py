"""`monitor`: a recorded model, never refitted, on new rows."""

import json
from collections.abc import Mapping
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Literal, get_args

import pandas as pd

from selreport.api import metrics
from selreport.api.analysis import placed
from selreport.api.loading import Functions, Place, load, with_options
from selreport.api.output import as_path, save_file
from selreport.api.results import Defense
from selreport.audit.fingerprint import whole_digest
from selreport.audit.hashes import json_digest
from selreport.audit.history import log_monitoring, require_log
from selreport.audit.monitoring import with_digest
from selreport.audit.provenance import fixed_clock, now, user, versions
from selreport.audit.revisions import METHOD
from selreport.audit.stored import serialise
from selreport.data import open_table
from selreport.errors import StudyError, listing, printable
from selreport.monitoring.periods import read_periods
from selreport.monitoring.verdict import judge_batch
from selreport.record.monitoring import Cohort, Every, MonitoringProvenance, MonitoringRecord, Standing
from selreport.record.results import Record
from selreport.report.environment import templates_digest
from selreport.validation.workers import numerics


class Monitoring:
    """How a defended model stands on new rows."""

    def __init__(self, record: MonitoringRecord, defense: Record, inputs: Mapping[str, Path]) -> None:
        self.record, self.defense, self.inputs = record, defense, inputs

    @property
    def verdict(self) -> Standing:
        return self.record.verdict

    @cached_property
    def reasons(self) -> list[str]:
        """Page one's sentences on the verdict."""
        from selreport.report.monitoring import write_reasons

        return write_reasons(self.record, self.defense)

    @property
    def metrics(self) -> pd.DataFrame:
        """By metric: `estimate`, `low` and `high`, and the defense's as `promised`. It needs outcomes."""
        own, promises = self.record.whole.accuracy, self.defense.metrics
        table = metrics.overall(own.measures if own else {})
        known = {name: one.estimate for name, one in promises.held_out.measures.items()} if promises else {}
        return table.assign(promised=pd.Series(known, dtype=float).reindex(table.index))

    @property
    def drift(self) -> pd.DataFrame:
        """By input, after the score: `psi`, `limit`, rows with `gaps`, `outside` or `new`; `status`."""
        rows = [
            [one.psi, one.limit, one.gaps, one.outside, one.new_rows, one.new_levels, one.status]
            for one in self.record.drift
        ]
        names = [f"({one.name or 'score'})" if one.is_score else one.name for one in self.record.drift]
        numbers = ["psi", "limit", "gaps", "outside", "new"]
        table = pd.DataFrame(rows, pd.Index(names, name="variable"), [*numbers, "new_levels", "status"])
        return table.astype(dict.fromkeys(numbers, float))

    @property
    def signals(self) -> pd.DataFrame:
        """The comparisons behind the verdict, the gravest first."""
        return pd.DataFrame([dict(one) for one in self.record.signals])

    @property
    def periods(self) -> pd.DataFrame:
        """By period: its rows, those with an outcome, the score's PSI, the loss, each metric and `status`."""
        return _batches(
            self.record.periods, pd.Index([one.name for one in self.record.periods], name="period")
        )

    @property
    def segments(self) -> pd.DataFrame:
        """As `.periods`, in each level of the study's `segments`."""
        parts = [(column, one) for column, own in self.record.segments.items() for one in own]
        names = [column for column, _ in parts], [one.name for _, one in parts]
        table = _batches(
            [one for _, one in parts], pd.MultiIndex.from_arrays(names, names=["column", "level"])
        )
        return table.drop(columns=["score_psi", "score_limit"])

    def save(self, path: str | PathLike[str]) -> Path:
        """Write the report or its record, by suffix: .html, .pdf or .json. A signed PDF is not replaced."""
        return save_file(self.record, self.inputs, as_path(path))

    def __repr__(self) -> str:
        return "\n".join(
            map(printable, [f"Monitoring of run {self.defense.run_id}: {self.verdict}", *self.reasons])
        )


def _batches(batches: list[Cohort], index: pd.Index) -> pd.DataFrame:
    rows = []
    for one in batches:
        row = {"rows": one.rows, "outcomes": 0, "score_psi": one.score_psi, "score_limit": one.score_limit}
        if own := one.accuracy:
            row |= {"outcomes": own.rows, "loss": own.loss.estimate if own.loss else None}
            row |= {name: measure.estimate for name, measure in own.measures.items()}
        rows.append(row)
    table = pd.DataFrame(
        rows, index, None if rows else ["rows", "outcomes", "score_psi", "score_limit"], float
    )
    return table.astype({"rows": int, "outcomes": int}).assign(status=[one.status for one in batches])


def monitor(
    defense: Defense | Place,
    data: object,
    *,
    period: str | None = None,
    every: Every | None = None,
    author: str | None = None,
    history: Place | Literal[False] | None = None,
    functions: Functions | None = None,
) -> Monitoring:
    """Hold new rows against a defense, or a saved one. Outcomes may be missing, in some rows or in all.

    `period` names a column by which the rows are also judged apart; dates go by month, or by `every`.
    The run is added to the defense's log if that is found, or to `history`; `history=False` leaves it out.
    """
    if not isinstance(defense, Defense):
        if not isinstance(defense, str | PathLike):
            raise StudyError(
                f"Monitoring needs a defense or its path, not a {type(defense).__name__}. Run defend."
            )
        defense = load(defense)
    for name, value in (("period", period), ("author", author)):
        if not isinstance(value, str | None):
            raise StudyError(f"Option {name!r} cannot be {value!r:.60}. Give it as text.")
    if every not in (None, *get_args(Every)):
        raise StudyError(f"Option 'every' cannot be {every!r:.60}. It is one of {listing(get_args(Every))}.")
    original = with_options(defense.record, functions=functions) if functions else defense.record
    if every and not (period := period or original.study.options.time):
        raise StudyError("'every' divides a column of dates. Name it with 'period'.")
    inputs = {"data": placed(data)} if isinstance(data, str | PathLike) else {}
    if house := original.study.options.templates:
        inputs["templates"] = placed(house)
    if log := None if history is False else as_path(history) if history else defense.inputs.get("history"):
        require_log(log)
        inputs["history"] = placed(log)
    record = run_monitoring(original, data, period, every, author and printable(author))
    return Monitoring(log_monitoring(log, record, original) if log else record, original, inputs)


def run_monitoring(
    defense: Record, data: object, period: str | None, every: Every | None, author: str | None
) -> MonitoringRecord:
    table = open_table(data, defense.study.options, defense.data.source)
    with numerics():
        periods = None if period is None else read_periods(table, period, every)
        results = judge_batch(defense, table, periods)
    source, values, every = table.source, whole_digest(table), periods.every if periods else None
    provenance = MonitoringProvenance(
        created=now(),
        clock_fixed=fixed_clock() is not None,
        user=user(),
        versions=versions(),
        method=METHOD,
        values_sha256=values,
        templates_sha256=templates_digest(defense.study.options.templates),
        history=None,
        record_sha256="0" * 64,
    )
    return with_digest(
        MonitoringRecord(
            **dict(results),
            run_id=json_digest([defense.provenance.record_sha256, values, period, every])[:12],
            source=source,
            period=period,
            every=every,
            author=author,
            provenance=provenance,
            defense=json.loads(serialise(defense, {}, Path())),
        )
    )
