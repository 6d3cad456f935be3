"""How one study's errors, columns and terms are shown: the same in sentences, tables and figures."""

import math
from collections.abc import Mapping, Sequence

from selreport import numbers
from selreport.record.results import Results
from selreport.record.selection import EvidenceRow
from selreport.record.setting import ResponseSummary
from selreport.study.labels import Label, Labels

_MULTIPLES = {
    sign * power: word + ending
    for power, word in numbers.MULTIPLES.items()
    for sign, ending in ((1, "s"), (-1, "ths"))
}


class Display(Labels):
    def __init__(
        self,
        response: ResponseSummary,
        evidence: Sequence[EvidenceRow],
        selected: str,
        labels: Mapping[str, Label],
        compared: Sequence[tuple[float, float]] = (),
    ) -> None:
        super().__init__(labels)
        self.rows = {row.name: row for row in evidence}
        self.rooted = response.loss == "mse"
        self.measure = "RMSE" if self.rooted else response.loss_name
        self.unit = self.unit_of(response.name) if response.loss in ("mse", "mae") else None
        self._loss = self.rows[selected].cv_mean or 0.0
        # A fourth digit only where three would make two errors that are set side by side look the same.
        rivals = [row.cv_mean for row in evidence if row.cv_mean is not None and row.name != selected]
        pairs = [*compared, *((self._loss, loss) for loss in rivals)]
        self._digits = 4 if any(self._alike(*pair, 3) and not _same(*pair) for pair in pairs) else 3
        power = 3 * math.floor(math.log10(self._loss) / 3) if self._loss > 0 else 0
        self._power = power if power in _MULTIPLES else 0
        self.loss_multiple = _MULTIPLES.get(power)

    @classmethod
    def of(cls, results: Results) -> "Display":
        performance, labels = results.performance, results.study.options.labels
        compared = [(performance.expected.estimate, performance.baseline.cv_mean)]
        if test := performance.test:
            compared += [(test.loss.estimate, other) for other in (test.baseline, compared[0][0])]
        return cls(results.response, results.evidence, results.selected, labels, compared)

    def scale(self, loss: float) -> float:
        """A loss as the reader sees it: a mean squared error becomes its root, in the outcome's units."""
        return math.sqrt(max(loss, 0.0)) if self.rooted else loss

    def error(self, loss: float | None, *beside: float | None) -> str:
        """A loss as the reader sees it, in as many digits as tell it from those `beside` it."""
        if loss is None:
            return numbers.UNDEFINED
        digits = self._digits_of(loss)
        others = [other for other in beside if other is not None and not _same(loss, other)]
        while any(self._alike(loss, other, digits) for other in others):
            digits += 1
        return numbers.short(self.scale(loss), digits)

    def against(self, first: float, second: float) -> str:
        return f"{self.error(first, second)} against {self.error(second, first)}"

    def errors_between(self, low: float, high: float) -> str:
        return numbers.between(self.scale(low), self.scale(high), min(map(self._digits_of, (low, high))))

    def error_share(self, share: float) -> float:
        """A share of the loss that is removed, as a share of the error that the reader sees."""
        return 1 - self.scale(1 - share)

    def loss(self, value: float | None, in_multiples: bool = False) -> str:
        """A loss or a gap as scored, or in `loss_multiple`, with decimals that line up in a column."""
        unit = 10.0**self._power if in_multiples else 1
        value, own = value and value / unit, self._loss / unit
        if not value or abs(value) >= 1e6 * own:
            return numbers.sig(value)
        if not 1e-4 <= own < 1e9:
            return f"{value:.3e}".replace("-", "−")
        places = numbers.decimals(own, 4)
        return numbers.sig(value, 2) if abs(value) < 10**-places else numbers.fixed(value, places)

    def _digits_of(self, loss: float) -> int:
        """99.6 beside 100.2, not 99.60."""
        value, own = self.scale(loss), self.scale(self._loss)
        return self._digits if numbers.decimals(value, 4) <= numbers.decimals(own, 4) else 3

    def _alike(self, first: float, second: float, digits: int) -> bool:
        return numbers.short(self.scale(first), digits) == numbers.short(self.scale(second), digits)


def _same(first: float, second: float) -> bool:
    """But for rounding error, in which case more digits would only show noise."""
    return math.isclose(max(first, 0), max(second, 0), rel_tol=1e-8)


def clip(text: str, most: int) -> str:
    """Cut in the middle, because names that share a start often differ at the end."""
    tail = most // 4
    return text if len(text) <= most else f"{text[: most - tail - 1].rstrip()}…{text[-tail:].lstrip()}"


def ratio(coefficient: float | None, estimate: float | None = None) -> str:
    """The odds or rate ratio of a coefficient, with enough digits to tell it from 1.

    The end of an interval takes the digits of its `estimate`.
    """
    if coefficient is None or coefficient > 700:
        return numbers.UNDEFINED
    effect = coefficient if estimate is None else estimate
    digits = min(8, 1 + numbers.decimals(effect, 2)) if 0 < abs(effect) < 0.1 else 3
    return numbers.sig(math.exp(coefficient), digits)


def p_cell(p: float | None) -> str:
    """A p-value under a heading that already says p."""
    return numbers.UNDEFINED if p is None else numbers.p_value(p).removeprefix("p ").removeprefix("= ")
