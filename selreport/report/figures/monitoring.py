"""Charts of a monitoring run: calibration, the course over the periods, and the most shifted inputs."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from selreport.arrays import thinned
from selreport.numbers import plain
from selreport.record.monitoring import Drift, MonitoringRecord
from selreport.record.reference import Distribution
from selreport.record.results import Record
from selreport.report.display import Display
from selreport.report.figures import style
from selreport.report.figures.metrics import calibration_chart
from selreport.report.figures.style import BLUE, GREY, ORANGE, Charts
from selreport.report.monitoring import level_key

MOST_SHIFTS = 2


def draw_monitoring(record: MonitoringRecord, defense: Record) -> dict[str, Figure]:
    with style.house_style():
        return {name: style.finish(axes) for name, axes in _draw(record, defense, Display.of(defense))}


def _draw(record: MonitoringRecord, defense: Record, display: Display) -> Charts:
    if (accuracy := record.whole.accuracy) and accuracy.grades:
        yield "calibration", calibration_chart(accuracy.grades, ("Predicted", "Observed"), "new rows")
    names, key = [one.name for one in record.periods], level_key(record, defense) or ""
    levels = [one.accuracy and one.accuracy.measures.get(key) for one in record.periods]
    if sum(map(bool, levels)) > 1:
        ratio = key != "bias"
        axes = _course("Outcomes against predictions", "Observed / expected" if ratio else "Bias", names)
        ends = [(one.estimate, one.low, one.high) if one else (None,) * 3 for one in levels]
        (found, low, high), at = np.array(ends, dtype=float).T, np.arange(len(names))
        style.strokes(axes, at, low, at, high)
        axes.plot(at, found, "o", color=BLUE, markersize=2.8)
        style.guide(axes, y=float(ratio))
        yield "level", axes
    if sum(one.score_psi is not None for one in record.periods) > 1:
        axes = _course("Drift of the score", "PSI", names)
        psi, limit = np.array([(one.score_psi, one.score_limit) for one in record.periods], dtype=float).T
        axes.plot(limit, color=ORANGE, dashes=(4, 2))
        axes.plot(psi, "o-", color=BLUE, markersize=2.8)
        axes.set_ylim(bottom=0)
        style.key(axes, ("- - limit", ORANGE))
        yield "score", axes
    if reference := defense.reference:
        known = {(False, one.name): one for one in reference.inputs}
        known |= {(True, one.name): one for one in reference.scores}
        shifted = [one for one in record.drift if one.psi and one.limit and one.psi > one.limit]
        for place, one in enumerate(sorted(shifted, key=lambda one: -(one.psi or 0))[:MOST_SHIFTS]):
            title = f"The score {one.name}" if one.is_score else display.label(one.name)
            dated = not one.is_score and defense.model.blueprint.kinds.get(one.name) == "dates"
            yield f"shift-{place}", _shift(title, one, known[one.is_score, one.name], dated)


def _course(title: str, label: str, names: list[str]) -> Axes:
    axes, ticks = style.chart(title, "Period", label), thinned(len(names), 4)
    axes.set_xticks(ticks, [style.fit(names[tick], 12) for tick in ticks])
    axes.set_xlim(-0.08 * len(names) - 0.3, 1.08 * len(names) - 0.7)
    return axes


def _shift(title: str, drift: Drift, known: Distribution, dated: bool) -> Axes:
    cuts = [str(np.datetime64(int(cut), "D")) if dated else plain(cut, 4) for cut in known.cuts]
    names = (
        [*(f"up to {cut}" for cut in cuts), "higher"]
        if known.levels is None
        else [*known.levels, "any other"]
    )
    axes, lines = style.listed_chart(title, "Share of the rows (%)", names), np.arange(len(names))
    old, new = 100 * np.array(known.shares), 100 * np.array(drift.shares)
    style.strokes(axes, old, lines, new, lines, color=GREY)
    axes.plot(old, lines, "o", color=ORANGE, markerfacecolor="white")
    axes.plot(new, lines, "o", color=BLUE)
    style.key(axes, ("○ fitted", ORANGE), ("● new", BLUE))
    return axes
