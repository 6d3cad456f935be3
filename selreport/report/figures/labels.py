"""Labels that are whole: measured in their font, wrapped rather than cut, and set beside their points."""

import itertools
import math
import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from selreport.report.display import clip

SIZE = 7.5  # points
LINE = 0.11  # inches
MOST_LINES = 3

Box = tuple[float, float, float, float]  # in inches: the centre, then half the width and half the height


@lru_cache(maxsize=1024)
def width(text: str) -> float:
    """In inches, of the widest line. Call it in the house style, which names the font."""
    font = FontProperties(size=SIZE)
    return max(
        text_to_path.get_text_width_height_descent(line, font, ismath=False)[0] / 72
        # A viewer may have a font for wide scripts that we lack.
        + sum(unicodedata.east_asian_width(letter) in "WF" for letter in line) * 0.4 * SIZE / 72
        for line in text.split("\n")
    )


def wrapped(text: str, room: float, most: int = MOST_LINES) -> str:
    """On lines no wider than `room` inches, broken between words if possible. Only the last is ever cut."""
    rest, lines = "".join(letter if letter.isprintable() else " " for letter in text), list[str]()
    rest = clip(rest, 200)
    while width(rest) > room:
        fitting = max(4, int(len(rest) * room / width(rest)))
        if len(lines) == most - 1:
            cuts = (clip(rest, size) for size in range(fitting, 3, -1))
            rest = next((cut for cut in cuts if width(cut) <= room), clip(rest, 4))
            break
        while fitting > 4 and width(rest[:fitting]) > room:
            fitting -= 1
        breaks = [found.end() for found in re.finditer(r"[ _:]", rest[:fitting])]
        end = breaks[-1] if breaks and 3 * breaks[-1] > fitting else fitting
        lines.append(rest[:end].rstrip())
        rest = rest[end:].lstrip()
    return "\n".join([*lines, rest])


def name_points(axes: Axes, points: Sequence[tuple[float, float, str]]) -> None:
    """Label every point at the nearest free place, with a line to it if that is not close."""
    (left, right), (bottom, top) = axes.get_xlim(), axes.get_ylim()
    across, up = _inches(axes)
    places = [
        ((x - left) / (right - left) * across, (y - bottom) / (top - bottom) * up) for x, y, _ in points
    ]
    taken: list[Box] = [(x, y, 0.04, 0.04) for x, y in places]
    for (x, y), (*_, name) in zip(places, points, strict=True):
        text = wrapped(name, 1.2, 2)
        half, tall = width(text) / 2 + 0.01, LINE * (1 + text.count("\n")) / 2
        boxes = [
            (x + side * (half + reach), y + lift * (tall + 0.02), half, tall)
            for reach, lift, side in sorted(
                itertools.product((0.05, 0.25, 0.5), range(-15, 16), (1, -1)),
                key=lambda way: (math.hypot(way[0], 0.07 * max(1, abs(way[1]))), way[1] == 0, -way[1]),
            )
        ]
        inside = [
            one for one in boxes if half < one[0] < across + 0.1 - half and tall < one[1] < up - tall + 0.04
        ]
        free = (one for one in inside if not any(_overlap(one, other) for other in taken))
        taken.append(box := next(free, (inside or boxes)[0]))
        axes.text(
            box[0] / across, box[1] / up, text, transform=axes.transAxes, ha="center", va="center", size=SIZE
        )
        edge = box[0] - math.copysign(half, box[0] - x)
        if math.hypot(edge - x, box[1] - y) > 0.1 + tall / 2:
            ends = [x / across, edge / across], [y / up, box[1] / up]
            axes.plot(*ends, transform=axes.transAxes, color="#858585", linewidth=0.3, zorder=1)


def _inches(axes: Axes) -> tuple[float, float]:
    return axes.bbox.width / axes.figure.dpi, axes.bbox.height / axes.figure.dpi


def _overlap(one: Box, other: Box) -> bool:
    return abs(one[0] - other[0]) < one[2] + other[2] and abs(one[1] - other[1]) < one[3] + other[3]


def name_ends(axes: Axes, ends: Sequence[tuple[float, str]], color: str) -> None:
    """Make room on the right, and label lines there by the height at which each ends."""
    (left, right), (bottom, top) = axes.get_xlim(), axes.get_ylim()
    across, up = _inches(axes)
    labels = sorted((y, wrapped(name, 1.3, 2)) for y, name in ends)
    start = 1 - max(0.0, max(width(text) for _, text in labels) - 0.1) / across
    axes.set_xlim(left, left + (right - left) / start)
    heights = [LINE * (1 + text.count("\n")) / up for _, text in labels]
    floor = 0.0
    for place, (y, text) in enumerate(labels):
        floor = min(
            max((y - bottom) / (top - bottom) - heights[place] / 2, floor), 1.04 - sum(heights[place:])
        )
        axes.text(
            start - 0.02,
            floor + heights[place] / 2,
            text,
            transform=axes.transAxes,
            va="center",
            size=SIZE,
            color=color,
        )
        floor += heights[place]
