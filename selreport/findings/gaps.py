"""Where the gaps lie, and what the complete rows say without the filled ones."""

from dataclasses import replace

import numpy as np
import pandas as pd

from selreport.arrays import Floats, Mask
from selreport.core import FittedModel, Sample, Uncertainty
from selreport.core.pooling import Pooled
from selreport.findings.effects import Contrasts, compared_values
from selreport.record.effects import Effect, Effects
from selreport.record.gaps import GapPattern, Gaps
from selreport.validation import HeldOut, Validator
from selreport.validation.sealed import SealedRows

MOST_PATTERNS = 6
FEWEST_ROWS = 5  # a mean of fewer would be nearly the rows themselves
FEWEST_UNITS = 3


def describe_gaps(
    model: FittedModel,
    validator: Validator,
    errors: Uncertainty | None,
    effects: Effects | None,
    held_out: HeldOut,
    sealed: SealedRows | None,
) -> Gaps | None:
    """None unless a gap was filled."""
    sample, response, filler = validator.sample, validator.response, validator.designs.filler
    if filler is None:
        return None
    tested = [pd.isna(sealed.sample.columns[name]) for name in model.predictors] if sealed else []
    if not (test_rows := int(np.any(tested, axis=0).sum())) and not sample.gaps:
        return None
    filled = sample.filled(model.predictors)
    counts = dict(
        sorted(((name, int(rows.sum())) for name, rows in sample.gaps.items()), key=lambda one: -one[1])
    )
    pooled = errors if isinstance(errors, Pooled) else None
    return Gaps(
        counts=counts,
        patterns=_patterns(sample, list(counts)),
        rows=int(sample.filled(counts).sum()),
        filled_rows=int(filled.sum()),
        test_rows=test_rows,
        helpers=[name for name in filler.observed if name not in model.predictors],
        outcomes=_means(response.y, response.weights, filled),
        losses=_means(held_out.row_losses, held_out.weights, filled),
        imputations=pooled.count if pooled else 0,
        lost_information=pooled.shares(np.eye(len(pooled.columns))).max() if pooled else None,
        complete_case=_complete_case(model, validator, pooled, effects, ~filled)
        if pooled and effects
        else None,
    )


def _patterns(sample: Sample, names: list[str]) -> list[GapPattern]:
    if not names:
        return []
    table = np.column_stack([sample.gaps[name] for name in names])
    patterns, sizes = np.unique(table[table.any(axis=1)], axis=0, return_counts=True)
    return [
        GapPattern(columns=[names[at] for at in np.flatnonzero(patterns[place])], rows=sizes[place])
        for place in np.argsort(-sizes, kind="stable")[:MOST_PATTERNS]
    ]


def _means(values: Floats, weights: Floats, filled: Mask) -> tuple[float, float] | None:
    parts = [rows & (weights > 0) for rows in (~filled, filled)]
    if min(rows.sum() for rows in parts) < FEWEST_ROWS:
        return None
    complete, other = (float(np.average(values[rows], weights=weights[rows])) for rows in parts)
    return complete, other


def _complete_case(
    model: FittedModel, validator: Validator, pooled: Pooled, effects: Effects, complete: Mask
) -> list[Effect] | None:
    """Estimated from the complete rows, but averaged over all, so that only the coefficients differ."""
    rows = np.flatnonzero(complete)
    sample = validator.sample.take(rows)
    labels = (sample.groups, sample.times and sample.times.values)
    if any(one is not None and len(pd.unique(one)) < FEWEST_UNITS for one in labels):
        return None
    if not (fit := model.refitted(model.design.take(rows), model.outcome.take(rows))):
        return None
    if fit.step.deviance <= 0:
        return None
    errors = fit.uncertainty(sample, robust=pooled.kind == "robust")
    drawn, columns = next(pooled.completions())
    eta = drawn.design.matrix() @ np.nan_to_num(np.asarray(fit.coefficients)) + drawn.offset
    contrasts = Contrasts(
        replace(drawn, coefficients=fit.coefficients, eta=eta),
        replace(validator, sample=replace(validator.sample, columns=columns)),
        errors,
        {
            name: compared_values(model, name, validator)
            for name in dict.fromkeys(one.variable for one in effects.contrasts)
        },
    )
    contrasts.fitted = fit
    return [effect for name in contrasts.values for effect in contrasts.of(name)]
