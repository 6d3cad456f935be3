"""Which metrics the report shows, and their numbers as text. The templates name and explain them."""

from typing import Any

from selreport.numbers import UNDEFINED, decimals, fixed, sig
from selreport.record.metrics import Cell, Measure, Metrics, MetricScores, SegmentMetrics
from selreport.record.results import Results

_SHARES = (
    "sensitivity",
    "specificity",
    "ppv",
    "npv",
    "accuracy",
    "commonest_accuracy",
    "accuracy_gain",
    "balanced_accuracy",
)
_PERCENTS = ("median_percent_error", "mean_percent_error")
_PLACES = dict.fromkeys(("concordance", "auc", "gini", "ks", "r_squared"), 3) | dict.fromkeys(
    ("lift", "observed_expected", "calibration_slope", "calibration_intercept"), 2
)
_SAME_AS_LOSS = {"mse": "rmse", "mae": "mae", "brier": "brier", "error_rate": "accuracy"}
_BY_CLASS = ("auc", "sensitivity", "observed_expected", "calibration_slope")
_BY_SEGMENT = {
    "classes": ("accuracy", "balanced_accuracy", "brier", "concordance"),
    "probability": ("auc", "observed_expected", "sensitivity", "specificity"),
    "survival": ("concordance", "observed_expected", "sensitivity", "specificity"),
    "amount": ("observed_expected", "lift", "mae"),
    "continuous": ("r_squared", "mae", "bias", "median_percent_error"),
}


def metrics_view(results: Results) -> dict[str, Any] | None:
    if (metrics := results.metrics) is None:
        return None
    sets = [scores for scores in (metrics.held_out, metrics.test) if scores]
    # The study's own loss is in the section on performance, corrected for the choice.
    names = dict.fromkeys(name for scores in sets for name in scores.measures if "(" not in name)
    if metrics.kind != "classes":
        names.pop(_SAME_AS_LOSS.get(results.response.loss, ""), None)
    leading = leading_scores(metrics)
    level = {name: cells for name, cells in leading.factors.items() if is_level(cells)}
    ratios = [cell.ratio.estimate for cells in level.values() for cell in cells if cell.ratio]
    return {
        "lines": {
            name: [shown_measure(name, scores.measures.get(name)) for scores in sets] for name in names
        },
        "on_test": leading is metrics.test,
        "leading": {name: shown_measure(name, measure) for name, measure in leading.measures.items()},
        "ranks": _exceeds(leading.measures.get("lift"), 1),
        "explains": _exceeds(leading.measures.get("r_squared"), 0),
        "grades": [_grade(cell) for cell in leading.grades] if metrics.kind == "probability" else [],
        "by_class": _by_class(leading),
        "beats_commonest": _exceeds(leading.measures.get("accuracy_gain"), 0),
        "level_factors": list(level),
        "level_range": " to ".join(dict.fromkeys(fixed(end(ratios), 2) for end in (min, max) if ratios)),
        "segments": [
            (
                column,
                _segments(segments, _BY_SEGMENT["survival" if results.follow_up else metrics.kind])
                | {"on_test": scores is metrics.test},
            )
            for scores in sets
            for column, segments in scores.segments.items()
        ],
    }


def leading_scores(metrics: Metrics) -> MetricScores:
    """The test set outranks cross-validation, so tables and charts that show one set show that one."""
    return metrics.test or metrics.held_out


def is_level(cells: list[Cell]) -> bool:
    """Whether observed over expected is so near 1 throughout that a chart of it would show nothing."""
    return all(
        cell.ratio and abs(cell.ratio.estimate - 1) < 0.05 and not _excludes(cell.ratio, 1) for cell in cells
    )


def shown_measure(name: str, measure: Measure | None, *, gap: bool = False) -> dict[str, str]:
    """An estimate and the ends of its interval, all with the same decimals."""
    if measure is None:
        return {"value": UNDEFINED, "range": ""}
    factor = 100 if name in (*_SHARES, "rate", "net_benefit") else 1
    mark = "%" if name in (*_SHARES, *_PERCENTS, "rate") and not (gap or name == "accuracy_gain") else ""
    value, *ends = (factor * one for one in (measure.estimate, measure.low, measure.high) if one is not None)
    size = max(map(abs, (value, *ends))) if name == "bias" or gap or not value else abs(value)
    if name in _PLACES:
        places = _PLACES[name]
    elif name in (*_SHARES, *_PERCENTS):
        places = 1
    else:
        places = decimals(size, 2 if name in ("rate", "net_benefit", "bias") or gap else 3) if size else 0
    while ends and places < 8 and fixed(ends[0], places) == fixed(ends[1], places):
        places += 1

    def written(number: float) -> str:
        return fixed(number, places) if places <= 8 and abs(number) < 1e12 else sig(number)

    sign = "+" if gap and round(value, places) > 0 else ""
    return {
        "value": sign + written(value) + mark,
        "range": " to ".join(map(written, ends)) + mark if ends else "",
    }


def _excludes(measure: Measure | None, value: float) -> bool:
    if measure is None or measure.low is None or measure.high is None:
        return False
    return not measure.low <= value <= measure.high


def _exceeds(measure: Measure | None, value: float) -> bool:
    return measure is not None and measure.low is not None and measure.low > value


def _grade(cell: Cell) -> dict[str, Any]:
    return {
        "level": cell.level,
        "rows": cell.rows,
        "expected": shown_measure("rate", Measure(estimate=cell.expected, low=None, high=None))["value"],
        "observed": shown_measure("rate", cell.observed)["value"],
        "ratio": shown_measure("observed_expected", cell.ratio),
        "apart": _excludes(cell.ratio, 1),
    }


def _by_class(scores: MetricScores) -> dict[str, Any]:
    classes, measures = scores.classes, scores.measures
    names = [name for name in _BY_CLASS if any(f"{name}({one.name})" in measures for one in classes)]
    return {
        "names": names,
        "lines": [
            [shown_measure(name, measures.get(f"{name}({one.name})")) for name in names] for one in classes
        ],
        "never": [
            one.name for place, one in enumerate(classes) if not any(own.called[place] for own in classes)
        ],
    }


def _segments(segments: list[SegmentMetrics], wanted: tuple[str, ...]) -> dict[str, Any]:
    names = [name for name in wanted if any(name in one.measures for one in segments)]
    gaps = [one.gaps[name] for one in segments for name in names if name in one.gaps]
    return {
        "names": names,
        "compared": sum(gap.low is not None for gap in gaps),
        "apart": sum(_excludes(gap, 0) for gap in gaps),
        "lines": [
            {
                "level": one.level,
                "rows": one.rows,
                "measures": [shown_measure(name, one.measures.get(name)) for name in names],
                "gaps": [
                    shown_measure(name, one.gaps.get(name), gap=True)
                    | {"apart": _excludes(one.gaps.get(name), 0)}
                    for name in names
                ],
            }
            for one in segments
        ],
    }
