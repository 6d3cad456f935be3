"""Scoring the sealed test set, once, after the choice."""

import numpy as np

from selreport.diagnostics.baseline import baseline_formula
from selreport.diagnostics.case import Case
from selreport.errors import DataError
from selreport.fitting.learner import Resamples
from selreport.fitting.losses import auc
from selreport.formula import Designs
from selreport.record.findings import ExpectedError, SealedTest
from selreport.resampling.crossvalidation import LARGEST_LOSS
from selreport.resampling.sealed import Sealed, join
from selreport.resampling.units import UnitLosses, make_units
from selreport.selection.contest import Field, fit_field
from selreport.selection.evidence import versus
from selreport.selection.expected import interval


def score_sealed(case: Case, sealed: Sealed, expected: ExpectedError) -> SealedTest:
    """One more split, so that new levels, knots and back-transforms are treated as in every fold."""
    contest, step = case.contest, case.contest.step(case.index)
    spec = case.model(case.fit.design.formula.text)
    if step.penalty is not None:
        own = contest.field.candidates[contest.entries[case.index].candidate]
        spec = own.model_copy(update={"penalties": (step.penalty,), "family": spec.family, "link": spec.link})
    field = Field.parse(
        contest.field.table, {"model": spec, "baseline": case.model(baseline_formula(case))}, contest.options
    )
    sample = join(contest.sample, sealed.sample)
    target = contest.field.target(sample).for_candidates(field.candidates)
    if (target.kind, target.event) != (contest.target.kind, contest.target.event):
        raise DataError(
            f"The test set holds values of {target.name} of another kind than the data. Check both tables."
        )
    learners, failures = fit_field(
        field, sample, Designs(sample.columns, sample.rows), target, contest.workers
    )
    test = np.arange(len(sample)) >= len(contest.sample)
    predicted = np.array(
        [
            next(learner.refit(Resamples(~test[None], test[None]))).predicted[0]
            for learner in learners.values()
        ]
    )
    weights, losses = (
        target.weights[test],
        target.losses(predicted, test) if not failures else np.array(np.nan),
    )
    if not (np.abs(losses) < LARGEST_LOSS).all():
        reason = next(iter(failures.values()), "its predictions there are not finite")
        raise DataError(f"The test set cannot be scored with {case.name!r}: {reason}.")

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
