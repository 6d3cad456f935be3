"""Which measures a study gets, and the rows on which they are taken."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import takewhile

import numpy as np

from selreport.arrays import Ints, sums_by, thinned
from selreport.core import FittedModel, Response, Sample
from selreport.data import Table
from selreport.findings.agreement import Agreement
from selreport.findings.metrics import breakdown, decisions, ranking, survival
from selreport.findings.metrics.estimates import Estimate, Scored
from selreport.findings.metrics.measures import MeasureSet
from selreport.findings.sealed_test import TestScores
from selreport.findings.segments import by_columns
from selreport.record.metrics import Metrics, MetricScores, Threshold
from selreport.study import Options
from selreport.validation import HeldOut
from selreport.validation.expected import FEWEST_UNITS
from selreport.validation.summary import Summary
from selreport.validation.units import make_units

MOST_FACTORS = 4
FEWEST_EVENTS = 20  # for intervals that are not rough
RANKING_ROWS = 5_000  # on which the factors are chosen


def trade_metrics(
    summary: Summary,
    model: FittedModel,
    response: Response,
    held_out: HeldOut,
    agreement: Agreement,
    test: TestScores | None,
) -> Metrics:
    """Of the selected model. `agreement` is that of its held-out predictions."""
    options = summary.options
    table, sample = summary.validator.candidates.table, summary.validator.sample
    scorer, scored = _Scorer(model, response, options), np.flatnonzero(held_out.scored)
    rows, test_rows = scorer.rows(sample, held_out, agreement, test)
    factors = scorer.leading_factors(rows, table, sample, scored) if scorer.chosen.kind == "amount" else []
    tested = None
    if test and test_rows:
        sealed = test.sealed.sample
        tested = scorer.scores(test_rows, factors, test.sealed.table or table, sealed, np.arange(len(sealed)))
    return Metrics(
        kind=scorer.chosen.kind,
        ranks=scorer.chosen.ranks,
        threshold=scorer.threshold,
        original=next(iter(model.formula.response.variables)) if scorer.chosen.shared_scale else None,
        logged=bool(scorer.chosen.shared_scale and scorer.chosen.shared_scale.function == "log"),
        per_exposure=bool(np.ptp(rows.exposure) > 0),
        held_out=scorer.scores(rows, factors, table, sample, scored),
        test=tested,
    )


def scored_rows(
    summary: Summary,
    model: FittedModel,
    response: Response,
    held_out: HeldOut,
    agreement: Agreement,
    test: TestScores | None,
) -> tuple[Scored, Scored | None]:
    """The held-out rows, and those of the test set."""
    return _Scorer(model, response, summary.options).rows(summary.validator.sample, held_out, agreement, test)


@dataclass(frozen=True)
class _Scorer:
    model: FittedModel
    response: Response
    options: Options

    @cached_property
    def chosen(self) -> MeasureSet:
        model = self.model
        facts = bool(model.predictors), bool(model.formula.offsets), bool(np.ptp(model.offset) > 0)
        censored = model.outcome.follow_up is not None
        scale = model.formula.response.scale
        return MeasureSet(self.response, model.family, self.options, scale, *facts, censored)

    @cached_property
    def threshold(self) -> Threshold | None:
        return self.chosen.threshold

    def rows(
        self, sample: Sample, held_out: HeldOut, agreement: Agreement, test: TestScores | None
    ) -> tuple[Scored, Scored | None]:
        model, scored = self.model, np.flatnonzero(held_out.scored)
        sampling, folds = sample.copies.each(model.outcome.shares), held_out.splits.folds[0, scored]
        rows = self.chosen.rows(agreement, held_out.units.take(scored), sampling[scored])
        ties = ranking.large_ties(model.step.fitted[scored], rows.exposure, rows.copies)
        rows = replace(rows, repeats=held_out.predicted[:, scored], folds=folds, ties=ties)
        if test is None:
            return rows, None
        sampling = np.ones(len(sealed := test.sealed.sample))
        if sample.sampling is not None and sealed.sampling is not None:  # scaled as in the test's weights
            sampling = sealed.sampling / np.append(sample.sampling, sealed.sampling).mean()
        # These intervals are about the fitted model itself, so the error of its fit does not widen them.
        return rows, self.chosen.rows(replace(test.agreement, inflation=1), make_units(sealed), sampling)

    def measures(self, rows: Scored) -> dict[str, Estimate]:
        return self.chosen.measures(rows, self.threshold)

    def scores(
        self, rows: Scored, factors: list[str], table: Table, sample: Sample, places: Ints
    ) -> MetricScores:
        """`places` says where the rows are in `sample`."""
        y, _, weights = rows.columns
        events, trials = np.inf, weights / rows.sampling
        if self.chosen.censored:
            events = min(y.sum(), np.count_nonzero(weights) - y.sum())
        elif self.response.is_probability:
            events = min(np.dot(trials, y), np.dot(trials, 1 - y))
        elif self.chosen.kind == "amount":
            events = rows.copies.sum(y) if self.response.is_rate else float(rows.copies.count(y != 0))
        cells = partial(breakdown.cells, rows, ratios=self.chosen.kind != "continuous")
        parts = dict(self._parts([*self.options.segments, *factors], table, sample, places))
        cut = self.threshold.value if self.threshold else None
        grades = []
        if self.chosen.ranks:
            grades = (
                survival.grades(rows, events)
                if self.chosen.censored
                else cells(breakdown.grades(rows, events))
            )
        return MetricScores(
            rows=rows.copies.total,
            units=rows.units.count,
            rough=bool(rows.units.count < FEWEST_UNITS or events < FEWEST_EVENTS),
            measures=breakdown.as_measures(self.measures(rows)),
            grades=grades,
            factors={name: cells(parts[name]) for name in factors if name in parts},
            segments={
                name: breakdown.by_segment(rows, parts[name], lambda part: self.measures(rows.take(part)))
                for name in self.options.segments
                if name in parts
            },
            confusion=decisions.confusion(rows, cut) if cut else None,
            net_benefit=decisions.decision_curve(rows, cut) if cut and self.chosen.ranks else None,
        )

    def leading_factors(self, rows: Scored, table: Table, sample: Sample, places: Ints) -> list[str]:
        """The model's variables between whose levels or fifths the predicted rate varies most."""
        few = thinned(len(rows), RANKING_ROWS if rows.copies.counts is None else len(rows))
        rate = ranking.rates(rows.agreement.predicted, rows.exposure)[few]
        exposure = (rows.agreement.weights * rows.exposure)[few]
        excess = exposure * (rate - np.average(rate, weights=exposure))
        between = {
            name: np.nansum(sums_by(codes, excess) ** 2 / sums_by(codes, exposure))
            for name, _, codes in by_columns(self.model, self.options, table, sample, places[few])
            if name and name not in self.options.segments and name not in self._in_offset
        }
        return sorted(between, key=lambda name: -np.float32(between[name]))[:MOST_FACTORS]

    @cached_property
    def _in_offset(self) -> set[str]:
        return {name for offset in self.model.formula.offsets for name in offset.variables}

    def _parts(
        self, names: list[str], table: Table, sample: Sample, places: Ints
    ) -> Iterator[tuple[str, breakdown.Parts]]:
        wanted = self.options.model_copy(update={"segments": tuple(names)})
        divisions = by_columns(self.model, wanted, table, sample, places) if names else ()
        for name, labels, codes in takewhile(lambda division: division[0] in names, divisions):
            if name and (parts := breakdown.levels(labels, codes, sample.copies.take(places))):
                yield name, parts
