"""Charts of the metrics: calibration by grade, the decision curve, lift, observed over expected."""

import numpy as np
from matplotlib.axes import Axes

from selreport.arrays import Floats
from selreport.numbers import plain
from selreport.record.charts import Points
from selreport.record.metrics import Cell, Measure, Metrics
from selreport.record.results import Record
from selreport.report.display import Display
from selreport.report.figures import style
from selreport.report.figures.classes import class_calibration
from selreport.report.figures.style import BLUE, GREY, ORANGE, Charts
from selreport.report.metrics import is_level, leading_scores

WIDEST_RATIO = 4  # intervals that run past this are cut off, so that the others can still be read
_RISKS = "Predicted risk by the horizon", "Kaplan–Meier risk"


def draw(record: Record, display: Display) -> Charts:
    if (metrics := record.metrics) is None:
        return
    scores, unit = leading_scores(metrics), display.unit_of(record.response.name)
    where = "test set" if metrics.test else "out of fold"
    if panels := class_calibration(metrics.held_out.classes, "out of fold"):
        yield "calibration", panels
    if metrics.test and (panels := class_calibration(scores.classes, where)):
        yield "test-calibration", panels
    labels = _calibration_labels(metrics, unit) if record.follow_up is None else _RISKS
    if metrics.held_out.grades:
        yield "calibration", calibration_chart(metrics.held_out.grades, labels, "out of fold")
    if metrics.test and scores.grades and metrics.kind != "amount":  # for amounts, the lift chart shows it
        yield "test-calibration", calibration_chart(scores.grades, labels, where)
    if scores.net_benefit and metrics.threshold and (table := scores.confusion):
        events = table.true_positive + table.false_negative
        rate = events / (events + table.false_positive + table.true_negative)
        yield "decision", _decision(scores.net_benefit, rate, metrics.threshold.value, where)
    if scores.grades and metrics.kind == "amount":
        label = "Mean per unit of exposure" if metrics.per_exposure else style.with_unit("Mean", unit)
        yield "lift", _lift(scores.grades, label, where)
    for name, cells in scores.factors.items():
        ratios = {cell.level: cell.ratio for cell in cells if cell.ratio}
        if ratios and not is_level(cells):
            yield f"observed-expected:{name}", _ratios(ratios, display.label(name), where)


def _columns(measures: list[Measure]) -> Floats:
    """Estimates, lows and highs; a missing end is NaN, which is not drawn."""
    return np.array([(one.estimate, one.low, one.high) for one in measures], dtype=float).T


def _observed(axes: Axes, at: list[float], cells: list[Cell]) -> None:
    observed, low, high = _columns([cell.observed for cell in cells])
    style.strokes(axes, at, low, at, high)
    axes.plot(at, observed, "o", color=BLUE, markersize=2.8)


def _calibration_labels(metrics: Metrics, unit: str | None) -> tuple[str, str]:
    if metrics.kind == "probability":
        return "Predicted probability", "Observed share"
    if metrics.per_exposure:
        return "Predicted, per unit of exposure", "Observed"
    return style.with_unit("Mean predicted", unit), "Mean observed"


def calibration_chart(grades: list[Cell], labels: tuple[str, str], where: str) -> Axes:
    axes, expected = style.chart(f"Calibration, {where}", *labels), [cell.expected for cell in grades]
    style.diagonal(axes, expected)
    _observed(axes, expected, grades)
    return axes


def _decision(curve: Points, rate: float, threshold: float, where: str) -> Axes:
    axes = style.chart(f"Decision curve, {where}", "Threshold (%)", "Net benefit per 100")
    cuts = np.array(curve.x)
    axes.plot(100 * cuts, 100 * (rate - (1 - rate) * cuts / (1 - cuts)), color=ORANGE, dashes=(4, 2))
    axes.axhline(0, color=GREY, linewidth=0.6)
    axes.plot(100 * cuts, 100 * np.array(curve.y), color=BLUE)
    style.guide(axes, x=100 * threshold)
    axes.set_ylim(-20 * rate, 108 * rate)
    style.key(axes, ("— model", BLUE), ("- - flag all", ORANGE))
    return axes


def _lift(grades: list[Cell], label: str, where: str) -> Axes:
    axes = style.chart(f"Lift, {where}", "Grade, from the lowest predictions to the highest", label)
    at = [float(place + 1) for place in range(len(grades))]
    axes.plot(at, [cell.expected for cell in grades], color=ORANGE)
    _observed(axes, at, grades)
    axes.set_xticks(at, map(plain, at))
    highest = max(max(cell.observed.estimate, cell.expected) for cell in grades)
    axes.set_ylim(0, min(axes.get_ylim()[1], WIDEST_RATIO * highest))
    style.key(axes, ("● observed", BLUE), ("— predicted", ORANGE))
    return axes


def _ratios(ratios: dict[str, Measure], factor: str, where: str) -> Axes:
    axes = style.listed_chart(f"By {factor}", f"Observed over expected, {where}", list(ratios))
    (ratio, low, high), lines = _columns(list(ratios.values())), np.arange(len(ratios))
    style.strokes(axes, low, lines, high, lines)
    axes.plot(ratio, lines, "o", color=BLUE, markersize=2.8)
    style.guide(axes, x=1)
    if axes.get_xlim()[1] > (widest := max(WIDEST_RATIO, 1.1 * ratio.max())):
        axes.set_xlim(0, widest)
    return axes
