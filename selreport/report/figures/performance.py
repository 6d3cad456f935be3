"""Charts of how well the model predicts, and where it predicts worst."""

import numpy as np
from matplotlib.axes import Axes

from selreport.numbers import percent
from selreport.record.charts import Band, Points
from selreport.record.results import Record
from selreport.report.display import Display
from selreport.report.figures import style
from selreport.report.figures.style import BLUE, INK, ORANGE, Charts

# Under these a chart shows nothing: variance as a share of the error, and a segment's squared-error ratio.
VISIBLE_VARIANCE, VISIBLE_EXCESS = 0.02, 1.25**2


def draw(record: Record, display: Display) -> Charts:
    charts, performance = record.charts, record.performance
    single_rows = record.validation.scheme == "leave-one-out" and record.validation.unit == "row"
    if len(charts.fold_losses.get(record.selected, [])) > 1 and not single_rows:
        yield "folds", _folds(record, display)
    if charts.errors and len(charts.errors.x) > 1:
        yield "errors", _histogram(charts.errors, display.unit_of(record.response.name))
    # Without predictors, held-out predictions differ only by the rows that each fold left out.
    varies = record.limits.predicted_range[0] < record.limits.predicted_range[1]
    if varies and charts.calibration and len(charts.calibration.x) > 1:
        yield "calibration", _calibration(charts.calibration, record, display)
    if varies and charts.roc:
        axes = style.chart("ROC curve, out of fold", "False positive rate", "True positive rate")
        style.diagonal(axes, [0, 1])
        axes.plot(charts.roc.x, charts.roc.y, color=BLUE)
        style.share_ticks(axes.xaxis)
        style.share_ticks(axes.yaxis)
        yield "roc", axes
    if len(performance.learning_curve) > 1:
        yield "learning", _learning(record, display)
    if len(points := performance.variance) > 1 and any(
        one.variance >= VISIBLE_VARIANCE * one.remainder for one in points
    ):
        yield "variance", _variance(record, display)
    if any(one.weak or one.ratio >= VISIBLE_EXCESS for one in record.limits.segments):
        yield "segments", _segments(record, display)


def _folds(record: Record, display: Display) -> Axes:
    names = list(record.charts.fold_losses)[:8]
    axes = style.listed_chart("Error in each fold", style.error_label(display), names)
    x, y = [], []
    for line, name in enumerate(names):
        losses = record.charts.fold_losses[name]
        x += [display.scale(loss) for loss in losses]
        y += list(line + np.linspace(-0.2, 0.2, len(losses)))
    style.cloud(axes, x, y, color="#5f86ae")
    means = [display.scale(display.rows[name].cv_mean or 0) for name in names]
    lines = np.arange(len(names))
    style.strokes(axes, means, lines - 0.33, means, lines + 0.33, color=INK, linewidth=1.2)
    return axes


def _histogram(errors: Points, unit: str | None) -> Axes:
    label = style.with_unit("Observed minus predicted", unit)
    axes = style.chart("Out-of-fold errors", label, "Share of rows")
    half = (errors.x[1] - errors.x[0]) / 2
    edges = np.repeat([errors.x[0] - half, *np.add(errors.x, half)], 2)
    axes.fill(edges, [0, *np.repeat(errors.y, 2), 0], facecolor="#a9bfd6", edgecolor=BLUE, linewidth=0.6)
    style.guide(axes, x=0)
    axes.set_ylim(bottom=0)
    style.round_ticks(axes.yaxis)
    axes.set_yticks(axes.get_yticks(), [percent(round(tick, 6)) for tick in axes.get_yticks()])
    return axes


def _calibration(bins: Band, record: Record, display: Display) -> Axes:
    unit = display.unit_of(record.response.name)
    labels = style.with_unit("Mean predicted", unit), "Mean observed"
    if record.response.kind == "binary":
        labels = "Predicted probability", "Observed share"
    axes = style.chart("Calibration, out of fold", *labels)
    style.diagonal(axes, bins.x)
    style.strokes(axes, bins.x, bins.low, bins.x, bins.high)
    axes.plot(bins.x, bins.y, "o", color=BLUE, markersize=2.8)
    return axes


def _learning(record: Record, display: Display) -> Axes:
    curve = record.performance.learning_curve
    axes = style.chart("Learning curve", "Rows trained on", style.error_label(display))
    rows = [point.rows for point in curve]
    if sized := [(one.rows, one.test_loss, one.test_se) for one in curve if one.test_se is not None]:
        at, loss, se = np.transpose(sized)
        scale = np.vectorize(display.scale)
        style.strokes(axes, at, scale(loss - se), at, scale(loss + se), linewidth=0.6)
    axes.plot(rows, [display.scale(point.test_loss) for point in curve], "o-", color=BLUE)
    training = [display.scale(point.train_loss) for point in curve]
    axes.plot(rows, training, "s--", color=ORANGE, markerfacecolor="white")
    style.key(axes, ("● held out", BLUE), ("□ training", ORANGE))
    return axes


def _variance(record: Record, display: Display) -> Axes:
    points = sorted(record.performance.variance[:12], key=lambda point: display.rows[point.name].k or 0)
    loss = record.performance.variance_loss_name
    axes = style.listed_chart(
        "Sources of error", loss[0].upper() + loss[1:], [point.name for point in points]
    )
    remainders = [point.remainder for point in points]
    style.bars(axes, remainders, "#c4c4c4")
    style.bars(axes, [point.variance for point in points], start=remainders)
    axes.set_xlim(left=0)
    style.key(axes, ("□ bias² + noise", "#666666"), ("■ variance", BLUE))
    return axes


def _segments(record: Record, display: Display) -> Axes:
    segments = record.limits.segments[:8]
    columns = [display.label(part.column) if part.column else "Predicted" for part in segments]
    names = [f"{column}: {part.level}" for column, part in zip(columns, segments, strict=True)]
    axes = style.listed_chart("Errors by segment", "Size, relative to what the model expects", names)
    for weak, color in ((False, "#a9bfd6"), (True, ORANGE)):
        if lines := [line for line, part in enumerate(segments) if part.weak == weak]:
            style.bars(axes, np.sqrt([segments[line].ratio for line in lines]), color, at=lines)
    if any(part.weak for part in segments):
        style.key(axes, ("■ weak", ORANGE))
    style.guide(axes, x=1)
    axes.set_xlim(left=0)
    return axes
