"""From the fits along a path, searched or penalised, to the predictions that resampling asks for."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from selreport.arrays import Floats
from selreport.core.learner import Refits, Remark, Resamples
from selreport.core.outcome import Outcome


@dataclass
class Trail:
    """Every step of a path on one training set; NaN where a step has no fit."""

    values: Floats  # columns x all rows
    coefficients: Floats  # steps x columns
    rank: Floats  # for a penalty, the effective degrees of freedom
    theta: Floats
    remarks: set[Remark] = field(default_factory=set)
    failure: str | None = None


def failed(steps: int, rows: int, failure: str) -> Trail:
    undefined = np.full(steps, np.nan)
    return Trail(np.zeros((1, rows)), undefined[:, None], undefined, undefined, failure=failure)


def withhold_criteria(columns: int, rows: int) -> str | None:
    if 2 * columns < rows:
        return None
    return (
        f"With {columns:,} columns to choose from and {rows:,} rows, a close fit says little about the "
        "noise variance, so AIC and BIC would favour a model that fits the noise. Cross-validation decides."
    )


def as_refits(
    trails: Sequence[Trail],
    resamples: Resamples,
    first: int,
    outcome: Outcome,
    offset: Floats,
    likelihood: bool,
    coefficients: Floats | None,
) -> Refits:
    """`first` is the number, within the call, of the first of these resamples."""
    predicted, logliks = [], []
    for trail, train, test in zip(trails, resamples.train, resamples.test, strict=True):
        if likelihood or outcome.scale is not None:
            eta = trail.coefficients @ trail.values + offset
            trains, tests = (np.broadcast_to(rows, eta.shape) for rows in (train, test))
            predicted.append(outcome.predict(eta, trains, tests).reshape(len(eta), -1))
        else:
            eta = trail.coefficients @ trail.values.compress(test, axis=1) + offset[test]
            predicted.append(outcome.family.link.mean(eta))
        if likelihood:
            part = outcome.take(train)
            deviances = part.deviance(eta.compress(train, axis=1), trail.theta[:, None]).sum(axis=1)
            logliks.append([part.loglik(*fit) for fit in zip(deviances, trail.theta, strict=True)])
    owners, rows = np.nonzero(resamples.test)
    return Refits(
        owners=owners + first,
        rows=rows,
        predicted=np.hstack(predicted),
        k=np.array([trail.rank for trail in trails]).T + outcome.family.nuisance,
        loglik=np.array(logliks).T if likelihood else None,
        coefficients=coefficients,
        remarks=dict(Counter(remark for trail in trails for remark in sorted(trail.remarks))),
        failure=next((trail.failure for trail in trails if trail.failure), None),
    )
