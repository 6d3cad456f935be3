"""`verify` for a monitoring report: its hashes, its documents, the log and, given the new rows, a rerun."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path, PureWindowsPath

from selreport.api.document_checks import check_document, writable
from selreport.api.loading import Functions, Place, with_options
from selreport.api.monitoring import run_monitoring
from selreport.api.output import Inputs, as_path, documents
from selreport.api.rerun import check_file, file_digest
from selreport.api.signature_checks import check_signatures
from selreport.audit.checksum import before_signing, checksum_holds, is_signed
from selreport.audit.hashes import record_digest
from selreport.audit.history import check_monitoring_log
from selreport.audit.monitoring import defense_of, read_monitoring
from selreport.audit.outcome import Verification
from selreport.audit.revisions import METHOD
from selreport.audit.stored import FILES, read_bytes
from selreport.audit.values import beyond_tolerance, pairs
from selreport.errors import DataError, OutputError
from selreport.numbers import counted
from selreport.record.monitoring import MonitoringRecord, MonitoringResults
from selreport.record.results import Record
from selreport.report.environment import templates_digest

_KINDS = {".html": "html", ".htm": "html", ".pdf": "pdf"}


def verify_monitoring(
    path: Path,
    data: object,
    functions: Functions | None,
    templates: Place | None,
    history: Place | None,
    trust: Place | Sequence[Place],
) -> Verification | None:
    """None if this is not a monitoring report."""
    if (found := _find_record(path)) is None:
        return None
    home, record = found
    provenance, defense = record.provenance, defense_of(record)
    outcome, pages = (
        Verification(record.run_id, provenance.record_sha256),
        _find_documents(path, home, record),
    )
    check_signatures(outcome, pages, trust)
    intact = record_digest(record._as_written or {}) == provenance.record_sha256
    outcome.settle(
        [] if intact else [f"The record in {home.name} was edited: it does not match its hash."],
        f"The record matches its hash, {provenance.record_sha256}.",
    )
    outcome.settle(
        [] if defense.intact else ["The defense's record inside it does not match its own hash."],
        f"It monitors run {defense.record.run_id}, whose record it carries, with the hash "
        f"{defense.record.provenance.record_sha256}.",
    )
    _check_log(
        outcome, record, defense.record, [as_path(history)] if history else _sought(home, record, "history")
    )
    if data is None:
        files = _sought(home, record, "data")
        data = next((one for one in files if file_digest(one) == record.source.sha256), None)
        if files and data is None:
            outcome.differences.append(
                f"The data file {files[0].name} differs from its hash, so nothing was rerun."
            )
        elif data is None:
            outcome.not_rechecked.append("every number")
            outcome.notes.append(
                "The new rows were not found, so nothing was rerun. Give them with --data or data=."
            )
    if data is not None:
        _check_rerun(outcome, record, with_options(defense.record, functions=functions or {}), data)
    check_monitoring_documents(outcome, record, pages, templates)
    return outcome


def check_monitoring_documents(
    outcome: Verification, record: MonitoringRecord, pages: list[Path], templates: Place | None = None
) -> None:
    if not pages:
        outcome.notes.append("There is no document with the record, so none was checked.")
    kinds = {_KINDS.get(page.suffix.lower(), "pdf") for page in pages}
    if (house := _find_house(record, pages, templates)) is None:
        outcome.notes.append(
            "The built-in templates have changed since, or the house style was not found, so the wording "
            "cannot be compared. Give a house style's folder with --templates."
        )
        kinds.clear()
    elif house:
        outcome.notes.append(
            "The report has a house style, whose CSS decides what its pages show. Read it too."
        )
    try:
        fresh = documents(record, [kind for kind in sorted(kinds) if writable(outcome, kind)], house)
    except Exception:
        if outcome.ok:
            raise
        fresh = {}  # an edited record can contradict itself in ways that no report can be written from
    for page in pages:
        kind, content = _KINDS.get(page.suffix.lower(), "pdf"), read_bytes(page)
        if kind == "pdf" and not _carries(page, record):
            outcome.differences.append(f"{page.name} does not carry this record.")
        original = before_signing(content)
        name = page.name if original == content else f"{page.name}, as it stood before signing,"
        check_document(outcome, record, kind, name, original, fresh.get(kind))


def _find_house(record: MonitoringRecord, pages: list[Path], given: Place | None) -> Inputs | None:
    """The templates that the report was written with: none of its own, or a folder. None if they are gone."""
    folders = [as_path(given)] if given else []
    for page in pages[:1]:
        folders += filter(None, [_hinted(page, record, "templates")])
    for folder in (None, *folders):
        with suppress(OutputError):
            if templates_digest(folder) == record.provenance.templates_sha256:
                return {"templates": folder} if folder else {}
    return None


def _find_record(path: Path) -> tuple[Path, MonitoringRecord] | None:
    if os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises for a name that is too long)
        places = [*filter(os.path.lexists, (path / FILES["json"], path / FILES["pdf"]))][:1]
    elif _KINDS.get(path.suffix.lower()) == "html":
        content = read_bytes(path)
        if b'<body class="monitoring">' not in content:
            return None
        beside = [
            path.with_suffix(".json"),
            *sorted(path.parent.glob("*.json")),
            *sorted(path.parent.glob("*.pdf")),
        ]
        for place in beside:
            if (record := read_monitoring(place)) and _belongs(content, record):
                return place, record
        raise OutputError(
            f"{path.name} does not carry its record. Put its JSON or its PDF in the same folder."
        )
    else:
        places = [path]
    return next(((place, record) for place in places if (record := read_monitoring(place))), None)


def _find_documents(path: Path, home: Path, record: MonitoringRecord) -> list[Path]:
    if path.is_file() and (path != home or read_bytes(path).startswith(b"%PDF")):
        return [path]
    found = [
        home.with_name(FILES[kind]) for kind in ("html", "pdf") if path.is_dir() or path.name == FILES["json"]
    ]
    for page in sorted(home.parent.iterdir()):
        with suppress(OutputError):
            if (kind := _KINDS.get(page.suffix.lower())) and page not in found:
                content = read_bytes(page)
                if _belongs(before_signing(content), record) or (
                    kind == "pdf"
                    and (is_signed(content) or page.stem == home.stem)
                    and _carries(page, record)
                ):
                    found.append(page)
    return list(filter(os.path.lexists, found))


def _belongs(content: bytes, record: MonitoringRecord) -> bool:
    digest = record.provenance.record_sha256
    return digest.encode() in content or checksum_holds(content, digest)


def _carries(pdf: Path, record: MonitoringRecord) -> bool:
    inside = read_monitoring(pdf)
    return inside is not None and record_digest(inside._as_written or {}) == record_digest(
        record._as_written or {}
    )


def _sought(home: Path, record: MonitoringRecord, key: str) -> list[Path]:
    """Files named as the data or the log: where the record says, beside it and beside its folder."""
    name = (
        record.source.name if key == "data" else record.provenance.history and record.provenance.history.log
    )
    folder, hinted = home.resolve().parent, _hinted(home, record, key)
    folders = [hinted.parent] if hinted else []
    paths = [one / Path(name).name for one in (*folders, folder, folder.parent)] if name else []
    return list(filter(os.path.isfile, dict.fromkeys(paths)))


def _hinted(home: Path, record: MonitoringRecord, key: str) -> Path | None:
    """Where the record says that an input was."""
    folder, hint = home.resolve().parent, getattr(record.provenance.locations, key)
    if hint is None and (beside := read_monitoring(folder / FILES["json"])):  # a PDF names no folder
        hint = getattr(beside.provenance.locations, key)
    return Path(os.path.normpath(folder / hint)) if hint and not PureWindowsPath(hint).anchor else None


def _check_log(outcome: Verification, record: MonitoringRecord, defense: Record, logs: list[Path]) -> None:
    if (place := record.provenance.history) is None:
        outcome.notes.append("This run was not logged, so nothing is known of other monitoring runs.")
    elif not logs:
        outcome.notes.append(
            f"The log {place.log} was not found, so it was not checked. Give it with --history."
        )
    else:
        after = ", after the defense that it monitors" if place.defense_entry else ""
        faults = [fault for log in logs for fault in check_monitoring_log(log, record, defense)]
        outcome.settle(
            list(dict.fromkeys(faults)), f"The log {logs[0].name} is unbroken and holds this run{after}."
        )


def _check_rerun(outcome: Verification, record: MonitoringRecord, defense: Record, data: object) -> None:
    check_file(outcome, record.source, data, "data")
    if record.provenance.method != METHOD:
        outcome.skip("every number")
        return
    try:
        rerun = run_monitoring(defense, data, record.period, record.every, record.author)
    except DataError:
        outcome.differences.append("The monitoring cannot be rerun on these data.")
        return
    same_file = record.source.sha256 and record.source.sha256 == rerun.source.sha256
    # A frame and its file may type an unused column differently, and the results then decide.
    if record.provenance.values_sha256 != rerun.provenance.values_sha256 and not same_file:
        if bool(record.source.sha256) == bool(rerun.source.sha256):
            outcome.differences.append("The data differ from those that were monitored.")
            return
        outcome.notes.append(
            "These data do not match the hash of the recorded values; only results were compared."
        )
    then, now = (
        one.model_dump(mode="json", include=set(MonitoringResults.model_fields)) for one in (record, rerun)
    )
    compared = list(pairs(then, now))
    changed = beyond_tolerance(compared, abs(defense.performance.expected.estimate), defense.response.sd)
    outcome.settle(
        [pair.told("in the record", "in the rerun") for pair in changed],
        f"A rerun gives the same verdict and {counted(sum(pair.numeric for pair in compared), 'number')}.",
    )
