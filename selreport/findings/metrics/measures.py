"""Which measures a model gets. They follow from plain facts, so a saved record can give them too."""

from dataclasses import dataclass, replace

import numpy as np

from selreport.arrays import Floats
from selreport.core import Family, Response
from selreport.findings.agreement import Agreement
from selreport.findings.metrics import calibration, decisions, errors, ranking, survival
from selreport.findings.metrics.estimates import Estimate, Scored
from selreport.formula import Scale
from selreport.record.metrics import MetricsKind, Threshold
from selreport.study import Options
from selreport.validation import Units


@dataclass(frozen=True)
class MeasureSet:
    response: Response
    family: Family
    options: Options
    scale: Scale | None  # of the formula's left side
    has_predictors: bool  # without any, held-out predictions differ only by the offset
    has_offset: bool
    offset_varies: bool
    censored: bool
    stated_kind: MetricsKind | None = None  # a record's, which new rows must not change

    @property
    def kind(self) -> MetricsKind:
        if self.stated_kind or self.response.is_probability:
            return self.stated_kind or "probability"
        never_negative = self.family.mean_range[0] == 0 or self.family.link.multiplicative
        is_amount = self.response.is_rate or (never_negative and not self.shared_scale)
        return "amount" if is_amount and self.response.y.min() >= 0 else "continuous"

    @property
    def ranks(self) -> bool:
        """An offset alone ranks rows too, unless they are compared per unit of it."""
        return self.has_predictors or (self.kind != "amount" and self.has_offset)

    @property
    def threshold(self) -> Threshold | None:
        if self.response.is_probability and ((self.ranks and not self.censored) or self.options.threshold):
            return decisions.choose_threshold(self.options.threshold, self.response)
        return None

    @property
    def shared_scale(self) -> Scale | None:
        """The log or root on whose scale the study is scored, if there is one."""
        scale = self.scale
        return scale if scale and scale.function != "identity" and not self.response.mixed_scales else None

    def rows(self, agreement: Agreement, units: Units, sampling: Floats) -> Scored:
        # The checks ask whether these very periods or sites were off. An interval speaks of others like them.
        if units.kind != agreement.units.kind:
            agreement = replace(agreement, units=units)
        per_exposure = self.kind == "amount" and self.family.link.multiplicative
        return Scored(
            agreement,
            repeats=agreement.predicted[None],
            folds=np.zeros(len(sampling), np.intp),
            sampling=sampling,
            exposure=np.exp(agreement.offset * per_exposure),
            ties=np.zeros(len(sampling), np.intp),
            dispersion=agreement.dispersion,
            independent=units.kind == "row" and self.response.is_binary and not self.censored,
        )

    def measures(self, rows: Scored, threshold: Threshold | None) -> dict[str, Estimate]:
        slope, kind = calibration.slope(rows) if self.has_predictors else {}, self.kind
        if kind == "probability":
            if self.censored:
                found = survival.measures(rows, ranks=self.ranks) | slope
            else:
                found = ranking.discrimination(rows) | ranking.lift(rows) if self.ranks else {}
                found |= {
                    "brier": errors.brier(rows),
                    "observed_expected": calibration.observed_expected(rows),
                }
                found |= slope | calibration.intercept(rows)
            if threshold and rows.agreement.weights.any():
                costs = self.options.threshold if isinstance(self.options.threshold, dict) else None
                found |= decisions.at_threshold(rows, threshold.value, costs)
            return found
        if kind == "amount":
            found = {"observed_expected": calibration.observed_expected(rows)} | slope
            found |= (ranking.lift(rows) if self.ranks else {}) | errors.sizes(rows)
            if self.offset_varies:  # it would credit the model with what the exposure explains
                found.pop("r_squared", None)
        else:
            found = errors.sizes(rows) | {"bias": calibration.bias(rows)} | slope
        if self.shared_scale:
            found |= errors.in_own_units(rows, self.shared_scale)
        logged = self.scale.function == "log" if self.scale else False
        if not self.response.is_rate and (logged or self.family.link.multiplicative):
            found |= errors.in_percent(rows, self.shared_scale)
        return found
