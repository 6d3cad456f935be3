"""How one study's errors, columns and terms are shown: the same in sentences, tables and figures."""

import math
from collections.abc import Mapping, Sequence

from selreport import numbers
from selreport.record.results import Results
from selreport.record.selection import EvidenceRow
from selreport.record.setting import ResponseSummary
from selreport.study.labels import Label, Labels


class Display(Labels):
    def __init__(
        self,
        response: ResponseSummary,
        evidence: Sequence[EvidenceRow],
        selected: str,
        labels: Mapping[str, Label],
    ) -> None:
        super().__init__(labels)
        self.rows = {row.name: row for row in evidence}
        self.rooted = response.loss == "mse"
        self.measure = "RMSE" if self.rooted else response.loss_name
        self.unit = self.unit_of(response.name) if response.loss in ("mse", "mae") else None
        self._loss = self.rows[selected].cv_mean or 0.0
        # A fourth digit only where three would make a rival's error look the same as the selected model's.
        rivals = [row.cv_mean for row in evidence if row.cv_mean is not None and row.name != selected]
        shown = numbers.sig(self.scale(self._loss))
        self._digits = 4 if any(numbers.sig(self.scale(loss)) == shown for loss in rivals) else 3

    @classmethod
    def of(cls, results: Results) -> "Display":
        return cls(results.response, results.evidence, results.selected, results.study.options.labels)

    def scale(self, loss: float) -> float:
        """A loss as the reader sees it: a mean squared error becomes its root, in the outcome's units."""
        return math.sqrt(max(loss, 0.0)) if self.rooted else loss

    def error(self, loss: float | None) -> str:
        if loss is None:
            return numbers.UNDEFINED
        value, own = self.scale(loss), self.scale(self._loss)
        same_size = numbers.decimals(value, 4) <= numbers.decimals(own, 4)  # 99.6 beside 100.2, not 99.60
        return numbers.sig(value, self._digits if same_size else 3)

    def against(self, first: float, second: float) -> str:
        """Two errors, in as many digits as tell them apart."""
        values = self.scale(first), self.scale(second)
        digits = next((n for n in (3, 4, 5) if numbers.sig(values[0], n) != numbers.sig(values[1], n)), 3)
        return " against ".join(numbers.sig(value, digits) for value in values)

    def loss(self, value: float | None) -> str:
        """A loss, or a gap between losses, as scored, with decimals that line up in a column."""
        if not value or abs(value) >= 1e6 * self._loss:
            return numbers.sig(value)
        if not 1e-4 <= self._loss < 1e9:
            return f"{value:.3e}".replace("-", "−")
        places = numbers.decimals(self._loss, 4)
        return numbers.sig(value, 2) if abs(value) < 10**-places else numbers.fixed(value, places)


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
