"""Each document carries a SHA-256 of its record's hash and its own bytes, out of sight.

Other libraries would draw the same record a little differently, so a fresh rendering cannot always be
compared byte for byte. The checksum shows an edit anyway, and tells our files from a user's.
"""

import hashlib
import re

_LABEL = b"selreport checksum "
_MARK = re.compile(_LABEL + rb"([0-9a-f]{64})")
_PDF_END = re.compile(_MARK.pattern + rb"\nstartxref\n\d+\n%%EOF\n")


def with_checksum(kind: str, content: bytes, record_sha256: str) -> bytes:
    if kind == "docx":  # the archive's comment, whose length is in the last two bytes
        head, tail = content[:-2] + (len(_LABEL) + 64).to_bytes(2, "little"), b""
    else:  # a comment, late enough that no offset in a PDF moves
        end, before, after = (
            (b"startxref", b"% ", b"\n") if kind == "pdf" else (b"</html>", b"<!-- ", b" -->")
        )
        place = content.rfind(end) if end in content else len(content)
        head, tail = content[:place] + before, after + content[place:]
    return head + _LABEL + _checksum(record_sha256, head, tail) + tail


def find_checksum(content: bytes) -> re.Match[bytes] | None:
    return _MARK.match(content, max(content.rfind(_LABEL), 0))


def checksum_holds(content: bytes, record_sha256: str) -> bool:
    if (mark := find_checksum(content)) is None:
        return False
    return mark[1] == _checksum(record_sha256, content[: mark.start()], content[mark.end() :])


def is_signed(content: bytes) -> bool:
    """Whether it is a PDF with a signature, sound or not. A signature's keys are never compressed."""
    if not content.startswith(b"%PDF"):
        return False
    end = _PDF_END.search(content)  # up to there, the word could only be in a title
    return content.find(b"/ByteRange", end.end() if end else 0) >= 0


def before_signing(content: bytes) -> bytes:
    """A signed PDF as selreport wrote it, since signing only appends. Anything else is returned whole."""
    end = _PDF_END.search(content) if is_signed(content) else None
    return content[: end.end()] if end else content


def _checksum(record_sha256: str, head: bytes, tail: bytes) -> bytes:
    return hashlib.sha256(record_sha256.encode() + head + tail).hexdigest().encode()
