"""Scoring the sealed test set, once, after the choice."""

from dataclasses import replace

import numpy as np

from selreport.arrays import Floats, Mask
from selreport.diagnostics.baseline import baseline_formula
from selreport.diagnostics.case import Case
from selreport.errors import DataError, FitError
from selreport.fitting.candidates import make_learner
from selreport.fitting.learner import Resamples
from selreport.fitting.losses import auc
from selreport.fitting.sample import Sample
from selreport.formula import Designs
from selreport.record.findings import ExpectedError, SealedTest
from selreport.resampling.crossvalidation import LARGEST_LOSS
from selreport.resampling.sealed import Sealed, join
from selreport.resampling.units import UnitLosses, make_units
from selreport.selection.evidence import versus
from selreport.selection.expected import interval


def score_sealed(case: Case, sealed: Sealed, expected: ExpectedError) -> SealedTest:
    """One more split, so that new levels, knots and back-transforms are treated as in every fold."""
    contest, sample = case.contest, join(case.contest.sample, sealed.sample)
    target, test = contest.field.target(sample), np.arange(len(sample)) >= len(contest.sample)
    if (target.kind, target.event) != (contest.target.kind, contest.target.event):
        raise DataError(
            f"The test set holds values of {target.name} of another kind than the data. Check both tables."
        )
    try:
        predicted = _predict(case, sample, target.weights, test)
    except FitError as error:
        raise DataError(
            f"The test set cannot be scored with {case.name!r}: {str(error).rstrip('.')}."
        ) from None
    weights, losses = target.weights[test], target.losses(predicted, test)
    if not (np.abs(losses) < LARGEST_LOSS).all():
        raise DataError(f"{case.name!r} has no finite error on the test set. Look for extreme values there.")

    summed = UnitLosses.of(losses, weights, make_units(sealed.sample))
    found = interval(summed.means[0], summed, target.loss)
    both_classes = target.binomial and 0 < target.y[test].mean() < 1
    spread = np.hypot(summed.errors()[0], (expected.high - expected.low) / 4)
    return SealedTest(
        rows=int(test.sum()),
        drawn=sealed.drawn,
        loss=found,
        baseline=summed.means[1],
        auc=auc(target.y[test], predicted[0], weights) if both_classes else None,
        versus_expected=versus(found.estimate - expected.estimate, spread, expected.estimate),
    )


def _predict(case: Case, sample: Sample, weights: Floats, test: Mask) -> Floats:
    """The model's predictions, then the baseline's."""
    contest, own, formula = case.contest, case.fit.outcome, case.fit.design.formula
    spec = plain = case.model(formula.text)
    if (penalty := contest.step(case.index).penalty) is not None:
        candidate = contest.field.candidates[contest.entries[case.index].candidate]
        spec = candidate.model_copy(update={"penalties": (penalty,)})
    # A learner starts from a fit to all its rows, so the test rows stand in it with a neutral outcome.
    outcome = replace(own, y=np.append(own.y, np.full(test.sum(), own.y.mean())), weights=weights)
    designs, split = Designs(sample.columns, sample.rows), Resamples(~test[None], test[None])
    learners = (
        make_learner(kind, designs, designs.build(terms), outcome)
        for kind, terms in ((spec, formula), (plain, baseline_formula(case)))
    )
    return np.array([next(learner.refit(split)).predicted[0] for learner in learners])
