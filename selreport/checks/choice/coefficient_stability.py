"""Do the coefficients keep their size and sign from fold to fold?"""

from contextlib import suppress
from typing import Literal

import numpy as np

from selreport.checks.finding import finding, not_assessed
from selreport.checks.inputs import Case
from selreport.core.learner import Resamples
from selreport.errors import FitError
from selreport.models.glm.fitted import column_sds, readable_columns
from selreport.numbers import counted, percent, sig
from selreport.record.findings import Check, CoefficientSpread
from selreport.record.selection import Status

MOST_SHOWN = 60
FLIPS = 0.1  # of the folds
TWINS = 0.8  # the correlation of two coefficients over the folds
SWING, WILD_SWING = 0.15, 1.0  # a coefficient's fold SD, in SDs of the outcome for one SD of its column


def check_coefficient_stability(case: Case) -> tuple[Check, list[CoefficientSpread]]:
    fit, design, (learner, step) = case.fit, case.fit.design, case.fixed_form
    sds = column_sds(design)
    columns = np.flatnonzero(
        np.array(readable_columns(design), dtype=bool) & (np.nan_to_num(fit.coefficients) != 0)
    )
    if not len(columns):
        return not_assessed(
            "coefficient-stability", "The model has no coefficient that can be read by itself."
        ), []
    columns = np.sort(columns[np.argsort(-np.abs(fit.coefficients * sds)[columns])[:MOST_SHOWN]])
    train = case.folds.train
    runs = learner.refit(Resamples.to_fit(train), coefficients_of=step)
    refitted = np.vstack([np.asarray(run.coefficients)[:, columns] for run in runs])
    refitted = refitted[np.isfinite(refitted).all(axis=1)]
    if len(refitted) < 2:
        return not_assessed("coefficient-stability", "The model cannot be refitted in enough folds."), []

    estimates, spread = fit.coefficients[columns], refitted.std(axis=0, ddof=1)
    flips = (refitted * estimates < 0).mean(axis=0)
    share = train.mean()
    unclear = np.abs(estimates) < 2 * spread * np.sqrt(share / (1 - share))  # the jackknife's standard error
    swings = spread * sds[columns] / _outcome_sd(case)
    # The sign of one level among several depends on which is the reference, so it is no evidence.
    alone = np.isin(columns, [t.columns.start for t in design.terms if t.columns.stop - t.columns.start == 1])
    # Of two twins that trade their effect back and forth, only the less steady is to be dropped.
    droppable = alone & (flips >= FLIPS)
    twins = np.abs(np.atleast_2d(np.corrcoef(refitted.T))) >= TWINS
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
            advice=_advice(droppable[place], unclear[place] and fit.origin != "penalty"),
        )
        for place, column in enumerate(columns)
    ]
    unstable = (alone & (flips >= FLIPS)) | (unclear & (swings >= SWING))
    status: Status = (
        "pass" if not unstable.any() else "fail" if swings[unstable].max() >= WILD_SWING else "caution"
    )
    folds = counted(len(refitted), "fold")
    if status == "pass":
        worst = spreads[int((spread / np.abs(estimates)).argmax())]
        message = (
            f"over {folds}, the least steady coefficient, {case.label(worst.term)}, stays between "
            f"{sig(worst.fold_low)} and {sig(worst.fold_high)}."
        )
    else:
        worst = spreads[int(np.where(unstable, flips + swings, 0).argmax())]
        sign = f" and changes sign in {percent(worst.sign_flips)} of them" if worst.sign_flips else ""
        message = (
            f"The coefficient of {case.label(worst.term)} runs from {sig(worst.fold_low)} to "
            f"{sig(worst.fold_high)} over {folds}{sign}."
        )
    remedy = None if status == "pass" else _remedy(case, int(columns[spreads.index(worst)]))
    effect = "share of folds with the other sign", flips.max()
    return finding("coefficient-stability", status, message, remedy, effect=effect), spreads


def _remedy(case: Case, column: int) -> str:
    """For the one term that holds this column: once it has gone, the others may well be steady."""
    contest, design = case.contest, case.fit.design
    place = next(place for place, term in enumerate(design.terms) if column < term.columns.stop)
    name, keep = case.label(design.terms[place].name), "read nothing into its coefficient"
    if case.fit.origin == "formula" and not any(place in term.margins for term in design.terms):
        rest = design.formula.with_terms(
            [term for at, term in enumerate(design.formula.terms) if at != place]
        )
        with suppress(FitError):
            error, own = (
                contest.side_contest({"rest": case.model(rest.text)}).losses.means[0],
                contest.losses.means[case.index],
            )
            if error <= 1.01 * own:
                change = f"the {case.error_name} is then {case.error(error)} against {case.error(own)}"
                return f"Unless {name} belongs in the model on other grounds, drop it: {change}. Else {keep}."
    return f"Keep {name} if you need it, but {keep}."


def _advice(droppable: bool, unclear: bool) -> Literal["keep", "shrink", "drop"]:
    return "drop" if droppable else "shrink" if unclear else "keep"


def _outcome_sd(case: Case) -> float:
    """On the scale of the link: the signal, and the noise of a typical row."""
    fit, outcome = case.fit, case.fit.outcome
    information = np.mean(outcome.weights * outcome.family.information(fit.eta, fit.theta))
    dispersion = 1 if outcome.family.discrete else outcome.deviance(fit.eta).mean()
    return float(np.sqrt(np.var(fit.eta - fit.offset) + dispersion / information))
