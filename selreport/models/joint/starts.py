"""A mixture's likelihood can have several maxima, so a fit that is not sharply determined is tried again."""

from contextlib import suppress

import numpy as np

from selreport.errors import FitError
from selreport.models.joint.newton import Maximum, maximise
from selreport.models.joint.problem import Problem

SHARP = 0.1  # the standard error of the least certain direction, as a root mean square of the predictors
_HIGHER = 1e-4  # less is the same maximum, and must not let rounding choose


def highest_maximum(problem: Problem) -> Maximum:
    best, weights = maximise(problem), problem.likelihood.outcome.weights
    if not best.held and np.linalg.eigvalsh(best.hessian).min(initial=np.inf) * len(weights) > SHARP**-2:
        return best
    for start in problem.likelihood.other_starts(problem.matrices):
        with suppress(FitError):
            if (other := maximise(problem, start)).loglik > best.loglik + _HIGHER * weights.mean():
                best = other
    return best
