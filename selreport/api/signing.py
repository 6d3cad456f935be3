"""`sign`: one role's signature on a report's PDF."""

import getpass
import json
import os
import sys
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from datetime import UTC, datetime
from pathlib import Path

from selreport.api.document_checks import check_documents
from selreport.api.loading import Place, with_options
from selreport.api.locating import find_templates
from selreport.api.monitoring_checks import check_monitoring_documents
from selreport.api.output import as_path
from selreport.audit.atomic import real_path, replace_file, writing
from selreport.audit.checksum import before_signing, checksum_holds, find_checksum
from selreport.audit.hashes import record_digest
from selreport.audit.monitoring import read_monitoring
from selreport.audit.outcome import Signature, Verification
from selreport.audit.signatures import pyhanko_needed
from selreport.audit.signatures.table import SignoffRow, signoff_rows
from selreport.audit.stored import FILES, open_pdf, open_record, read_bytes
from selreport.errors import OutputError, listing
from selreport.report.environment import templates_digest
from selreport.report.stamp import draw_stamp

PASSWORD_VARIABLE = "SELREPORT_PASSWORD"
_GIVE_A_PDF = "Give a report's PDF, or a folder that holds report.pdf."
_USE_THE_ORIGINAL = "It is not signed. Use an untouched copy; 'selreport verify' shows what differs."


def sign(
    path: Place,
    certificate: Place,
    *,
    key: Place | None = None,
    role: str | None = None,
    password: str | None = None,
    out: Place | None = None,
) -> Signature:
    """Sign a report's PDF in one row of its sign-off table: `role`, or else the first that is unsigned.

    `certificate` is a PKCS#12 or PEM file. If the key is locked and there is no `password`, it is read from
    the environment variable SELREPORT_PASSWORD or asked for. The PDF is signed in place, or as a copy, `out`.
    """
    source = as_path(path)
    if os.path.isdir(source):  # noqa: PTH112 (Path.is_dir raises for a name that is too long)
        source /= FILES["pdf"]
    pdf = read_bytes(source, advice=_GIVE_A_PDF)
    target = real_path(source if out is None else as_path(out))
    earlier = pdf if target == real_path(source) else None
    _require_unchanged(target, earlier)
    with pyhanko_needed("Signing"):
        from selreport.audit.signatures.adding import add_signature
        from selreport.audit.signatures.certificates import load_signer, name_of
        from selreport.audit.signatures.checking import read_signatures
        from selreport.audit.signatures.updates import OtherChange

        _require_checksum(source, before_signing(pdf))
        rows = signoff_rows(before_signing(pdf))
        try:
            row = _choose_row(source, rows, read_signatures(source.name, pdf, rows), role)
        except OtherChange as change:
            raise OutputError(f"{source} was edited: {change}. {_USE_THE_ORIGINAL}") from None
        files = _key_file(certificate), None if key is None else _key_file(key)
        signer = load_signer(*files, lambda: _password(password), datetime.now(UTC))
        _require_wording(source)
        own, widths = signer.signing_cert, [right - left for left, _, right, _ in row.blanks]
        height = row.space[3] - row.space[1]
        stamp = draw_stamp(name_of(own), own.sha256.hex(), datetime.now(UTC), widths, height)
        signed = add_signature(pdf, row, signer, stamp)
        try:
            signature = read_signatures(target.name, signed, rows)[-1]
        except OtherChange as change:
            raise OutputError(f"The signed PDF would not verify, so it was not written: {change}.") from None
    # A run that replaces a folder's report holds the lock of its record.
    folder = writing(target.with_name(FILES["json"])) if target.name == FILES["pdf"] else nullcontext()
    with folder, writing(target) as work:
        _require_unchanged(target, earlier)
        replace_file(work, target, signed)
    return signature


def _require_unchanged(target: Path, earlier: bytes | None) -> None:
    """`earlier` is what the file held when it was read, or None for a new file."""
    if earlier is None:
        if target.suffix.lower() != ".pdf" or os.path.lexists(target):
            raise OutputError(f"Cannot write {target}: a signed copy needs a new name that ends in .pdf.")
    elif read_bytes(target, advice=_GIVE_A_PDF) != earlier:
        raise OutputError(f"{target} changed while it was being signed. Read it again, and then sign it.")
    elif not os.access(target, os.W_OK):
        raise OutputError(f"{target} is read-only. Write a signed copy with --out.")


def _require_checksum(path: Path, pdf: bytes) -> None:
    """The PDF must match the record that it carries, of whatever kind, and that record its own hash."""
    if not pdf.startswith(b"%PDF") or not find_checksum(pdf):
        raise OutputError(f"{path} is not a PDF as selreport wrote it. {_GIVE_A_PDF}")
    with suppress(Exception), open_pdf(pdf) as reader:  # pypdf has many errors for a damaged file
        for *_, content in reader.attachments.values():
            digest = record_digest(values := json.loads(content))
            if digest == values["provenance"]["record_sha256"] and checksum_holds(pdf, digest):
                return
    raise OutputError(f"{path} was edited: it does not match its checksum. {_USE_THE_ORIGINAL}")


def _require_wording(path: Path) -> None:
    """Write the report again, as `verify` does, which shows an edit whose checksum was recomputed."""
    if monitored := read_monitoring(path):
        outcome = Verification(monitored.run_id, monitored.provenance.record_sha256)
        check_monitoring_documents(outcome, monitored, [path])
    else:
        try:
            stored = open_record(path)
        except OutputError:  # a report of another kind, or of a later release
            return
        provenance, folder = stored.record.provenance, find_templates(stored)
        outcome = Verification(stored.record.run_id, provenance.record_sha256)
        same_templates = templates_digest(folder) == provenance.templates_sha256
        record = with_options(stored.record, templates=folder)
        check_documents(outcome, {path: "pdf"}, stored, record, same_templates)
    if not outcome.ok:
        raise OutputError(f"{outcome.differences[0]} {_USE_THE_ORIGINAL}")


def _choose_row(
    path: Path, rows: Sequence[SignoffRow], signatures: Sequence[Signature], role: str | None
) -> SignoffRow:
    if not rows:
        raise OutputError(
            f"{path} has no sign-off table that can be found. Its templates must keep the section 'signoff', "
            "with no other id in it, a row for each role that ends in empty cells, and ruled cells."
        )
    signers = {one.role: one.name for one in signatures}
    if role is None:
        if (row := next((row for row in rows if row.role not in signers), None)) is None:
            raise OutputError(f"Every role in {path} has been signed.")
        return row
    asked = str(role).casefold().strip()
    named = [row for row in rows if row.role.casefold() == asked]
    named = named or [row for row in rows if asked and row.role.casefold().startswith(asked)]
    if len(named) != 1:
        roles = listing([repr(row.role) for row in rows], 10)
        raise OutputError(f"{role!r:.60} does not name one role in {path}. The roles are {roles}.")
    if (row := named[0]).role in signers:
        raise OutputError(
            f"{path} is already signed as {row.role!r}, in the name of {signers[row.role]!r}. "
            "Choose another role, or sign an unsigned copy."
        )
    return row


def _key_file(place: object) -> Path:
    if not isinstance(place, str | os.PathLike):  # `as_path` would quote it, and it may be the key itself
        raise OutputError("Give the certificate and the key as the paths of their files.")
    return Path(os.path.expanduser(place))  # noqa: PTH111 (Path.expanduser raises for an unknown user)


def _password(given: str | None) -> bytes:
    if given is None:
        given = os.environ.get(PASSWORD_VARIABLE)
    if given is None and sys.stdin and sys.stdin.isatty():
        with suppress(EOFError):
            given = getpass.getpass("Password of the key: ")
    if given is None:
        raise OutputError(
            f"The key is locked, and no password was given. Set {PASSWORD_VARIABLE}, or sign in a terminal."
        )
    return os.fsencode(given)
