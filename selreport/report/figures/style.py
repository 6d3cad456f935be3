"""One look for every chart. Positions are fixed, because automatic layout costs more than the drawing."""

import math
import threading
import unicodedata
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import pairwise
from typing import Any, cast

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.ticker import AutoLocator, MaxNLocator, NullLocator
from numpy.typing import ArrayLike

from selreport.numbers import could_be_years, decimals, fixed, plain, sig
from selreport.report.display import Display, clip
from selreport.report.figures.labels import LINE, width, wrapped

# Blue and orange stay apart under colour blindness and in grey; shape or line style repeats every contrast.
INK, BLUE, ORANGE, GREY, PALE = "#1c1c1c", "#17497a", "#d9750b", "#858585", "#dde7f1"
WIDTH, HEIGHT = 3.35, 1.95  # inches: two charts fill a line of A4 or Letter
_LEFT, _RIGHT, _BOTTOM, _TOP = 0.56, 0.14, 0.37, 0.22
_LETTER = 0.053  # inches taken by an average letter of a label
_NAMES = 1.95  # inches, the most that the names of a listed chart may take
DASHED: dict[str, Any] = {"color": GREY, "linewidth": 0.6, "dashes": (4, 3)}  # a reference line

Charts = Iterator[tuple[str, Axes]]

# matplotlib's settings are global: a second thread would take ours for the user's, and restore them.
_STYLING = threading.RLock()


@cache
def _settings() -> dict[Any, Any]:
    installed = {font.name for font in fontManager.ttflist}
    wide = ("Noto Serif CJK JP", "Noto Sans CJK JP", "Arial Unicode MS", "Microsoft YaHei")
    defaults = {key: value for key, value in dict.items(matplotlib.rcParamsDefault) if key != "backend"}
    return defaults | {
        "font.family": ["STIXGeneral", "DejaVu Sans", *[name for name in wide if name in installed][:1]],
        "font.size": 8,
        "text.color": INK,
        "text.parse_math": False,  # a user's "$5 to $10" is not mathematics, and no label of ours is
        "axes.linewidth": 0.5,
        "axes.edgecolor": "#555555",
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.xmargin": 0.06,
        "axes.ymargin": 0.08,
        "lines.linewidth": 1.1,
        "lines.markersize": 3.6,
        "lines.markeredgewidth": 0.8,
        "svg.fonttype": "none",
        "svg.hashsalt": "selreport",
    }


@contextmanager
def house_style() -> Iterator[None]:
    """Our settings in place of the user's, for the length of the block."""
    with _STYLING, matplotlib.rc_context(_settings()), warnings.catch_warnings():
        # Labels stay text in SVG, where the viewer finds a font for a script that matplotlib's lack.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def chart(title: str, x: str, y: str = "", left: float = _LEFT, tall: float = HEIGHT) -> Axes:
    figure = Figure((WIDTH, tall))
    across, up = WIDTH - left - _RIGHT, tall - _BOTTOM - _TOP
    axes = figure.add_axes((left / WIDTH, _BOTTOM / tall, across / WIDTH, up / tall))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_minor_locator(NullLocator())
    axes.tick_params(length=2.2, width=0.5, pad=2, color="#555555", labelsize=7.5)
    axes.set_title(fit(title, 52), loc="left", x=(0.03 - left) / across, y=1, pad=6, size=8.5, weight="bold")
    axes.set_xlabel(fit(x, 54))
    rightmost = (WIDTH - left - 0.05 - _LETTER * min(54, _span(x)) / 2) / across
    axes.xaxis.set_label_coords(min(0.5, rightmost), -0.21 / up)
    axes.set_ylabel(fit(y, 30))
    axes.yaxis.set_label_coords((0.15 - left) / across, 0.5)
    return axes


def listed_chart(title: str, x: str, names: Sequence[str]) -> Axes:
    """A chart with one named line for each item, at heights 0, 1, 2, ... from the top."""
    labels = [wrapped(name, _NAMES) for name in names]
    # Each line needs room for half of its own label and half of its neighbour's.
    counts = [1 + label.count("\n") for label in labels]
    pitch = LINE * max(map(sum, pairwise([1, *counts, 1]))) / 2
    tall = max(HEIGHT, _BOTTOM + _TOP + pitch * (len(labels) + 0.2))
    axes = chart(title, x, left=max(_LEFT, 0.1 + max(map(width, labels))), tall=tall)
    axes.set_yticks(range(len(labels)), labels, linespacing=1)
    axes.set_ylim(len(labels) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    return axes


def finish(axes: Axes) -> Figure:
    """Fix the ticks once, written as the report writes numbers: no offsets and no exponent in a corner."""
    for axis in (axes.xaxis, axes.yaxis):
        if isinstance(axis.get_major_locator(), AutoLocator):
            round_ticks(axis)
    return cast(Figure, axes.figure)


def round_ticks(axis: Axis, whole: bool = False) -> None:
    low, high = sorted(axis.get_view_interval())
    narrow = axis is axis.axes.xaxis and axis.axes.get_position().width < 0.55
    locator = MaxNLocator(
        3 if narrow else 5, steps=[1, 2, 5, 10], integer=whole, min_n_ticks=1 if whole else 2 if narrow else 3
    )
    ticks = locator.tick_values(low, high)
    step = float(ticks[1] - ticks[0])
    shown = [float(tick) for tick in ticks if low <= tick <= high]
    size = max(abs(low), abs(high))
    if (step >= 1e5 or size >= 1e6) and size < min(1e12, 1e5 * step):
        unit, suffix = (1e9, "bn") if size >= 1e9 else (1e6, "M")
        labels = [plain(tick / unit, 6) + suffix if tick else "0" for tick in shown]
    elif step >= 1 and could_be_years(min(shown, default=0), max(shown, default=0)):
        labels = [f"{tick:.0f}" for tick in shown]
    elif step >= 1e-5 and size < 1e12:
        labels = [fixed(tick, decimals(step, 1)) for tick in shown]
    else:
        digits = 1 + max(0, int(math.log10(size / step)))
        labels = [sig(tick if abs(tick) > step / 2 else 0, digits) for tick in shown]
    axis.set_ticks(shown, labels)


def log_ticks(axis: Axis) -> None:
    """Label an axis on which log10 of the quantity was drawn."""
    low, high = sorted(axis.get_view_interval())
    if high - low < 0.6:
        values = list(MaxNLocator(4, steps=[1, 2, 5, 10]).tick_values(10**low, 10**high))
    else:
        powers = range(math.floor(low), math.ceil(high) + 1, math.ceil((high - low) / 4))
        values = [lead * 10.0**power for power in powers for lead in ((1, 2, 5) if high - low < 2 else (1,))]
    shown = [value for value in values if value > 0 and low <= math.log10(value) <= high]
    axis.set_ticks([math.log10(value) for value in shown], [plain(value, 4) for value in shown])


def share_ticks(axis: Axis) -> None:
    axis.set_ticks([0, 0.5, 1], ["0%", "50%", "100%"])


def strokes(axes: Axes, x0: ArrayLike, y0: ArrayLike, x1: ArrayLike, y1: ArrayLike, **style: Any) -> None:
    """Many straight lines as one path, which draws far faster than an artist for each."""
    x0, y0, x1, y1, gap = np.broadcast_arrays(x0, y0, x1, y1, np.nan)
    x, y = np.column_stack([x0, x1, gap]).ravel(), np.column_stack([y0, y1, gap]).ravel()
    axes.plot(x, y, solid_capstyle="butt", color=BLUE, linewidth=0.8)[0].set(**style)


def cloud(axes: Axes, x: ArrayLike, y: ArrayLike, color: str = "#8fa9c4") -> None:
    """A scatter of many points. It is stored as a picture, so its cost does not grow with their number."""
    axes.plot(x, y, "o", color=color, markersize=2, markeredgewidth=0, alpha=0.75, rasterized=True, zorder=1)


def bars(axes: Axes, lengths: ArrayLike, color: str = BLUE, start: ArrayLike = 0, at: Any = None) -> None:
    """Horizontal bars on a listed chart."""
    lines = len(axes.get_yticks())
    at = np.arange(lines) if at is None else at
    strokes(axes, start, at, np.add(start, lengths), at, color=color, linewidth=min(10, 60 / lines))


def guide(axes: Axes, x: float | None = None, y: float | None = None) -> None:
    """A dashed reference line."""
    if x is not None:
        axes.axvline(x, zorder=1.5, **DASHED)
    if y is not None:
        axes.axhline(y, zorder=1.5, **DASHED)


def diagonal(axes: Axes, x: Sequence[float]) -> None:
    axes.plot([min(x), max(x)], [min(x), max(x)], **DASHED)


def key(axes: Axes, *entries: tuple[str, str]) -> None:
    """A legend of (text, colour) at the top right. The text opens with the mark that it explains."""
    right, tall = WIDTH - _RIGHT, axes.figure.bbox.height / axes.figure.dpi
    for text, color in reversed(entries):
        axes.figure.text(right / WIDTH, 1 - (_TOP - 0.083) / tall, text, color=color, size=7.5, ha="right")
        right -= 0.1 + 0.05 * len(text)


def error_label(display: Display) -> str:
    return with_unit(display.measure[0].upper() + display.measure[1:], display.unit)


def with_unit(name: str, unit: str | None) -> str:
    return f"{name} ({unit})" if unit else name


def fit(text: str, most: int) -> str:
    """One printable line, no wider than `most` Latin letters."""
    line = "".join(letter if letter.isprintable() else " " for letter in text)
    return clip(line, max(4, most * len(line) // _span(line))) if _span(line) > most else line


def _span(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in text)
