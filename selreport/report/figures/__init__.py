"""The report's figures, as matplotlib objects. Each is one chart; the templates group and caption them."""

from matplotlib.figure import Figure

from selreport.record.results import Record
from selreport.report.display import Display
from selreport.report.figures import (
    effects,
    groups,
    metrics,
    performance,
    residuals,
    selection,
    stability,
    survival,
)
from selreport.report.figures.style import finish, house_style


def draw_figures(record: Record) -> dict[str, Figure]:
    """Every chart that applies to this record, by name. Neither pyplot nor global settings are touched."""
    display = Display.of(record)
    with house_style():
        return {
            name: finish(axes)
            for topic in (effects, groups, selection, performance, metrics, residuals, stability, survival)
            for name, axes in topic.draw(record, display)
        }
