"""The HTML report as an editable Word document, with Word's own styles, tables and contents."""

import base64
import io
import re
import zipfile
from collections.abc import Mapping
from datetime import datetime
from typing import Any

import docx
import lxml.html
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.image.exceptions import UnrecognizedImageError
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from docx.shared import Mm, Pt, RGBColor
from matplotlib.figure import Figure

from selreport.errors import OutputError
from selreport.record.results import Record
from selreport.report.figures.export import to_png

_PAPER = {"a4": (210, 297), "letter": (215.9, 279.4)}  # millimetres
_MARGIN = 19
_BLOCKS = {"div", "section", "header", "main", "figure", "p", "table", "ul", "ol", "li", "h1", "h2", "h3"}
_STYLES = {
    "h1": "Title",
    "h2": "Heading 1",
    "h3": "Heading 2",
    "figcaption": "Caption",
    "caption": "Caption",
    "li": "List Bullet",
}
_COLOURS = {"fail": "A3201A", "caution": "945200"}
_RULE = '<w:{} w:val="single" w:sz="6" w:color="1C1C1C"/>'


def write_word(html: str, record: Record, figures: Mapping[str, Figure]) -> bytes:
    page = lxml.html.document_fromstring(html)
    document = _blank_document(record, page.findtext(".//title") or "")
    _add_block(document, page.body, figures)
    buffer = io.BytesIO()
    document.save(buffer)
    return _without_clock(buffer)


def _blank_document(record: Record, title: str) -> Any:
    document: Any = docx.Document()
    about = document.core_properties
    about.created = about.modified = datetime.fromisoformat(record.provenance.created)
    about.title, about.author, about.comments = title[:255], "", ""
    width, height = _PAPER[record.study.options.paper]
    section = document.sections[0]
    section.page_width, section.page_height = Mm(width), Mm(height)
    section.left_margin = section.right_margin = section.top_margin = section.bottom_margin = Mm(_MARGIN)
    section.footer_distance = Mm(9)

    document.styles.add_style("Table Text", 1).base_style = document.styles["Normal"]
    for name, size, colour, before, after in (
        ("Normal", 10, "1C1C1C", 3, 4),
        ("Table Text", 8.5, "1C1C1C", 1, 1),
        ("Caption", 9, "1C1C1C", 6, 4),
        ("Footer", 8, "5F5F5F", 0, 0),
        ("Title", 18, "1C1C1C", 0, 4),
        ("Heading 1", 13, "17497A", 10, 3),
        ("Heading 2", 10.5, "1C1C1C", 8, 2),
    ):
        style = document.styles[name]
        style.element.get_or_add_rPr()._remove_rFonts()  # theme fonts would outrank the name
        style.font.name, style.font.size = "Times New Roman", Pt(size)
        style.font.color.rgb = RGBColor.from_string(colour)
        style.font.bold = name.startswith(("Title", "Heading"))
        spacing = style.paragraph_format
        spacing.space_before, spacing.space_after, spacing.line_spacing = Pt(before), Pt(after), 1

    footer = section.footer.paragraphs[0]
    footer.add_run(f"Run {record.run_id} · Page ")
    footer._p.append(
        parse_xml(f'<w:fldSimple {nsdecls("w")} w:instr="PAGE"><w:r><w:t>1</w:t></w:r></w:fldSimple>')
    )
    return document


def _add_block(document: Any, element: Any, figures: Mapping[str, Figure]) -> None:
    if element.tag in ("script", "style", "footer") or not isinstance(element.tag, str):
        return
    if element.tag == "nav" and element.xpath(".//a"):
        _add_contents(document, element)
    elif element.tag == "table":
        _add_table(document, element)
    elif element.tag == "img":
        _add_logo(document, element)
    elif "charts" in element.classes:
        _add_charts(document, element, figures)
    elif any(child.tag in _BLOCKS for child in element):
        for child in element:
            _add_block(document, child, figures)
    elif element.text_content().strip():
        paragraph = document.add_paragraph(
            style="Caption" if "note" in element.classes else _STYLES.get(element.tag)
        )
        paragraph.paragraph_format.keep_with_next = element.tag == "caption" or None
        _add_text(paragraph, element)


def _add_contents(document: Any, element: Any) -> None:
    """A contents field, which gains its page numbers when Word updates it."""
    document.add_paragraph(element.findtext("h2"), "Heading 1").paragraph_format.page_break_before = True
    entries = [document.add_paragraph(style="Table Text") for _ in element.iter("a")]
    mark = f'<w:fldChar {nsdecls("w")} w:fldCharType="{{}}"/>'
    code = f'<w:instrText {nsdecls("w")}>TOC \\o "1-1" \\h</w:instrText>'
    for part in (mark.format("begin"), code, mark.format("separate")):
        entries[0].add_run()._r.append(parse_xml(part))
    for entry, link in zip(entries, element.iter("a"), strict=True):
        entry.add_run("\t".join(link.itertext()))
    entries[-1].add_run()._r.append(parse_xml(mark.format("end")))


def _add_text(paragraph: Any, element: Any, bold: bool = False) -> None:
    """One run for each stretch of text, with white space collapsed as a browser collapses it."""
    spaced = True
    for text in element.xpath(".//text()"):
        owner = text.getparent().getparent() if text.is_tail else text.getparent()
        words = re.sub(r"[ \t\r\n]+", " ", text)
        if not (words := words.lstrip(" ") if spaced else words):
            continue
        spaced = words.endswith(" ")
        run = paragraph.add_run(words)
        if bold or owner.tag in ("b", "strong", "th"):
            run.bold = True
        if owner.tag in ("i", "em") or "analyst" in owner.classes:
            run.italic = True
        if owner.tag == "code":
            run.font.name, run.font.size = "Consolas", Pt(8)
        if "word" in owner.classes:  # the verdict
            run.font.size = Pt(13)
        for status in _COLOURS.keys() & set(owner.classes):
            run.bold, run.font.color.rgb = True, RGBColor.from_string(_COLOURS[status])


def _add_table(document: Any, element: Any) -> None:
    for caption in element.findall("caption"):
        _add_block(document, caption, {})
    lines = element.xpath("./tr | ./*/tr")
    if not lines:
        return
    shares = _column_shares(lines)
    table = document.add_table(0, len(shares))
    table.autofit = False
    for column, share in zip(table.columns, shares, strict=True):
        column.width = int(share * _text_width(document))
    borders = f"<w:tblBorders {nsdecls('w')}>{_RULE.format('top')}{_RULE.format('bottom')}</w:tblBorders>"
    table._tbl.tblPr.insert_element_before(parse_xml(borders), "w:tblLayout", "w:tblLook")
    style = document.styles["Table Text"].style_id
    for line in lines:
        row, heading = table.add_row(), line.getparent().tag == "thead"
        for flag in ("cantSplit", "tblHeader") if heading else ("cantSplit",):
            row._tr.get_or_add_trPr().append(parse_xml(f"<w:{flag} {nsdecls('w')}/>"))
        if "signatures" in element.classes and not heading:
            row.height = Mm(9)
        cells, place = row.cells, 0
        for source in line.xpath("./td | ./th"):
            cell, span = cells[place], int(source.get("colspan", 1))
            if span > 1:
                cell = cell.merge(cells[place + span - 1])
            place += span
            paragraph = cell.paragraphs[0]
            paragraph._p.style = style  # by id: looking a style up by name for every cell is slow
            if "n" in source.classes:
                paragraph.alignment = WD_ALIGN_PARAGRAPH.RIGHT
            if heading:
                paragraph.paragraph_format.keep_with_next = True
                rule = f"<w:tcBorders {nsdecls('w')}>{_RULE.format('bottom')}</w:tcBorders>"
                cell._tc.get_or_add_tcPr().append(parse_xml(rule))
            _add_text(paragraph, source, bold="selected" in line.classes)


def _column_shares(lines: list[Any]) -> list[float]:
    """Each column's share of the width, by its longest text; prose counts only so far, since it wraps."""
    needs: dict[int, int] = {}
    for line in lines:
        place = 0
        for cell in line.xpath("./td | ./th"):
            span = int(cell.get("colspan", 1))
            length = len(" ".join(cell.text_content().split())) // span
            for column in range(place, place + span):
                needs[column] = max(needs.get(column, 0), 6 + min(length, 56))
            place += span
    return [need / sum(needs.values()) for need in needs.values()]


def _text_width(document: Any) -> int:
    return document.sections[0].page_width - 2 * Mm(_MARGIN)


def _add_charts(document: Any, element: Any, figures: Mapping[str, Figure]) -> None:
    paragraph = document.add_paragraph()
    paragraph.alignment = WD_ALIGN_PARAGRAPH.CENTER
    paragraph.paragraph_format.keep_with_next = True
    for image in element.xpath(".//img[@data-chart]"):
        picture = io.BytesIO(to_png(list(figures.values())[int(image.get("data-chart"))]))
        shape = paragraph.add_run().add_picture(picture, width=int(0.495 * _text_width(document)))
        shape._inline.attrib.update({"distL": "0", "distR": "0"})  # else two do not fit on a line
        shape._inline.docPr.set("descr", image.get("alt", ""))


def _add_logo(document: Any, image: Any) -> None:
    """Word cannot hold an SVG picture without a bitmap of it, so only PNG and JPEG are carried over."""
    kind, _, content = image.get("src", "").partition(";base64,")
    if kind in ("data:image/png", "data:image/jpeg"):
        try:
            document.add_picture(io.BytesIO(base64.b64decode(content)), height=Mm(12))
        except UnrecognizedImageError:
            raise OutputError(
                "The logo in the templates folder is not a PNG or JPEG picture. Save it as one."
            ) from None


def _without_clock(buffer: io.BytesIO) -> bytes:
    """The same archive, with its members dated 1980 rather than now."""
    output = io.BytesIO()
    with zipfile.ZipFile(buffer) as source, zipfile.ZipFile(output, "w") as target:
        for name in source.namelist():
            target.writestr(zipfile.ZipInfo(name), source.read(name), zipfile.ZIP_DEFLATED)
    return output.getvalue()
