"""How far outcomes agree with predictions that were made without them."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self, cast

import numpy as np
import scipy

from selreport.arrays import Floats, Ints, Mask, sums_by
from selreport.core import Copies, Family, FittedModel, Outcome, Response, two_sided
from selreport.core.basis import gram
from selreport.core.censoring import standing_in
from selreport.core.family import make_family
from selreport.core.survival import Survival
from selreport.errors import FitError
from selreport.formula import Design
from selreport.models.cox.fitted import CoxFit
from selreport.models.glm.newton import maximise
from selreport.validation import HeldOut, Units

FLAT = 0.3  # the SD of a class's log odds below which even a wrong slope would change little


class Totals(NamedTuple):
    """Totals by segment. For a probability they count the outcome that is rarer there."""

    observed: Floats
    expected: Floats
    weight: Floats
    p: Floats
    of_event: np.ndarray
    variance: Floats  # of observed minus expected, without the inflation
    units: Ints


@dataclass(frozen=True)
class Agreement:
    family: Family  # on whose link the slope is measured
    y: Floats
    predicted: Floats
    offset: Floats
    weights: Floats
    variance: Floats  # of each outcome under the model, up to the dispersion
    units: Units
    inflation: float  # of every variance, for the error of the fit that made the predictions
    least_dispersion: float = field(default=0, kw_only=True)  # a few rows of a skewed outcome show too little

    @property
    def copies(self) -> Copies:
        return self.units.copies

    @property
    def weighted_variance(self) -> Floats:
        """Of each row's weight times its outcome."""
        return self.copies.each(self.weights**2 * self.variance)

    def take(self, rows: Ints) -> Self:
        own = "y", "predicted", "offset", "weights", "variance"
        return replace(self, units=self.units.take(rows), **{name: getattr(self, name)[rows] for name in own})

    @cached_property
    def dispersion(self) -> float:
        if self.family.models_probability and np.isin(self.y, (0, 1)).all():
            return 1.0
        found = float(self.weights @ (self.y - self.predicted) ** 2 / (self.weights @ self.variance))
        return max(found, float(self.family.fixed_dispersion), self.least_dispersion)

    @cached_property
    def slope(self) -> tuple[float, float] | None:
        """The calibration slope, and the p-value of its being 1; None if the predictions have none."""
        if self.slope_fit is None:
            return None
        slope, error, _ = self.slope_fit
        return slope, float(two_sided((slope - 1) / (np.sqrt(self.inflation) * error), self.units.count - 1))

    @cached_property
    def slope_fit(self) -> tuple[float, float, Floats] | None:
        """The calibration slope, its standard error without the inflation, and each row's influence on it."""
        family, y = self.family, self.y
        inside = self.predicted.clip(1e-12, 1 - 1e-12) if family.models_probability else self.predicted
        score = family.link.apply(inside) - self.offset
        if not score.std() > 1e-9 * np.abs(score).max():
            return None
        weights = (
            self.weights / self.variance * self.variance.mean() if family.link.additive else self.weights
        )
        matrix = np.column_stack([np.ones_like(score), (score - score.mean()) / score.std()])
        try:
            fit = maximise(matrix, Outcome(family, y, weights), self.offset)
            family = fit.outcome.family  # with any shape estimated afresh
            influence = matrix @ np.linalg.inv(gram(matrix, weights * family.information(fit.eta)))[1]
        except (FitError, np.linalg.LinAlgError):
            return None
        slope, influence = fit.coordinates[1] / score.std(), influence * weights / score.std()
        mean = family.link.mean(fit.eta)
        by_row = influence * family.score(y, fit.eta)
        seen = self.units.scatter(by_row)
        # The model's own variance, at the recalibrated mean where the family ties the two together.
        per_error = influence * family.link.slope(fit.eta) / family.variance(mean)
        variance = self.copies.each(self.variance) * family.variance(mean) / family.variance(inside)
        return float(slope), np.sqrt(max(seen, self.dispersion * per_error**2 @ variance)), by_row

    @property
    def is_flat(self) -> bool:
        """Whether these probabilities hardly vary, as those of a middle class may in a sound model."""
        return bool(self.copies.std(scipy.special.logit(self.predicted.clip(1e-12, 1 - 1e-12))) < FLAT)

    def totals(self, segments: Ints) -> Totals:
        observed, expected, whole = (sums_by(segments, self.weights * x) for x in (self.y, self.predicted, 1))
        scatter, count = self.units.scatter_within(segments, self.weights * (self.y - self.predicted))
        seen = (scatter - (observed - expected) ** 2 / count) * count / (count - 1)
        # The larger of the scatter seen and the model's own: a segment with few events can understate either.
        variance = np.fmax(seen, self.dispersion * sums_by(segments, self.weighted_variance))
        p = 2 * scipy.special.stdtr(
            count - 1, -np.abs(observed - expected) / np.sqrt(self.inflation * variance)
        )
        of_event = (2 * expected <= whole) | (not self.family.models_probability)
        observed, expected = (np.where(of_event, total, whole - total) for total in (observed, expected))
        return Totals(observed, expected, whole, np.nan_to_num(p, nan=1), of_event, variance, count)


@dataclass(frozen=True)
class CensoredAgreement(Agreement):
    """Its slope and totals set events against those expected in the time followed, up to the horizon.

    That needs no censoring weights, so it holds however censoring varies between segments or periods.
    """

    follow_up: Floats
    horizon: float
    case_weights: Floats
    precisions: Floats
    expected: Floats

    @cached_property
    def followed(self) -> Agreement:
        """The events as Poisson counts."""
        hazards = -np.log1p(-self.predicted.clip(1e-12, 1 - 1e-16))
        offset, variance = self.offset + np.log(self.expected / hazards), self.expected / self.precisions
        columns = self.y, self.expected, offset, self.case_weights, variance
        return Agreement(make_family("poisson"), *columns, self.units, self.inflation)

    @property
    def error_sizes(self) -> Floats:
        """A row censored early gets the error that the model expects of it, given how long it lasted."""
        rest = (1 - (1 - self.predicted) * np.exp(self.expected)).clip(0, 1)
        y = np.where(self.weights > 0, self.y, rest)
        return np.sqrt((y - self.predicted) ** 2 + y * (1 - y))

    @cached_property
    def slope_fit(self) -> tuple[float, float, Floats] | None:
        return self.followed.slope_fit

    def totals(self, segments: Ints) -> Totals:
        """Of weight 1, so that they are told as counts."""
        totals = self.followed.totals(segments)
        return totals._replace(weight=np.ones(len(totals.weight)))

    def take(self, rows: Ints) -> Self:
        """With censoring weights from these rows alone."""
        names = "follow_up", "case_weights", "precisions", "expected"
        own = replace(super().take(rows), **{name: getattr(self, name)[rows] for name in names})
        inverses = standing_in(own.follow_up, own.case_weights, own.horizon, np.zeros(len(rows), np.intp))
        return replace(own, weights=own.case_weights * inverses)


def with_follow_up(
    plain: Agreement, model: FittedModel, response: Response, design: Design, rows: Mask
) -> Agreement:
    """The agreement of these rows of the response and design, with their follow-up if they have one."""
    if not isinstance(response, Survival):
        return plain
    follow_up = response.follow_up[rows]
    return CensoredAgreement(
        **vars(plain),
        follow_up=follow_up,
        horizon=response.horizon,
        case_weights=response.case_weights[rows],
        precisions=response.precisions[rows],
        expected=cast(CoxFit, model).expected_events(design, rows, follow_up, plain.predicted),
    )


def out_of_fold(model: FittedModel, response: Response, held_out: HeldOut) -> Agreement:
    scored, count = held_out.scored, held_out.splits.rows_scored
    # When every row is held out in turn, the errors of the fits cancel in the totals.
    inflation = 1 if scored.all() else 1 + count / (response.copies.total - count / 2)
    offset = model.offset * (model.outcome.scale is None)
    columns = response.y, held_out.mean, offset, response.weights, model.outcome.variance_at(held_out.mean)
    y, predicted, offset, weights, variance = (column[scored] for column in columns)
    # Between periods, a drift is the very thing to be found, and must not be taken for their scatter.
    units = (held_out.units.as_rows() if held_out.units.kind == "time block" else held_out.units).take(scored)
    family = response.calibration_family(model.family)
    plain = Agreement(family, y, predicted, offset, weights, variance, units, inflation)
    return with_follow_up(plain, model, response, model.design, scored)
