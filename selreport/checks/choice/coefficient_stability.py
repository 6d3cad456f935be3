"""Do the coefficients keep their size and sign from fold to fold?"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from selreport.arrays import Floats
from selreport.checks import NEITHER, Finding, Status, check, finding, not_assessed
from selreport.core import FittedModel, Resamples
from selreport.core.basis import column_sds, readable_columns
from selreport.errors import FitError
from selreport.formula import Design
from selreport.record.findings import CoefficientSpread
from selreport.validation import CVResults, HeldOut, Validator

_MOST_SHOWN = 60
FLIPS = 0.1  # of the folds
_TWINS = 0.8  # the correlation of two coefficients over the folds
SWING, WILD_SWING = 0.15, 1.0  # a coefficient's fold SD, in SDs of the outcome for one SD of its column


class Readable(NamedTuple):
    """A coefficient that can be read by itself."""

    name: str
    place: int  # among the model's
    design: Design
    term: int
    sd: float  # of its column
    outcome_sd: float
    alone: bool  # the sign of one level or class among several depends on the reference, and is no evidence


@check(
    "coefficient-stability",
    "contenders",
    requires=("coefficients",),
    bears_on=NEITHER,
    follows=("collinearity", "sample-size"),
    with_exposure="never",
)
def coefficient_stability(
    model: FittedModel,
    coefficients: Floats,
    results: CVResults,
    index: int,
    folds: Resamples,
    validator: Validator,
) -> Finding:
    learner, step = results.fixed_form(index)
    if not (shown := list(_readable(model, coefficients))):
        return not_assessed("none readable")
    largest = np.argsort([-abs(coefficients[one.place] * one.sd) for one in shown])[:_MOST_SHOWN]
    shown = [shown[place] for place in np.sort(largest)]
    columns = np.array([one.place for one in shown])
    runs = learner.refit(Resamples.to_fit(folds.train), coefficients_of=step)
    refitted = np.vstack([np.asarray(run.coefficients)[:, columns] for run in runs])
    refitted = refitted[np.isfinite(refitted).all(axis=1)]
    if len(refitted) < 2:
        return not_assessed("few folds")

    estimates, spread = coefficients[columns], refitted.std(axis=0, ddof=1)
    # A fold that lacks a level can leave a zero, to which rounding gives either sign.
    flips = (refitted * estimates < -1e-8 * estimates**2).mean(axis=0)
    share = model.outcome.copies.mean(folds.train.mean(axis=0))
    unclear = np.abs(estimates) < 2 * spread * np.sqrt(share / (1 - share))  # the jackknife's standard error
    swings = spread * np.array([one.sd / one.outcome_sd for one in shown])
    alone = np.array([one.alone for one in shown])
    flipping = alone & (flips >= FLIPS)
    # Of two twins that trade their effect back and forth, only the less steady is to be dropped.
    droppable = flipping.copy()
    twins = np.abs(np.atleast_2d(np.corrcoef(refitted.T))) >= _TWINS
    for place in np.argsort(-spread / np.abs(estimates), kind="stable").tolist():
        if droppable[place]:
            droppable &= ~twins[place] | (np.arange(len(columns)) == place)
    spreads = [
        CoefficientSpread(
            term=one.name,
            estimate=estimates[place],
            fold_low=refitted[:, place].min(),
            fold_high=refitted[:, place].max(),
            fold_sd=spread[place],
            sign_flips=flips[place],
            advice="drop"
            if droppable[place]
            else "shrink"
            if unclear[place] and not model.penalised
            else "keep",
        )
        for place, one in enumerate(shown)
    ]
    unstable = flipping | (unclear & (swings >= SWING))
    status: Status = "pass"
    worst, remedy = int((spread / np.abs(estimates)).argmax()), {}
    if unstable.any():
        status = "fail" if swings[unstable].max() >= WILD_SWING else "caution"
        worst = int(np.where(unstable, flips + swings, 0).argmax())
        remedy = _remedy(model, shown[worst], results.held_out(index), validator)
    return finding(
        status, effect=flips.max(), spreads=spreads, worst=spreads[worst], folds=len(refitted), **remedy
    )


def _readable(model: FittedModel, coefficients: Floats) -> Iterator[Readable]:
    for number, predictor in enumerate(model.linear_predictors):
        design, names = predictor.design, model.listed(predictor)
        if not (design.terms and any(names)):
            continue
        sds, readable, outcome_sd = column_sds(design), readable_columns(design), _outcome_sd(model, number)
        single = design is not model.design or model.coefficients_per_column == 1
        for place, (term, parsed) in enumerate(zip(design.terms, design.formula.terms, strict=True)):
            if any(call.calls("lump") for one in parsed.factors if one.learns for call in one.tallying):
                continue  # another fold may merge the level that a column stands for
            for column in (columns := range(term.columns.start, term.columns.stop)):
                at, alone = predictor.places.start + column, single and len(columns) == 1
                if readable[column] and np.nan_to_num(coefficients[at]) and (name := names[column]):
                    yield Readable(name, at, design, place, sds[column], outcome_sd, alone)


def _remedy(model: FittedModel, worst: Readable, held_out: HeldOut, validator: Validator) -> dict[str, Any]:
    """Tries the model without the term that holds this coefficient; the others may then be steady."""
    side, place, losses = worst.design, worst.term, None
    if not model.terms_chosen and not any(place in term.margins for term in side.terms):
        rest = side.formula.with_terms([term for at, term in enumerate(side.formula.terms) if at != place])
        if side is not model.design:
            rest = replace(model.formula, second=rest).with_terms(model.formula.terms)
        with suppress(FitError):
            loss = validator.run_others([rest.text], model.family, held_out.splits).losses.means[0]
            losses = (loss, held_out.loss) if loss <= 1.01 * held_out.loss else None
    return {"culprit": side.terms[place].name, "after_bar": side is not model.design, "without_it": losses}


def _outcome_sd(model: FittedModel, predictor: int) -> float:
    """The outcome's SD on the scale of the link: the signal, and the noise of a typical row."""
    copies = model.outcome.copies
    if not model.has_distribution:
        own = model.all_residuals[predictor]
        return float(np.sqrt(copies.var(own.linear) + copies.total / own.weights.sum()))
    information = model.outcome.weights @ model.family.information(model.eta) / copies.total
    dispersion = (
        1 if model.family.fixed_dispersion else model.outcome.deviance(model.eta).sum() / copies.total
    )
    return float(np.sqrt(copies.var(model.eta - model.offset) + dispersion / information))
