"""What follows from flagging the rows whose probability is above a threshold."""

import numpy as np

from selreport.arrays import Floats
from selreport.core import Response
from selreport.findings.metrics.estimates import Estimate, Scored, mean, positive, share, symmetric
from selreport.record.charts import Points
from selreport.record.metrics import Confusion, Threshold
from selreport.study.threshold import ErrorCosts, cut_off

CURVE_POINTS = 40
CURVE_STEPS = 200  # of the grid on which net benefit is stored, between 0 and the event rate


def choose_threshold(given: float | ErrorCosts | None, response: Response) -> Threshold:
    if given is not None:
        return Threshold(value=cut_off(given), source="costs" if isinstance(given, dict) else "given")
    if response.metric.name == "error_rate":
        return Threshold(value=0.5, source="error rate")
    # A half would flag no row where events are rare. Two digits let the report state it exactly.
    rate = response.mean(response.y)
    rarer = float(f"{min(rate, 1 - rate):.2g}")
    return Threshold(value=rarer if rate < 0.5 else 1 - rarer, source="event rate")


def _cells(rows: Scored, threshold: float) -> tuple[Floats, Floats, Floats, Floats]:
    """Each row's weight in the cells of `Confusion`, in their order."""
    y, predicted, weights = rows.columns
    flagged, events, others = predicted > threshold, weights * y, weights * (1 - y)
    return events * flagged, others * flagged, events * ~flagged, others * ~flagged


def confusion(rows: Scored, threshold: float) -> Confusion:
    totals = (cell.sum() / rows.copies.mean(rows.sampling) for cell in _cells(rows, threshold))
    return Confusion(**dict(zip(Confusion.model_fields, totals, strict=True)))


def at_threshold(rows: Scored, threshold: float, costs: ErrorCosts | None) -> dict[str, Estimate]:
    caught, alarms, missed, cleared = _cells(rows, threshold)
    weights = rows.agreement.weights
    benefit = (caught - alarms * threshold / (1 - threshold)) / weights
    found = {
        "sensitivity": share(caught, missed, rows),
        "specificity": share(cleared, alarms, rows),
        "ppv": share(caught, alarms, rows),
        "npv": share(cleared, missed, rows),
        "accuracy": share(caught + cleared, alarms + missed, rows),
        "net_benefit": symmetric(*mean(benefit, weights), rows.units),
    }
    if costs:
        paid = costs["false_positive"] * alarms + costs["false_negative"] * missed
        cost, influence = mean(paid / weights, weights)
        found["cost"] = positive(cost, influence / cost, rows.units)
    return found


def decision_curve(rows: Scored, threshold: float) -> Points | None:
    """Net benefit at each threshold, up to where hardly a row is flagged."""
    y, predicted, weights = rows.columns
    rate = mean(y, weights)[0]
    if not 0 < rate < 1:
        return None
    last = min(max(float(rows.copies.quantile(predicted, 0.99)), 1.25 * threshold), max(0.95, threshold))
    cuts = np.linspace(0, min(float(f"{last:.2g}"), last + (1 - last) / 2), CURVE_POINTS + 1)
    passed = np.searchsorted(cuts, predicted)  # how many of the cuts each row is above
    caught, alarms = (
        np.cumsum(np.bincount(passed, weights * side, len(cuts) + 1)[::-1])[-2::-1] for side in (y, 1 - y)
    )
    benefit, step = (caught - alarms * cuts / (1 - cuts)) / weights.sum(), rate / CURVE_STEPS
    return Points(x=cuts.tolist(), y=(np.floor(benefit / step + 0.500001) * step).tolist())
