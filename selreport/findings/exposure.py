"""The effect that a study is about: under each candidate, under a flexible model, and without one unit."""

from contextlib import suppress
from functools import partial

import numpy as np

from selreport.arrays import finite, sums_by
from selreport.core import FittedModel, Uncertainty
from selreport.errors import SelreportError, StudyError
from selreport.findings.effects import Contrasts
from selreport.record.effects import Effect, Exposure
from selreport.validation import CVResults, Validator
from selreport.validation.choice import path_picks

UNDERSTATED = 1.1  # a robust standard error over the classical one


def needs_robust_errors(model: FittedModel, validator: Validator) -> bool:
    """Whether classical errors understate the exposure's. A small arm's spread can, and pass every test."""
    variable = validator.candidates.options.exposure
    if variable is None or validator.response.is_binary:
        return False
    effects = (_first_effect(variable, model, validator, robust) for robust in (False, True))
    classical, robust = (one and one.change and one.change.std_error for one in effects)
    return bool(classical and robust and robust > UNDERSTATED * classical)


def _first_effect(variable: str, model: FittedModel, validator: Validator, robust: bool) -> Effect | None:
    if model.coefficients is None or variable not in model.predictors:
        return None
    errors = validator.uncertainty(model, robust=robust)
    return next(Contrasts(model, validator, errors, [variable]).of(variable), None)


def describe_exposure(
    variable: str,
    results: CVResults,
    index: int,
    validator: Validator,
    robust: bool,
    flexible: str | None = None,
) -> Exposure:
    """`robust` asks for the defended model's kind of standard error under every candidate."""
    first_effect = partial(_first_effect, variable, validator=validator, robust=robust)
    # One strength stands for a whole penalty.
    penalties = [rows for rows in results.paths.values() if not results.learner(rows[0]).steps_are_rivals]
    hidden = {row for rows in penalties for row in rows} - {
        index,
        *(path_picks(results, rows)[1] for rows in penalties),
    }
    shown = {results.name(one): one for one in results.fitted if one not in hidden}
    candidates = {name: first_effect(results.model(one)) for name, one in shown.items()}
    adjusted = {name: [v for v in results.predictors(one) if v != variable] for name, one in shown.items()}
    model, under_flexible = results.model(index), None
    if candidates[results.name(index)] is None:
        raise StudyError(
            f"{results.name(index)!r} gives no estimate for {variable!r}. "
            "An exposure must vary, and the model must have coefficients."
        )
    if flexible:
        with suppress(SelreportError):
            under_flexible = first_effect(validator.fit_other(flexible, model))
    errors, shift, unit = model.uncertainty(validator.sample, robust=robust), None, None
    if errors and (own := candidates[results.name(index)]) and own.change:
        shift, unit = _largest_shift(variable, model, validator, errors)
    return Exposure(
        variable=variable,
        candidates=candidates,
        adjusted=adjusted,
        flexible=under_flexible,
        shift=shift,
        shifted_by=unit,
    )


def _largest_shift(
    variable: str, model: FittedModel, validator: Validator, errors: Uncertainty
) -> tuple[float | None, str | None]:
    """The largest change from leaving out a row or group, by one Newton step for each row."""
    if (residuals := model.residuals) is None:
        return None, None
    start, end, *_ = Contrasts(model, validator, None, [variable]).averages[variable]
    loadings = (end.mean - start.mean)[1:][errors.columns] @ errors.transform
    shifts = -(residuals.matrix @ loadings) * residuals.working / residuals.one_minus_leverage
    if (groups := validator.sample.groups) is None:
        row = int(np.abs(shifts).astype(np.float32).argmax())
        return finite(shifts[row]), str(validator.sample.names(np.array([row]))[0])
    totals = sums_by(groups.codes.astype(np.intp), shifts)
    group = int(np.abs(totals).astype(np.float32).argmax())
    return finite(totals[group]), str(groups.categories[group])
