"""Finding the sign-off table on its page, by the rules that are drawn under its cells."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from selreport.audit.stored import open_pdf

SECTION = "signoff"  # the id of the section, which the PDF keeps as a named destination
SLACK = 0.05  # points; coordinates are rounded

Box = tuple[float, float, float, float]  # left, bottom, right, top, in points from the page's lower left


@dataclass(frozen=True)
class SignoffRow:
    role: str
    page: int  # from 0
    blanks: tuple[Box, ...]  # the empty cells at the end of the row

    @property
    def space(self) -> Box:
        """Where a signature may show."""
        return *self.blanks[0][:2], *self.blanks[-1][2:]

    def holds(self, page: int, box: Box) -> bool:
        return page == self.page and _inside(self.space, *box[:2]) and _inside(self.space, *box[2:])


def signoff_rows(pdf: bytes) -> list[SignoffRow]:
    """The section's table rows that begin with text, which is the role, and end in empty cells."""
    try:
        with open_pdf(pdf) as reader:
            places = reader.named_destinations
            if (section := places.get(SECTION)) is None:
                return []
            page = reader.get_destination_page_number(section)
            tops = [one.top for one in places.values() if one.page == section.page]
            cells, texts = _drawn(reader.pages[page])
    except Exception:  # pypdf has many errors for a damaged file, which its checksum will show
        return []
    end = max((top for top in tops if top < section.top), default=0)  # where the next section starts
    rows = defaultdict(list)
    for cell in sorted(cells):
        if end <= cell[1] and cell[3] <= section.top:
            rows[cell[1], cell[3]].append(cell)
    found = []
    for _, row in sorted(rows.items(), reverse=True):
        # Text that starts on the line between two cells belongs to the second.
        words = [
            " ".join(text for x, y, text in texts if _inside(cell, x + 2 * SLACK, y)).split() for cell in row
        ]
        filled = max((place for place, some in enumerate(words) if some), default=0)
        if words[0] and (blanks := row[filled + 1 :]):
            found.append(SignoffRow(" ".join(words[0]), page, tuple(blanks)))
    return found


def _inside(box: Box, x: float, y: float) -> bool:
    return box[0] - SLACK <= x <= box[2] + SLACK and box[1] - SLACK <= y <= box[3] + SLACK


def _drawn(page: Any) -> tuple[set[Box], list[tuple[float, float, str]]]:
    """The insides of the boxes that have a border, and where each piece of text starts."""
    from pypdf.generic import ContentStream, NameObject

    cells: set[Box] = set()
    texts: list[tuple[float, float, str]] = []
    path: list[Box] = []

    def see_operator(operator: bytes, operands: Sequence[Any], matrix: Sequence[float], _: object) -> None:
        if operator == b"re":
            x, y, width, height = map(float, operands)
            xs, ys = zip(_moved(x, y, matrix), _moved(x + width, y + height, matrix), strict=True)
            path.append((min(xs), min(ys), max(xs), max(ys)))
            return
        if operator == b"f*" and len(path) == 2:  # WeasyPrint fills between the inner and the outer edge
            cells.add(path[0])
        path.clear()

    def see_text(text: str, matrix: Sequence[float], start: Sequence[float], *_: object) -> None:
        texts.append((*_moved(start[4], start[5], matrix), text))

    # A figure's labels have coordinates of their own, and could seem to lie in the table.
    content = ContentStream(page["/Contents"], page.pdf, "bytes")
    content.operations = [step for step in content.operations if step[1] != b"Do"]
    page[NameObject("/Contents")] = content
    page.extract_text(visitor_operand_before=see_operator, visitor_text=see_text)
    return cells, texts


def _moved(x: float, y: float, matrix: Sequence[float]) -> tuple[float, float]:
    a, b, c, d, e, f = matrix
    return round(a * x + c * y + e, 2), round(b * x + d * y + f, 2)
