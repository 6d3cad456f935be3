"""Checking the documents against their record, by writing them again."""

import os
from contextlib import suppress
from pathlib import Path

from selreport.api.output import documents
from selreport.audit.checksum import before_signing, checksum_holds, find_checksum, is_signed
from selreport.audit.document_text import compare_document
from selreport.audit.outcome import Verification
from selreport.audit.provenance import versions
from selreport.audit.stored import FILES, AnyRecord, Stored, attachment, open_record, parse_record, read_bytes
from selreport.audit.values import pairs
from selreport.errors import OutputError
from selreport.record.results import Record
from selreport.report.documents import require_writer

_WITHOUT_RECORD = {".html": "html", ".htm": "html", ".docx": "docx"}


def open_report(path: Path) -> tuple[Stored, dict[Path, str]]:
    """The record, and the documents to check against it, with the kind of each."""
    if (kind := _WITHOUT_RECORD.get(path.suffix.lower())) and not os.path.isdir(path):  # noqa: PTH112
        return _record_beside(path), {path: kind}
    stored = open_record(path)
    if stored.path == path and read_bytes(path) != stored.content:
        return stored, {path: "pdf"}
    found = {}
    if path.is_dir() or path.name == FILES["json"]:
        found = {stored.path.with_name(name): kind for kind, name in FILES.items() if kind != "json"}
    for page in sorted(stored.path.parent.glob("*.htm*")):
        with suppress(OutputError):
            if find_checksum(content := read_bytes(page)) and _belongs(content, stored):
                found[page] = "html"
    found |= {copy: "pdf" for copy, own in signed_copies(stored).items() if own}
    return stored, {one: kind for one, kind in found.items() if os.path.lexists(one)}


def signed_copies(stored: Stored) -> dict[Path, bool]:
    """The signed reports beside the record, and whether each is this record's."""
    copies = {}
    for path in sorted(stored.path.parent.glob("*.pdf")):
        with suppress(OutputError):
            if is_signed(content := read_bytes(path)) and find_checksum(content):
                copies[path] = _belongs(original := before_signing(content), stored) or (
                    parse_record(path, attachment(path, original)).record.provenance.record_sha256
                    == stored.record.provenance.record_sha256
                )
    return copies


def _record_beside(document: Path) -> Stored:
    content, named = read_bytes(document), []
    usual = [document.with_suffix(".json"), document.with_name(FILES["json"])]
    usual += [document.with_suffix(".pdf"), document.with_name(FILES["pdf"])]
    for path in dict.fromkeys([*usual, *sorted(document.parent.glob("*.json"))]):
        with suppress(OutputError):
            if _belongs(content, stored := open_record(path)):
                return stored
            if path in usual:
                named.append(stored)
    if not named:
        raise OutputError(
            f"{document.name} does not carry its record. Put its results.json or its PDF in the same folder."
        )
    return named[0]


def _belongs(content: bytes, stored: Stored) -> bool:
    """Whether a document is this record's. An edited one still prints the record's hash."""
    digest = stored.record.provenance.record_sha256
    return digest.encode() in content or checksum_holds(content, digest)


def check_documents(
    outcome: Verification, paths: dict[Path, str], stored: Stored, record: Record, same_templates: bool
) -> None:
    if not paths:
        outcome.notes.append("There is no document with the record, so none was checked.")
    kinds = [kind for kind in dict.fromkeys(paths.values()) if same_templates and writable(outcome, kind)]
    try:
        fresh = documents(record, kinds)
    except Exception:
        if outcome.ok:
            raise
        fresh = {}  # an edited record can contradict itself in ways that no report can be written from
    for path, kind in paths.items():
        content = read_bytes(path)
        if kind == "pdf" and path != stored.path:
            _check_attachment(outcome, stored, path, content)
        original = before_signing(content)
        name = path.name if original == content else f"{path.name}, as it stood before signing,"
        check_document(outcome, record, kind, name, original, fresh.get(kind))


def writable(outcome: Verification, kind: str) -> bool:
    try:
        require_writer(kind)
    except OutputError as error:
        outcome.notes.append(f"The {kind} cannot be written again here, to compare it. {error}")
        return False
    return True


def _check_attachment(outcome: Verification, stored: Stored, path: Path, pdf: bytes) -> None:
    try:
        inside = parse_record(path, attachment(path, pdf))
    except OutputError as error:
        outcome.differences.append(str(error))
        return
    outcome.settle(
        [
            pair.told(f"in {stored.path.name}", f"in the copy inside {path.name}")
            for pair in pairs(stored.values, inside.values)
            if pair.first != pair.second and not pair.field.startswith("provenance.locations")
        ],
        f"{path.name} carries the same record.",
    )


def check_document(
    outcome: Verification, record: AnyRecord, kind: str, name: str, content: bytes, fresh: bytes | None
) -> None:
    if content == fresh:
        outcome.confirmed.append(f"{name} is, byte for byte, what the record gives.")
        return
    same_matplotlib = record.provenance.versions.get("matplotlib") == versions()["matplotlib"]
    faults, unchecked = (
        compare_document(kind, content, fresh, same_matplotlib) if fresh else ([], "text and figures")
    )
    differences = [f"{name} does not match the record: {fault}." for fault in faults]
    if not checksum_holds(content, record.provenance.record_sha256):
        differences.insert(0, f"{name} was edited, or is another record's: it does not match its checksum.")
    alike = ", and has the text that the record gives" if unchecked == "figures" else ""
    outcome.settle(differences, f"{name} matches its checksum{alike}.")
    outcome.notes.append(f"In {name.removesuffix(',')}, the {unchecked} were checked by the checksum only.")
