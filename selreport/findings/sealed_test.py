"""Scoring the sealed test set, once, after the choice."""

from dataclasses import dataclass

import numpy as np

from selreport.arrays import Floats, Mask
from selreport.checks.features import levels_of
from selreport.checks.inputs import Case
from selreport.core.learner import Resamples
from selreport.core.metrics import auc
from selreport.core.outcome import Outcome
from selreport.errors import DataError, FitError, listing
from selreport.findings.agreement import Agreement, calibrating_family
from selreport.formula import Designs
from selreport.models.kinds import make_learner
from selreport.record.findings import ExpectedError, SealedTest
from selreport.validation.crossvalidation import LARGEST_LOSS
from selreport.validation.evidence import versus
from selreport.validation.expected import FEWEST_UNITS, interval
from selreport.validation.sealed import Sealed, join
from selreport.validation.units import UnitLosses, Units, make_units

MOST_NAMED = 12  # new levels of one factor


@dataclass(frozen=True)
class Scored:
    result: SealedTest
    sealed: Sealed
    losses: UnitLosses  # the model's, then the baseline's
    agreement: Agreement
    spread: float  # the standard error of its loss less the expected one


def score_sealed(case: Case, sealed: Sealed, expected: ExpectedError) -> Scored:
    """One more split, so that new levels, knots and back-transforms are treated as in every fold."""
    contest, sample = case.contest, join(case.contest.sample, sealed.sample)
    target, test = contest.field.target(sample), np.arange(len(sample)) >= len(contest.sample)
    if (target.kind, target.event) != (contest.target.kind, contest.target.event):
        raise DataError(
            f"The test set holds values of {target.name} of another kind than the data. Check both tables."
        )
    designs = Designs(sample.columns, sample.rows)
    try:
        new_levels, new_rows = _new_levels(case, designs, test)
        predicted = _predict(case, designs, test)
    except FitError as error:
        raise DataError(
            f"The test set cannot be scored with {case.name!r}: {str(error).rstrip('.')}."
        ) from None
    y, weights, losses = target.y[test], target.weights[test], target.losses(predicted, test)
    if not (np.abs(losses) < LARGEST_LOSS).all():
        raise DataError(f"{case.name!r} has no finite error on the test set. Look for extreme values there.")

    units = make_units(sealed.sample)
    summed = UnitLosses.of(losses, weights, units)
    found = interval(summed.means[0], summed, target.loss)
    # One wild row makes a loss as uncertain as it is large, and must not pass for chance.
    usual = contest.losses.errors()[case.index] * np.sqrt(len(contest.losses.weights) / units.count)
    own = min(summed.errors()[0], max(usual, expected.estimate / 2))
    spread = float(np.hypot(own, (expected.high - expected.low) / 4))
    # What happened at a few sites or in a few periods is a fact about the model, not their scatter.
    if units.kind == "time block" or units.count < FEWEST_UNITS:
        units = Units.rows(len(y))
    precisions = weights if target.sampling is None else weights / target.sampling[test]
    offset = designs.build(case.null.design.formula).offset_or_zeros[test] * (case.fit.outcome.scale is None)
    variance = np.abs(case.variance_at(predicted[0], precisions))
    inflation = len(sample) / len(contest.sample)
    agreement = Agreement(
        calibrating_family(case), y, predicted[0], offset, weights, variance, units, inflation
    )
    result = SealedTest(
        rows=int(test.sum()),
        drawn=sealed.drawn,
        loss=found,
        baseline=summed.means[1],
        auc=auc(y, predicted[0], weights) if target.binomial and 0 < y.mean() < 1 else None,
        versus_expected=versus(found.estimate - expected.estimate, spread, expected.estimate),
        observed=np.average(y, weights=weights),
        predicted=np.average(predicted[0], weights=weights),
        slope=agreement.slope[0] if agreement.slope else None,
        new_levels=new_levels,
        new_level_rows=new_rows,
    )
    return Scored(result, sealed, UnitLosses.of(losses, weights, units), agreement, spread)


def _new_levels(case: Case, designs: Designs, test: Mask) -> tuple[dict[str, list[str]], int]:
    """The levels that only the test set has, by factor, and the rows that have one."""
    design, found, rows = case.fit.design, {}, np.zeros(len(test), dtype=bool)
    factors = {factor.key: factor for term in design.formula.terms for factor in term.factors}
    for key, factor in factors.items():
        if key in design.blueprint.levels and set(factor.variables) <= set(case.variables):
            levels = levels_of(designs, design.formula, factor)
            if (new := ~levels.isin(design.blueprint.levels[key])).any():
                found[factor.name] = levels[new].unique().tolist()[:MOST_NAMED]
                rows |= new
            if 2 * new.sum() > test.sum():
                raise DataError(
                    f"In {new.sum():,} of the {test.sum():,} test rows, {factor.name} has a level that the "
                    f"model never saw ({listing(found[factor.name])}); it was fitted to "
                    f"{listing(design.blueprint.levels[key])}. Spell the levels the same way in both, or "
                    "leave the term out."
                )
    return found, int(rows.sum())


def _predict(case: Case, designs: Designs, test: Mask) -> Floats:
    """The model's predictions, then the baseline's."""
    contest, own, formula = case.contest, case.fit.outcome, case.fit.design.formula
    spec = plain = case.model(formula.text)
    if (penalty := contest.step(case.index).penalty) is not None:
        candidate = contest.field.candidates[contest.entries[case.index].candidate]
        spec = candidate.model_copy(update={"penalties": (penalty,)})
    # A learner starts from a fit to all its rows, so the test rows stand in it with a neutral outcome.
    y, weights = (np.append(column, np.full(test.sum(), column.mean())) for column in (own.y, own.weights))
    outcome, split = Outcome(own.family, y, weights, own.scale), Resamples(~test[None], test[None])
    learners = (
        make_learner(kind, designs, designs.build(terms), outcome)
        for kind, terms in ((spec, formula), (plain, case.null.design.formula))
    )
    return np.array([next(learner.refit(split)).predicted[0] for learner in learners])
