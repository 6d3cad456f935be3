"""Comparing two PDFs by what they say, wherever their lines and pages happen to break.

The accessibility tags give the reading order, and tell the text from figures, repeated table heads and
running heads.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from typing import Any

from selreport.audit.stored import open_pdf
from selreport.audit.values import excerpts

_PAGE_NUMBER = re.compile(r"Page\d+of\d+")


@dataclass
class Reading:
    """Each item comes with the number of its page."""

    pages: list[str] = field(default_factory=list)
    words: list[tuple[int, str]] = field(default_factory=list)  # in reading order
    repeats: list[tuple[int, str]] = field(default_factory=list)  # what a page break writes again


def has_other_fonts(found: bytes, fresh: bytes) -> bool:
    """Whether the text needs more than the bundled fonts, and another machine set it differently.

    It then reads back differently too. Only the fresh copy can say that it needs more, so that an editor
    cannot escape the comparison by adding a font.
    """
    fonts = _fonts(fresh)
    if all(name.startswith("Report-") and complete for name, complete in fonts):
        return False
    try:
        return _fonts(found) != fonts
    except Exception:  # a damaged file, as the comparison will say
        return False


def _fonts(pdf: bytes) -> set[tuple[str, bool]]:
    """Each font's name, and whether it had every letter: WeasyPrint gives it another encoding if not."""
    with open_pdf(pdf) as reader:
        fonts = reader.pages[0]["/Resources"]["/Font"]  # all pages share them
        return {
            (font.get("/BaseFont", "").partition("+")[2], font.get("/Encoding") == "/Identity-H")
            for font in (one.get_object() for one in fonts.values())
        }


def compare_pdf(found: bytes, fresh: bytes) -> Iterator[str]:
    one, other = _read(found), _read(fresh)
    faults = list(_reworded(one, other) if one.words else _page_by_page(one, other))
    if faults and len(one.pages) != len(other.pages):
        yield f"it has {len(one.pages)} pages where the record gives {len(other.pages)}"
    yield from faults


def _reworded(found: Reading, fresh: Reading) -> Iterator[str]:
    faults: dict[int, str] = {}
    ones, others = ([word for _, word in reading.words] for reading in (found, fresh))
    if "".join(ones) != "".join(others):  # a long word may be broken anywhere
        for _, start, end, low, high in SequenceMatcher(None, ones, others).get_opcodes():
            if "".join(ones[start:end]) != "".join(others[low:high]):
                lead = ones[max(start - 5, 0) : start]
                texts = " ".join(lead + ones[start : end + 5]), " ".join(lead + others[low : high + 5])
                page = found.words[min(start, len(ones) - 1)][0]
                faults.setdefault(page, "reads {} where the record gives {}".format(*excerpts(*texts)))
    due = "".join(_letters(text) for _, text in fresh.repeats)
    for page, text in found.repeats:
        if _letters(text) not in due:
            faults.setdefault(page, f"has the words {text.strip()!r:.100}, which the record does not give")
    yield from (f"page {page} {fault}" for page, fault in sorted(faults.items()))


def _page_by_page(found: Reading, fresh: Reading) -> Iterator[str]:
    yield "it has lost its tags, as a PDF does when another program rewrites it"
    for page, texts in enumerate(zip(found.pages, fresh.pages, strict=False), start=1):
        if _letters(texts[0]) != _letters(texts[1]):
            yield "page {} reads {} where the record gives {}".format(page, *excerpts(*texts))


def _letters(text: str) -> str:
    return _PAGE_NUMBER.sub("", "".join(text.split()))


def _read(pdf: bytes) -> Reading:
    reading = Reading()
    marked: dict[tuple[int, int | None], tuple[int, str]] = {}
    with open_pdf(pdf) as reader:
        for number, page in enumerate(reader.pages, start=1):
            texts = _page(page)
            reading.pages.append(" ".join(texts.values()))
            marked |= {(page.indirect_reference.idnum, mark): (number, text) for mark, text in texts.items()}
        for key, tags in _tagged(reader.root_object.get("/StructTreeRoot", {}), 0, (), set()):
            number, text = marked.pop(key, (0, ""))
            if "/THead" in tags:
                reading.repeats.append((number, text))
            elif not ("/Link" in tags and text.strip().isdigit()):  # a page number in the contents
                reading.words += [(number, word) for word in text.split()]
    reading.repeats += marked.values()
    return reading


def _tagged(
    node: Any, page: int, tags: tuple[str, ...], seen: set[int]
) -> Iterator[tuple[tuple[int, int], tuple[str, ...]]]:
    """The page and number of each marked piece of content, in reading order, with the tags around it."""
    node = node.get_object() if hasattr(node, "get_object") else node
    if isinstance(node, int):
        yield (page, node), tags
    elif isinstance(node, list | dict) and id(node) not in seen:
        seen.add(id(node))
        if isinstance(node, dict):
            page = node.raw_get("/Pg").idnum if "/Pg" in node else page  # type: ignore[attr-defined]
            tags, node = (*tags, node.get("/S", "")), [node.get("/K", node.get("/MCID"))]
        for child in node:
            yield from _tagged(child, page, tags, seen)


def _page(page: Any) -> dict[int | None, str]:
    """The text of each marked piece of content, outside figures."""
    texts: defaultdict[int | None, str] = defaultdict(str)
    marks: list[tuple[str, int | None]] = [("", None)]

    def before(operator: bytes, operands: list[Any], *_: object) -> None:
        if operator in (b"BDC", b"BMC"):
            marks.append((operands[0], operands[-1].get("/MCID") if isinstance(operands[-1], dict) else None))
        elif operator == b"EMC" and len(marks) > 1:
            marks.pop()

    def written(text: str, *_: object) -> None:
        if all(tag != "/Figure" for tag, _ in marks):
            texts[marks[-1][1]] += unicodedata.normalize("NFKC", text)

    page.extract_text(visitor_operand_before=before, visitor_text=written)
    return texts
