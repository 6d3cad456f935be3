"""Charts of the residuals, and of the effects that the model estimates."""

import math

import numpy as np
from matplotlib.axes import Axes

from selreport.numbers import plain
from selreport.record.charts import Influence
from selreport.record.model import ChosenModel, Coefficient
from selreport.record.results import Record
from selreport.report.display import Display
from selreport.report.figures import labels, style
from selreport.report.figures.style import BLUE, PALE, Charts


def draw(record: Record, display: Display) -> Charts:
    charts = record.charts
    residual = charts.residual_name.partition(",")[0].capitalize()
    binary = record.response.kind == "binary"
    fitted = "Fitted probability (logit scale)" if binary else "Fitted value"
    if record.follow_up:
        fitted = "Predicted risk by the horizon"
    if len((means := charts.residual_means).x) > 1:
        axes = style.chart("Residuals against fitted values", fitted, residual)
        if charts.residuals:
            style.cloud(axes, charts.residuals.x, charts.residuals.y)
        style.guide(axes, y=0)
        at = _logit(means.x) if binary else means.x  # else a rare event's bins all sit at zero
        style.strokes(axes, at, means.low, at, means.high)
        axes.plot(at, means.y, "o-", color=BLUE, markersize=2.6)
        if binary:
            ticks = np.linspace(min(at), max(at), 4)
            shares = [float(f"{p:.1g}" if p < 0.1 else f"{p:.2f}") for p in 1 / (1 + np.exp(-ticks))]
            shares = sorted({min(share, 0.99) for share in shares})
            axes.set_xticks(_logit(shares), [plain(share) for share in shares])
        yield "residuals", axes
    if (spread := charts.residual_spread) and len(spread.x) > 1:
        axes = style.chart("Spread of the residuals", fitted, "Root mean square")
        style.guide(axes, y=1)
        axes.plot(spread.x, spread.y, "o-", color=BLUE)
        axes.set_ylim(0, 1.15 * max(1.2, *spread.y))
        yield "spread", axes
    if (quantiles := charts.quantiles) and quantiles.x:
        axes = style.chart("Normal quantile plot", "Normal quantile", residual)
        style.diagonal(axes, quantiles.x)
        style.cloud(axes, quantiles.x, quantiles.y, BLUE)
        yield "quantiles", axes
    if charts.influence and charts.influence.cooks:
        yield "influence", _influence(charts.influence)
    if coefficients := _coefficients(record.model, display):
        yield "coefficients", coefficients
    for effect in charts.effects:
        name = display.label(effect.variable)
        label = style.with_unit(name, display.unit_of(effect.variable))
        axes = style.chart(f"Effect of {name}", label, "Change in linear predictor")
        axes.fill([*effect.x, *effect.x[::-1]], [*effect.low, *effect.high[::-1]], color=PALE, linewidth=0)
        axes.plot(effect.x, effect.y, color=BLUE)
        yield f"effect:{effect.variable}", axes


def _logit(probabilities: list[float]) -> list[float]:
    return [math.log(p / (1 - p)) for p in np.clip(probabilities, 1e-5, 1 - 1e-5)]


def _influence(influence: Influence) -> Axes:
    axes = style.chart("Influence of single rows", "Leverage", "Cook’s distance")
    style.cloud(axes, influence.leverage, influence.cooks, "#5f86ae")
    named = list(zip(influence.leverage, influence.cooks, map(str, influence.named[:3]), strict=False))
    axes.plot([x for x, *_ in named], [y for _, y, _ in named], "o", color=BLUE)
    if max(influence.cooks) > 0.25:
        style.guide(axes, y=0.5)
    axes.margins(y=0.14)
    axes.set_ylim(bottom=-0.03 * axes.get_ylim()[1])
    labels.name_points(axes, named)
    return axes


def _coefficients(model: ChosenModel, display: Display) -> Axes | None:
    """The largest effects: per standard deviation of a number, and whole for a level of a factor."""

    def step(item: Coefficient) -> float:
        return 1.0 if all("[T." in part for part in item.term.split(":")) else item.column_sd

    readable = [item for item in model.coefficients if item.readable and item.estimate and item.column_sd]
    shown = sorted(readable, key=lambda item: -abs((item.estimate or 0) * step(item)))[:11]
    if not shown:
        return None
    ratio = "ratio" if any(item.predictor == "zero" for item in shown) else model.ratio
    x_label = f"{ratio.capitalize()} (log scale)" if ratio else "Effect, per SD or level"
    axes = style.listed_chart("Size of the effects", x_label, [display.term(item.term) for item in shown])
    values = np.array([[item.estimate, item.low, item.high] for item in shown], dtype=float)
    values *= np.array([[step(item)] for item in shown])
    if model.ratio:
        values = np.clip(values / math.log(10), -9, 9)  # separation can make an interval all but endless
    lines = np.arange(len(shown))
    style.guide(axes, x=0)
    style.strokes(axes, values[:, 1], lines, values[:, 2], lines)
    axes.plot(values[:, 0], lines, "o", color=BLUE, markersize=3)
    if model.ratio:
        style.log_ticks(axes.xaxis)
    return axes
