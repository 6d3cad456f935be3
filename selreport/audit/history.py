"""The log of runs: one line of JSON for each, holding the hash of the line before."""

import json
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from selreport.audit.atomic import real_path, replace_file, require_writable, writing
from selreport.audit.fingerprint import Fingerprint
from selreport.audit.hashes import json_digest
from selreport.audit.monitoring import with_digest
from selreport.audit.provenance import amended, fixed_clock, now, rehashed, run_id, user
from selreport.audit.stored import read_bytes
from selreport.errors import OutputError
from selreport.numbers import counted
from selreport.record.base import Part
from selreport.record.monitoring import LogPlace, MonitoringRecord
from selreport.record.provenance import Digest, History
from selreport.record.results import Record
from selreport.record.setting import Study
from selreport.study import Entrant, Model, Scores

MOST_BYTES = 200_000_000
MOST_NAMED = 20


class Run(Part):
    created: str
    user: str | None
    run_id: str
    candidates: list[str]
    data: list[Digest]
    test: Digest | None  # if a test set was scored
    selected: str
    verdict: str | None  # None for a comparison, which has no record either
    monitors: Digest | None = None  # of a monitoring run: the hash of its defense's record


class LogEntry(Run):
    entry: int
    previous: Digest | None
    record_sha256: Digest | None
    sha256: Digest  # of all the fields above


# Every scoring of a test set in this process, logged or not. A notebook's user must be told of them too.
_SCORINGS: list[LogEntry] = []
_SCORING = threading.Lock()


def require_log(path: Path) -> None:
    """Refuse a log that is broken or cannot be written, before the study runs."""
    if path.suffix != ".jsonl":
        raise OutputError(f"A log's name ends in .jsonl, and {str(path)!r} does not. Change 'history'.")
    require_writable(path := real_path(path))
    _unbroken(path)


def log_comparison(path: Path, study: Study, data: Fingerprint, selected: str) -> None:
    with _appending(path) as entries:
        entries.append(_entry(_run(study, data, selected, None, now()), entries, None))


def log_defense(path: Path | None, record: Record, data: Fingerprint) -> Record:
    """The record, with what the log, if there is one, and this process know of earlier runs."""
    run = _run(record.study, data, record.selected, record.verdict, record.provenance.created)
    with _SCORING, _appending(path) if path else nullcontext(list[LogEntry]()) as entries:
        logged = {entry.sha256 for entry in entries}
        unlogged = _before(
            run, [one for one in _SCORINGS if one.test == run.test and one.sha256 not in logged]
        )
        if path or unlogged:
            history = _history(path.name if path else None, _before(run, entries), unlogged, run)
            record = rehashed(amended(record, history=history))
        entries.append(_entry(run, entries, record.provenance.record_sha256))
        if run.test:
            _SCORINGS.append(entries[-1])
    return record


def log_monitoring(path: Path, record: MonitoringRecord, defense: Record) -> MonitoringRecord:
    """The record, with its place in the log and the verdicts of the model's earlier monitoring runs."""
    provenance, digest = record.provenance, defense.provenance.record_sha256
    run = Run(
        created=provenance.created,
        user=provenance.user,
        run_id=record.run_id,
        candidates=[],
        data=[record.source.sha256 or provenance.values_sha256],
        test=None,
        selected=defense.selected,
        verdict=record.verdict,
        monitors=digest,
    )
    with _appending(path) as entries:
        place = _place(path.name, _before(run, entries), digest)
        provenance = provenance.model_copy(update={"history": place})
        record = with_digest(record.model_copy(update={"provenance": provenance}))
        entries.append(_entry(run, entries, record.provenance.record_sha256))
    return record


def _place(log: str, earlier: list[LogEntry], defense_sha256: str) -> LogPlace:
    return LogPlace(
        log=log,
        entry=len(earlier) + 1,
        previous=earlier[-1].sha256 if earlier else None,
        defense_entry=next((one.entry for one in earlier if one.record_sha256 == defense_sha256), None),
        earlier=[str(one.verdict) for one in earlier if one.monitors == defense_sha256],
    )


def _before(run: Run, entries: list[LogEntry]) -> list[LogEntry]:
    """The earlier entries. A fixed clock leaves out this run's repeats, so that they give the same bytes."""
    earlier = list(entries)
    while fixed_clock() and earlier and dict(run).items() <= dict(earlier[-1]).items():
        earlier.pop()
    return earlier


def check_logs(paths: list[Path], record: Record) -> tuple[list[str], list[str]]:
    """Differences and notes from all the logs found, so that a clean copy cannot hide an edited one."""
    results = {path: check_log(path, record) for path in paths}
    if sound := [path for path, (differences, _) in results.items() if not differences]:
        for path in paths:  # another study's log may have the same name
            entries, fault = _parse(_content(path))
            if entries and not fault and entries[:1] != _parse(_content(sound[0]))[0][:1]:
                del results[path]
    differences, notes = (
        list(dict.fromkeys(sentence for result in results.values() for sentence in result[kind]))
        for kind in (0, 1)
    )
    return differences, notes


def check_log(path: Path, record: Record) -> tuple[list[str], list[str]]:
    """Differences and notes. A record without a history can vouch for no entry, so only the chain counts."""
    entries, fault = _parse(_content(path))
    if fault:
        return [f"The log {path.name} is broken: {fault}."], []
    if (history := record.provenance.history) is None or history.log is None:
        return [], [f"This run was not logged, so only the chain of {path.name} was checked."]
    if len(entries) < history.entry:
        held = counted(len(entries), "line")
        return [
            f"The log {path.name} has lost entries: it has {held}, and this run was entry {history.entry}."
        ], []
    own = [
        one for one in entries[history.entry - 1 :] if one.record_sha256 == record.provenance.record_sha256
    ]
    if not own or entries[history.entry - 1].previous != history.previous:
        return [
            f"The log {path.name} does not hold this record as entry {history.entry}: one of the two was "
            "rewritten, or it is another study's log."
        ], []
    later = [
        one for one in entries[own[0].entry :] if one.run_id != record.run_id and _same_data(one, own[0])
    ]
    note = f"The log holds {counted(len(later), 'later run')} of other studies on this data."
    notes = [note] if later else []
    if watched := [one for one in entries if one.monitors == record.provenance.record_sha256]:
        notes.append(
            f"The log holds {counted(len(watched), 'monitoring run')} of this model. The latest, of "
            f"{watched[-1].created[:10]}, says {watched[-1].verdict!r}."
        )
    return [], notes


def check_monitoring_log(path: Path, record: MonitoringRecord, defense: Record) -> list[str]:
    """The differences, for a run that was logged."""
    entries, fault = _parse(_content(path))
    if fault:
        return [f"The log {path.name} is broken: {fault}."]
    if (place := record.provenance.history) is None:
        return []
    digests = defense.provenance.record_sha256, record.provenance.record_sha256
    logged = any((one.monitors, one.record_sha256) == digests for one in entries[place.entry - 1 :])
    if not logged or _place(place.log, entries[: place.entry - 1], digests[0]) != place:
        return [
            f"The log {path.name} does not hold this record as entry {place.entry}: it has lost entries, one "
            "of the two was rewritten, or it is another study's log."
        ]
    return []


def _run(study: Study, data: Fingerprint, selected: str, verdict: str | None, created: str) -> Run:
    return Run(
        created=created,
        user=user(),
        run_id=run_id(study, data),
        candidates=[spelled(candidate) for candidate in study.candidates.values()],
        data=data.data_keys,
        test=data.test_key if verdict else None,
        selected=selected,
        verdict=verdict,
    )


def spelled(candidate: Entrant) -> str:
    """`y ~ x`, `lasso(y ~ .)`, `y ~ x [family = poisson]`."""
    if isinstance(candidate, Scores):
        return f"scores({candidate.column})"
    formula = candidate.formula if isinstance(candidate, Model) else f"{candidate.kind}({candidate.formula})"
    settings = candidate.model_dump(mode="json", exclude_defaults=True, exclude={"formula", "rationale"})
    listed = ", ".join(f"{key} = {value}" for key, value in settings.items())
    return f"{formula} [{listed}]" if listed else formula


def _same_data(one: Run, other: Run) -> bool:
    """Monitoring tries no candidate, so it is no run on the data."""
    return not (one.monitors or set(one.data).isdisjoint(other.data))


def _history(log: str | None, earlier: list[LogEntry], unlogged: list[LogEntry], run: Run) -> History:
    runs = [one for one in earlier + unlogged if _same_data(one, run)]
    scorings = [one for one in earlier + unlogged if run.test and one.test == run.test]
    others = {"".join(formula.split()): formula for one in runs for formula in one.candidates}
    for formula in run.candidates:
        others.pop("".join(formula.split()), None)
    return History(
        log=log,
        entry=len(earlier) + 1,
        previous=earlier[-1].sha256 if earlier else None,
        runs=len(runs),
        other_studies=len({one.run_id for one in runs} - {run.run_id}),
        other_candidates=list(others.values())[:MOST_NAMED],
        other_candidate_count=len(others),
        test_scorings=len(scorings),
        test_other_studies=len({one.run_id for one in scorings} - {run.run_id}),
    )


def _written(run: Run) -> dict[str, Any]:
    """Only a monitoring run's line has `monitors`, so that earlier lines keep their hashes."""
    return {key: value for key, value in run if key != "sha256" and (key != "monitors" or value)}


def _entry(run: Run, entries: list[LogEntry], record_sha256: str | None) -> LogEntry:
    values = _written(run) | {
        "entry": len(entries) + 1,
        "previous": entries[-1].sha256 if entries else None,
        "record_sha256": record_sha256,
    }
    return LogEntry(**values, sha256=json_digest(values))


@contextmanager
def _appending(path: Path) -> Iterator[list[LogEntry]]:
    """The entries, to which the caller adds one. A copy replaces the log, so no line is half written."""
    with writing(path := real_path(path)) as work:
        content, entries = _unbroken(path)
        yield entries
        if content and not content.endswith(b"\n"):
            content += b"\n"
        line = json.dumps(_written(entries[-1]) | {"sha256": entries[-1].sha256})
        replace_file(work, path, content + line.encode() + b"\n")


def _unbroken(path: Path) -> tuple[bytes, list[LogEntry]]:
    content = _content(path) if os.path.lexists(path) else b""
    entries, fault = _parse(content)
    if fault:
        raise OutputError(f"The log {path} is broken: {fault}. Restore it, or move it aside to start anew.")
    return content, entries


def _content(path: Path) -> bytes:
    return read_bytes(path, MOST_BYTES, "Check the path of the log, or start a new one.")


def _parse(content: bytes) -> tuple[list[LogEntry], str | None]:
    """The entries, up to the first fault."""
    entries: list[LogEntry] = []
    for number, line in enumerate(content.splitlines(), start=1):
        if not line.strip():
            continue
        try:
            entry = LogEntry.model_validate_json(line, strict=True)
        except ValidationError:
            return entries, f"line {number} is not an entry"
        if entry.sha256 != json_digest(_written(entry)):
            return entries, f"line {number} was edited"
        if entry.entry != len(entries) + 1:
            return entries, f"line {number} holds entry {entry.entry}, where entry {len(entries) + 1} belongs"
        if entry.previous != (entries[-1].sha256 if entries else None):
            return entries, f"line {number} does not follow from the line before"
        entries.append(entry)
    return entries, None
