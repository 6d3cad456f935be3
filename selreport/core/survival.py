"""A time to an event, scored by whether the event came by the horizon."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from selreport.arrays import Floats, Ints, Mask
from selreport.core.censoring import CensoringFactors, standing_in
from selreport.core.family import Family, make_family
from selreport.core.outcome import Outcome
from selreport.core.response import Binary, spell
from selreport.core.sample import LARGEST, Sample
from selreport.data import Columns
from selreport.errors import DataError, listing
from selreport.formula import Formula, LeftSide
from selreport.formula.response import COMPETING_RISKS


@dataclass(frozen=True, kw_only=True)
class Survival(Binary):
    """`weights` score the rows: one censored before the horizon has none, and later ones stand in for it."""

    follow_up: Floats  # rows x (time, 1 for an event)
    horizon: float
    case_weights: Floats  # with which the rows are fitted
    factors: CensoringFactors
    censoring_by: list[str]  # those of them by which censoring differs

    kind = "survival"

    @property
    def counted(self) -> Floats:
        return self.follow_up[:, 1]

    def residuals(self, predicted: Floats) -> Floats:
        return (self.y - predicted) * (self.weights > 0)

    @property
    def strata(self) -> Floats:
        return 2 * self.y + (self.weights == 0)

    def events(self, rows: Mask | bool = True) -> float:
        return min(float(np.sum(share * rows)) for share in (self.y, (self.weights > 0) - self.y))

    def information(self) -> tuple[Literal["rows", "events"], Floats]:
        return "events", self.counted

    def tallied(self) -> None:
        return None

    def calibration_family(self, fitted: Family) -> Family:
        return make_family("binomial", "cloglog")

    @property
    def precisions(self) -> Floats:
        return self.case_weights if self.sampling is None else self.case_weights / self.sampling

    def scored_apart(self, rows: Mask) -> Self:
        """A test set may have been followed for longer, or shorter, than the rest."""
        weights, name = self.weights.copy(), f"the test set's {self.name}"
        own = self.follow_up[rows], self.case_weights[rows], self.factors.take(rows)
        weights[rows] = by_horizon(*own, self.horizon, name)[1]
        return replace(self, weights=weights)

    def weights_within(self, segments: Ints, rows: Mask) -> Floats:
        weights = self.case_weights[rows]
        return weights * standing_in(self.follow_up[rows], weights, self.horizon, segments)

    def table(self, rows: Ints, predicted: Floats) -> dict[str, Any]:
        """`observed` is NaN in a row that was censored before the horizon."""
        observed, (times, status) = np.where(self.weights > 0, self.y, np.nan)[rows], self.follow_up[rows].T
        return {"observed": observed, "predicted": predicted, "time": times, "status": status}

    def outcome(self, family: Family, formula: Formula, sample: Sample) -> Outcome:
        return Outcome(family, self.y, self.case_weights, None, self.sampling, self.follow_up)


def read_follow_up(left: LeftSide, columns: Columns) -> Floats:
    """Rows x (time, status), from R's codings of the status: 0 and 1, 1 and 2, or false and true."""
    times = left.evaluate_part(0, columns)
    if times.dtype.kind != "f":
        raise DataError(
            f"In {left.text}, {left.parts[0].name} must be a length of time, as a number. From two dates, "
            "write as.numeric(end) - as.numeric(start), which counts days."
        )
    if len(left.parts) == 1:
        return np.column_stack([times, np.ones(len(times))])
    status, name = (
        pd.Categorical(left.evaluate_part(1, columns)).remove_unused_categories(),
        left.parts[1].name,
    )
    values = [spell(value) for value in status.categories]
    if len(values) > 2:
        raise DataError(f"{name} has {len(values):,} values ({listing(values)}). {COMPETING_RISKS}")
    spelt = [value.casefold() for value in values]
    for censored, event in (("0", "1"), ("1", "2"), ("false", "true"), ("no", "yes")):
        if set(spelt) <= {censored, event}:
            happened = np.array([*(value == event for value in spelt), np.nan])
            return np.column_stack([times, happened[status.codes]])
    example = f'"{values[-1]}"' if isinstance(status.categories[-1], str) else values[-1]
    raise DataError(
        f"{name} is {listing(values)}, and which of them is the event would be a guess. Say so, as in "
        f"Surv({left.parts[0].name}, {name} == {example})."
    )


def checked_follow_up(left: LeftSide, sample: Sample) -> Floats:
    times, status = (follow_up := read_follow_up(left, sample.columns)).T
    if (wrong := ~((times >= 0) & (times <= LARGEST)) | np.isnan(status)).any():
        raise DataError(
            f"{left.text} has a negative or undefined value in {sample.mention(wrong)}. Correct those rows, "
            "or leave them empty to have them dropped."
        )
    if not (status * times).any():
        raise DataError(f"{left.text} has no event after time 0 in the rows used. Check the status column.")
    return follow_up


def usual_horizon(follow_up: Floats) -> float:
    """The median time or, if that is later, the median time of an event; to two digits where that is safe."""
    times, status = follow_up.T
    median = max(float(np.quantile(own[own > 0], 0.5, method="lower")) for own in (times, times * status))
    rounded = float(f"{median:.2g}")
    return rounded if times[status == 1].min() <= rounded < times.max() else median


def by_horizon(
    follow_up: Floats, weights: Floats, factors: CensoringFactors, horizon: float, name: str
) -> tuple[Floats, Floats, list[str]]:
    """Whether each row's event came by the horizon, the weight that scores it, and what censoring follows."""
    times, status = follow_up.T
    y = status * (times <= horizon)
    known = (y == 1) | (times >= horizon)
    if not 0 < y.sum() < known.sum():
        first = times[status == 1].min()
        raise DataError(
            f"At a horizon of {horizon:g}, {'no row is still followed' if y.any() else 'no event has come'}: "
            f"in {name} the first event is at {first:g}, and the last time is {times.max():g}. Set 'horizon' "
            "between them."
        )
    parts, used = factors.parts(follow_up, horizon)
    return y, weights * standing_in(follow_up, weights, horizon, parts), used
