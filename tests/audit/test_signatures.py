"""Signing with generated certificates, and the edits that a signature must not hide."""

import asyncio
import io
import json
import shutil
import socket
import sys
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519
from cryptography.hazmat.primitives.serialization import pkcs12
from pyhanko.pdf_utils import generic
from pyhanko.pdf_utils.incremental_writer import IncrementalPdfFileWriter
from pyhanko.pdf_utils.reader import PdfFileReader
from pyhanko.sign import fields, signers
from pyhanko.stamp import NoOpStampStyle

import selreport as sr
from selreport.api import document_checks, signature_checks, signing
from selreport.api.output import require_room, save_file
from selreport.audit.checksum import before_signing, find_checksum, with_checksum
from selreport.audit.signatures import checking
from selreport.audit.signatures.certificates import load_signer, load_trusted
from selreport.audit.signatures.checking import read_signatures
from selreport.audit.signatures.table import signoff_rows
from selreport.audit.signatures.updates import OtherChange

RELEASED = Path(__file__).parent / "fixtures/0.1.0/binary"
PEM, PASSWORD, DAY = serialization.Encoding.PEM, "correct horse", timedelta(days=1)
ROLES = ["Prepared by", "Reviewed by", "Approved by"]

rows_of = cache(signoff_rows)


def issue(name, issuer=None, *, start=-DAY, end=DAY, extension=None, key=None):
    key, now = key or ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    holder = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    issuer_key, issuer_name = (issuer[0], issuer[1].subject) if issuer else (key, holder)
    builder = x509.CertificateBuilder(
        issuer_name, holder, key.public_key(), x509.random_serial_number(), now + start, now + end
    )
    if extension:
        builder = builder.add_extension(extension, critical=True)
    return key, builder.sign(issuer_key, hashes.SHA256())


def as_pem(path, key, certificate):
    private = key and key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes((private or b"") + certificate.public_bytes(PEM))
    return path


def signer_at(path):
    return load_signer(path, None, PASSWORD.encode, datetime.now(UTC))


@pytest.fixture(scope="module", autouse=True)
def offline_and_quick():
    with pytest.MonkeyPatch.context() as patch:
        for name in ("connect", "connect_ex"):
            patch.setattr(socket.socket, name, lambda *_: pytest.fail("the network was used"))
        patch.delenv(signing.PASSWORD_VARIABLE, raising=False)
        for module in (signing, signature_checks):  # the same two PDFs are read many times
            patch.setattr(module, "signoff_rows", rows_of)
        reader_of = cache(lambda pdf: PdfFileReader(io.BytesIO(pdf)))
        patch.setattr(checking, "PdfFileReader", lambda stream: reader_of(stream.getvalue()))
        yield


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    root = issue("Test authority", extension=x509.BasicConstraints(ca=True, path_length=None))
    as_pem(folder / "root.pem", None, root[1])
    as_pem(folder / "developer.pem", *issue("Model development", root))
    locked = serialization.BestAvailableEncryption(PASSWORD.encode())
    validator = issue("Validation\x1b[2J\n    <b>Zoë", root)
    (folder / "validator.p12").write_bytes(
        pkcs12.serialize_key_and_certificates(None, *validator, None, locked)
    )
    as_pem(folder / "stranger.pem", *issue("Model development"))
    return folder


@pytest.fixture(scope="module")
def signed(keys, tmp_path_factory):
    """A report of 0.1.0, signed twice, and once.pdf as it stood in between."""
    home = shutil.copytree(RELEASED, tmp_path_factory.mktemp("signed") / "study")
    sr.sign(home / "defense", keys / "developer.pem")
    shutil.copy(home / "defense/report.pdf", home / "once.pdf")

    async def as_in_a_notebook():
        sr.sign(home / "defense", keys / "validator.p12", password=PASSWORD)

    asyncio.run(as_in_a_notebook())
    return home


@pytest.fixture(scope="module")
def once(signed):
    return (signed / "once.pdf").read_bytes()


def read(pdf, trusted=()):
    return read_signatures(
        "report.pdf", pdf, rows_of((RELEASED / "defense/report.pdf").read_bytes()), trusted
    )


def updated(pdf, change=None, signer=None, **place):
    """What another program would append: a change, a signature, or both in one update."""
    writer, result = IncrementalPdfFileWriter(io.BytesIO(pdf)), io.BytesIO()
    if change:
        change(writer)
    if signer:
        about, field = signers.PdfSignatureMetadata("Other"), fields.SigFieldSpec("Other", **place)
        signers.PdfSigner(about, signer, stamp_style=NoOpStampStyle(), new_field_spec=field).sign_pdf(
            writer, output=result
        )
    else:
        writer.write(result)
    return result.getvalue()


def test_a_signed_pdf_predicts(signed, command):
    status, printed = command("predict", signed / "defense/report.pdf", signed / "simulated.csv")
    assert (status, printed) == (0, command("predict", RELEASED / "defense", signed / "simulated.csv")[1])


def test_two_signatures_verify_and_their_names_stay_text(signed, keys, command):
    status, printed = command(
        "verify", signed / "defense", "--trust", keys / "root.pem", "--json", "--jobs", 1
    )
    outcome = json.loads(printed)
    assert (status, outcome["differences"]) == (0, [])
    assert [(one["role"], one["name"], one["trusted_by"]) for one in outcome["signatures"]] == [
        ("Prepared by", "Model development", "Test authority"),
        ("Reviewed by", "Validation [2J <b>Zoë", "Test authority"),
    ]
    assert "report.pdf is not signed as 'Approved by'." in outcome["notes"]
    pdf = (signed / "defense/report.pdf").read_bytes()
    assert before_signing(pdf) == (RELEASED / "defense/report.pdf").read_bytes()
    assert pdf.count(b"/ETSI.CAdES.detached") == 2
    assert b"/Version" not in pdf[len(before_signing(pdf)) :]  # PDF/A-3 is PDF 1.7
    for name in ("study.history.jsonl", "defense/results.json"):
        assert (signed / name).read_bytes() == (RELEASED / name).read_bytes()


def test_a_signature_is_trusted_only_by_a_certificate_that_was_given(signed, keys):
    def checked(path, trust):
        signature_checks.check_signatures(outcome := sr.Verification("run", "hash"), [path], trust)
        return outcome

    unasked = checked(signed / "once.pdf", ())
    assert unasked.ok
    assert unasked.signatures[0].trusted_by is None
    assert "not checked against a trusted certificate" in unasked.notes[0]
    assert "no trusted one vouches for" in checked(signed / "once.pdf", keys / "stranger.pem").differences[0]
    assert checked(signed / "once.pdf", [keys / "developer.pem"]).signatures[0].trusted_by
    assert "no signed PDF" in checked(RELEASED / "defense/report.pdf", keys / "root.pem").differences[0]


def test_a_trusted_colleague_cannot_issue_certificates(tmp_path):
    colleague = issue("Colleague")
    forged = signer_at(as_pem(tmp_path / "forged.pem", *issue("Chief risk officer", colleague)))
    pdf = updated((RELEASED / "defense/report.pdf").read_bytes(), signer=forged)
    (signature,) = read(pdf, load_trusted([as_pem(tmp_path / "colleague.pem", None, colleague[1])]))
    assert (signature.role, signature.name, signature.trusted_by) == (None, "Chief risk officer", None)


def first_page(writer):
    writer.mark_update(page := writer.find_page_for_modification(0)[0])
    return page.get_object()


def rewrite(writer, reference):
    writer.objects[0, reference.idnum] = generic.StreamObject(stream_data=b" ")


def attached(writer):
    return writer.root["/AF"][0]["/EF"].raw_get("/F")


def appearance(writer):
    return writer.root["/AcroForm"]["/Fields"][0]["/AP"].raw_get("/N")


def annotate(writer):
    note = generic.DictionaryObject({generic.pdf_name("/Subtype"): generic.pdf_name("/FreeText")})
    writer.register_annotation(writer.find_page_for_modification(0)[0], writer.add_object(note))


def unname(writer):
    del writer.root["/Names"]
    writer.update_root()


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        (lambda writer: rewrite(writer, first_page(writer).raw_get("/Contents")), "was replaced"),
        (lambda writer: rewrite(writer, attached(writer)), "was replaced"),
        (lambda writer: rewrite(writer, appearance(writer)), "was replaced"),
        (lambda writer: first_page(writer).pop("/Contents"), "page 1 was changed"),
        (annotate, "an annotation on page 1"),
        (unname, "catalog"),
        (lambda writer: setattr(writer.document_meta, "title", "Approved"), "properties"),
    ],
)
def test_a_sound_signature_does_not_excuse_an_edit_made_with_it(once, keys, change, fault):
    with pytest.raises(OtherChange, match=f"at signature 2, .*{fault}"):
        read(updated(once, change, signer_at(keys / "stranger.pem")))


def test_edits_before_between_and_after_signatures(once, keys):
    original, signer = before_signing(once), signer_at(keys / "stranger.pem")
    hole = once.index(b"0000>", len(original))
    edits = [
        (updated(updated(original, annotate), signer=signer), "at signature 1, .* not a signature"),
        (updated(updated(once, annotate), signer=signer), "at signature 2, .* not a signature"),
        (updated(once + b"7 0 obj null endobj\n", signer=signer), "objects that its index hides"),
        (updated(once, annotate), "bytes that no signature covers"),
        (once + b"\n", "ends in 1 byte that"),
        (once + b"x" * 3000, "ends in 3,000 bytes"),
        (once[:hole] + b"1" + once[hole + 1 :], "does not cover"),
        (once.replace(b"/Reason (P", b"/Reason (Q"), "does not match the bytes"),
        (once[:-30], "damaged|no signature covers"),
    ]
    for pdf, fault in edits:
        with pytest.raises(OtherChange, match=fault):
            read(pdf)


def test_another_programs_signature_may_show_only_in_an_unsigned_row(once, keys):
    signer, rows = signer_at(keys / "stranger.pem"), rows_of(before_signing(once))
    assert [row.role for row in rows] == ROLES
    page, (left, *rest) = rows[2].page, rows[2].space
    assert read(updated(once, signer=signer, on_page=page, box=(left, *rest)))[1].role == "Approved by"
    for number, box, fault in [
        (0, rows[2].space, "page 1 outside"),
        (page, (left - 20, *rest), "could cover the report"),
        (page, rows[0].space, "already signed"),
    ]:
        with pytest.raises(OtherChange, match=fault):
            read(updated(once, signer=signer, on_page=number, box=box))


def test_unfit_keys_are_refused_without_being_shown(keys, tmp_path, monkeypatch):
    for_encryption = x509.KeyUsage(False, False, True, *[False] * 6)
    for pair, fault in [
        (issue("A", start=-3 * DAY, end=-2 * DAY), "expired on"),
        (issue("A", start=DAY, end=2 * DAY), "not valid until"),
        (issue("A", extension=for_encryption), "not issued for signing"),
        ((issue("A")[0], issue("A")[1]), "does not match"),
        ((None, issue("A")[1]), "holds no private key"),
        (issue("A", issue("B"), key=ed25519.Ed25519PrivateKey.generate()), "PDF readers do not check"),
    ]:
        with pytest.raises(sr.OutputError, match=fault):
            signer_at(as_pem(tmp_path / "a.pem", *pair))
    report, secret = (
        shutil.copy(RELEASED / "defense/report.pdf", tmp_path),
        (keys / "developer.pem").read_text(),
    )
    monkeypatch.setattr(sys, "stdin", io.StringIO())
    for certificate, password, fault in [
        (keys / "validator.p12", "hunter2", "password is wrong"),
        (keys / "validator.p12", None, "SELREPORT_PASSWORD"),
        (secret, None, "was not found"),
        (RELEASED / "study.toml", None, "not a PKCS#12 file"),
    ]:
        with pytest.raises(sr.OutputError, match=fault) as refusal:
            sr.sign(report, certificate, password=password)
        assert not any(word in str(refusal.value) for word in ("hunter2", "PRIVATE", secret[30:50]))
    assert Path(report).read_bytes() == (RELEASED / "defense/report.pdf").read_bytes()


def test_the_password_is_read_from_the_environment_or_asked_for(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO())
    monkeypatch.setattr(sys.stdin, "isatty", lambda: True)
    monkeypatch.setattr(signing.getpass, "getpass", lambda prompt: "typed")
    assert signing._password(None) == b"typed"
    monkeypatch.setenv("SELREPORT_PASSWORD", "set")
    assert signing._password(None) == b"set"


def test_what_cannot_be_signed_is_left_as_it_is(once, signed, keys, tmp_path, command):
    report = tmp_path / "a.pdf"
    for pdf, flags, fault in [
        (once, ["--role", "prepared"], "already signed as 'Prepared by'"),
        (once, ["--role", "auditor"], "The roles are 'Prepared by', 'Reviewed by' and 'Approved by'"),
        (once, ["--out", signed / "once.pdf"], "needs a new name"),
        (once + b"\n", [], "was edited"),
        (once.replace(b"%PDF-1.7", b"%PDF-1.6"), [], "does not match its checksum"),
        (b"a,b\n", [], "not a PDF as selreport wrote it"),
    ]:
        report.write_bytes(pdf)
        status, printed = command("sign", report, "--cert", keys / "developer.pem", *flags)
        assert (status, fault in printed) == (2, True), printed
        assert [path.read_bytes() for path in tmp_path.iterdir()] == [pdf]


def test_a_signature_made_meanwhile_is_not_lost(once, keys, tmp_path, monkeypatch):
    report = Path(shutil.copy(RELEASED / "defense/report.pdf", tmp_path))
    monkeypatch.setattr(signing, "draw_stamp", lambda *_: report.write_bytes(once))
    monkeypatch.setattr("selreport.audit.signatures.adding.add_signature", lambda *_: once)
    with pytest.raises(sr.OutputError, match="changed while it was being signed"):
        sr.sign(report, keys / "stranger.pem")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [once]


def test_a_signed_pdf_is_never_replaced(signed, monkeypatch):
    with pytest.raises(sr.OutputError, match="is signed, so even --force leaves it"):
        require_room(signed / "defense", ["html"], True, {})
    monkeypatch.setattr("selreport.api.output.documents", lambda *_: {"pdf": b"fresh"})
    with pytest.raises(sr.OutputError, match="is signed, so it is not replaced"):
        save_file(sr.load(signed / "once.pdf").record, {}, signed / "once.pdf")


def test_the_folders_check_finds_a_signed_copy(home, once, keys, monkeypatch):
    folder, written = home / "full", (home / "full/report.pdf").read_bytes()
    for name in ("report.html", "report.docx"):
        (folder / name).unlink()
    # Other tests show that writing it again gives these bytes, and that the rerun agrees.
    monkeypatch.setattr(document_checks, "documents", lambda *_: {"pdf": written})
    monkeypatch.setattr("selreport.api.verification.check_rerun", lambda *_: None)
    copy, certificate = folder / "report-signed.pdf", keys / "root.pem"
    sr.sign(folder / "report.pdf", keys / "developer.pem", out=copy)
    (folder / "last-year.pdf").write_bytes(once)
    outcome = sr.verify(folder, trust=certificate, jobs=1)
    assert outcome.differences == []
    assert [(one.document, one.role) for one in outcome.signatures] == [(copy.name, "Prepared by")]
    assert "other runs, which were not checked: last-year.pdf" in str(outcome)
    copy.write_bytes(updated(copy.read_bytes(), annotate))
    outcome = sr.verify(copy)
    assert outcome.signatures == []
    assert ["has changes other than sound signatures" in one for one in outcome.differences] == [True]


def test_an_edit_with_a_new_checksum_is_not_signed(home, keys, monkeypatch):
    report = home / "full/report.pdf"
    written, digest = report.read_bytes(), sr.load(home / "full").record.provenance.record_sha256
    mark = find_checksum(written)
    bare = written[: mark.start() - 2] + written[mark.end() + 1 :]
    report.write_bytes(with_checksum("pdf", bare.replace(b"%PDF-1.7", b"%PDF-1.6"), digest))
    monkeypatch.setattr(document_checks, "documents", lambda *_: {"pdf": written})
    monkeypatch.setattr(document_checks, "compare_document", lambda *_: (["page 1 differs"], "figures"))
    monkeypatch.setattr(signing, "signoff_rows", lambda _: rows_of(written))
    with pytest.raises(sr.OutputError, match=r"page 1 differs\. It is not signed"):
        sr.sign(report, keys / "developer.pem")


def test_without_the_extra_both_commands_say_how_to_get_it(signed, keys, command, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyhanko.sign.validation", None)
    for arguments in (
        ["sign", signed / "once.pdf", "--cert", keys / "root.pem"],
        ["verify", signed / "defense"],
    ):
        status, printed = command(*arguments)
        assert (status, "pip install 'selreport[sign]'" in printed) == (2, True)
