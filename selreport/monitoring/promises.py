"""Accuracy on new rows against what the defense found out of fold, allowing for the error of both."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from selreport.arrays import finite
from selreport.checks import NEVER
from selreport.core import critical, one_sided, two_sided
from selreport.monitoring import limits
from selreport.monitoring.accuracy import JudgedRows, counting
from selreport.monitoring.limits import fold, rate
from selreport.record.metrics import Measure
from selreport.record.monitoring import Signal
from selreport.record.results import Record


@dataclass(frozen=True)
class Promises:
    """Those that one part of the new rows is held to."""

    rows: JudgedRows
    own: dict[str, Measure] | None = (
        None  # of a segment: the defense's in it; empty if it had no such segment
    )
    share: float = 1  # a segment's, of the batch

    @property
    def record(self) -> Record:
        return self.rows.sample.record

    @property
    def _classes(self) -> list[str | None]:
        return [*self.record.response.classes] or [None]

    @property
    def _count(self) -> int:
        return self.rows.units.copies.total

    @cached_property
    def dependence(self) -> float:
        """Where these rows cannot show how they depend on each other, the defense's own is taken."""
        if self.rows.units.kind != "row":
            return 1
        if self.record.reference:
            return self.record.reference.dependence
        validation = self.record.validation
        return max(1, validation.rows_scored / (validation.effective_rows or np.inf))

    def levels(self, allowed: float) -> Iterator[Signal]:
        """Do the outcomes add up to the predictions?"""
        names = self._classes
        for place, name in enumerate(names):
            if signal := self._level(place, name, allowed / len(names)):
                yield signal

    def others(self, allowed: float) -> Iterator[Signal]:
        """The error, the ranking and the slope."""
        names = self._classes
        allowed /= 1 + 2 * len(names)
        found = [self._error(allowed)] if self.own is None else []
        for place, name in enumerate(names):
            if self.rows.events(place) >= limits.FEWEST_EVENTS and self._count >= 30:
                found += [self._ranking(name, allowed), self._slope(place, name, allowed)]
        yield from filter(None, found)

    def _promised(self, key: str) -> tuple[Measure | None, float]:
        """The defense's measure, and the share of its rows that would bear on this part."""
        if self.own and key in self.own:
            return self.own[key], 1
        return self.record.metrics.held_out.measures.get(key) if self.record.metrics else None, self.share

    def _against(
        self, key: str, found: float, error: float, ideal: float, followed: float = 1
    ) -> tuple[float, float, float]:
        """The promise; the nearest value from there to the ideal; and the standard errors beyond that."""
        promise, share = self._promised(key)
        promised = promise.estimate if promise else ideal
        nearest = sorted((promised, found, ideal))[1]
        if promise and promise.low is not None and promise.high is not None:
            reach = promise.high - promised if found > nearest else promised - promise.low
            theirs = reach / critical() / np.sqrt(share * followed)
        else:  # it would have been as uncertain as these rows, for its size
            theirs = error * np.sqrt(self._count / self.share / self.record.validation.rows_scored)
            theirs *= np.sqrt(self.dependence)
        spread = np.hypot(error * np.sqrt(self.dependence), theirs)
        return promised, nearest, float((found - nearest) / spread) if found != nearest else 0.0

    def _level(self, place: int, name: str | None, allowed: float) -> Signal | None:
        rows, reference = self.rows.each[place], self.record.reference
        own = counting(rows.agreement, reference.dispersion if reference else 0)
        weights, totals = own.weights, own.totals(np.zeros(len(rows), np.intp))
        observed, expected, whole = (float(np.sum(weights * one)) for one in (own.y, own.predicted, 1))
        variance = totals.variance[0]
        if rows.independent and np.ptp(rows.copies.each(weights).round(12)) == 0 and 0 < expected < whole:
            # The model's own variance, widened to agree with the likelihood ratio where events are few.
            ends = [observed, whole - observed], [expected, whole - expected]
            deviance = 2 * scipy.special.rel_entr(*ends).sum()
            pearson = (observed - expected) ** 2 / (expected * (1 - expected / whole))
            variance = own.weighted_variance.sum() * np.fmax(1, pearson / (deviance + 1e-9))
        if self.rows.chosen.kind == "continuous":
            key, found = "bias", (observed - expected) / whole
            promised, nearest, z = self._against(key, found, np.sqrt(variance) / whole, 0)
            size, sizes = self._bias_size(found - nearest, observed / whole)
        elif expected > 0:
            key, found = _of_class("observed_expected", name), observed / expected
            # Early on, the baseline rests on a part of the defense's events.
            followed = min(1, expected / float(weights @ rows.agreement.predicted))
            promised, nearest, z = self._against(key, found, np.sqrt(variance) / expected, 1, followed)
            size, sizes = fold(found, nearest), limits.RATIO if self.own is None else limits.SEGMENT_RATIO
            if not totals.of_event[0]:
                size = fold(whole - observed, whole - nearest * expected)
        else:
            return None
        p = float(two_sided(z, max(1, self.rows.units.count - 1)))
        status = rate(p, allowed, size, sizes)
        return Signal(
            topic="level",
            status=status,
            found=found,
            promised=promised,
            p_value=finite(p),
            metric=key,
            name=name,
        )

    def _bias_size(self, bias: float, mean: float) -> tuple[float, tuple[float, float]]:
        """In RMSEs; or, if the model is of a log and that is graver, as a ratio."""
        record, scale = self.record, self.rows.sample.left.scale
        rmse = record.metrics and record.metrics.held_out.measures.get("rmse")
        loss = record.performance.expected.estimate
        usual = (
            rmse.estimate if rmse else np.sqrt(loss) if record.response.loss == "mse" else record.response.sd
        )
        found = [(abs(bias) / usual if usual else np.inf, limits.BIAS)]
        if scale and scale.function == "log":
            ratios = limits.RATIO if self.own is None else limits.SEGMENT_RATIO
            means = mean + scale.shift, mean + scale.shift - bias
            ratio = fold(*means) if record.model.back_transform else np.exp(abs(bias / scale.slope))
            found.append((ratio, ratios))
        return max(found, key=lambda one: (one[0] >= one[1][1], one[0] >= one[1][0]))

    def _error(self, allowed: float) -> Signal | None:
        if (losses := self.rows.losses) is None:
            return None
        promise, found, count = self.record.performance.expected, losses.means[0], self._count
        theirs = (promise.high - promise.estimate) / critical()
        spread = np.hypot(losses.errors()[0] * np.sqrt(self.dependence), theirs)
        p = one_sided((found - promise.estimate) / spread, max(1, losses.count - 1)) if spread else 1.0
        # A probability's loss grows with the risk of the rows, however right it is for each.
        sizes = (
            (limits.ERROR[0], NEVER)
            if self.rows.response.is_probability or self.rows.response.levels
            else limits.ERROR
        )
        status = rate(p, allowed, found / promise.estimate if promise.estimate else np.inf, sizes)
        if status in ("holds", "inconclusive") and found > limits.WILD * promise.high * max(1, 500 / count):
            status = "review"
        return Signal(
            topic="error",
            status=status,
            found=found,
            promised=promise.estimate,
            p_value=finite(p),
            metric="loss",
        )

    def _ranking(self, name: str | None, allowed: float) -> Signal | None:
        key = "concordance" if self.rows.chosen.censored else _of_class("auc", name)
        promise, found = self._promised(key)[0], self.rows.estimates.get(key)
        promised = promise and promise.estimate
        if self.record.metrics is None and self.own is None:
            promised = next(row.auc for row in self.record.evidence if row.name == self.record.selected)
        if not (promised and promised > 0.5 and found and found.low < found.high):
            return None
        if self.own is not None and key not in self.own:  # rows that are alike are harder to tell apart
            return None
        z = self._against(key, found.value, (found.high - found.value) / critical(), promised)[2]
        p, lost = one_sided(-z), (promised - found.value) / (promised - 0.5)
        status = rate(p, allowed, lost, limits.RANKING)
        return Signal(
            topic="ranking",
            status=status,
            found=found.value,
            promised=promised,
            p_value=finite(p),
            metric=key,
            name=name,
        )

    def _slope(self, place: int, name: str | None, allowed: float) -> Signal | None:
        key = _of_class("calibration_slope", name)
        found = self.rows.estimates.get(key)
        if self.own is not None or not (found and found.low < found.high):
            return None
        if name is not None and self.rows.each[place].agreement.is_flat:
            return None
        promised, nearest, z = self._against(key, found.value, (found.high - found.value) / critical(), 1)
        p, sizes = float(two_sided(z)), limits.SLOPE if z < 0 else (limits.SLOPE[0], NEVER)
        status = rate(p, allowed, fold(found.value, nearest), sizes)
        return Signal(
            topic="slope",
            status=status,
            found=found.value,
            promised=promised,
            p_value=finite(p),
            metric=key,
            name=name,
        )


def _of_class(key: str, name: str | None) -> str:
    return key if name is None else f"{key}({name})"
