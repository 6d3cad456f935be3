"""Charts of the choice: error and criteria against complexity, and along each search or penalty."""

import math

import numpy as np
from matplotlib.axes import Axes

from selreport.arrays import Floats
from selreport.numbers import fixed
from selreport.record.results import Record
from selreport.record.selection import EvidenceRow, Path
from selreport.report.display import Display
from selreport.report.figures import labels, style
from selreport.report.figures.style import BLUE, GREY, INK, ORANGE, PALE, Charts

_SIZE = "Parameters, k"
_MOST_NAMED = 12
Rows = list[EvidenceRow]


def draw(record: Record, display: Display) -> Charts:
    scored = [row for row in record.evidence if row.cv_mean is not None and row.k is not None]
    # A study that is one path has that path's charts, and needs no second copy of them.
    if len(scored) > 1 and (len(record.paths) != 1 or any(row.path is None for row in scored)):
        rows = [row for row in scored if row.path is None or row.name in record.choice.shortlist]
        sizes = [row.k or 0.0 for row in rows]
        yield "complexity", _complexity(record, display, rows, sizes)
        if len(ranked := [row for row in rows if row.delta_bic is not None]) > 1:
            places = {name: place for place, name in enumerate(record.choice.shortlist)}
            ranked.sort(key=lambda row: places.get(row.name, len(places)))
            yield "criteria", _criteria(record, ranked[:11], None, "")
    for path in record.paths:
        yield from _path(record, display, path)


def _errors(axes: Axes, record: Record, display: Display, rows: Rows, x: list[float], joined: bool) -> Floats:
    """Draw each row's error with its paired SE, and the one-SE band. Returns the heights drawn."""
    losses = np.array([row.cv_mean for row in rows], dtype=float)
    se = np.array([row.cv_diff_se or 0.0 for row in rows])
    lowest = min(row.cv_mean for row in record.evidence if row.cv_mean is not None)
    # One wild candidate must not flatten the rest: it is drawn at the ceiling, as an arrow.
    ceiling = 1.5 * max(record.performance.baseline.cv_mean, display.rows[record.selected].cv_mean or 0)
    wild = losses > ceiling
    scale = np.vectorize(display.scale, otypes=[float])
    at, y = np.array(x), scale(np.minimum(losses, ceiling))
    axes.axhspan(display.scale(lowest), display.scale(lowest + record.choice.band), color=PALE, linewidth=0)
    style.guide(axes, y=display.scale(lowest))
    if len(rows) <= 60:
        low, high = scale(losses - se), scale(np.minimum(losses + se, ceiling))
        style.strokes(axes, at[~wild], low[~wild], at[~wild], high[~wild], color=GREY, linewidth=0.6)
    size = 3.4 if len(rows) < 25 else 1.8
    axes.plot(at[~wild], y[~wild], "o-" if joined else "o", color=BLUE, markersize=size)
    if wild.any():
        axes.plot(at[wild], y[wild], "^", color=GREY)
    axes.use_sticky_edges = False
    axes.margins(0.07, 0.16)
    return y


def _ring(axes: Axes, x: float, y: float) -> None:
    axes.plot(x, y, "o", markersize=8, markerfacecolor="none", color=ORANGE, markeredgewidth=1.3)


def _complexity(record: Record, display: Display, rows: Rows, sizes: list[float]) -> Axes:
    axes = style.chart("Error against complexity", _SIZE, style.error_label(display))
    heights = _errors(axes, record, display, rows, sizes, joined=False)
    places = {row.name: (x, y) for row, x, y in zip(rows, sizes, heights, strict=True)}
    _ring(axes, *places[record.selected])
    off_scale = any(y < display.scale(row.cv_mean or 0) * 0.999 for row, y in zip(rows, heights, strict=True))
    style.key(axes, *([("▲ off scale", GREY)] if off_scale else []), ("○ selected", ORANGE))
    style.round_ticks(axes.xaxis, whole=True)
    named = [name for name in record.choice.shortlist if name in places]
    named = named[:3] if len(rows) > _MOST_NAMED else list(dict.fromkeys([*named, *places]))
    labels.name_points(axes, [(*places[name], name) for name in named])
    return axes


def _criteria(record: Record, rows: Rows, along: list[float] | None, x_label: str) -> Axes:
    """Joined along a path, or else on a named line for each row."""
    lenient, size = "AICc" if record.choice.rule == "aicc" else "AIC", 1.0 if len(rows) < 25 else 0.5
    # On a log(1 + gap) scale, gaps of 2 and of 2,000 can both be read.
    aic, bic = (
        np.log1p(np.array([getattr(row, f"delta_{name.lower()}") for row in rows], dtype=float))
        for name in (lenient, "BIC")
    )
    if along:
        axes = style.chart("Information criteria", x_label, "Above the lowest")
        squares, dots = (along, aic, "s--"), (along, bic, "o-")
    else:
        axes = style.listed_chart("Information criteria", "Above the lowest", [row.name for row in rows])
        lines = np.arange(len(rows))
        squares, dots = (aic, lines, "s"), (bic, lines, "o")
    axes.plot(*squares, color=ORANGE, markerfacecolor="none", markersize=5 * size)
    axes.plot(*dots, color=BLUE, markersize=3.2 * size)
    top = max(float(np.nanmax([aic, bic])), math.log1p(10))
    powers = range(1, int(top / math.log(10)) + 1, 1 + int(top / (12 if along else 8)))
    ticks = [0, *([2] if top < 10 else []), *(10**power for power in powers)]
    (axes.set_ylim if along else axes.set_xlim)(-0.07 * top, 1.07 * top)
    axis = axes.yaxis if along else axes.xaxis
    axis.set_ticks([math.log1p(tick) for tick in ticks], [fixed(tick, 0) for tick in ticks])
    style.key(axes, (f"□ {lenient}", ORANGE), ("● BIC", BLUE))
    return axes


def _path(record: Record, display: Display, path: Path) -> Charts:
    kept = [place for place, name in enumerate(path.rows) if display.rows[name].cv_mean is not None]
    if len(kept) < 2:
        return
    rows = [display.rows[path.rows[place]] for place in kept]
    penalised = rows[0].penalty is not None
    x = [math.log10(row.penalty) if row.penalty else float(row.terms or 0) for row in rows]
    x_label = "Penalty (log scale; weaker to the right)" if penalised else "Terms"
    if path.changes:  # a log or a curve leaves the number of terms as it was
        x, x_label = [float(place) for place in kept], "Changes"
    position = {row.name: place for place, row in enumerate(rows)}

    def along(axes: Axes) -> Axes:
        if penalised:
            axes.invert_xaxis()
            style.log_ticks(axes.xaxis)
        else:
            style.round_ticks(axes.xaxis, whole=True)
        return axes

    axes = style.chart("Cross-validated error", x_label, style.error_label(display))
    heights = _errors(axes, record, display, rows, x, joined=True)
    if path.lowest in position and path.one_se in position:
        lowest, one_se = position[path.lowest], position[path.one_se]
        axes.plot(x[lowest], heights[lowest], "D", color=INK, markersize=5.5, markeredgecolor="white")
        _ring(axes, x[one_se], heights[one_se])
        style.key(axes, ("◆ minimum", INK), ("○ one-SE", ORANGE))
    yield f"path-error:{path.name}", along(axes)

    if sum(row.delta_bic is not None for row in rows) > 1:
        yield f"path-criteria:{path.name}", along(_criteria(record, rows, x, x_label))

    if path.traces:
        axes = style.chart("Coefficient paths", x_label, "Coefficient per SD")
        style.guide(axes, x=x[position[path.one_se]] if path.one_se in position else None)
        traces = sorted(path.traces, key=lambda trace: -abs(trace.values[kept[-1]]))
        for rank, trace in enumerate(traces):
            values = [trace.values[place] for place in kept]
            axes.plot(x, values, color=BLUE if rank < 5 else "#b0b0b0", linewidth=0.8, zorder=3 - rank / 100)
        ends = [(trace.values[kept[-1]], display.term(trace.column)) for trace in traces[:5]]
        labels.name_ends(along(axes), ends, BLUE)
        yield f"path-coefficients:{path.name}", axes

    if min(path.inclusion.values(), default=1) < 1:
        shares = sorted(path.inclusion.items(), key=lambda item: -item[1])[:11]
        names = [display.term(name) for name, _ in shares]
        axes = style.listed_chart("How often each variable is selected", "Share of subsamples", names)
        style.bars(axes, [share for _, share in shares])
        axes.set_xlim(0, 1.02)
        style.share_ticks(axes.xaxis)
        yield f"path-inclusion:{path.name}", axes
