"""Each benchmark beside the defended model: the paired gap, and its interval."""

from dataclasses import dataclass

import numpy as np

from selreport.arrays import Floats, Ints, Mask, finite, sums_by
from selreport.core import FittedModel, Response, critical, one_sided
from selreport.core.metrics import BRIER, auc_within
from selreport.record.benchmarks import BenchmarkResult, PairedError
from selreport.record.findings import Interval
from selreport.study import Scores
from selreport.validation.benchmarks import BenchmarkRun
from selreport.validation.results import HeldOut
from selreport.validation.units import UnitLosses, Units


@dataclass(frozen=True)
class Pairing:
    """A benchmark and the model, on the rows that both predict."""

    error: PairedError
    log_ratio: float  # of the benchmark's loss to the model's
    se: float
    df: int

    def p(self, allowance: float = 0) -> float:
        """One-sided, that the benchmark's loss is no lower than the model's less this share of it."""
        lead = np.log1p(-allowance) - self.log_ratio
        return one_sided(lead / self.se, self.df) if self.se else float(lead <= 0)


def pair(
    response: Response, y: Floats, weights: Floats, own: Floats, other: Floats, units: Units, folds: Ints
) -> Pairing | None:
    """`own` and `other` are repeats x rows. None unless two units have both.

    The interval is for the log of the ratio, in which one wild row cannot make a disaster look like a tie.
    """
    if (units := units.take(rows := _known(other))).count < 2:
        return None
    y, weights, own, other, metric = y[rows], weights[rows], own[:, rows], other[:, rows], response.metric
    by_row = np.array([metric.of(y, one).mean(axis=0) for one in (own, other)])
    losses = UnitLosses.of(by_row, weights, units)
    # Exact predictions have a loss of 0, or of rounding error alone, and no ratio.
    floor = max(1e-12 * losses.means.max(), 1e-20 * float(np.mean(y**2)), 1e-300)
    floored = UnitLosses.of(np.maximum(by_row, floor), weights, units)
    log_ratio = float(np.log(floored.means[1] / floored.means[0]))
    se = float(UnitLosses(floored.totals / floored.means[:, None], floored.weights).errors(0)[1])
    reach = critical(units.count - 1) * se + 1e-7  # two solvers of one model agree no better
    estimate, low, high = np.exp(metric.power * (log_ratio + np.array([0, -reach, reach])))
    model_auc, auc = (
        finite(auc_within(folds[rows], y, one[0], weights)) if response.is_probability else None
        for one in (own, other)
    )
    error = PairedError(
        rows=len(y),
        loss=losses.means[1],
        model_loss=losses.means[0],
        gap_se=losses.errors(0)[1],
        ratio=Interval(estimate=estimate, low=low, high=high),
        versus_selected="better" if high < 1 else "worse" if low > 1 else "indistinguishable",
        auc=auc,
        model_auc=model_auc,
        observed=np.ravel(np.average(y, 0, weights))[response.leading],
        predicted=np.ravel(np.average(other.mean(axis=0), 0, weights))[response.leading],
    )
    return Pairing(error, log_ratio, se, units.count - 1)


def _known(predicted: Floats) -> Mask:
    """The rows that have a prediction."""
    return ~np.isnan(np.atleast_3d(predicted)[0, :, 0])


@dataclass(frozen=True)
class BenchmarkGap:
    run: BenchmarkRun
    held_out: Pairing
    test: Pairing | None = None

    @classmethod
    def of(cls, run: BenchmarkRun, response: Response, held_out: HeldOut) -> "BenchmarkGap":
        predicted, folds = (held_out.predicted, run.predicted), held_out.splits.folds[0]
        paired = pair(response, response.y, response.weights, *predicted, held_out.units, folds)
        assert paired  # a run with fewer units was refused
        return cls(run, paired)

    def result(self, response: Response, held_out: HeldOut, model: FittedModel) -> BenchmarkResult:
        run, formula = self.run, self.run.formula
        rows = _known(run.predicted)
        y, weights, predicted = response.y[rows], response.weights[rows], run.predicted[:, rows]
        by_fold = np.concatenate(
            [
                sums_by(folds, weights * loss) / sums_by(folds, weights)
                for folds, loss in zip(
                    held_out.splits.folds[:, rows], response.metric.of(y, predicted), strict=True
                )
            ]
        )
        by_fold = by_fold[~np.isnan(by_fold)]  # a fold may have no scores
        extra, lacks = [], []
        if formula:
            extra = [name for name in formula.variables if name not in model.step.variables]
            lacks = [name for name in model.predictors if name not in formula.variables]
            lacks += [offset.node.typed for offset in model.formula.offsets if not formula.offsets]
        return BenchmarkResult(
            name=run.name,
            kind=run.spec.kind,
            formula=run.spec.column if isinstance(run.spec, Scores) else run.spec.formula,
            n=int((rows | ~held_out.scored).sum()),
            held_out=self.held_out.error,
            test=self.test and self.test.error,
            cv_sd=float(by_fold.std(ddof=1)) if len(by_fold) > 1 else None,
            brier=np.average(BRIER.of(y, predicted).mean(axis=0), weights=weights)
            if response.is_probability
            else None,
            extra=extra,
            lacks=lacks,
            notes=run.notes,
        )
