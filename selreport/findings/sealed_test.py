"""Scoring the sealed test set, once, after the choice."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from selreport.arrays import Floats, Mask
from selreport.core import Copies, FittedModel, Outcome, Resamples, critical
from selreport.core.metrics import auc
from selreport.errors import DataError, FitError, listing
from selreport.findings.agreement import Agreement, with_follow_up
from selreport.findings.features import levels_of
from selreport.formula import Design, Designs
from selreport.models import make_learner
from selreport.models.joint.learner import predict_beyond
from selreport.record.findings import ExpectedError, SealedTest
from selreport.study import Candidate, Model
from selreport.validation import CVResults, UnitLosses, Validator
from selreport.validation.crossvalidation import LARGEST_LOSS
from selreport.validation.expected import FEWEST_UNITS, interval
from selreport.validation.rules import versus
from selreport.validation.sealed import SealedRows, join
from selreport.validation.units import make_units

MOST_NAMED = 12  # new levels of one factor


@dataclass(frozen=True)
class TestScores:
    result: SealedTest
    sealed: SealedRows
    losses: UnitLosses  # the model's, then the baseline's
    agreement: Agreement  # of the leading class, if there are classes
    spread: float  # the standard error of its loss less the expected one
    table: dict[str, Any]  # its outcomes and predictions, as users get them
    agreements: list[Agreement]  # of each class
    usual: float  # the standard error that the model's own loss should have on so many units

    def of_class(self, place: int) -> "TestScores":
        return replace(self, agreement=self.agreements[place])

    @property
    def lead(self) -> float:
        """Over the baseline, in standard errors."""
        own, baseline = self.losses.means
        error = self.losses.tie_errors(0)[1]
        if own > baseline:  # a baseline's loss may hardly vary, as with balanced classes, and is then no cap
            error = min(self.losses.errors(0)[1], max(error, self.usual))
        return float((baseline - own) / error) if own != baseline else 0

    @property
    def shows_gain(self) -> bool:
        return self.lead > critical(self.losses.count - 1)


def score_sealed(
    results: CVResults,
    index: int,
    validator: Validator,
    sealed: SealedRows,
    expected: ExpectedError,
) -> TestScores:
    """Scores the test set as one more fold, so that new levels and knots are treated as in any other."""
    model, name, fitted_rows = results.model(index), results.name(index), len(validator.sample)
    joined = Validator.on(validator.candidates, join(validator.sample, sealed.sample), validator.workers)
    response, designs, test = joined.response, joined.designs, np.arange(len(joined.sample)) >= fitted_rows
    study = results.response
    if study.levels and (unseen := [one for one in response.levels if one not in study.levels]):
        raise DataError(
            f"In the test set {response.name} is {listing([*map(repr, unseen)])}, which no fitted row is, so "
            "the model cannot predict it. Spell the classes alike, merge them, or leave those rows out."
        )
    if (response.kind, response.levels or response.event) != (study.kind, study.levels or study.event):
        raise DataError(
            f"The test set holds values of {response.name} of another kind than the data. Check both tables."
        )
    if model.formula.weighed:  # not even the fit that the refit starts from may read the test's outcomes
        tallies = np.asarray(response.tallied()) * ~test
        designs = Designs(joined.sample.columns, joined.sample.rows, tallies, counts=response.counts)
    try:
        new_levels, new_rows = _new_levels(model, designs, test, response.copies)
        predicted = _predict(results.learner(index).pinned(results.entries[index].step), model, designs, test)
    except FitError as error:
        raise DataError(f"The test set cannot be scored with {name!r}: {str(error).rstrip('.')}.") from None
    response = response.scored_apart(test)
    weights, losses = response.weights[test], response.losses(predicted, test)
    if not (np.abs(losses) < LARGEST_LOSS).all():
        raise DataError(f"{name!r} has no finite error on the test set. Look for extreme values there.")

    units = make_units(sealed.sample)
    summed = UnitLosses.of(losses, weights, units)
    found = interval(summed.means[0], summed, response.metric)
    # One wild row makes a loss as uncertain as it is large, and must not pass for chance.
    usual = results.losses.errors()[index] * np.sqrt(results.losses.count / units.count)
    own = min(summed.errors()[0], max(usual, expected.estimate / 2))
    if model.design.random and units.kind == "group" and units.count < FEWEST_UNITS:
        own = usual = max(summed.errors()[0], usual)
    spread = float(np.hypot(own, (expected.high - expected.low) / 4))
    # What happened at a few sites or in a few periods is a fact about the model, not their scatter.
    # But a mixed model itself says that new groups scatter.
    if units.kind == "time block" or units.count < (2 if model.design.random else FEWEST_UNITS):
        units = units.as_rows()
    precisions = response.precisions[test]
    offset = designs.build(model.formula.without_predictors()).offset_or_zeros[test] * (
        model.outcome.scale is None
    )
    variance = model.outcome.variance_at(predicted[0], precisions)
    means, variances = (np.atleast_2d(one.T) for one in (predicted[0], variance))
    agreements = [
        Agreement(
            one.calibration_family(model.family),
            one.y[test],
            mean,
            offset,
            weights,
            its,
            units,
            response.copies.total / study.copies.total,
        )
        for one, mean, its in zip(response.each_class(), means, variances, strict=True)
    ]
    if model.outcome.follow_up is not None:
        agreements = [with_follow_up(agreements[0], model, response, designs.build(model.formula), test)]
    agreement = agreements[study.leading]
    y, mean = agreement.y, agreement.predicted
    result = SealedTest(
        rows=sealed.sample.copies.total,
        drawn=sealed.drawn,
        loss=found,
        baseline=summed.means[1],
        auc=auc(y, mean, weights) if response.is_probability and 0 < y.mean() < 1 else None,
        versus_expected=versus(found.estimate - expected.estimate, spread, expected.estimate),
        observed=np.average(y, weights=weights),
        predicted=np.average(mean, weights=getattr(agreement, "case_weights", weights)),
        slope=agreement.slope[0] if agreement.slope else None,
        new_levels=new_levels,
        new_level_rows=new_rows,
    )
    if study.levels:  # the metrics give these for every class
        result = result.model_copy(update=dict.fromkeys(("observed", "predicted", "slope")))
    table = response.table(np.flatnonzero(test), predicted[0]) | sealed.sample.count_column(slice(None))
    return TestScores(
        result, sealed, UnitLosses.of(losses, weights, units), agreement, spread, table, agreements, usual
    )


def _new_levels(
    model: FittedModel, designs: Designs, test: Mask, copies: Copies
) -> tuple[dict[str, list[str]], int]:
    """The levels that only the test set has, by factor, and the rows that have one."""
    design, found, rows = model.design, {}, np.zeros(len(test), dtype=bool)
    factors = {factor.key: factor for factor in design.formula.expressions}
    known = design.blueprint.levels | (design.second.blueprint.levels if design.second else {})
    for key, factor in factors.items():
        # Learned levels have a place for any new value.
        if key in known and not factor.learns and set(factor.variables) <= set(model.step.variables):
            levels = levels_of(designs, design.formula, factor)
            if (new := ~levels.isin(known[key])).any():
                found[factor.name] = levels[new].unique().tolist()[:MOST_NAMED]
                rows |= new
            if 2 * (count := copies.count(new)) > (tested := copies.count(test)):
                raise DataError(
                    f"In {count:,} of the {tested:,} test rows, {factor.name} has a level that the "
                    f"model never saw ({listing(found[factor.name])}); it was fitted to "
                    f"{listing(known[key])}. Spell the levels the same way in both, or "
                    "leave the term out."
                )
    return found, copies.count(rows)


def _predict(spec: Candidate, model: FittedModel, designs: Designs, test: Mask) -> Floats:
    """The model's predictions, then the baseline's."""
    own, bare = model.outcome, model.formula.without_predictors()
    # A learner starts from a fit to all its rows, so the test rows stand in it with a neutral outcome.
    y, weights = (np.append(column, np.full(test.sum(), column.mean())) for column in (own.y, own.weights))
    outcome, split = Outcome(own.family, y, weights, own.scale), Resamples(~test[None], test[None])

    def predict(kind: Candidate, design: Design) -> Floats:
        if own.family.joint or design.random:
            return predict_beyond(design, own)
        return np.asarray(next(make_learner(kind, designs, design, outcome).refit(split)).predicted[0])

    return np.array(
        [predict(spec, designs.build(model.formula)), predict(Model(formula=bare.text), designs.build(bare))]
    )
