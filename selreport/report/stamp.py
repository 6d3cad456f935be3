"""What a signature shows in its row of the sign-off table."""

from collections.abc import Sequence
from datetime import datetime
from html import escape

from selreport.report.pdf import write_stamp

ROOMY = 160  # points; the width of a cell that takes the certificate's hash on one line


def draw_stamp(
    name: str, certificate_sha256: str, when: datetime, widths: Sequence[float], height: float
) -> bytes:
    """A PDF of one page that fills the row's empty cells: the name, the signature and the date."""
    name, date = f"<bdi>{escape(name)}</bdi>", f"{when:%Y-%m-%d} UTC"
    roomy = widths[-2:][0] >= ROOMY  # the signature's cell, which comes before the date's
    proof = f"Digitally signed; certificate {certificate_sha256[:16]}" if roomy else "Digitally signed"
    proof = f"<small>{proof}</small>"
    # The author's name takes a cell, and a house's table may have other columns.
    layouts = {1: [f"{name}, {date}<br>{proof}"], 2: [f"{name}<br>{proof}", date]}
    texts = layouts.get(len(widths), [name, *[""] * (len(widths) - 3), proof, date])
    cells = (f'<td style="width: {width}pt">{text}</td>' for width, text in zip(widths, texts, strict=True))
    return write_stamp("".join(cells), sum(widths), height)
