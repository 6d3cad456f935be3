"""A figure as bytes that depend on nothing but the figure."""

import io
import re

from matplotlib.figure import Figure

from selreport.report.figures.style import house_style

# The PDF's own face first, then faces of the same widths that a browser is likely to have.
_FAMILIES = b"font-family: 'Report Serif', STIXGeneral, 'Times New Roman', 'Liberation Serif', serif"


def to_svg(figure: Figure) -> bytes:
    svg = _ungrouped(_saved(figure, "svg", "Date", "Creator", "Format", "Type"))
    return re.sub(rb"(<text style=\"[^\"]*?)font-family: [^;\"]*", rb"\1" + _FAMILIES, svg)


def _ungrouped(svg: bytes) -> bytes:
    """Without the groups that only name an artist. They are half of the elements that a PDF must draw."""
    idle: list[bool] = []

    def kept(tag: re.Match[bytes]) -> bytes:
        if tag[1] == b"/g":
            return b"" if idle.pop() else tag[0]
        bare = re.fullmatch(rb'g( id="[^"]*")?/?', tag[1]) is not None
        if not tag[1].endswith(b"/"):
            idle.append(bare)
        return b"" if bare else tag[0]

    return re.sub(rb"<(/?g\b[^>]*)>\s*", kept, svg)


def to_png(figure: Figure) -> bytes:
    return _saved(figure, "png", "Software")


def _saved(figure: Figure, kind: str, *omitted: str) -> bytes:
    buffer = io.BytesIO()
    with house_style():
        figure.savefig(buffer, format=kind, dpi=220, metadata=dict.fromkeys(omitted))
    return buffer.getvalue()
