"""The measures of a model of classes: of its likeliest class, and of each class against the rest."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from selreport.arrays import Floats, Ints
from selreport.core import FittedModel, Sample
from selreport.data import Table
from selreport.findings.metrics import breakdown, calibration, errors, ranking
from selreport.findings.metrics.estimates import Estimate, Scored, gap, share, spread
from selreport.findings.metrics.scores import FEWEST_EVENTS
from selreport.findings.sealed_test import TestScores
from selreport.findings.segments import by_columns
from selreport.record.metrics import ClassScores, Metrics, MetricScores
from selreport.record.setting import ResponseSummary
from selreport.validation.expected import FEWEST_UNITS
from selreport.validation.summary import Summary

MOST_EVENTS = 25  # that count towards a class's grades, which makes five of them


def class_metrics(
    summary: Summary,
    model: FittedModel,
    each: Sequence[tuple[Scored, Scored | None]],
    test: TestScores | None,
) -> Metrics:
    """`each` has every class's rows: out of fold, and in the test set."""
    scorer, table = _ClassScorer(summary, model), summary.validator.candidates.table
    scored, tested = np.flatnonzero(summary.results.splits.scored), None
    if test:
        sealed, rows = test.sealed.sample, [one for _, one in each if one]
        tested = scorer.scores(rows, test.sealed.table or table, sealed, np.arange(len(sealed)))
    return Metrics(
        kind="classes",
        ranks=bool(model.step.variables),
        threshold=None,
        original=None,
        logged=False,
        per_exposure=False,
        held_out=scorer.scores([one for one, _ in each], table, summary.validator.sample, scored),
        test=tested,
    )


@dataclass(frozen=True)
class _ClassScorer:
    summary: Summary
    model: FittedModel

    def scores(self, each: list[Scored], table: Table, sample: Sample, places: Ints) -> MetricScores:
        """`places` says where the rows are in `sample`."""
        rows, options, (y, called) = each[0], self.summary.options, _classed(each)
        weights, counts = rows.agreement.weights / rows.copies.mean(rows.sampling), rows.copies.sum(y.T)
        divisions = by_columns(self.model, options, table, sample, places) if options.segments else ()
        named = takewhile(lambda division: division[0] in options.segments, divisions)
        parts = {name: breakdown.levels(labels, codes, rows.copies) for name, labels, codes in named if name}
        return MetricScores(
            rows=rows.copies.total,
            units=rows.units.count,
            rough=bool(rows.units.count < FEWEST_UNITS or counts.min() < FEWEST_EVENTS),
            measures=breakdown.as_measures(self.measures(each)),
            grades=[],
            factors={},
            segments={
                name: breakdown.by_segment(
                    rows, own, lambda part: self.measures([one.take(part) for one in each])
                )
                for name, own in parts.items()
                if own
            },
            confusion=None,
            net_benefit=None,
            classes=[
                ClassScores(
                    name=name,
                    called=(called @ (weights * one.agreement.y)).tolist(),
                    grades=breakdown.cells(one, breakdown.grades(one, min(count, MOST_EVENTS)), ratios=True)
                    if self.model.step.variables
                    else [],
                )
                for name, one, count in zip(self.model.outcome.levels, each, counts, strict=True)
            ],
        )

    def measures(self, each: list[Scored]) -> dict[str, Estimate]:
        return class_measures(each, self.summary.response, ranks=bool(self.model.step.variables))


def class_measures(each: list[Scored], response: ResponseSummary, *, ranks: bool) -> dict[str, Estimate]:
    rows, (y, called) = each[0], _classed(each)
    weights = rows.agreement.weights
    hits = (y * called).sum(axis=0)
    # The class that is commonest among the rows fitted, and not among those scored.
    usual = y[np.array([*response.classes.values()], dtype=np.float32).argmax()]
    accuracy, commonest = (share(weights * one, weights * (1 - one), rows) for one in (hits, usual))
    recalls = [share(weights * own * hits, weights * own * (1 - hits), rows) for own in y]
    found = {
        "accuracy": accuracy,
        "commonest_accuracy": commonest,
        "accuracy_gain": _difference(accuracy, commonest, rows),
        "balanced_accuracy": _average([one for one in recalls if np.isfinite(one.value)], rows),
        "brier": errors.class_brier(each),
    }
    if ranks and response.ordered:
        found["concordance"] = ranking.concordance(each)
    for name, own, recall, its_calls in zip(response.classes, each, recalls, called, strict=True):
        of_class = {
            "sensitivity": recall,
            "ppv": share(weights * its_calls * hits, weights * its_calls * (1 - hits), rows),
            "observed_expected": calibration.observed_expected(own),
        }
        if ranks and 0 < own.agreement.y.mean() < 1:
            of_class = {"auc": ranking.discrimination(own)["auc"]} | of_class | calibration.slope(own)
        found |= {f"{measure}({name})": one for measure, one in of_class.items()}
    return found


def _classed(each: list[Scored]) -> tuple[Floats, Floats]:
    """Classes x rows: the observed class, and the likeliest. Rounding keeps a tie a tie on every machine."""
    likeliest = np.array([one.agreement.predicted for one in each], dtype=np.float32).argmax(axis=0)
    return np.array([one.agreement.y for one in each]), np.eye(len(each))[:, likeliest]


def _difference(one: Estimate, other: Estimate, rows: Scored) -> Estimate:
    """Of two shares of the same rows."""
    first, second = (rows.units.in_totals.each(rows.units.totals(own.influence), 0.5) for own in (one, other))
    size = np.linalg.norm(first) * np.linalg.norm(second)
    if np.allclose(first, second, rtol=0, atol=1e-14) and one.value == other.value:
        return Estimate(0, np.nan, np.nan, 0 * one.influence)
    return Estimate(
        *gap(one, other, float(first @ second / size) if size else 0), one.influence - other.influence
    )


def _average(shares: list[Estimate], rows: Scored) -> Estimate:
    """Its interval is made from their own, which stay open at 0 and 1, unless the units' scatter is wider."""
    values, lows, highs = np.array([one[:3] for one in shares]).T
    value, influence = values.mean(), np.mean([one.influence for one in shares], axis=0)
    seen = 0 if rows.independent else np.prod(spread(influence, rows.units))
    below, above = (np.fmax(np.linalg.norm(ends - values) / len(values), seen) for ends in (lows, highs))
    return Estimate(value, max(0, value - below), min(1, value + above), influence)
