"""The report in each format. PDF and Word are made from the HTML, so the wording exists once."""

import gc
import threading
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from selreport.audit.revisions import METHOD
from selreport.record.monitoring import MonitoringRecord
from selreport.record.results import Record
from selreport.report.context import report_context
from selreport.report.environment import data_address, logo_address, render_template

Format = Literal["html", "pdf", "docx"]

_RENDERING = threading.Lock()


def require_writer(kind: str) -> None:
    """Refuse if a library that this format needs is missing."""
    if kind == "pdf":
        from selreport.report.pdf import import_weasyprint

        import_weasyprint()


@contextmanager
def _undisturbed() -> Iterator[None]:
    """One thread at a time, since the libraries keep global state; and without the garbage collector.

    Layout makes many objects that stay alive, and searching them for garbage took a quarter of its time.
    """
    with _RENDERING:
        enabled = gc.isenabled()
        gc.disable()
        try:
            yield
        finally:
            if enabled:
                gc.enable()


@_undisturbed()
def render(record: Record, formats: Collection[Format], attachment: bytes) -> dict[str, bytes]:
    """The documents by format; the same record always gives the same bytes. The PDF embeds `attachment`."""
    from selreport.report.figures import draw_figures
    from selreport.report.figures.export import to_svg

    figures = draw_figures(record)
    html = _write_html(record, {name: to_svg(figure) for name, figure in figures.items()})
    documents = {}
    if "html" in formats:
        documents["html"] = html.encode()
    if "pdf" in formats:
        from selreport.report.pdf import write_pdf

        documents["pdf"] = write_pdf(html, record, attachment)
    if "docx" in formats:
        from selreport.report.word import write_word

        documents["docx"] = write_word(html, record, figures)
    return documents


@_undisturbed()
def render_monitoring(
    record: MonitoringRecord, defense: Record, formats: Collection[str], attachment: bytes, house: Path | None
) -> dict[str, bytes]:
    """As `render`, in the built-in words and with the style sheets and logo of the folder `house`."""
    from selreport.report.figures.export import to_svg
    from selreport.report.figures.monitoring import draw_monitoring
    from selreport.report.monitoring import monitoring_context

    drawings = {name: to_svg(figure) for name, figure in draw_monitoring(record, defense).items()}
    context = monitoring_context(record, defense) | _figures_and_numbers(drawings)
    html = render_template("monitoring/page.html", house, context | {"logo": logo_address(house)}, ".css")
    documents = {"html": html.encode()} if "html" in formats else {}
    if "pdf" in formats:
        from selreport.report.pdf import write_pdf

        documents["pdf"] = write_pdf(html, record, attachment)
    return documents


def _write_html(record: Record, drawings: dict[str, bytes]) -> str:
    folder = record.study.options.templates
    own = {"logo": logo_address(folder), "earlier_method": record.provenance.method < METHOD}
    return render_template("page.html", folder, report_context(record) | _figures_and_numbers(drawings) | own)


def _figures_and_numbers(drawings: dict[str, bytes]) -> dict[str, Any]:
    counts: Counter[str] = Counter()

    def number(kind: str) -> int:
        counts[kind] += 1
        return counts[kind]

    return {
        "figures": {name: data_address("image/svg+xml", svg) for name, svg in drawings.items()},
        "number": number,
    }
