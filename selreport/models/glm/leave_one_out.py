"""Leaving out each row by one Newton step from the full fit, which is exact for least squares."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from selreport.arrays import Ints
from selreport.core import Refits, Remark
from selreport.models.glm.matrices import Matrix, information
from selreport.models.glm.newton import Solution

# Up to this many rows a GLM is refitted in full, and beyond it so is each row of more than this leverage.
MOST_EXACT_ROWS, MOST_LEVERAGE = 2_000, 0.01


def leave_one_out(
    matrix: Matrix, full: Solution, refit: Callable[[Ints], Iterable[Refits]], likelihood: bool
) -> Refits:
    """`refit` leaves out the rows that need more."""
    outcome, family, rows = full.outcome, full.outcome.family, np.arange(len(full.eta))
    reach, _ = information(matrix, full.curvature).spread()
    leverage = reach * full.curvature
    score = outcome.weights * family.score(outcome.y, full.eta)
    shift = reach * score / (1 - leverage)
    k = np.full((1, len(rows)), float(matrix.shape[1] + family.extra_parameters))
    refits = Refits(rows, rows, family.link.mean(full.eta - shift)[None], k)
    if likelihood:
        deviances = full.deviance - outcome.deviance(full.eta) - score * shift
        refits = replace(refits, loglik=outcome.logliks_without_each(deviances)[None])
    remarks: Counter[Remark] = Counter()
    failure = None
    for exact in refit(np.flatnonzero(leverage > (0.99 if family.least_squares else MOST_LEVERAGE))):
        refits.predicted[:, exact.rows], refits.k[:, exact.rows] = exact.predicted, exact.k
        if refits.loglik is not None:
            refits.loglik[:, exact.rows] = exact.loglik
        remarks.update(exact.remarks)
        failure = exact.failure or failure
    return replace(refits, remarks=remarks, failure=failure)
