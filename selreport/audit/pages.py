"""Comparing a document with a fresh rendering that other libraries may have laid out differently."""

import io
import re
import zipfile
from collections.abc import Iterator
from html import unescape

from selreport.audit.pdf_pages import compare_pdf
from selreport.audit.values import excerpts

MOST_UNPACKED_BYTES = 200_000_000

_CHART = re.compile(r'(data-chart="[^<>]*? src=")data:image/svg\+xml;base64,[^"]*')
_NOT_TEXT = re.compile(r"<(style|script)\b.*?(?:</\1>|\Z)|<!--.*?(?:-->|\Z)|<[^<>]*>", re.S)
_CHECKSUM = re.compile(r"<!-- selreport checksum \w+ -->")


def compare_document(kind: str, found: bytes, fresh: bytes) -> list[str]:
    """How `found` departs from `fresh`, in phrases such as "page 3 reads ... where the record gives ...".

    Figures are left out: where their labels fall depends on the machine's fonts.
    """
    try:
        if kind == "pdf":
            return list(compare_pdf(found, fresh))
        if kind == "docx":
            return list(_compare_text("the text", _word_text(found), _word_text(fresh)))
        return list(_compare_html(found.decode(), fresh.decode()))
    except Exception:  # each library has its own errors for a damaged file
        return ["it is damaged and cannot be read"]


def _compare_text(place: str, found: str, fresh: str) -> Iterator[str]:
    if found.split() != fresh.split():
        yield "{} reads {} where the record gives {}".format(place, *excerpts(found, fresh))


def _compare_html(found: str, fresh: str) -> Iterator[str]:
    ones, others = _sections(found), _sections(fresh)
    for name in others | ones:
        if name not in ones or name not in others:
            yield f"{name} {'was added' if name in ones else 'is missing'}"
            continue
        pair = ones[name], others[name]
        markup = [_CHART.sub(r"\1", part) for part in pair]
        wording = list(_compare_text(name, *(unescape(_NOT_TEXT.sub(" ", part)) for part in markup)))
        yield from wording or _compare_text(f"the markup of {name}", *markup)


def _sections(html: str) -> dict[str, str]:
    first, *rest = re.split(r'<section id="([\w-]+)"', _CHECKSUM.sub("", html))
    sections = {"the summary": first}
    for name, markup in zip(rest[::2], rest[1::2], strict=True):
        key = f"section {name!r}"
        sections[key] = sections.get(key, "") + f"<section{markup}"
    return sections


def _word_text(content: bytes) -> str:
    archive = zipfile.ZipFile(io.BytesIO(content))
    parts = [one for one in archive.infolist() if re.fullmatch(r"word/[^/]*\.xml", one.filename)]
    if sum(part.file_size for part in parts) > MOST_UNPACKED_BYTES:
        raise ValueError("it unpacks to more than any report")
    xml = "".join(archive.read(part).decode() for part in sorted(parts, key=lambda part: part.filename))
    return unescape("".join(re.findall(r"<w:t(?: [^<>]*)?>([^<]*)", xml.replace("</w:p>", "<w:t> "))))
