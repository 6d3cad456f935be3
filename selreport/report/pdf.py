"""The HTML report as a tagged PDF/A-3 file with the record embedded."""

import hashlib
import io
import re
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from datetime import datetime
from pathlib import Path
from typing import Any

from selreport.audit.atomic import orderly_stop
from selreport.errors import OutputError
from selreport.record.monitoring import MonitoringRecord
from selreport.record.results import Record

# matplotlib ships these, so the pages break in the same places on every machine.
_FACES = (
    ("Report Serif", "STIXGeneral.ttf", "normal", "normal"),
    ("Report Serif", "STIXGeneralBol.ttf", "bold", "normal"),
    ("Report Serif", "STIXGeneralItalic.ttf", "normal", "italic"),
    ("Report Mono", "DejaVuSansMono.ttf", "normal", "normal"),
)
_INSTALLING = {
    "linux": "On Debian, run 'sudo apt install libpango-1.0-0 libpangoft2-1.0-0 libharfbuzz-subset0'",
    "darwin": "Run 'brew install pango'",
    "win32": (
        "Install MSYS2 (msys2.org) in C:\\msys64 and run 'pacman -S mingw-w64-ucrt-x86_64-pango' in it "
        "(for another folder, set WEASYPRINT_DLL_DIRECTORIES to its ucrt64\\bin)"
    ),
}
_TYPE_SIZES = (None, 10.0, 9.4, 8.8, 8.2, 7.6, 7.0)  # points, for page one; None is the style sheet's own


def write_pdf(html: str, record: Record | MonitoringRecord, attachment: bytes) -> bytes:
    weasyprint = import_weasyprint()
    created = datetime.fromisoformat(record.provenance.created)
    results = weasyprint.Attachment(
        file_obj=io.BytesIO(attachment),
        name="results.json",
        description="The results record from which this report was written",
        created=created,
        modified=created,
        relationship="Source",
    )
    options = {"pdf_variant": "pdf/a-3a", "pdf_tags": True, "output_intent": "srgb", "attachments": [results]}
    try:
        return _write(weasyprint, html, options, _finish)
    except weasyprint.urls.FatalURLFetchingError as error:
        raise OutputError(
            f"A template asks for something outside the report ({error!s:.200}). A report fetches "
            "nothing: embed it as a data: URL, or name a picture logo.svg, logo.png or logo.jpg."
        ) from None


def write_stamp(cells: str, width: float, height: float) -> bytes:
    """A page of that many points with one table row, in the report's fonts and in type that fits."""
    weasyprint = import_weasyprint(otherwise="sign on another machine")
    page = (
        f"<style>@page {{ size: {width}pt {height}pt; margin: 0 }}"
        'body { margin: 0; font: 9.5pt/1.1 "Report Serif", serif; color: #17497a } small { font-size: .85em }'
        "table { table-layout: fixed; border-spacing: 0; width: 100% }"
        f"td {{ box-sizing: border-box; height: {height - 0.1}pt; padding: 0 4.3pt 2.6pt;"
        "vertical-align: bottom; overflow-wrap: anywhere }"
        f'</style><div id="summary"><table><tr>{cells}</tr></table><div id="summary-end"></div></div>'
    )
    # Viewers take fonts of one name for one font, and these hold other letters than the report's do.
    tag = "".join(chr(ord("A") + byte % 26) for byte in hashlib.sha256(page.encode()).digest()[:6])

    def finish(document: Any, pdf: Any) -> None:
        _finish(document, pdf)
        for item in pdf.objects:
            for key in ("BaseFont", "FontName"):
                if isinstance(item, dict) and key in item:
                    name = item[key].decode() if isinstance(item[key], bytes) else item[key]
                    item[key] = f"/{tag}+{name.partition('+')[2]}"

    options = {"pdf_variant": "pdf/a-3b", "output_intent": "srgb"}
    return _write(weasyprint, page, options, finish)


def import_weasyprint(otherwise: str = "ask for HTML alone with --format html") -> Any:
    try:
        with redirect_stdout(io.StringIO()):  # it prints its own advice when Pango is missing
            import weasyprint
    except (ImportError, OSError):
        advice = _INSTALLING.get(sys.platform, _INSTALLING["linux"])
        raise OutputError(
            f"Writing a PDF needs WeasyPrint and its system library, Pango. {advice}, or {otherwise}."
        ) from None
    return weasyprint


@orderly_stop()
def _write(weasyprint: Any, html: str, options: dict[str, Any], finish: Callable[[Any, Any], None]) -> bytes:
    fonts = weasyprint.text.fonts.FontConfiguration()
    try:
        return _lay_out(weasyprint, fonts, html, options).write_pdf(finisher=finish, **options)
    finally:
        fonts.__del__()  # removes its temporary copies, which would else wait for the garbage collector


def _lay_out(weasyprint: Any, fonts: Any, html: str, options: dict[str, Any]) -> Any:
    """The pages, with the summary set in the largest type at which it fits the first."""
    weasyprint.CSS(
        string=_font_faces(), font_config=fonts, url_fetcher=weasyprint.URLFetcher(allowed_protocols={"file"})
    )
    fetcher = weasyprint.URLFetcher(allowed_protocols={"data"}, fail_on_errors=True)

    def pages(source: str, size: float | None) -> Any:
        sheets = [weasyprint.CSS(string=f"#summary {{ font-size: {size}pt !important }}")] if size else []
        page = weasyprint.HTML(string=source, base_url="file:///", url_fetcher=fetcher)
        return page.render(fonts, stylesheets=sheets, **options)

    html = _without_trailing_spaces(html)
    summary, marked, _ = html.partition('<div id="summary-end">')
    fitting = (size for size in _TYPE_SIZES if not marked or len(pages(summary, size).pages) == 1)
    return pages(html, next(fitting, _TYPE_SIZES[-1]))


def _without_trailing_spaces(html: str) -> str:
    """WeasyPrint breaks a text after its first word if all of it fits the line but a last space."""
    html = re.sub(r"(?<=\S)[ \n]+(?=</(?:p|td|caption|figcaption)>|<br>)", "", html)
    return re.sub(r"(?<=\S)[ \n]+(<[bi]>)", r"\1 ", html)


def _finish(document: Any, pdf: Any) -> None:
    for item in pdf.objects:
        extra = getattr(item, "extra", {})
        # PDF/A forbids asking the viewer to smooth pictures, which WeasyPrint does for those inside an SVG.
        if "Interpolate" in extra:
            extra["Interpolate"] = "false"
        if "Length1" in extra or extra.get("Subtype") == "/OpenType":
            item.stream = [_undated(item.stream[0])]
        if "Length1" in extra:
            extra["Length1"] = len(item.stream[0])


def _undated(content: bytes) -> bytes:
    """A font without the time at which it was cut down, which WeasyPrint leaves in some."""
    from fontTools.ttLib import TTFont

    font, buffer = TTFont(io.BytesIO(content), fontNumber=0, recalcTimestamp=False), io.BytesIO()
    font["head"].modified = font["head"].created
    font.save(buffer)
    return buffer.getvalue()


def _font_faces() -> str:
    import matplotlib

    folder = Path(matplotlib.get_data_path(), "fonts", "ttf")
    return "".join(
        f'@font-face {{ font-family: "{family}"; src: url("{(folder / file).as_uri()}"); '
        f"font-weight: {weight}; font-style: {style} }}"
        for family, file, weight, style in _FACES
    )
