"""Do the coefficients keep their size and sign from fold to fold?"""

from contextlib import suppress
from typing import Any

import numpy as np

from selreport.arrays import Floats
from selreport.checks import NEITHER, Finding, Status, check, finding, not_assessed
from selreport.core import FittedModel, Resamples
from selreport.core.basis import column_sds, readable_columns
from selreport.errors import FitError
from selreport.record.findings import CoefficientSpread
from selreport.validation import CVResults, HeldOut, Validator

_MOST_SHOWN = 60
FLIPS = 0.1  # of the folds
_TWINS = 0.8  # the correlation of two coefficients over the folds
SWING, WILD_SWING = 0.15, 1.0  # a coefficient's fold SD, in SDs of the outcome for one SD of its column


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
    design, (learner, step) = model.design, results.fixed_form(index)
    sds = column_sds(design)
    readable = np.array(readable_columns(design), dtype=bool)
    for term, parsed in zip(design.terms, design.formula.terms, strict=True):
        if any(call.calls("lump") for factor in parsed.factors if factor.learns for call in factor.tallying):
            readable[term.columns] = False  # another fold may merge the level that a column stands for
    columns = np.flatnonzero(readable & model.used_columns)
    if not len(columns):
        return not_assessed("none readable")
    columns = np.sort(columns[np.argsort(-np.abs(coefficients[: len(sds)] * sds)[columns])[:_MOST_SHOWN]])
    runs = learner.refit(Resamples.to_fit(folds.train), coefficients_of=step)
    refitted = np.vstack([np.asarray(run.coefficients)[:, columns] for run in runs])
    refitted = refitted[np.isfinite(refitted).all(axis=1)]
    if len(refitted) < 2:
        return not_assessed("few folds")

    estimates, spread = coefficients[columns], refitted.std(axis=0, ddof=1)
    flips = (refitted * estimates < 0).mean(axis=0)
    share = folds.train.mean()
    unclear = np.abs(estimates) < 2 * spread * np.sqrt(share / (1 - share))  # the jackknife's standard error
    swings = spread * sds[columns] / _outcome_sd(model)
    # The sign of one level among several depends on which is the reference, so it is no evidence.
    alone = np.isin(columns, [t.columns.start for t in design.terms if t.columns.stop - t.columns.start == 1])
    flipping = alone & (flips >= FLIPS)
    # Of two twins that trade their effect back and forth, only the less steady is to be dropped.
    droppable = flipping.copy()
    twins = np.abs(np.atleast_2d(np.corrcoef(refitted.T))) >= _TWINS
    for place in np.argsort(-spread / np.abs(estimates), kind="stable").tolist():
        if droppable[place]:
            droppable &= ~twins[place] | (np.arange(len(columns)) == place)
    spreads = [
        CoefficientSpread(
            term=design.columns[column],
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
        for place, column in enumerate(columns)
    ]
    unstable = flipping | (unclear & (swings >= SWING))
    status: Status = "pass"
    worst, remedy = int((spread / np.abs(estimates)).argmax()), {}
    if unstable.any():
        status = "fail" if swings[unstable].max() >= WILD_SWING else "caution"
        worst = int(np.where(unstable, flips + swings, 0).argmax())
        remedy = _remedy(model, int(columns[worst]), results.held_out(index), validator)
    return finding(
        status, effect=flips.max(), spreads=spreads, worst=spreads[worst], folds=len(refitted), **remedy
    )


def _remedy(model: FittedModel, column: int, held_out: HeldOut, validator: Validator) -> dict[str, Any]:
    """Tries the model without the term that holds this column; the others may then be steady."""
    terms, losses = model.design.terms, None
    place = next(place for place, term in enumerate(terms) if column < term.columns.stop)
    if not model.terms_chosen and not any(place in term.margins for term in terms):
        rest = model.formula.with_terms([term for at, term in enumerate(model.formula.terms) if at != place])
        with suppress(FitError):
            loss = validator.run_others([rest.text], model.family, held_out.splits).losses.means[0]
            losses = (loss, held_out.loss) if loss <= 1.01 * held_out.loss else None
    return {"culprit": terms[place].name, "without_it": losses}


def _outcome_sd(model: FittedModel) -> float:
    """The outcome's SD on the scale of the link: the signal, and the noise of a typical row."""
    if not model.has_distribution and (own := model.residuals):
        return float(np.sqrt(np.var(own.eta - model.offset) + 1 / own.weights.mean()))
    information = np.mean(model.outcome.weights * model.family.information(model.eta))
    dispersion = 1 if model.family.fixed_dispersion else model.outcome.deviance(model.eta).mean()
    return float(np.sqrt(np.var(model.eta - model.offset) + dispersion / information))
