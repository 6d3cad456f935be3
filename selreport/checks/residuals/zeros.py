"""Are there more zeros than the family allows, or none at all, or are they in other rows than expected?"""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from selreport.arrays import Floats
from selreport.checks import EXPLANATION, FORM, RAISED, Finding, Status, check, finding, grade, not_assessed
from selreport.checks.residuals.zero_remedies import better_zeros
from selreport.core import FittedModel, Residuals, Response, Sample, one_sided, two_sided
from selreport.findings.features import MainEffects
from selreport.validation import Units, Validator

CAUTION, FAIL = 0.02, 0.1  # zeros beyond those expected, as a share of the rows
PILE = 0.1  # of the rows, at exactly zero, under a continuous family

Suspect = tuple[str | None, str | None, Floats]  # a term, one of its columns and its values; or fitted values


@check("zeros", "contenders", requires=("distribution",), bears_on=EXPLANATION, follows=("dispersion",))
def zeros(
    model: FittedModel,
    response: Response,
    sample: Sample,
    units: Units,
    validator: Validator,
    main_effects: MainEffects,
) -> Finding:
    if response.is_binary or np.isin(response.y, (0, 1)).all():
        return not_assessed("binary")
    if not model.family.has_point_masses:
        return _pile_at_zero(model, sample)
    if (amounts := not model.family.fixed_dispersion) and response.sampling is not None:
        return not_assessed("sampling weights")
    if (residuals := model.outcome_residuals) is None:
        return not_assessed("residuals")
    shares, z = model.outcome.shares, _surplus(residuals, np.ones(residuals.rows), units)
    count, expected = shares @ (model.outcome.y == 0), shares @ residuals.chance_of_zero
    excess, p = (count - expected) / sample.copies.total, one_sided(z)
    if not count and grade(1 - p, -excess, CAUTION) in RAISED:
        return finding("caution", p=1 - p, effect=excess, found="none", expected=expected, amounts=amounts)
    status = grade(p, excess, CAUTION, FAIL)
    if amounts:  # no check of dispersion is there to find too few
        status = grade(p := float(two_sided(z)), abs(excess), CAUTION, FAIL)
    if status == "pass" and (amounts or model.inflated):
        suspects = [(None, None, residuals.eta)] if amounts else _omitted(model, validator, main_effects)
        if misplaced := _misplaced(model, residuals, suspects, units, validator):
            return misplaced
        if amounts and validator.candidates.options.power is None:
            return not_assessed("estimated power")
    better = better_zeros(model, validator, CAUTION) if status in RAISED else None
    causes: dict[str, Any] = {"follows": FORM} if amounts else {}
    if better and better["family"] == model.family.inflated_form:  # the zeros alone make the excess spread
        causes = {"follows": (), "explains": ("dispersion",)}
    return finding(
        status,
        p=p,
        effect=excess,
        found="fewer" if excess < 0 else "more",
        count=round(count),
        expected=expected,
        amounts=amounts,
        better=better,
        inflated=model.inflated is not None,
        **causes,
    )


def _surplus(residuals: Residuals, marks: Floats, units: Units) -> float:
    """The z-score of the zeros less those expected, each times its mark: van den Broek's score test."""
    shares, chance = residuals.outcome.shares, residuals.chance_of_zero
    surplus = marks * shares * ((residuals.outcome.y == 0) - chance)
    matched, its_variance = residuals.zeros_matched(marks)
    parts, copies = surplus + matched, residuals.copies
    seen = copies.total * copies.var(copies.each(parts))
    variance = max(seen, marks**2 * shares @ (chance * (1 - chance)) - its_variance, 1e-12)
    return float(surplus.sum() / np.sqrt(variance * units.design_effect(parts, np.ones(len(parts)))))


def _misplaced(
    model: FittedModel, residuals: Residuals, suspects: Iterable[Suspect], units: Units, validator: Validator
) -> Finding | None:
    """A model that matches the number of zeros by design may still put them in the wrong rows."""
    shares, zero = model.outcome.shares, model.outcome.y == 0
    surplus, tests = shares * (zero - residuals.chance_of_zero), []
    for term, column, values in suspects:
        if (marks := _ends(values)).any():
            facts = {
                "column": column,
                "indicator": bool(np.isin(values, (0, 1)).all()),
                "count": round(shares @ (zero & (marks > 0))),
                "expected": shares @ (residuals.chance_of_zero * (marks > 0)),
            }
            p = float(two_sided(_surplus(residuals, marks, units)))
            tests.append((p, abs(marks @ surplus) / 2 / len(marks), term, facts))
    for p, shift, term, facts in sorted(tests, key=lambda one: one[:2]):
        if (status := grade(p * len(tests), shift, CAUTION, FAIL)) in RAISED:
            return finding(
                status,
                p=p * len(tests),
                effect=shift,
                found="misplaced",
                better=better_zeros(model, validator, CAUTION, term) if term else None,
                follows=("dispersion", *FORM),
                **facts,
            )
    return None


def _omitted(model: FittedModel, validator: Validator, main_effects: MainEffects) -> Iterator[Suspect]:
    """The count's columns that the extra zeros lack; then those of variables that only its rivals have.

    A variable that raises both the count and the chance of a zero may do nothing to the mean, and lose.
    """
    counts, extra = (one.design for one in model.linear_predictors)
    held = {term.name for term in extra.terms}
    for term in counts.terms:
        for column in () if term.name in held else np.arange(len(counts.columns))[term.columns].tolist():
            yield term.name, counts.columns[column], counts.column(column)
    formulas = validator.candidates.formulas.values()
    others = {name for one in formulas for term in one.terms for name in term.variables}
    if others := others - set(model.step.variables):
        features, design = main_effects(name for name in validator.sample.columns if name in others)
        for feature in features:
            for column in feature.columns:
                yield feature.text, design.columns[column], design.column(column)


def _ends(values: Floats) -> Floats:
    """1 in the highest third and -1 in the lowest. Ties stay together, so two values give two groups."""
    low, high = np.quantile(values, [1 / 3, 2 / 3])
    if low == high:
        return np.where(values > low if (values > low).any() else values == low, 1.0, -1.0) * (
            np.ptp(values) > 0
        )
    return (values >= high) * 1.0 - (values <= low)


def _pile_at_zero(model: FittedModel, sample: Sample) -> Finding:
    """Whether zero is far commoner than any other value of a continuous outcome."""
    left = model.formula.response
    values = sample.columns[left.variables[0]]
    if left.scale is None or values.dtype.kind != "f" or values.min() != 0:
        return not_assessed("no floor")
    shares = (
        np.bincount(np.unique(values, return_inverse=True)[1], model.outcome.shares) / sample.copies.total
    )
    status: Status = "pass" if shares[0] < max(PILE, 2 * shares[1:].max()) else "caution"
    counts = not (np.asarray(values) % 1).any() and values.max() <= 100
    return finding(
        status, effect=shares[0], found="pile", column=left.variables[0], counts=counts, better=None
    )
