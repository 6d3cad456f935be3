"""Whether an update to a PDF adds one signature and nothing else.

Anyone can make a certificate, so a sound signature says nothing of what was changed along with it. pyHanko's
own comparison lets forms be filled and a signature be drawn anywhere. This one lists what may change.
"""

import re
from collections.abc import Collection
from typing import Any
from xml.etree import ElementTree

from pyhanko.pdf_utils.generic import IndirectObject, StreamObject

from selreport.audit.signatures.table import Box

_CATALOG_KEYS = {"/AcroForm", "/DSS", "/Extensions", "/Metadata", "/Version"}
_FORM_KEYS = {"/Fields", "/SigFlags", "/DA", "/DR"}
_FIELD_KEYS = {"/Type", "/Subtype", "/FT", "/T", "/TU", "/V", "/F", "/P", "/Rect", "/AP", "/DA", "/MK"}
_FIELD_FLAGS = 4 | 128  # printed, and locked. Others hide it, or let it outgrow its place on zooming.
_DESCRIPTIONS = ("{http://purl.org/dc/elements/1.1/}", "{http://www.aiim.org/pdfa/ns/id/}")
_OBJECT = re.compile(rb"(?<!\d)(\d{1,10})[\s\0]+\d{1,5}[\s\0]+obj")


class OtherChange(Exception):
    """What was changed besides the signature."""


def signature_place(old: Any, new: Any, update: bytes, signature: Any) -> tuple[int, Box]:
    """The page and the box of the signature that `update` adds, which turns reader `old` into `new`."""
    field = signature.sig_field
    reference = IndirectObject(field.container_ref.idnum, field.container_ref.generation, new)
    _require_only_additions(old, new, update)
    _require(_same(old.root, new.root, _CATALOG_KEYS), "the document's catalog was changed")
    _require(
        _same(old.trailer["/Info"], new.trailer["/Info"], {"/ModDate", "/Producer"})
        and _description(old) == _description(new),
        "the document's properties were changed",
    )
    form, fields = new.root["/AcroForm"], _listed(_entry(old.root, "/AcroForm"), "/Fields")
    _require(
        set(form) <= _FORM_KEYS and _listed(form, "/Fields") == [*fields, reference], "a form was changed"
    )
    pages = []
    for number, (before, after) in enumerate(zip(_pages(old), _pages(new), strict=True)):
        _require(_same(before, after, {"/Annots"}), f"page {number + 1} was changed")
        if (now := _listed(after, "/Annots")) != (then := _listed(before, "/Annots")):
            _require(now == [*then, reference], f"an annotation on page {number + 1} was added or changed")
            pages.append(number)
    _require(
        len(pages) == 1
        and set(field) <= _FIELD_KEYS
        and field["/Subtype"] == "/Widget"
        and not _entry(field, "/F", 0) & ~_FIELD_FLAGS,
        "the signature's field has settings that selreport does not accept",
    )
    (left, right), (bottom, top) = (sorted(map(float, list(field["/Rect"])[at::2])) for at in (0, 1))
    return pages[0], (left, bottom, right, top)


def _require_only_additions(old: Any, new: Any, update: bytes) -> None:
    """No object is replaced or removed, except those whose contents `signature_place` compares."""
    # pyHanko's strict reader has already refused a repeated key, and an index that shrinks.
    latest = new.xrefs.total_revisions - 1
    _require(
        latest == old.xrefs.total_revisions
        and new.xrefs.get_startxref_for_revision(latest - 1) == old.last_startxref
        and new.root_ref == old.root_ref
        and not new.encrypted,
        "it was saved again, or holds an update that is not a signature",
    )
    links = [(old.trailer, "/Root"), (old.trailer, "/Info"), (old.root, "/Metadata"), (old.root, "/AcroForm")]
    links += [(_entry(old.root, "/AcroForm"), "/Fields"), *((page, "/Annots") for page in _pages(old))]
    compared = [holder.raw_get(key) for holder, key in links if key in holder]
    compared += _listed(old.root["/Pages"], "/Kids")
    may_change = {one.idnum for one in compared if isinstance(one, IndirectObject)}
    written = new.xrefs.explicit_refs_in_revision(latest)
    _require(
        not new.xrefs.refs_freed_in_revision(latest)
        and all(
            one.generation == 0 and (one.idnum >= old.trailer["/Size"] or one.idnum in may_change)
            for one in written
            if one.idnum
        ),
        "a page's content, an annotation, an attachment or an earlier signature was replaced",
    )
    # A viewer that repairs a file reads every object in it, even one that the file's index leaves out.
    present = [int(number) for number in _OBJECT.findall(update)]
    for one in written:
        if one.idnum and isinstance(stream := one.get_object(), StreamObject) and "/First" in stream:
            present += map(int, stream.data[: stream["/First"]].split()[::2])
    _require(
        len(present) == len(set(present))
        and set(present) <= {one.idnum for one in (*written, *new.xrefs.xref_stream_refs)},
        "it holds objects that its index hides",
    )


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise OtherChange(otherwise)


def _entry(holder: Any, key: str, default: Any = None) -> Any:
    """Unlike `get`, indexing follows a reference."""
    return holder[key] if key in holder else {} if default is None else default  # noqa: SIM401


def _listed(holder: Any, key: str) -> list[Any]:
    """An array's entries, with references left as they are."""
    return list.copy(_entry(holder, key, []))


def _same(one: Any, other: Any, apart_from: Collection[str]) -> bool:
    first, second = ({k: v for k, v in dict.items(some) if k not in apart_from} for some in (one, other))
    return first == second


def _pages(reader: Any) -> list[Any]:
    return [page.get_object() for page in _listed(reader.root["/Pages"], "/Kids")]


def _description(reader: Any) -> set[tuple[str, str]]:
    """The title, the author and the claim to be PDF/A, from the metadata, which signing writes anew."""
    found = set()
    for element in ElementTree.fromstring(reader.root["/Metadata"].data).iter():
        for name, text in [(element.tag, "".join(element.itertext())), *element.attrib.items()]:
            if name.startswith(_DESCRIPTIONS) and not name.endswith("}format"):
                found.add((name, "".join(text.split())))
    return found
