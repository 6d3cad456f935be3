"""What searches and penalties share: turning the fits along a path into a resample's predictions."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from selreport.arrays import Floats, Ints, Mask
from selreport.core import LeaveOneOut, Outcome, PathLearner, Refits, Remark, Resamples
from selreport.errors import FitError
from selreport.formula import Design


@dataclass
class PathFit:
    """Every step of a path on one training set; NaN where a step has no fit."""

    values: Floats  # columns x all rows
    coefficients: Floats  # steps x columns
    rank: Floats  # for a penalty, the effective degrees of freedom
    shape: Floats  # of the family
    to_original: Callable[[Floats], Floats]  # from one step's coefficients to the design's own
    remarks: set[Remark] = field(default_factory=set)
    failure: str | None = None


class GLMPath(PathLearner):
    """A path of GLMs whose columns come from one design."""

    def __init__(self, design: Design, outcome: Outcome, columns: int) -> None:
        self.design, self.outcome, self.offset = design, outcome, design.offset_or_zeros
        self.criteria_withheld = criteria_withheld(columns, outcome.copies.total)

    @abstractmethod
    def path_fits(self, resamples: Resamples | LeaveOneOut, likelihood: bool) -> Iterator[list[PathFit]]:
        """The path on each training set, in order, a few at a time."""

    def prefitted(self, coefficients: Floats, to_original: Callable[[Floats], Floats]) -> Floats:
        """For each step, the parameters that went into its columns before they got a coefficient."""
        if not self.design.prefitted.any():
            return np.zeros(len(coefficients))
        return (np.vstack([to_original(step) for step in coefficients]) != 0) @ self.design.prefitted * 1.0

    def failed(self, error: FitError) -> PathFit:
        undefined, unknown = np.full(len(self.steps), np.nan), np.full(len(self.design.columns), np.nan)
        values = np.zeros((1, self.design.n_rows))
        return PathFit(
            values, undefined[:, None], undefined, undefined, lambda _: unknown, failure=str(error)
        )

    def refit(
        self,
        resamples: Resamples | LeaveOneOut,
        *,
        likelihood: bool = False,
        coefficients_of: int | None = None,
    ) -> Iterator[Refits]:
        outcome, first = self.outcome, 0
        for fits in self.path_fits(resamples, likelihood):
            run = resamples[first : first + len(fits)]
            predicted, logliks, coefficients = [], [], []
            for fit, train, test in zip(fits, run.train, run.test, strict=True):
                if likelihood or outcome.scale is not None:
                    eta = fit.coefficients @ fit.values + self.offset
                    trains, tests = (np.broadcast_to(rows, eta.shape) for rows in (train, test))
                    predicted.append(outcome.predict(eta, trains, tests).reshape(len(eta), -1))
                else:
                    eta = fit.coefficients @ fit.values.compress(test, axis=1) + self.offset[test]
                    predicted.append(outcome.family.link.mean(eta))
                if likelihood:
                    part = outcome.take(train)
                    deviances = part.refit_deviances(eta.compress(train, axis=1), fit.shape)
                    logliks.append(part.refit_logliks(deviances, fit.shape))
                if coefficients_of is not None:
                    coefficients.append(fit.to_original(fit.coefficients[coefficients_of]))
            owners, rows = np.nonzero(run.test)
            yield Refits(
                owners=owners + first,
                rows=rows,
                predicted=np.hstack(predicted),
                k=np.array([fit.rank + self.prefitted(fit.coefficients, fit.to_original) for fit in fits]).T
                + outcome.family.extra_parameters,
                loglik=np.array(logliks).T if likelihood else None,
                coefficients=np.vstack(coefficients) if coefficients else None,
                remarks=dict(Counter(remark for fit in fits for remark in sorted(fit.remarks))),
                failure=next((fit.failure for fit in fits if fit.failure), None),
            )
            first += len(fits)


def criteria_withheld(columns: int, rows: int) -> str | None:
    """Why a path over this many columns gives no likelihood, if it gives none."""
    if 2 * columns < rows:
        return None
    return (
        f"With {columns:,} columns to choose from and {rows:,} rows, a close fit says "
        "little about the noise variance, so AIC and BIC would favour a model that fits the noise. "
        "Cross-validation decides."
    )


def padded(chosen: Mask) -> tuple[Ints, Mask]:
    """The chosen places of each row, and which entries are real rather than padding."""
    counts = chosen.sum(axis=1)
    real = np.arange(counts.max()) < counts[:, None]
    index = np.zeros(real.shape, dtype=np.intp)
    index[real] = np.flatnonzero(chosen) % chosen.shape[1]
    return index, real
