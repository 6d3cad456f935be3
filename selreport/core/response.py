"""The response on which all candidates are scored. Each kind knows its own facts."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd

from selreport.arrays import Floats, Ints, Mask
from selreport.core.copies import Copies
from selreport.core.family import Family, make_family
from selreport.core.metrics import Metric
from selreport.core.outcome import Outcome
from selreport.core.sample import Sample
from selreport.data import Columns
from selreport.errors import FitError
from selreport.formula import Formula, Scale
from selreport.record.setting import ResponseKind

UNTRANSFORMED = Scale("identity", 1, 0, 0)


@dataclass(frozen=True)
class Response:
    """A number of any kind."""

    name: str
    event: str | None
    y: Floats
    weights: Floats
    metric: Metric
    mixed_scales: bool  # candidates transform the response differently, so each is brought back to `y`
    sampling: Floats | None = None  # the part of `weights` that says how rows were drawn; its mean is 1
    counts: Floats | None = None  # the part that says how many individuals a row holds

    kind: ClassVar[ResponseKind] = "continuous"
    is_rate: ClassVar[bool] = False  # it counts events, so differences are judged against its mean
    is_probability: ClassVar[bool] = False
    is_binary: ClassVar[bool] = False  # each row is one yes or no

    @cached_property
    def copies(self) -> Copies:
        return Copies(len(self.y), self.counts)

    @property
    def prediction_shape(self) -> tuple[int, ...]:
        """Of one row's prediction: () for a mean."""
        return self.y.shape[1:]

    def losses(self, predicted: Floats, rows: Ints | Mask | slice = slice(None)) -> Floats:
        return self.metric.of(self.y[rows], predicted)

    def mean(self, values: Floats) -> float:
        return float(self.weights @ values / self.weights.sum())

    def residuals(self, predicted: Floats) -> Floats:
        """One number for each row, by which its dependence on other rows would show."""
        return self.y - predicted

    @property
    def counted(self) -> Floats:
        """What each row adds to the n of BIC and AICc."""
        return self.copies.times(np.ones(len(self.y)))

    @property
    def levels(self) -> tuple[str, ...]:
        """The classes of a response that has three or more."""
        return ()

    @property
    def leading(self) -> int:
        """The place among them of the one that a report speaks of first."""
        return self.levels.index(self.event) if self.event in self.levels else 0

    def each_class(self) -> list["Response"]:
        """Each class against the rest; itself if it has none."""
        return [self]

    @property
    def strata(self) -> Floats:
        """What to spread evenly over folds and test sets."""
        return np.zeros(len(self.y))

    def events(self, rows: Mask | bool = True) -> float:
        """How often the rarer outcome occurred; without limit where there is no such thing."""
        return np.inf

    def tallied(self) -> Floats | None:
        """Each row's trials and events, then its weight with an event and without; None if it has none."""
        return None

    def information(self) -> tuple[Literal["rows", "events"], Floats]:
        """What limits a fit, and how much of it each row holds."""
        return "rows", self.counted

    def rarer(self, mean: Floats) -> Floats:
        """The rate of the rarer outcome, where the mean is this."""
        return mean

    def calibration_family(self, fitted: Family) -> Family:
        """The family on whose link a calibration slope is measured."""
        return fitted

    @property
    def precisions(self) -> Floats:
        """What divides each row's variance: its trials, or its weight as in R."""
        return self.copies.each(self.weights if self.sampling is None else self.weights / self.sampling)

    def scored_apart(self, rows: Mask) -> Self:
        """With whatever the scoring of these rows learns, learned from them alone."""
        return self

    def weights_within(self, segments: Ints, rows: Mask) -> Floats:
        """Those that score these rows segment by segment; 0 in a segment that cannot be scored."""
        return self.weights[rows]

    def table(self, rows: Ints, predicted: Floats) -> dict[str, Any]:
        """The columns in which users get these rows' outcomes and predictions."""
        return {"observed": self.y[rows], "predicted": predicted}

    def observed(self, formula: Formula, columns: Columns) -> Floats:
        """The response in other rows; NaN where it is missing."""
        values = columns[self.name] if self.mixed_scales else formula.response.evaluate(columns)
        if values.ndim == 2:
            return np.asarray(values)[:, 0] / np.asarray(values).sum(axis=1)
        if self.event is None:
            return np.asarray(values, dtype=float)
        return np.where(pd.isna(values), np.nan, [spell(value) == self.event for value in values.tolist()])

    def outcome(self, family: Family, formula: Formula, sample: Sample) -> Outcome:
        """The response as one candidate models it."""
        left = formula.response
        if not self.mixed_scales or left.scale == UNTRANSFORMED:
            return Outcome(
                family, self.y, self.weights, None, self.sampling, levels=self.levels, counts=self.counts
            )
        y = np.asarray(left.evaluate(sample.columns))
        undefined = ~np.isfinite(y)
        if left.scale and left.scale.function == "sqrt":
            undefined |= self.y + left.scale.shift == 0  # the Jacobian is infinite there
        if undefined.any():
            # Dropping rows for their outcome would bias every other candidate.
            raise FitError(
                f"{left.text} cannot be compared with {self.name} in {sample.mention(undefined)}. "
                "Add a constant inside it, as in "
                f"{left.scale.function if left.scale else 'log'}({self.name} + 1)"
            )
        return Outcome(family, y, self.weights, left.scale, self.sampling, counts=self.counts)


class Count(Response):
    kind = "count"
    is_rate = True

    def information(self) -> tuple[Literal["rows", "events"], Floats]:
        return (
            ("events", self.copies.times(self.y)) if self.copies.mean(self.y) < 1 else super().information()
        )

    def calibration_family(self, fitted: Family) -> Family:
        return fitted.scoring_family


class Proportion(Response):
    """Successes over trials, with the trials as weights."""

    kind: ClassVar[ResponseKind] = "proportion"
    is_rate = is_probability = True

    @property
    def _trials(self) -> Floats | float:
        return self.copies.times(self.precisions)

    def events(self, rows: Mask | bool = True) -> float:
        return min(float(np.sum(self._trials * share * rows)) for share in (self.y, 1 - self.y))

    def tallied(self) -> Floats | None:
        trials = np.broadcast_to(self._trials, len(self.y)).round(9)  # dividing by sampling weights rounds
        return np.array([trials, trials * self.y, self.weights * self.y, self.weights * (1 - self.y)])

    def information(self) -> tuple[Literal["rows", "events"], Floats]:
        return "events", min(self._trials * self.y, self._trials * (1 - self.y), key=np.sum)

    def rarer(self, mean: Floats) -> Floats:
        return np.minimum(mean, 1 - mean)

    def calibration_family(self, fitted: Family) -> Family:
        return make_family("binomial")


class Binary(Proportion):
    kind: ClassVar[ResponseKind] = "binary"
    is_binary = True

    @property
    def _trials(self) -> Floats | float:
        return 1.0 if self.counts is None else self.counts

    @property
    def strata(self) -> Floats:
        return self.y


def spell(level: object) -> str:
    return f"{level:.15g}" if isinstance(level, float) else str(level)
