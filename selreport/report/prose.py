"""The executive defense as plain text."""

from markupsafe import Markup

from selreport.errors import OutputError
from selreport.record.results import Results
from selreport.report.context import report_context
from selreport.report.environment import render_template


def write_paragraphs(results: Results) -> list[str]:
    """Performance and stability; information criteria and complexity; operational limitations."""
    written = render_template(
        "wording/paragraphs.html", results.study.options.templates, report_context(results)
    )
    paragraphs = [text for part in written.split("</p>") if (text := Markup(part).striptags())]
    if len(paragraphs) != 3:
        raise OutputError(
            f"The template wording/paragraphs.html must write three <p> paragraphs, not {len(paragraphs)}."
        )
    return paragraphs
