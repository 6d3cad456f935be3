"""Charts of what the model says: its curves, and an exposure's estimate under each candidate."""

import numpy as np
from matplotlib.axes import Axes

from selreport.record.results import Record
from selreport.report.display import Display
from selreport.report.figures import style
from selreport.report.figures.classes import class_curves
from selreport.report.figures.style import BLUE, ORANGE, PALE, Charts
from selreport.report.headlines import effect_cases

MOST_LINES = 12
FLEXIBLE = "flexible version"


def draw(record: Record, display: Display) -> Charts:
    if not (record.effects and (says := effect_cases(record))):
        return
    probability, name = says["unit"] == "points", record.effects.outcome
    outcome = (
        "Probability (%)" if probability else style.with_unit(display.label(name), display.unit_of(name))
    )
    if record.follow_up:
        outcome = "Risk by the horizon (%)"
    for curve in (one for one in record.effects.curves if one.variable in says["curves"]):
        label = display.label(curve.variable)
        axes = style.chart(
            f"Prediction along {label}", style.with_unit(label, display.unit_of(curve.variable)), outcome
        )
        y, band = (
            np.multiply(one, 100 if probability else 1) for one in (curve.y, curve.low + curve.high[::-1])
        )
        if curve.classes:
            class_curves(axes, curve)
        else:
            if curve.low:
                axes.fill(curve.x + curve.x[::-1], band, color=PALE, linewidth=0)
            axes.plot(curve.x, y, color=BLUE)
        yield f"effect:{curve.variable}", axes
    if record.exposure:
        named = says["lead"]["candidates"] | {FLEXIBLE: says["lead"]["flexible"]}
        ratios = {name: one["ratio"] for name, one in named.items() if one and one["ratio"]}
        if record.follow_up and len(ratios) > 1:
            ends = {name: [one[end] for end in ("estimate", "low", "high")] for name, one in ratios.items()}
            logs = {
                name: np.log10(np.array(one, float).clip(1e-9, 1e9)).tolist() for name, one in ends.items()
            }
            title = f"The estimate for {display.label(record.exposure.variable)}"
            axes = _forest(logs, record.selected, title, "Hazard ratio (log scale)")
            style.log_ticks(axes.xaxis)
            yield "forest", axes
        elif len(shown := {name: one["shown"] for name, one in named.items() if one and one["shown"]}) > 1:
            unit = {"points": "percentage points", "percent": "percent", "outcome": outcome}[says["unit"]]
            title = f"The estimate for {display.label(record.exposure.variable)}"
            yield "forest", _forest(shown, record.selected, title, f"Difference in {unit}")


def _forest(estimates: dict[str, list[float | None]], selected: str, title: str, x_label: str) -> Axes:
    kept = sorted(estimates, key=lambda name: name not in (selected, FLEXIBLE))[:MOST_LINES]
    names = [name for name in estimates if name in kept]
    axes = style.listed_chart(title, x_label, names)
    style.guide(axes, x=0)
    for line, name in enumerate(names):
        estimate, *ends = np.array(estimates[name], dtype=float)
        colour = ORANGE if name == selected else BLUE
        axes.plot(ends, [line, line], color=colour)
        axes.plot(estimate, line, "D" if name == selected else "o", color=colour, markersize=3.5)
    return axes
