"""Comparing the text of a document with that of a fresh rendering of its record."""

import io
import re
import zipfile
from collections.abc import Iterator
from html import unescape

from selreport.audit.stored import open_pdf
from selreport.audit.values import excerpts
from selreport.errors import listing

MOST_UNPACKED_BYTES = 200_000_000
PAGE_START = 200  # letters; more than a repeated table head holds

_CHART = re.compile(r'(data-chart="[^<>]*? src=")data:image/svg\+xml;base64,[^"]*')
_NOT_TEXT = re.compile(r"<(style|script)\b.*?(?:</\1>|\Z)|<!--.*?(?:-->|\Z)|<[^<>]*>", re.S)
_CHECKSUM = re.compile(r"<!-- selreport checksum \w+ -->")
_PAGE_NUMBER = re.compile(r"Page ?\d+ ?of ?\d+")


def compare_document(
    kind: str, found: bytes, fresh: bytes, same_matplotlib: bool = True
) -> tuple[list[str], str]:
    """How `found` departs from `fresh`, such as "page 3 reads ...", and what could not be compared."""
    try:
        if kind == "pdf":
            return _compare_pdf(found, fresh, same_matplotlib)
        if kind == "docx":
            return list(_compare_text("the text", _word_text(found), _word_text(fresh))), "figures"
        return list(_compare_html(found.decode(), fresh.decode())), "figures"
    except Exception:  # each library has its own errors for a damaged file
        return ["it is damaged and cannot be read"], "text and figures"


def _compare_pdf(found: bytes, fresh: bytes, same_matplotlib: bool) -> tuple[list[str], str]:
    (ones, found_fonts), (others, fonts) = _read_pdf(found), _read_pdf(fresh)
    # Text that needs more than the bundled fonts reads back differently in another machine's. Only the fresh
    # copy can say that it needs more, so that an editor cannot escape the comparison by adding a font.
    bundled = all(name.startswith("Report-") and complete for name, complete in fonts)
    if not bundled and found_fonts != fonts:
        return [], "text, set in other fonts than this machine has, and the figures"
    found_starts, starts = ([_letters(page)[:PAGE_START] for page in pages] for pages in (ones, others))
    if found_starts == starts and same_matplotlib:
        return [
            fault
            for number, (one, other) in enumerate(zip(ones, others, strict=True), start=1)
            if _letters(one) != _letters(other)
            for fault in _compare_text(f"page {number}", one, other)
        ], "figures"
    # Other libraries may break the pages elsewhere, or label the figures otherwise. Page one has no figure,
    # and is compared without its footer as far as both copies run.
    shorter, longer = sorted((_letters(pages[0].rpartition("\n")[0]) for pages in (ones, others)), key=len)
    faults: list[str] = []
    if not longer.startswith(shorter) or 2 * len(shorter) < len(longer):
        faults += _compare_text("page 1", ones[0], others[0])
    known = _letters("".join(others))
    words = dict.fromkeys(word for page in ones for word in _PAGE_NUMBER.sub("", page).split())
    if same_matplotlib and (new := [word for word in words if word not in known]):
        faults.append(f"it has words that the record does not give: {listing([*map(repr, new)])}")
    return faults, "pages after the first, set otherwise here,"


def _read_pdf(content: bytes) -> tuple[list[str], set[tuple[str, bool]]]:
    """Each page's text; and each font's name, with whether it had every letter that was asked of it."""
    with open_pdf(content) as reader:
        fonts = [font.get_object() for font in reader.pages[0]["/Resources"]["/Font"].values()]
        return [page.extract_text() for page in reader.pages], {
            # WeasyPrint gives a font another encoding if it lacks a letter.
            (font.get("/BaseFont", "").partition("+")[2], font.get("/Encoding") == "/Identity-H")
            for font in fonts
        }


def _letters(text: str) -> str:
    """Without spaces, since a line may break anywhere, even inside a long word."""
    return _PAGE_NUMBER.sub("", "".join(text.split()))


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
