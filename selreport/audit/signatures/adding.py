"""Adding one PAdES signature to a PDF, as an incremental update that leaves every earlier byte as it is."""

import io
from typing import Any

from pyhanko.pdf_utils.generic import DictionaryObject, pdf_name
from pyhanko.pdf_utils.incremental_writer import IncrementalPdfFileWriter
from pyhanko.pdf_utils.reader import PdfFileReader
from pyhanko.sign import fields, signers
from pyhanko.stamp import NoOpStampStyle

from selreport.audit.signatures import in_thread
from selreport.audit.signatures.certificates import name_of
from selreport.audit.signatures.table import SignoffRow


class _ArchivalWriter(IncrementalPdfFileWriter):
    """PDF/A-3 is PDF 1.7, which PAdES extends. For an elliptic-curve key pyHanko would declare PDF 2.0."""

    def ensure_output_version(self, version: Any) -> None:
        pass

    def register_extension(self, ext: Any) -> None:
        if ext.base_version == "/1.7":
            super().register_extension(ext)


def add_signature(pdf: bytes, row: SignoffRow, signer: Any, stamp: bytes) -> bytes:
    """`stamp` is a PDF of one page, which is shown in the row's empty cells."""
    writer = _ArchivalWriter(io.BytesIO(pdf))
    name = f"Sign-off {len(writer.prev.embedded_signatures) + 1}"
    place: Any = row.space  # pyHanko's annotation asks for whole points, and its code does not
    fields.append_signature_field(
        writer, fields.SigFieldSpec(name, on_page=row.page, box=place, readable_field_name=row.role)
    )
    *_, field = next(fields.enumerate_sig_fields(writer, with_name=name))
    shown = writer.import_page_as_xobject(PdfFileReader(io.BytesIO(stamp)))
    field.get_object()["/AP"] = DictionaryObject({pdf_name("/N"): shown})
    # Without a timestamper or a validation context, pyHanko has nothing to fetch.
    about = signers.PdfSignatureMetadata(
        name, subfilter=fields.SigSeedSubFilter.PADES, name=name_of(signer.signing_cert), reason=row.role
    )
    signing = signers.PdfSigner(about, signer, stamp_style=NoOpStampStyle())
    signed = io.BytesIO()
    in_thread(lambda: signing.sign_pdf(writer, existing_fields_only=True, output=signed))
    return signed.getvalue()
