"""The sealed test's measures, on new rows whose outcomes are known."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from selreport.arrays import Floats, Ints
from selreport.core import Outcome, Response
from selreport.core.censoring import CensoringFactors, standing_in
from selreport.core.classes import Classes
from selreport.core.family import make_family
from selreport.core.metrics import choose_metric
from selreport.core.response import Binary, Count, Proportion
from selreport.core.survival import Survival
from selreport.findings.agreement import Agreement, CensoredAgreement
from selreport.findings.metrics import breakdown, survival
from selreport.findings.metrics.classes import class_measures
from selreport.findings.metrics.estimates import Estimate, Scored
from selreport.findings.metrics.measures import MeasureSet
from selreport.formula import Scale
from selreport.models.cox.fitted import events_in_follow_up
from selreport.monitoring.rows import NewSample
from selreport.record.metrics import Cell, Measure
from selreport.record.monitoring import Accuracy
from selreport.validation import UnitLosses, Units
from selreport.validation.crossvalidation import LARGEST_LOSS
from selreport.validation.expected import interval

_RESPONSES = {"continuous": Response, "count": Count, "proportion": Proportion, "binary": Binary}


@dataclass(frozen=True)
class JudgedRows:
    """The rows of one part that have both a prediction and an outcome."""

    sample: NewSample
    places: Ints

    @cached_property
    def units(self) -> Units:
        return self.sample.units(self.places)

    @cached_property
    def sampling(self) -> Floats:
        return (own := self.sample.sampling[self.places]) / self.units.copies.mean(own)

    @cached_property
    def response(self) -> Response:
        sample, places, told = self.sample, self.places, self.sample.record.response
        assert sample.outcomes
        y, copies = sample.outcomes.y[places], self.units.copies
        weights = copies.times(sample.precisions[places] * self.sampling)
        # A linear model may have been chosen for a yes-or-no outcome.
        family = make_family("binomial") if told.kind in ("binary", "proportion") else sample.family
        mixed = sample.record.model.back_transform is not None
        rest = choose_metric(told.loss, [family]), mixed, self.sampling, copies.counts
        if told.classes:
            own: dict[str, Any] = {"names": tuple(told.classes), "ordered": told.ordered, "left": sample.left}
            return Classes(told.name, told.event, y, weights, *rest, **own)
        if sample.outcomes.times is None or told.horizon is None:
            return _RESPONSES[told.kind](told.name, told.event, y, weights, *rest)
        follow_up = np.column_stack([sample.outcomes.times[places], y])
        factors = CensoringFactors.of({name: sample.inputs[name][places] for name in sorted(sample.inputs)})
        parts, used = factors.parts(follow_up, told.horizon)
        scoring = weights * standing_in(follow_up, weights, told.horizon, parts)
        own = {"follow_up": follow_up, "horizon": told.horizon, "case_weights": weights, "factors": factors}
        by_then = y * (follow_up[:, 0] <= told.horizon)
        return Survival(told.name, None, by_then, scoring, *rest, **own, censoring_by=used)

    @cached_property
    def chosen(self) -> MeasureSet:
        sample, record = self.sample, self.sample.record
        offsets = bool(record.model.blueprint.offsets)
        blueprints = [
            record.model.blueprint,
            *([record.model.second.blueprint] if record.model.second else []),
        ]
        predictors = any(one.terms for one in blueprints) or bool(record.model.random)
        varies = offsets
        if metrics := record.metrics:
            predictors &= metrics.ranks
            varies &= "r_squared" not in metrics.held_out.measures
        facts = predictors, offsets, varies, record.follow_up is not None, metrics.kind if metrics else None
        return MeasureSet(self.response, sample.family, sample.options, sample.left.scale, *facts)

    @cached_property
    def each(self) -> list[Scored]:
        """Each class against the rest; the rows themselves if there are no classes."""
        means = np.atleast_2d(self.sample.predicted[self.places].T)
        pairs = zip(self.response.each_class(), means, strict=True)
        return [
            replace(self.chosen, response=one).rows(self._agreement(one, mean), self.units, self.sampling)
            for one, mean in pairs
        ]

    @cached_property
    def estimates(self) -> dict[str, Estimate]:
        record = self.sample.record
        if record.response.classes:
            return class_measures(self.each, record.response, ranks=self.chosen.ranks)
        # The threshold is the defense's. Without one, the new rows' own event rate must not set it.
        return self.chosen.measures(self.each[0], record.metrics.threshold if record.metrics else None)

    @cached_property
    def losses(self) -> UnitLosses | None:
        """None if no row was followed to the horizon."""
        if not self.response.weights.any():
            return None
        losses = np.fmin(self.response.losses(self.sample.predicted[self.places]), LARGEST_LOSS)
        return UnitLosses.of(losses[None], self.response.weights, self.units)

    def events(self, place: int) -> float:
        """How often the rarer outcome occurred; of an amount, how often it was not zero."""
        y, _, weights = self.each[place].columns
        if self.chosen.censored:
            return float(y.sum())
        if self.each[place].agreement.family.models_probability:
            trials = weights / self.sampling
            return float(min(trials @ y, trials @ (1 - y)))
        return float(self.units.copies.count(y != 0)) if self.chosen.kind == "amount" else np.inf

    def accuracy(self, *, graded: bool) -> Accuracy:
        leading = counting(self.each[self.response.leading].agreement)
        y, weights, loss = leading.y, leading.weights, None
        if losses := self.losses:
            loss = Measure(estimate=losses.means[0], low=None, high=None)
            if losses.count > 2:
                loss = Measure(**dict(interval(loss.estimate, losses, self.response.metric)))
        trials = self.response.precisions if self.response.kind == "proportion" else 1
        return Accuracy(
            rows=self.units.copies.total,
            events=self.units.copies.sum(y * trials) if self.response.is_probability else None,
            observed=np.average(y, weights=weights),
            predicted=np.average(leading.predicted, weights=weights),
            loss=loss,
            measures=breakdown.as_measures(self.estimates),
            grades=self._grades() if graded and self.chosen.ranks else [],
        )

    def _grades(self) -> list[Cell]:
        place = self.response.leading
        rows, events = self.each[place], self.events(place)
        if self.chosen.censored:
            return survival.grades(rows, events)
        return breakdown.cells(rows, breakdown.grades(rows, events), ratios=self.chosen.kind != "continuous")

    def _agreement(self, response: Response, mean: Floats) -> Agreement:
        sample, record = self.sample, self.sample.record
        family, back = response.calibration_family(sample.family), record.model.back_transform
        if response.is_probability:
            variance = (mean * (1 - mean)).clip(1e-12) / response.precisions
        else:
            scale = Scale(back.function, back.slope, back.shift, back.constant) if back else None
            variance = Outcome(sample.family, mean, mean, scale).variance_at(mean, response.precisions)
        columns = response.y, mean, sample.offset[self.places], response.weights, variance
        plain = Agreement(family, *columns, self.units, 1)
        if not isinstance(response, Survival):
            return plain
        return CensoredAgreement(
            **vars(plain),
            follow_up=response.follow_up,
            horizon=response.horizon,
            case_weights=response.case_weights,
            precisions=response.precisions,
            expected=self._expected_events(response, mean),
        )

    def _expected_events(self, response: Survival, risks: Floats) -> Floats:
        record, strata = self.sample.record, self.sample.strata[self.places]
        courses = record.reference.hazards if record.reference else {}
        shares, ends = np.ones((2, len(risks))), np.minimum(response.follow_up[:, 0], response.horizon)
        for place, name in enumerate(record.model.second.columns if record.model.second else [""]):
            if course := courses.get(name):
                inside, known = strata == place, np.append(0, course.shares)
                if course.steps:
                    shares[0, inside] = known[np.searchsorted(course.times, ends[inside], "left")]
                    shares[1, inside] = known[np.searchsorted(course.times, ends[inside], "right")]
                else:
                    shares[:, inside] = np.interp(ends[inside], [0, *course.times], known)
        return events_in_follow_up(shares, response.follow_up, response.horizon, risks)


def counting(agreement: Agreement, least_dispersion: float = 0) -> Agreement:
    """The agreement whose totals are compared: for survival, events against those expected so far."""
    own = agreement.followed if isinstance(agreement, CensoredAgreement) else agreement
    return replace(own, least_dispersion=least_dispersion)
