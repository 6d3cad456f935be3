"""A zero-inflated model's share of extra zeros, and what each variable does to it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import scipy

from selreport.arrays import Floats, finite
from selreport.core import FittedModel, Uncertainty
from selreport.core.families.zip import InflatedPoisson
from selreport.findings.effects import Contrasts, compared_values
from selreport.record.effects import Effects
from selreport.record.extra_zeros import ExtraZeros
from selreport.record.model import ChosenModel
from selreport.validation import Validator


class ExtraZeroChance(InflatedPoisson):
    """Stands in for the family, so that effects are those on the chance of an extra zero."""

    ratios = {"log": "odds ratio"}  # noqa: RUF012

    def combine(self, etas: Sequence[Floats]) -> Floats:
        return scipy.special.expit(etas[1])

    def ratio_scale(self, etas: Sequence[Floats], place: int) -> tuple[Floats, list[Floats]]:
        return etas[1], [np.zeros(len(etas[1])), np.ones(len(etas[1]))]


def describe_extra_zeros(
    model: FittedModel,
    chosen: ChosenModel,
    effects: Effects | None,
    validator: Validator,
    errors: Uncertainty | None,
) -> ExtraZeros | None:
    if model.inflated is None or effects is None:
        return None
    used = {name for term in model.linear_predictors[1].design.terms for name in term.variables}
    exposure = validator.candidates.options.exposure  # the others' effects may well be confounded
    names = [name for name in effects.importance if name in used and exposure in (None, name)]
    if "extra zeros" in chosen.lacks:
        names = []
    of_share = replace(model, outcome=model.outcome.in_family(ExtraZeroChance(model.family.link)))
    values = {name: compared_values(model, name, validator) for name in names}
    contrasts = Contrasts(of_share, validator, errors, values)
    share = contrasts.estimate("", contrasts.scenarios.average_with({}).mean)
    if share.high is not None:  # symmetric in the log odds, to stay between 0 and 1
        reach = (share.high - share.estimate) / (share.estimate * (1 - share.estimate))
        low, high = scipy.special.expit(scipy.special.logit(share.estimate) + np.array([-reach, reach]))
        share = share.model_copy(update={"low": finite(low), "high": finite(high)})
    return ExtraZeros(
        observed=np.average(model.outcome.y == 0, weights=model.outcome.shares),
        share=share,
        contrasts=[one for name in names for one in contrasts.of(name)],
    )
