"""The signer's key and certificate, and the certificates that a verifier trusts.

No message here quotes a file's content, a password or a library's error.
"""

import os
from collections.abc import Callable, Iterable
from datetime import datetime
from pathlib import Path
from typing import Any

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.serialization import pkcs12
from pyhanko.keys import load_certs_from_pemder_data, load_private_key_from_pemder_data
from pyhanko.sign.signers import SimpleSigner
from pyhanko_certvalidator.registry import SimpleCertificateStore

from selreport.audit.stored import read_bytes
from selreport.errors import OutputError

MOST_BYTES = 5_000_000
MOST_LETTERS = 64  # of a name; X.509's own limit
FEWEST_RSA_BITS = 2048
SIGNING_USES = {"digital_signature", "non_repudiation"}

_DER = serialization.Encoding.DER
_UNREADABLE = (ValueError, TypeError, KeyError, UnsupportedAlgorithm)


def load_signer(certificate: Path, key: Path | None, password: Callable[[], bytes], now: datetime) -> Any:
    """From a PKCS#12 file, or from PEM files. `password` is called only if the key is locked."""
    content = _read(certificate, "certificate")
    if key is None and b"-----BEGIN" not in content:
        private, own, others = _unlock(certificate, _pkcs12_reader(certificate, content), password)
        chain = [_certificates(certificate, one.public_bytes(_DER))[0] for one in (own, *others) if one]
    else:
        chain = _certificates(certificate, content)
        pem = _read(key, "key") if key else content
        if b"PRIVATE KEY-----" not in pem:
            raise OutputError(f"{key or certificate} holds no private key in PEM form. Give one with --key.")
        private = _unlock(
            key or certificate, lambda word: serialization.load_pem_private_key(pem, word), password
        )
    if private is None:
        raise OutputError(f"{certificate} holds no private key. Export the certificate with its key.")
    if not isinstance(private, ec.EllipticCurvePrivateKey) and not (
        isinstance(private, rsa.RSAPrivateKey) and private.key_size >= FEWEST_RSA_BITS
    ):
        raise OutputError(
            "This key is too short, or of a kind that PDF readers do not check. "
            f"Use an RSA key of {FEWEST_RSA_BITS} bits or more, or an elliptic-curve (ECDSA) key."
        )
    public = private.public_key().public_bytes(_DER, serialization.PublicFormat.SubjectPublicKeyInfo)
    if (own := next((one for one in chain if one.public_key.dump() == public), None)) is None:
        raise OutputError(
            f"The key does not match the certificate in {certificate}. Give the key that it was issued for."
        )
    if fault := unfit(own, now):
        raise OutputError(f"The certificate of {name_of(own)!r} {fault}. Sign with another.")
    plain = private.private_bytes(_DER, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return SimpleSigner(
        own, load_private_key_from_pemder_data(plain, None), SimpleCertificateStore.from_certs(chain)
    )


def load_trusted(paths: Iterable[Path]) -> list[Any]:
    return [one for path in paths for one in _certificates(path, _read(path, "trusted certificate"))]


def unfit(certificate: Any, when: datetime) -> str | None:
    """Why the certificate could not sign at that time."""
    if when > certificate.not_valid_after:
        return f"expired on {certificate.not_valid_after:%Y-%m-%d}"
    if when < certificate.not_valid_before:
        return f"is not valid until {certificate.not_valid_before:%Y-%m-%d %H:%M} UTC"
    if (uses := certificate.key_usage_value) is not None and not SIGNING_USES & uses.native:
        return "was not issued for signing"
    return None


def name_of(certificate: Any) -> str:
    """The holder's name as one line of plain text, since anyone can make a certificate."""
    subject = certificate.subject
    name = subject.native.get("common_name") or subject.human_friendly
    name = ", ".join(name) if isinstance(name, list) else str(name)
    name = " ".join("".join(letter if letter.isprintable() else " " for letter in name).split())
    return name[: MOST_LETTERS - 1] + "…" if len(name) > MOST_LETTERS else name or "(no name)"


def _read(path: Path, what: str) -> bytes:
    if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises for a name that is too long)
        # It is not quoted: it may be the key itself, given in place of its path.
        raise OutputError(f"The {what} file was not found. Give its path.")
    return read_bytes(path, MOST_BYTES, f"Give the {what} file.")


def _certificates(path: Path, content: bytes) -> list[Any]:
    try:
        found = [one for one in load_certs_from_pemder_data(content) if one.native]
    except Exception:  # asn1crypto has many errors for a damaged file
        found = []
    if not found:
        raise OutputError(f"{path} holds no certificate in PEM or DER form. Check the file.")
    return found


def _pkcs12_reader(path: Path, content: bytes) -> Callable[[bytes | None], Any]:
    # The library's error is the same for a wrong password and a wrong file. PKCS#12 opens with its version.
    if not content.startswith(b"\x30") or b"\x02\x01\x03\x30" not in content[:10]:
        raise OutputError(
            f"{path} is not a PKCS#12 file (.p12, .pfx) or a PEM file. Give one, or add the key with --key."
        )
    return lambda word: pkcs12.load_key_and_certificates(content, word)


def _unlock(path: Path, load: Callable[[bytes | None], Any], password: Callable[[], bytes]) -> Any:
    for word in (lambda: None, password):
        try:
            return load(word())
        except _UNREADABLE:
            continue
    raise OutputError(f"Cannot unlock {path}: the password is wrong, or the file is damaged.")
