"""The models that are tried where the zeros do not fit. Each is offered only if it fits better."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from selreport.checks.residuals.dispersion import overdispersed_fit
from selreport.core import FittedModel
from selreport.core.families.tweedie import EstimatedTweedie, Tweedie
from selreport.core.family import make_family
from selreport.errors import SelreportError
from selreport.study.options import FamilyName
from selreport.validation import Validator
from selreport.validation.power import likeliest_power

MOST_COLUMNS, MOST_CELLS = 100, 5_000_000  # of a design whose zero-inflated forms are tried


def better_zeros(
    model: FittedModel, validator: Validator, near: float, term: str | None = None
) -> dict[str, Any] | None:
    """Of those that come `near` the share of zeros, the lowest in BIC. `term` is to go after the bar."""
    if isinstance(model.family, Tweedie):
        tried = _other_power(model, model.family)
    else:
        tried = [wider] if not term and (wider := overdispersed_fit(model)) else []
        tried += _inflated(model, validator, term)
    shares = model.outcome.shares
    for other in sorted(tried, key=_bic):
        if (residuals := other.outcome_residuals) is None or not _bic(other) < _bic(model):
            continue
        if (
            abs(shares @ (model.outcome.y == 0) - (expected := shares @ residuals.chance_of_zero))
            < near * model.outcome.copies.total
        ):
            return {
                "family": other.family.name,
                "formula": other.formula.text if other.formula.text != model.formula.text else None,
                "power": other.family.power if isinstance(other.family, Tweedie) else None,
                "expected": expected,
                "gain": _bic(model) - _bic(other) if model.outcome.sampling is None else None,
            }
    return None


def _bic(model: FittedModel) -> float:
    step = model.step
    loglik = model.outcome.loglik(step.deviance) if step.loglik is None else step.loglik
    return float(step.k * np.log(model.outcome.copies.total) - 2 * loglik)


def _other_power(model: FittedModel, family: Tweedie) -> list[FittedModel]:
    if not isinstance(family, EstimatedTweedie) and not model.penalised:
        with suppress(SelreportError):
            other = model.in_family(EstimatedTweedie(family.link, power=likeliest_power(model)))
            return [other] if other else []
    return []


def _inflated(model: FittedModel, validator: Validator, term: str | None) -> list[FittedModel]:
    """A constant chance in each zero-inflated family, then the count's own terms in the better one."""
    design, formula, family = model.design, model.formula, model.family
    large = len(design.columns) > MOST_COLUMNS or design.n_rows * (len(design.columns) + 10) > MOST_CELLS
    if large or model.penalised or validator.candidates.options.impute:
        return []

    def fit(text: str, name: FamilyName | None) -> list[FittedModel]:
        with suppress(SelreportError):
            if name:
                outcome = model.outcome.in_family(make_family(name))
                return [validator.fit_other(text, replace(model, outcome=outcome))]
        return []

    if model.inflated:
        if not (formula.second and term):
            return []
        formulas = formula, *validator.candidates.formulas.values()
        added = [one for each in formulas for one in each.terms if one.name == term][:1]
        second = formula.second.with_terms([*formula.second.terms, *added])
        return fit(replace(formula, second=second).spelled(formula.terms), family.name)
    counts, wider = formula.spelled(formula.terms), family.overdispersed_form
    tried = fit(f"{counts} | 1", family.inflated_form)
    tried += fit(f"{counts} | 1", wider and make_family(wider).inflated_form)
    if tried and formula.terms:
        zeros = " + ".join(one.name for one in formula.terms)
        tried += fit(f"{counts} | {zeros}", min(tried, key=_bic).family.name)
    return tried
