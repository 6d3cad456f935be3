"""The effect that a study is about: under each candidate, under a flexible model, and without one unit."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from selreport.arrays import finite, sums_by
from selreport.core import FittedModel
from selreport.errors import SelreportError, StudyError
from selreport.findings.effects import Contrasts, compared_values, comparisons
from selreport.record.effects import Effect, Exposure, ExposureEstimate
from selreport.validation import CVResults, Validator
from selreport.validation.choice import path_picks

UNDERSTATED = 1.1  # a robust standard error over the classical one
MOST_LEVELS = 20


def needs_robust_errors(model: FittedModel, validator: Validator) -> bool:
    """Whether classical errors understate the exposure's. A small arm's spread can, and pass every test."""
    variable = validator.candidates.options.exposure
    # A fixed dispersion is for its own check to judge, but no check finds a random slope that is missing.
    if variable is None or (model.family.fixed_dispersion and not model.formula.random):
        return False
    both = (_own_contrasts(variable, model, validator, robust).of(variable) for robust in (False, True))
    return any(
        (robust.change.std_error or 0) > UNDERSTATED * (classical.change.std_error or 0)
        for classical, robust in zip(*both, strict=True)
        if classical.change and robust.change
    )


def describe_exposure(
    variable: str,
    results: CVResults,
    index: int,
    validator: Validator,
    robust: bool,
    flexible: str | None = None,
) -> Exposure:
    """Every candidate compares the defended model's values, with its kind of standard error."""
    own = _own_contrasts(variable, results.model(index), validator, robust)
    count = (len(own.values[variable][1]) - 1) * max(1, len(own.model.outcome.levels))

    def under(model: FittedModel) -> list[Effect | None]:
        if model.coefficients is not None and variable in model.predictors:
            with suppress(SelreportError):  # as a factor, it has no level at a quartile between two values
                errors = validator.uncertainty(model, robust=robust)
                found = Contrasts(model, validator, errors, own.values).of(variable)
                # An ordinal model's odds ratio and a multinomial's are not of the same odds.
                alike = model.family.proportional_odds == own.model.family.proportional_odds
                return [one if alike else one.model_copy(update={"ratio": None}) for one in found]
        return [None] * count

    # One strength stands for a whole penalty.
    penalties = [rows for rows in results.paths.values() if not results.learner(rows[0]).steps_are_rivals]
    kept = {index, *(path_picks(results, rows)[1] for rows in penalties)}
    hidden = {row for rows in penalties for row in rows} - kept
    shown = {results.name(one): one for one in results.fitted if one not in hidden}
    effects = {name: under(results.model(one)) for name, one in shown.items()}
    if_flexible: list[Effect | None] = [None] * count
    if flexible:
        with suppress(SelreportError):
            if_flexible = under(validator.fit_other(flexible, own.model))
    return Exposure(
        variable=variable,
        adjusted={name: [v for v in results.predictors(one) if v != variable] for name, one in shown.items()},
        estimates=[
            ExposureEstimate(
                candidates={name: each[place] for name, each in effects.items()},
                flexible=if_flexible[place],
                shift=shift,
                shifted_by=unit,
            )
            for place, (shift, unit) in enumerate(_largest_shifts(own, variable))
        ],
    )


def _own_contrasts(variable: str, model: FittedModel, validator: Validator, robust: bool) -> Contrasts:
    values, labels = compared_values(model, variable, validator)
    if model.coefficients is None or not 2 <= len(labels) <= MOST_LEVELS:
        raise StudyError(
            f"The defended model gives no estimate for {variable!r}. An exposure must be a quantity that "
            f"varies or have 2 to {MOST_LEVELS} levels, and the model must have coefficients."
        )
    errors = validator.uncertainty(model, robust=robust)
    return Contrasts(model, validator, errors, {variable: (values, labels)})


def _largest_shifts(own: Contrasts, variable: str) -> Iterator[tuple[float | None, str | None]]:
    """Each comparison's largest change from leaving out a row or group, by one Newton step for each row."""
    residuals, errors, sample = own.model.residuals, own.errors, own.validator.sample
    for _, _, start, end in comparisons(own.averages[variable]):
        if residuals is None or errors is None:
            yield None, None
            continue
        loadings = (end.mean - start.mean)[1:][errors.columns] @ errors.transform
        shifts = -sample.copies.each(own.model.pulls(loadings))
        if sample.groups is not None:
            shifts = sums_by(sample.groups.codes.astype(np.intp), shifts)
        unit = int(np.abs(shifts).astype(np.float32).argmax())
        name = sample.names(np.array([unit]))[0] if sample.groups is None else sample.groups.categories[unit]
        if sample.groups is not None and sample.random and not own.validator.candidates.options.group_labels:
            name = f"of row {sample.names(sample.groups.codes == unit)[0]}"
        yield finite(shifts[unit]), str(name)
