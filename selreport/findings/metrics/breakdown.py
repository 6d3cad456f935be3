"""The measures in parts of the rows: grades of the prediction, levels of a factor, and segments."""

from collections.abc import Callable, Mapping

import numpy as np

from selreport.arrays import Floats, Ints, finite, sums_by
from selreport.core import Copies
from selreport.findings.metrics.calibration import bias, observed_expected
from selreport.findings.metrics.estimates import Estimate, Scored, gap
from selreport.findings.metrics.ranking import rates
from selreport.findings.segments import FEWEST_ROWS
from selreport.numbers import counted, span
from selreport.record.metrics import Cell, Measure, SegmentMetrics

MOST_GRADES = 10
FEWEST_IN_GRADE = 5  # rows
MOST_LEVELS = 12

Parts = list[tuple[str, Ints]]  # each part's name and its rows


def as_measure(value: float, low: float, high: float) -> Measure | None:
    """An interval of no width would claim a certainty that the rows cannot give, and is left out."""
    if finite(value) is None:
        return None
    if not 1e-9 * abs(value) < high - low < np.inf:
        return Measure(estimate=value, low=None, high=None)
    return Measure(estimate=value, low=low, high=high)


def as_measures(found: Mapping[str, Estimate | tuple[float, float, float]]) -> dict[str, Measure]:
    return {name: measure for name, one in found.items() if (measure := as_measure(*one[:3]))}


def grades(rows: Scored, events: float) -> Parts:
    """Up to ten ranges of the prediction, of about equal exposure; fewer where rows or events are few."""
    rate, exposure = rates(rows.agreement.predicted, rows.exposure), rows.agreement.weights * rows.exposure
    means = sums_by(rows.ties, exposure * rate) / sums_by(rows.ties, exposure)
    rate = np.where(rows.ties > 0, means[rows.ties], rate)
    places = np.unique(rate, return_inverse=True)[1]
    tied = sums_by(places, exposure)
    middles = (np.cumsum(tied) - tied / 2) / tied.sum()
    count = max(1, int(min(MOST_GRADES, rows.copies.total / FEWEST_ROWS, max(3, events / 5))))
    codes = (middles * count + 1e-9).astype(np.intp).clip(max=count - 1)[places]
    starts, sizes = [0], rows.copies.tally(codes)
    for code in range(1, len(sizes)):  # a grade of a few heavy rows joins its neighbour
        if min(sizes[starts[-1] : code].sum(), sizes[code:].sum()) >= FEWEST_IN_GRADE:
            starts.append(code)
    codes = np.searchsorted(starts, codes, side="right")
    unit = 100 if rows.agreement.family.models_probability else 1
    parts = [np.flatnonzero(codes == code) for code in range(1, len(starts) + 1)]
    return [(span(unit * rate[part].min(), unit * rate[part].max()), part) for part in parts if starts[1:]]


def levels(names: list[str], codes: Ints, copies: Copies) -> Parts:
    """The largest levels in their own order, then the rest as one. No part has fewer than ten rows."""
    sizes = copies.tally(codes)
    present = int(np.count_nonzero(sizes))
    largest = np.argsort(-sizes, kind="stable")[: MOST_LEVELS - (present > MOST_LEVELS)]
    kept = np.sort(largest[sizes[largest] >= FEWEST_ROWS])
    parts = [(names[code], np.flatnonzero(codes == code)) for code in kept]
    if copies.count(rest := ~np.isin(codes, kept)) >= FEWEST_ROWS:
        parts.append((counted(present - len(kept), "other level"), np.flatnonzero(rest)))
    return parts if len(parts) > 1 else []


def cells(rows: Scored, parts: Parts, *, ratios: bool) -> list[Cell]:
    found = []
    for level, places in parts:
        part = rows.take(places)
        _, predicted, weights = part.columns
        expected = float(weights @ predicted / (weights @ part.exposure))
        ratio = observed_expected(part) if ratios and expected > 0 else None
        observed = ratio.scaled(expected) if ratio else bias(part).scaled(1, expected)
        if measure := as_measure(*observed[:3]):
            over = as_measure(*ratio[:3]) if ratio else None
            found.append(
                Cell(level=level, rows=part.copies.total, observed=measure, expected=expected, ratio=over)
            )
    return found


def by_segment(
    rows: Scored, parts: Parts, measure: Callable[[Ints], dict[str, Estimate]]
) -> list[SegmentMetrics]:
    """Every measure in each segment, and its gap to the largest segment, which comes first."""
    largest = max(parts, key=lambda part: rows.copies.take(part[1]).total)
    reference = measure(largest[1])
    found: list[SegmentMetrics] = []

    def by_unit(estimate: Estimate, places: Ints) -> Floats:
        totals = np.bincount(rows.units.of[places], estimate.influence, rows.units.count)
        return totals / np.linalg.norm(totals)

    def correlation(name: str, own: Estimate, places: Ints) -> float:
        """Segments that share groups or periods rise and fall together."""
        if rows.units.kind == "row":
            return 0
        return float(np.nan_to_num(by_unit(own, places) @ by_unit(reference[name], largest[1])))

    for level, places in [largest, *(part for part in parts if part is not largest)]:
        own = measure(places) if found else reference
        gaps = {
            name: gap(one, reference[name], correlation(name, one, places))
            for name, one in own.items()
            if found and name in reference and one.low < one.high
        }
        found.append(
            SegmentMetrics(
                level=level,
                rows=rows.copies.take(places).total,
                measures=as_measures(own),
                gaps=as_measures(gaps),
            )
        )
    return found
