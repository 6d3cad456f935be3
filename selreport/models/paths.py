"""From the fits along a path, searched or penalised, to the predictions that resampling asks for."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from selreport.arrays import Floats
from selreport.core import Outcome, Refits, Remark, Resamples


@dataclass
class PathFit:
    """Every step of a path on one training set; NaN where a step has no fit."""

    values: Floats  # columns x all rows
    coefficients: Floats  # steps x columns
    rank: Floats  # for a penalty, the effective degrees of freedom
    shape: Floats  # of the family
    remarks: set[Remark] = field(default_factory=set)
    failure: str | None = None


def failed(steps: int, rows: int, failure: str) -> PathFit:
    undefined = np.full(steps, np.nan)
    return PathFit(np.zeros((1, rows)), undefined[:, None], undefined, undefined, failure=failure)


def withhold_criteria(columns: int, rows: int) -> str | None:
    if 2 * columns < rows:
        return None
    return (
        f"With {columns:,} columns to choose from and {rows:,} rows, a close fit says little about the "
        "noise variance, so AIC and BIC would favour a model that fits the noise. Cross-validation decides."
    )


def as_refits(
    fits: Sequence[PathFit],
    resamples: Resamples,
    first: int,
    outcome: Outcome,
    offset: Floats,
    likelihood: bool,
    coefficients: Floats | None,
) -> Refits:
    """`first` is the number, within the call, of the first of these resamples."""
    predicted, logliks = [], []
    for fit, train, test in zip(fits, resamples.train, resamples.test, strict=True):
        if likelihood or outcome.scale is not None:
            eta = fit.coefficients @ fit.values + offset
            trains, tests = (np.broadcast_to(rows, eta.shape) for rows in (train, test))
            predicted.append(outcome.predict(eta, trains, tests).reshape(len(eta), -1))
        else:
            eta = fit.coefficients @ fit.values.compress(test, axis=1) + offset[test]
            predicted.append(outcome.family.link.mean(eta))
        if likelihood:
            part = outcome.take(train)
            deviances = part.refit_deviances(eta.compress(train, axis=1), fit.shape)
            logliks.append(part.refit_logliks(deviances, fit.shape))
    owners, rows = np.nonzero(resamples.test)
    return Refits(
        owners=owners + first,
        rows=rows,
        predicted=np.hstack(predicted),
        k=np.array([fit.rank for fit in fits]).T + outcome.family.extra_parameters,
        loglik=np.array(logliks).T if likelihood else None,
        coefficients=coefficients,
        remarks=dict(Counter(remark for fit in fits for remark in sorted(fit.remarks))),
        failure=next((fit.failure for fit in fits if fit.failure), None),
    )
