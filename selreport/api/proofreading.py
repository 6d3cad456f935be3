"""Checking the documents against their record, by writing them again."""

import os
from pathlib import Path

from selreport.api.output import documents
from selreport.audit.checksum import checksum_holds
from selreport.audit.outcome import Verification
from selreport.audit.pages import compare_document
from selreport.audit.provenance import versions
from selreport.audit.stored import FILES, Stored, attachment, parse_record, read_bytes
from selreport.audit.values import pairs
from selreport.errors import OutputError
from selreport.record.results import Record


def check_documents(
    outcome: Verification, asked: Path, stored: Stored, record: Record, same_templates: bool
) -> None:
    if asked.is_dir() or asked.name == FILES["json"]:
        paths = {kind: stored.path.with_name(name) for kind, name in FILES.items() if kind != "json"}
    else:
        paths = {"pdf": stored.path} if read_bytes(stored.path) != stored.content else {}
    found = {kind: read_bytes(path) for kind, path in paths.items() if os.path.lexists(path)}
    if not found:
        outcome.notes.append("There is no document with the record, so none was checked.")
        return
    attached = stored.content
    if "pdf" in found and paths["pdf"] != stored.path:
        attached = _check_attachment(outcome, stored, paths["pdf"], found["pdf"])
    try:
        fresh = documents(record, list(found), attached) if same_templates else {}
    except Exception:
        if outcome.ok:
            raise
        fresh = {}  # an edited record can contradict itself in ways that no report can be written from
    for kind, content in found.items():
        _check_document(outcome, record, kind, paths[kind].name, content, fresh.get(kind))


def _check_attachment(outcome: Verification, stored: Stored, path: Path, pdf: bytes) -> bytes:
    try:
        inside = parse_record(path, attachment(path, pdf))
    except OutputError as error:
        outcome.differences.append(str(error))
        return stored.content
    outcome.settle(
        [
            pair.told(f"in {stored.path.name}", f"in the copy inside {path.name}")
            for pair in pairs(stored.values, inside.values)
            if pair.first != pair.second and not pair.field.startswith("provenance.locations")
        ],
        f"{path.name} carries the same record.",
    )
    return inside.content


def _check_document(
    outcome: Verification, record: Record, kind: str, name: str, content: bytes, fresh: bytes | None
) -> None:
    if content == fresh:
        outcome.confirmed.append(f"{name} is, byte for byte, what the record gives.")
        return
    drawers = ("selreport", "matplotlib", *["weasyprint"] * (kind == "pdf"))
    figures = (
        all(record.provenance.versions.get(one) == versions()[one] for one in drawers) and kind != "docx"
    )
    faults = compare_document(kind, content, fresh, figures=figures) if fresh else []
    differences = [f"{name} does not match the record: {fault}." for fault in faults]
    if not checksum_holds(content, record.provenance.record_sha256):
        differences.insert(0, f"{name} was edited, or is another record's: it does not match its checksum.")
    alike = f", and has the text{' and figures' * figures} that the record gives" if fresh else ""
    outcome.settle(differences, f"{name} matches its checksum{alike}.")
    if not (fresh and figures):
        unseen = "figures were" if fresh else "text and figures were"
        outcome.notes.append(f"In {name}, the {unseen} checked by the checksum only.")
