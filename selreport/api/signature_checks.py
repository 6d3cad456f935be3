"""What `verify` says of signatures. None of it reads the record, so it serves every kind of report."""

from collections.abc import Collection, Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path

from selreport.api.document_checks import signed_copies
from selreport.api.loading import Place
from selreport.api.output import as_path
from selreport.audit.checksum import before_signing
from selreport.audit.outcome import Signature, Verification
from selreport.audit.signatures import pyhanko_needed
from selreport.audit.signatures.table import signoff_rows
from selreport.audit.stored import Stored, read_bytes
from selreport.errors import listing


def check_signatures(outcome: Verification, paths: Iterable[Path], trust: Place | Sequence[Place]) -> None:
    """Whatever follows `before_signing(content)` in each document. The caller checks that first part."""
    roots = [as_path(one) for one in (trust if isinstance(trust, list | tuple) else [trust])]
    signed = {path: pdf for path in paths if before_signing(pdf := read_bytes(path)) != pdf}
    if not signed:
        if roots:
            outcome.differences.append("Certificates to trust were given, but there is no signed PDF.")
        return
    with pyhanko_needed("Checking a signed PDF"):
        from selreport.audit.signatures.certificates import load_trusted
        from selreport.audit.signatures.checking import read_signatures
        from selreport.audit.signatures.updates import OtherChange

        trusted = load_trusted(roots)
        for path, pdf in signed.items():
            rows = signoff_rows(before_signing(pdf))
            try:
                signatures = read_signatures(path.name, pdf, rows, trusted)
            except OtherChange as change:
                outcome.differences.append(f"{path.name} has changes other than sound signatures: {change}.")
                continue
            outcome.confirmed.append(f"Only signatures were added to {path.name}, and each one holds.")
            for one in signatures:
                _tell(outcome, one, bool(trusted))
            _note_roles(outcome, path.name, [row.role for row in rows], signatures)
    if outcome.signatures:
        outcome.notes.append(
            "No network was used, so a revoked certificate would not show, and each time of signing is the "
            "signer's own claim."
        )


def note_other_copies(outcome: Verification, stored: Stored, checked: Collection[Path]) -> None:
    if others := [path.name for path in signed_copies(stored) if path not in checked]:
        outcome.notes.append(
            f"The folder holds signed PDFs of other runs, which were not checked: {listing(others)}."
        )


def _tell(outcome: Verification, one: Signature, must_be_trusted: bool) -> None:
    outcome.signatures.append(one)
    role = f"as {one.role!r}" if one.role else "without a role"
    fact = f"{one.document} was signed {role} on {one.signed[:10]} in the name of {one.name!r}"
    digest = f"Its SHA-256 is {one.certificate_sha256}."
    if one.trusted_by:
        outcome.confirmed.append(f"{fact}, checked against the trusted certificate of {one.trusted_by!r}.")
    elif must_be_trusted:
        outcome.differences.append(f"{fact}, with a certificate that no trusted one vouches for. {digest}")
    else:
        outcome.notes.append(
            f"{fact}. Anyone can make a certificate in that name, and this one was not checked against a "
            f"trusted certificate: give one with --trust. {digest}"
        )
    if datetime.fromisoformat(one.expires) < datetime.now(UTC):
        outcome.notes.append(
            f"The certificate of {one.name!r} expired on {one.expires[:10]}. Nothing but the signer's own "
            "clock shows that the signature is older."
        )


def _note_roles(outcome: Verification, name: str, roles: list[str], signatures: list[Signature]) -> None:
    holders = {one.role: one.certificate_sha256 for one in signatures if one.role}
    if unsigned := [repr(role) for role in roles if role not in holders]:
        outcome.notes.append(f"{name} is not signed as {listing(unsigned)}.")
    for holder in dict.fromkeys(holders.values()):
        if len(held := [repr(role) for role in holders if holders[role] == holder]) > 1:
            outcome.notes.append(f"One certificate signed {name} as {listing(held)}.")
