"""Charts of a survival study: its curves with the numbers at risk, and a hazard ratio over time."""

import numpy as np
from matplotlib.axes import Axes

from selreport.numbers import fixed, plain
from selreport.record.results import Record
from selreport.record.survival import FollowUp, HazardDrift
from selreport.report.display import Display
from selreport.report.figures import labels, style
from selreport.report.figures.style import BLUE, GREY, INK, ORANGE, Charts
from selreport.report.survival import curve_name

_LINES = (BLUE, "-"), (ORANGE, "--"), (INK, ":"), (GREY, "-."), ("#2a7f62", "-")
_MARKS = {"-": "——", "--": "– – –", ":": "·····", "-.": "– · –"}
_ROW = 0.13  # inches, of a line of the numbers at risk


def draw(record: Record, display: Display) -> Charts:
    if (follow_up := record.follow_up) is None:
        return
    time = style.with_unit(display.label(follow_up.time), display.unit_of(follow_up.time))
    if follow_up.curves:
        by = display.label(follow_up.curves_by) if follow_up.curves_by else "out-of-fold risk"
        title = f"Survival by {by}" if follow_up.curves[0].group.kind != "all" else "Survival"
        yield "survival", _curves(follow_up, record.response.horizon or 0, title, time)
    raised = any(one.code == "proportional-hazards" and one.remedy for one in record.checks)
    if raised and follow_up.drift and follow_up.drift.course:
        yield "hazard-ratio", _course(follow_up.drift, display, time)


def _curves(follow_up: FollowUp, horizon: float, title: str, time: str) -> Axes:
    drawn = list(zip(follow_up.curves, _LINES, strict=False))
    names = [
        f"{_MARKS[line]} {style.fit(curve_name(one, not follow_up.curves_by), 20)}"
        for one, (_, line) in drawn
    ]
    left, below = 0.25 + max(0.35, *map(labels.width, names)), _ROW * (len(drawn) + 1)
    tall = style.HEIGHT + below
    axes = style.chart(title, time, "Without the event", left=left, tall=tall)
    box = axes.get_position()
    axes.set_position((box.x0, box.y0 + below / tall, box.width, up := box.height - below / tall))
    axes.xaxis.set_label_coords(0.5, -0.19 / tall / up)
    axes.yaxis.set_label_coords(-0.36 / style.WIDTH / box.width, 0.5)
    axes.figure.text(0.01, (below - _ROW + 0.06) / tall, "Number at risk", size=7.5, style="italic")
    for place, ((curve, (colour, line)), name) in enumerate(zip(drawn, names, strict=True)):
        times = follow_up.step * np.arange(len(curve.survival))
        axes.plot(times, curve.survival, drawstyle="steps-post", color=colour, linestyle=line)
        height = (below - _ROW * (place + 2) + 0.06) / tall
        axes.figure.text(0.01, height, name, color=colour, size=7.5)
        at = {"xycoords": ("data", "figure fraction"), "annotation_clip": False}
        for tick, count in zip(follow_up.ticks, curve.at_risk, strict=True):
            axes.annotate(fixed(count, 0), (tick, height), ha="center", size=7.5, **at)  # type: ignore[arg-type]
    style.guide(axes, x=horizon)
    axes.set_xticks(follow_up.ticks, map(plain, follow_up.ticks))
    axes.set_xlim(left=0)
    axes.set_ylim(0, 1.03)
    style.share_ticks(axes.yaxis)
    return axes


def _course(drift: HazardDrift, display: Display, time: str) -> Axes:
    assert drift.course
    one, course = drift.early, drift.course
    title = f"{display.label(one.variable)}: {one.end} against {one.start}, over time"
    axes, at = (
        style.chart(title, f"{time}, in groups of events", "Hazard ratio (log scale)"),
        range(len(course.x)),
    )
    y, low, high = np.clip(np.array([course.y, course.low, course.high]) / np.log(10), -9, 9)
    axes.axhline(0, color=GREY, linewidth=0.6)
    style.guide(axes, y=float(np.clip(np.log10(drift.overall), -9, 9)))
    style.strokes(axes, at, low, at, high)
    axes.plot(at, y, "o-", color=BLUE, markersize=2.8)
    axes.set_xticks(at, map(plain, course.x))
    style.log_ticks(axes.yaxis)
    return axes
