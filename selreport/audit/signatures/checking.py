"""Reading a PDF's signatures in turn, each against the file as it stood before."""

import io
from collections.abc import Sequence
from datetime import UTC
from typing import Any

import asn1crypto.parser
from pyhanko.pdf_utils.reader import PdfFileReader
from pyhanko.sign.validation import validate_pdf_signature
from pyhanko.sign.validation.settings import KeyUsageConstraints
from pyhanko.sign.validation.status import SignatureCoverageLevel
from pyhanko_certvalidator import ValidationContext

from selreport.audit.checksum import before_signing
from selreport.audit.outcome import Signature
from selreport.audit.signatures import in_thread
from selreport.audit.signatures.certificates import name_of, unfit
from selreport.audit.signatures.table import SignoffRow
from selreport.audit.signatures.updates import OtherChange, signature_place
from selreport.numbers import counted

MOST_SIGNATURES = 20


def read_signatures(
    name: str, pdf: bytes, rows: Sequence[SignoffRow], trusted: Sequence[Any] = ()
) -> list[Signature]:
    """Raises `OtherChange` unless everything that follows the PDF as it was written is a sound signature."""
    start = len(before_signing(pdf))
    if start == len(pdf):
        return []
    found: list[Signature] = []
    try:
        old = PdfFileReader(io.BytesIO(pdf[:start]))
        for end in _ends(pdf):
            new = PdfFileReader(io.BytesIO(pdf[:end]))
            embedded = new.embedded_signatures[-1]
            try:
                _require_whole(embedded)
                role = _role(signature_place(old, new, pdf[start:end], embedded), rows, found)
                found.append(_validated(name, role, embedded, trusted))
            except OtherChange as change:
                signer = name_of(embedded.signer_cert)
                raise OtherChange(
                    f"at signature {len(found) + 1}, in the name of {signer!r}, {change}"
                ) from None
            old, start = new, end
    except OtherChange:
        raise
    except Exception:  # pyHanko and the libraries beneath it have many errors for a damaged file
        raise OtherChange("it is damaged, or holds a signature that cannot be read") from None
    if start < len(pdf):
        raise OtherChange(f"it ends in {counted(len(pdf) - start, 'byte')} that no signature covers")
    return found


def _ends(pdf: bytes) -> list[int]:
    """How long the file was when each signature was made."""
    marked = pdf[: pdf.rindex(b"%%EOF") + len(b"%%EOF")]  # so that trailing bytes can be named as such
    signatures = PdfFileReader(io.BytesIO(marked)).embedded_signatures
    if len(signatures) > MOST_SIGNATURES:
        raise OtherChange(f"it has more signatures than the limit of {MOST_SIGNATURES}")
    return sorted(int(one.byte_range[2] + one.byte_range[3]) for one in signatures)


def _require_whole(embedded: Any) -> None:
    if embedded.sig_object_type != "/Sig":
        raise OtherChange("there is a document timestamp, which selreport does not check")
    # The room that was reserved for the signature is the one part of the file that it cannot cover.
    value = embedded.pkcs7_content
    spare = value[asn1crypto.parser.peek(value) :]
    if embedded.evaluate_signature_coverage() != SignatureCoverageLevel.ENTIRE_FILE or any(spare):
        raise OtherChange("there are bytes that the signature does not cover")


def _role(place: Any, rows: Sequence[SignoffRow], earlier: Sequence[Signature]) -> str | None:
    """A signature has the role of the row in which it shows, whatever it says of itself."""
    page, (left, bottom, right, top) = place
    if left == right and bottom == top:
        return None
    if (row := next((row for row in rows if row.holds(*place)), None)) is None:
        raise OtherChange(
            f"the signature is drawn on page {page + 1} outside the empty cells of the sign-off table, "
            "where it could cover the report"
        )
    if row.role in [one.role for one in earlier]:
        raise OtherChange(f"the signature is drawn in the row {row.role!r}, which was already signed")
    return row.role


def _validated(name: str, role: str | None, embedded: Any, trusted: Sequence[Any]) -> Signature:
    certificate, when = embedded.signer_cert, embedded.self_reported_timestamp.astimezone(UTC)
    # An empty list of roots trusts nothing; None would trust whatever the system does.
    context = ValidationContext(trust_roots=list(trusted), moment=when, allow_fetching=False)
    any_use = KeyUsageConstraints(key_usage=set())  # `unfit` judges that, and allows for no stated use
    status = in_thread(
        lambda: validate_pdf_signature(embedded, context, context, key_usage_settings=any_use, skip_diff=True)
    )
    if not (status.intact and status.valid):
        raise OtherChange("the signature does not match the bytes that it covers")
    if fault := unfit(certificate, when):
        raise OtherChange(f"the signature was made on {when:%Y-%m-%d} with a certificate that {fault}")
    chain = status.validation_path
    root = next(iter(chain.iter_certs(include_root=True))) if status.trusted and chain is not None else None
    # To trust a colleague's own certificate is not to trust every one that its key has issued.
    vouched = root is not None and (root.ca or root.sha256 == certificate.sha256)
    return Signature(
        document=name,
        role=role,
        name=name_of(certificate),
        signed=when.isoformat(timespec="seconds"),
        expires=certificate.not_valid_after.isoformat(timespec="seconds"),
        certificate_sha256=certificate.sha256.hex(),
        trusted_by=name_of(root) if vouched else None,
    )
