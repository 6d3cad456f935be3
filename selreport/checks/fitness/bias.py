"""Do predictions run too high or too low, overall or in a segment?"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from selreport.core import FittedModel, Response
from selreport.findings.agreement import Agreement, Totals
from selreport.findings.segments import FEWEST_ROWS, Division
from selreport.study import Options

RATIO = 1.25  # observed over expected, or a slope, this many times from 1 has size 1
BIAS = 0.25  # and so has a linear model's bias of this many RMSEs
_FEWEST_EVENTS = 5  # observed or expected, in a segment
MATERIAL = 0.01  # a segment's excess, as a share of the whole table's total


@dataclass(frozen=True)
class Mismatch:
    kind: Literal["slope", "ratio", "bias"]
    p: float
    size: float  # 1 is the least that matters
    effect: float
    observed: float | None = None  # the means
    predicted: float | None = None
    original_ratio: float | None = None  # of a log response, where a difference is a ratio
    column: str | None = None
    level: str | None = None


def size_of(ratio: float) -> float:
    return abs(float(np.log(max(ratio, 1e-9)))) / np.log(RATIO)


def slope_mismatch(slope: float, p: float) -> Mismatch:
    return Mismatch("slope", p, size_of(slope), slope)


class Bias:
    """The bias of one set of predictions, overall and by segment."""

    def __init__(self, agreement: Agreement, model: FittedModel, response: Response) -> None:
        self.agreement, self.model = agreement, model
        self.rmse = np.sqrt(response.mean((response.y - model.step.fitted) ** 2))
        self.whole = agreement.totals(np.zeros(len(agreement.y), dtype=np.intp))
        self.overall = self._mismatch(self.whole, 0)

    def by_segment(self, divisions: Iterable[Division], options: Options) -> Iterator[Mismatch]:
        """Each segment's mismatch. The p-values do not yet allow for their number."""
        family = self.agreement.family
        for column, levels, codes in divisions:
            named = column is not None and column in (*options.segments, options.time)
            # A bend in a linear model's own variables is for the nonlinearity check.
            if family.link.additive and not named:
                continue
            totals, sizes = self.agreement.totals(codes), self.agreement.copies.tally(codes)
            enough = np.minimum(sizes, sizes.sum() - sizes) >= FEWEST_ROWS
            if family.response_kind != "continuous":
                enough &= np.maximum(totals.observed, totals.expected) >= _FEWEST_EVENTS
            material = named | (
                np.abs(totals.observed - totals.expected) >= MATERIAL * self.whole.expected[0]
            )
            for code in np.flatnonzero(enough).tolist():
                found = self._mismatch(totals, code)
                yield replace(found, column=column, level=levels[code], p=found.p if material[code] else 1)

    def _mismatch(self, totals: Totals, place: int) -> Mismatch:
        observed, expected, weight, p = (float(values[place]) for values in totals[:4])
        seen, predicted = (
            total / weight if totals.of_event[place] else 1 - total / weight for total in (observed, expected)
        )
        if not self.agreement.family.link.additive or self.model.outcome.scale:
            ratio = observed / expected if expected > 0 else np.inf
            return Mismatch("ratio", p, size_of(ratio), ratio, seen, predicted)
        bias, scale = (seen - predicted) / self.rmse, self.model.formula.response.scale
        original = np.exp((seen - predicted) / scale.slope) if scale and scale.function == "log" else None
        return Mismatch(
            "bias", p, max(abs(bias) / BIAS, size_of(original or 1)), bias, seen, predicted, original
        )
