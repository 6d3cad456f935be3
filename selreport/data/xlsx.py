"""What the XML of an .xlsx file says, and the workbook library does not."""

import io
import re
import zipfile
from collections.abc import Iterator
from xml.etree import ElementTree

# A formula's cell, the last cell of its array if it fills one, and its stored result.
# One whose result is empty text was calculated, and is passed over.
_FORMULA = re.compile(
    rb'<c (?![^>]*t="str"[^>]*><f[^<]*(?:</f>)?(?:<v ?/>|<v></v>)?</c>)r="([A-Z]{1,3})(\d{1,9})"[^>]*>'
    rb'<f\b(?:(?=[^>]*t="array")[^>]*ref="\w+:([A-Z]{1,3})(\d{1,9})")?[^<]*(?:</f>)?(?:<v>([^<]*))?'
)


def column_number(letters: bytes) -> int:
    return sum((byte - 64) * 26**power for power, byte in enumerate(letters[::-1]))


def uncalculated(raw: bytes, sheet: str) -> Iterator[tuple[slice, slice]]:
    """The rows and columns of each formula that holds no result."""
    archive = zipfile.ZipFile(io.BytesIO(raw))
    if "xl/workbook.xml" not in archive.namelist():
        return
    book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    xml = archive.read(_member(archive, book, sheet))
    formulas = _FORMULA.findall(xml) if b"</f>" in xml else []
    # A library that cannot calculate stores 0, and asks for everything to be calculated on opening.
    # Beside another result in its column, a 0 is real.
    pending = any(one.get("fullCalcOnLoad") in ("1", "true") for one in book.iterfind("{*}calcPr"))
    calculated = {column for column, *_, result in formulas if result not in (b"", b"0", b"0.0")}
    for column, row, last_column, last_row, result in formulas:
        if not result or (pending and column not in calculated):
            yield (
                slice(int(row) - 1, int(last_row or row)),
                slice(column_number(column) - 1, column_number(last_column or column)),
            )


def _member(archive: zipfile.ZipFile, book: ElementTree.Element, sheet: str) -> str:
    entry = next(one for one in book.iterfind("{*}sheets/{*}sheet") if one.get("name") == sheet)
    link = next(value for key, value in entry.items() if key.endswith("}id"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(one.attrib["Target"] for one in links if one.get("Id") == link)
    path = (target[1:] if target.startswith("/") else f"xl/{target}").lower()
    return next(name for name in archive.namelist() if name.lower() == path)
