"""Running the comparisons on the whole batch, its periods and its segments, and the verdict on them."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from selreport.arrays import Ints
from selreport.data import Table
from selreport.findings.metrics.breakdown import Parts, levels
from selreport.findings.segments import cut_column, segment_column
from selreport.monitoring import limits
from selreport.monitoring.accuracy import JudgedRows
from selreport.monitoring.drift import DriftTests
from selreport.monitoring.periods import Periods
from selreport.monitoring.promises import Promises
from selreport.monitoring.rows import NewSample, read_sample
from selreport.record.monitoring import Cohort, Drift, Lack, MonitoringResults, Signal, Standing
from selreport.record.results import Record

MOST_REASONS = 8


def judge_batch(record: Record, table: Table, periods: Periods | None) -> MonitoringResults:
    sample = read_sample(record, table)
    places, drift = sample.places, DriftTests(sample)
    drifts, signals = drift.run(places, limits.DRIFT)
    rows = _judged(sample, places)
    if rows:
        signals += [*Promises(rows).levels(limits.LEVEL), *Promises(rows).others(limits.OTHER_ACCURACY)]
    whole = _batch("", sample, places, rows, drifts, signals)
    by_period = list(_by_period(sample, drift, periods)) if periods else []
    by_segment = _by_segment(sample, table) if rows else {}
    parts = [
        one for _, own in (*by_period, *(one for own in by_segment.values() for one in own)) for one in own
    ]
    tests = len(signals) + len(parts)
    # Among many parts, one that is far off by chance is to be expected. Only its own row says so.
    signals += [one for one in parts if one.status in ("review", "fails")]
    signals.sort(key=lambda one: limits.SEVERITY.index(one.status))
    verdict: Standing = signals[0].status if signals[0].status in ("fails", "review") else "holds"

    predicted, outcomes, reasons = places[sample.usable[places]], sample.outcomes, sample.left_out()
    left_out = dict(reasons.most_common(MOST_REASONS))
    if rest := reasons.total() - sum(left_out.values()):
        left_out[""] = rest
    pending = sample.count(predicted, outcomes.missing if outcomes else None)
    unusable = sample.count(predicted, outcomes.unusable) if outcomes else 0
    known, short = sample.judged(places), 0
    if outcomes and outcomes.times is not None and record.response.horizon:
        short = int(((outcomes.times[known] < record.response.horizon) & (outcomes.y[known] == 0)).sum())
    lacks: list[Lack] = [key for key in ("reference", "metrics") if getattr(record, key) is None]
    return MonitoringResults(
        verdict=verdict,
        signals=signals,
        tests=tests,
        rows=sample.count(places),
        left_out=left_out,
        pending=pending,
        unusable=unusable,
        absent=sample.absent,
        only_events=not len(known) and pending + unusable < sample.count(predicted),
        short_follow_up=short,
        undated=sample.count(predicted, periods.codes < 0) if periods else 0,
        groups=None if sample.groups is None else len(np.unique(sample.groups[predicted])),
        unseen_groups=None if sample.unseen is None else sample.count(predicted, sample.unseen),
        lacks=lacks + sample.lacks,
        whole=whole,
        periods=[batch for batch, _ in by_period],
        segments={name: [batch for batch, _ in own] for name, own in by_segment.items()},
        drift=drifts,
    )


def _judged(sample: NewSample, places: Ints) -> JudgedRows | None:
    known = sample.judged(places)
    return JudgedRows(sample, known) if sample.count(known) >= limits.FEWEST_ROWS else None


def _batch(
    name: str,
    sample: NewSample,
    places: Ints,
    rows: JudgedRows | None,
    drifts: list[Drift],
    signals: list[Signal],
) -> Cohort:
    scores = (one for one in drifts if one.is_score and one.psi is not None)
    score = max(scores, key=lambda one: (one.psi or 0) / (one.limit or 1), default=None)
    return Cohort(
        name=name,
        rows=sample.count(places, sample.usable),
        accuracy=rows and rows.accuracy(graded=places is sample.places),
        score_psi=score and score.psi,
        score_limit=score and score.limit,
        status=min((one.status for one in signals), key=limits.SEVERITY.index, default="holds"),
    )


def _by_period(
    sample: NewSample, drift: DriftTests, periods: Periods
) -> Iterator[tuple[Cohort, list[Signal]]]:
    """Only the latest period with outcomes can fail the model: an earlier one may have been put right."""
    codes = periods.codes[sample.places]
    parts = [(name, sample.places[codes == code]) for code, name in enumerate(periods.names)]
    parts = [(name, places) for name, places in parts if len(places)]
    judged = [name for name, places in parts if sample.count(sample.judged(places)) >= limits.FEWEST_ROWS]
    for name, places in parts:
        drifts, signals = drift.run(places, limits.PERIOD_DRIFT / len(parts), periods.column)
        if rows := _judged(sample, places):
            allowed, promises = limits.PERIODS / len(judged) / 2, Promises(rows)
            signals += [*promises.levels(allowed), *promises.others(allowed)]
        signals = _placed(signals, periods.in_order and name in (*judged[-1:], parts[-1][0]), period=name)
        yield _batch(name, sample, places, rows, drifts, signals), signals


def _by_segment(sample: NewSample, table: Table) -> dict[str, list[tuple[Cohort, list[Signal]]]]:
    """The study's own segments, where the new table has their columns."""
    known, metrics = sample.judged(sample.places), sample.record.metrics
    divided: dict[str, Parts] = {}
    copies = sample.copies(known)
    for name in sample.options.segments:
        if exact := table.find(name):
            divided[name] = levels(*cut_column(segment_column(table, exact)[known], copies), copies)
    allowed = limits.SEGMENTS / max(1, sum(map(len, divided.values()))) / 2
    found: dict[str, list[tuple[Cohort, list[Signal]]]] = {}
    for name, parts in divided.items():
        promised = (
            {one.level: one.measures for one in metrics.held_out.segments.get(name, ())} if metrics else {}
        )
        for level, inside in parts:
            rows = JudgedRows(sample, known[inside])
            promises = Promises(rows, promised.get(level, {}), sample.count(rows.places) / copies.total)
            signals = _placed(
                [*promises.levels(allowed), *promises.others(allowed)], False, segment=(name, level)
            )
            found.setdefault(name, []).append(
                (_batch(level, sample, rows.places, rows, [], signals), signals)
            )
    return found


def _placed(signals: list[Signal], may_fail: bool, **where: Any) -> list[Signal]:
    milder = {} if may_fail else {"fails": "review"}
    return [one.model_copy(update=where | {"status": milder.get(one.status, one.status)}) for one in signals]
