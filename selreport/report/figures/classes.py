"""Charts of several classes at once: their curves, and their calibration."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from selreport.numbers import plain
from selreport.record.effects import Curve
from selreport.record.metrics import ClassScores
from selreport.report.figures import style
from selreport.report.figures.style import BLUE, GREY, INK, ORANGE, WIDTH

MOST_PANELS, ACROSS = 12, 3
_LINES = ((BLUE, "-"), (ORANGE, "--"), (INK, ":"), (GREY, "-."))
_LEFT, _TOP, _BOTTOM, _PANEL, _SIDE = 0.45, 0.36, 0.36, 0.99, 0.72  # inches; a panel's pitch, and its side


def class_curves(axes: Axes, curve: Curve) -> None:
    lines = []
    for one, (colour, dashes) in zip(curve.classes, _LINES, strict=False):
        if one.low:
            band = np.multiply(one.low + one.high[::-1], 100)
            axes.fill(curve.x + curve.x[::-1], band, color=colour, alpha=0.12, linewidth=0)
        lines += axes.plot(curve.x, np.multiply(one.y, 100), color=colour, linestyle=dashes)
    axes.set_ylim(0, 1.3 * axes.get_ylim()[1])  # room for the key
    axes.set_yticks(
        ticks := [one for one in axes.get_yticks() if one <= min(100, axes.get_ylim()[1])], map(plain, ticks)
    )
    names = [style.fit(one.name, 13 if len(lines) == 3 else 22) for one in curve.classes]
    spacing = {"borderaxespad": 0, "columnspacing": 0.8, "handlelength": 1.6, "handletextpad": 0.4}
    key = axes.legend(
        lines,
        ["."] * len(lines),
        loc="upper left",
        ncols=3 if len(lines) == 3 else 2,
        frameon=False,
        fontsize=7,
        **spacing,
    )
    for text, name in zip(key.get_texts(), names, strict=True):  # a legend drops a label that starts with _
        text.set_text(name)


def class_calibration(classes: list[ClassScores], where: str) -> Axes | None:
    """A small panel for each of the largest classes. None if no class has grades."""
    graded = [one for one in classes if one.grades]
    largest = sorted(graded, key=lambda one: -sum(one.called))[:MOST_PANELS]
    if not (shown := [one for one in graded if one in largest]):
        return None
    tall = _TOP + _BOTTOM + _SIDE + (_PANEL + 0.08) * ((len(shown) - 1) // ACROSS)
    figure = Figure((WIDTH, tall))
    figure.text(0.01, 1 - 0.14 / tall, f"Calibration by class, {where}", size=8.5, weight="bold")
    figure.text(0.55, 0.05 / tall, "Predicted probability (%)", ha="center")
    figure.text(0.02, 0.5, "Observed (%)", rotation=90, va="center")
    for place, one in enumerate(shown):
        line, column = divmod(place, ACROSS)
        left, bottom = _LEFT + _PANEL * column, tall - _TOP - _SIDE - (_PANEL + 0.08) * line
        axes = figure.add_axes((left / WIDTH, bottom / tall, _SIDE / WIDTH, _SIDE / tall))
        cells = [
            (cell.expected, cell.observed.estimate, cell.observed.low, cell.observed.high)
            for cell in one.grades
        ]
        expected, observed, low, high = points = 100 * np.array(cells, dtype=float).T
        end = max(1, 1.05 * np.nanmax(points))
        style.diagonal(axes, [0, end])
        style.strokes(axes, expected, low, expected, high)
        axes.plot(expected, observed, "o", color=BLUE, markersize=2.2, clip_on=False)
        ticks = [tick for tick in MaxNLocator(3, steps=[1, 2, 5, 10]).tick_values(0, end) if 0 <= tick <= end]
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_ticks(ticks, [plain(tick) for tick in ticks])
        axes.set(xlim=(0, end), ylim=(0, end))
        axes.tick_params(length=2, width=0.5, pad=1.5, color="#555555", labelsize=7)
        axes.set_title(style.fit(one.name, 16), size=7.5, pad=2.5, y=1)
    return figure.axes[0]
