"""How a Cox model's hazard ratios change with time, and what would hold them still."""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, cast

import numpy as np
import pandas as pd
import scipy

from selreport.arrays import Floats, Ints, sums_by
from selreport.core import FittedModel, critical
from selreport.core.families.cox import Cox
from selreport.core.response import spell
from selreport.errors import SelreportError
from selreport.findings.effects import Contrasts, compared_values
from selreport.formula.syntax import quote
from selreport.models.cox.fitted import CoxFit
from selreport.models.cox.proportionality import TrendTest
from selreport.models.joint.learner import JointRegression
from selreport.record.charts import Band
from selreport.record.effects import Effect
from selreport.record.survival import HazardDrift, HazardTest
from selreport.validation import CVResults, Units, Validator

FEWEST_EVENTS = 5  # in each period, and in each bin of the chart
MOST_BINS = 8
MOST_LEVELS, MOST_VALUES = 12, 4  # of a factor and of a number, that a remedy may make into strata
QUARTILES_APART = 1.349  # standard deviations


class Proportionality:
    def __init__(self, model: FittedModel, validator: Validator, units: Units) -> None:
        self.model, self.validator, self.units = cast(CoxFit, model), validator, units
        self.times, self.status = np.asarray(model.outcome.follow_up).T
        self.terms = {
            term.name: term for term in model.design.terms if model.used_columns[term.columns].any()
        }

    @cached_property
    def split(self) -> float | None:
        """The time that halves the events most nearly; None if either half would have too few."""
        moments, sizes = np.unique(self.times[self.status == 1], return_counts=True)
        smaller = np.minimum(sizes.cumsum(), sizes.sum() - sizes.cumsum())
        return float(moments[smaller.argmax()]) if smaller.max(initial=0) >= FEWEST_EVENTS else None

    @cached_property
    def _trend(self) -> TrendTest:
        return TrendTest(self.model)

    @cached_property
    def tests(self) -> list[HazardTest]:
        """Each term's, then that of all together."""
        if not self.terms or self.split is None:
            return []
        own = [self._test(name, self._trend.places(term.columns)) for name, term in self.terms.items()]
        return [*own, self._test(None, np.arange(len(self._trend.columns)))]

    def _test(self, term: str | None, places: Ints) -> HazardTest:
        statistic = self._trend.statistic(places)
        p = float(scipy.special.chdtrc(len(places), statistic))
        if self.units.kind != "row" or (self.model.outcome.weights != 1).any():
            p = max(p, self._trend.clustered_p(places, self.units.of))
        return HazardTest(term=term, statistic=statistic, df=len(places), p_value=p)

    def _fitted_to(self, events: np.ndarray) -> FittedModel:
        """With only these rows' events. The others stay in the risk sets while they were followed."""
        outcome = self.model.outcome
        family = replace(cast(Cox, outcome.family), horizon=self.times.max())
        follow_up = np.column_stack([self.times, self.status * events])
        return JointRegression(self.model.design, replace(outcome, family=family, follow_up=follow_up)).fit()

    @cached_property
    def _periods(self) -> list[FittedModel]:
        early = self.times <= cast(float, self.split)
        return [self._fitted_to(early), self._fitted_to(~early)]

    def spread(self, name: str) -> float:
        """The factor by which the term's hazard ratio between two typical rows changes from early to late."""
        columns = self.terms[name].columns
        early, late = (np.asarray(one.coefficients)[columns] for one in self._periods)
        changes = np.nan_to_num(late - early)
        moved = sum(
            change * self.model.design.column(columns.start + at) for at, change in enumerate(changes)
        )
        return float(np.exp(min(20, QUARTILES_APART * np.std(moved))))

    def drift(self, name: str) -> HazardDrift | None:
        """Of the report's comparisons for the term's variables, the one that changes most clearly."""
        model, validator, exposure = self.model, self.validator, self.validator.candidates.options.exposure
        variables = self.terms[name].variables
        values = {
            one: compared_values(model, one, validator)
            for one in variables
            if exposure not in variables or one == exposure
        }
        early, late = (Contrasts(one, validator, validator.uncertainty(one), values) for one in self._periods)
        pairs = [
            (_clarity(first, second), first, second, place)
            for one in values
            for place, (first, second) in enumerate(zip(early.of(one), late.of(one), strict=True), 1)
            if first.ratio and second.ratio
        ]
        if not pairs:
            return None
        _, first, second, place = max(pairs, key=lambda pair: np.float32(pair[0]))
        averages = early.averages[first.variable]
        contrast = (averages[place].eta - averages[0].eta)[1 : 1 + len(model.design.columns)]
        overall = np.exp(contrast @ np.nan_to_num(np.asarray(model.coefficients))[: len(contrast)])
        return HazardDrift(
            term=name,
            split=self.split,
            early=first,
            late=second,
            overall=overall,
            course=self._course(contrast),
        )

    def _course(self, contrast: Floats) -> Band | None:
        times = self._trend.sets.times
        count = min(MOST_BINS, len(times) // (2 * FEWEST_EVENTS))
        bins = np.unique(np.searchsorted(np.sort(times), times) * count // len(times), return_inverse=True)[1]
        if bins.max() < 2:
            return None
        logs, errors = self._trend.course(contrast, bins)
        at = [float(f"{time:.2g}") for time in sums_by(bins, times) / np.bincount(bins)]
        y, low, high = ((logs + side * critical() * errors).round(2).tolist() for side in (0, -1, 1))
        return Band(x=at, y=y, low=low, high=high)

    def _least_p(self, model: FittedModel) -> float | None:
        """Of another fit's terms, allowing for their number; None if it has too few events to say."""
        other = Proportionality(model, self.validator, self.units)
        each = [test.p_value for test in other.tests[:-1]]
        return None if other.split is None else min(1, len(each) * min(each)) if each else 1

    def stratified(self, name: str, results: CVResults, passes: float) -> dict[str, Any] | None:
        """The model with strata in place of the term's variable, if that has few values and then passes."""
        formula, (variable, *others) = self.model.formula, self.terms[name].variables
        column = self.validator.sample.columns[variable]
        few = len(pd.unique(column)) <= (MOST_LEVELS if self.terms[name].categorical else MOST_VALUES)
        if others or not few or variable == self.validator.candidates.options.exposure:
            return None
        text = formula.spelled(
            [term for term in formula.terms if variable not in term.variables], [f"strata({quote(variable)})"]
        )
        with suppress(SelreportError):
            other = self.validator.run_others([text], self.model.family, results.splits)
            if (p := self._least_p(other.model(0)) or 0) >= passes:
                return {"formula": text, "p": p, "loss": other.losses.means[0]}
        return None

    def shortened(self, passes: float) -> dict[str, Any] | None:
        """The longest follow-up that passes, of the horizon and the quartiles of the events' times."""
        events = self.times[self.status == 1]
        ends = {float(f"{end:.2g}") for end in np.quantile(events, [0.75, 0.5, 0.25])}
        for end in sorted({cast(float, cast(Cox, self.model.family).horizon), *ends}, reverse=True):
            with suppress(SelreportError):
                if (
                    events.min() <= end < events.max()
                    and (p := self._least_p(self._fitted_to(self.times <= end)) or 0) >= passes
                ):
                    return {
                        "left": self._censored_at(end),
                        "end": spell(end),
                        "p": p,
                        "events": np.sum(events <= end),
                    }
        return None

    def _censored_at(self, end: float) -> str:
        """The left side of a formula that ends follow-up there."""
        left = self.model.formula.response
        time, *status = (part.node.typed for part in left.parts)
        event = f"{time} <= {spell(end)}"
        if status:
            value = left.evaluate_part(1, self.validator.sample.columns).tolist()[int(self.status.argmax())]
            own = status[0] if left.parts[1].kind == "column" else f"({status[0]})"
            if not isinstance(value, bool):
                own += f' == "{value}"' if isinstance(value, str) else f" == {spell(value)}"
            event = f"{own} & {event}"
        return f"Surv(pmin({time}, {spell(end)}), {event})"


def drift_factor(drift: HazardDrift) -> float:
    """The larger of its two hazard ratios over the smaller."""
    assert drift.early.ratio and drift.late.ratio
    ratio = drift.late.ratio.estimate / drift.early.ratio.estimate
    return max(ratio, 1 / ratio)


def _clarity(early: Effect, late: Effect) -> float:
    assert early.ratio and late.ratio
    error = np.hypot(early.ratio.std_error or 1, late.ratio.std_error or 1)
    return float(abs(np.log(late.ratio.estimate / early.ratio.estimate)) / error)
