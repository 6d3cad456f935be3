"""The fit to a large design, in a few passes over it, and without forming the basis."""

import numpy as np

from selreport.arrays import Floats
from selreport.core import FreeShape, Outcome
from selreport.core.basis import Basis, gram, row_blocks
from selreport.errors import FitError
from selreport.models.glm.newton import Solution, maximise

_STRIDE = 17  # a prime, so that it seldom falls in step with the table
_ROWS_PER_COLUMN = 20 * _STRIDE
_WIDE = 50  # columns, from which least squares gains at any length
_SETTLED = 1e-20  # a step's gain, as a share of the deviance
_NEAR = 1e-4  # the same, below which a step leaves the Hessian as it was


def streamed_fit(basis: Basis, outcome: Outcome, offset: Floats) -> tuple[Solution, Floats] | None:
    """The maximum, and about its Hessian in the basis. None unless plain Newton steps get there briskly."""
    family, y, weights = outcome.family, outcome.y, outcome.weights
    long, wide = len(y) >= _ROWS_PER_COLUMN * max(basis.rank, 20), basis.rank >= _WIDE
    if not (long or (wide and family.least_squares)) or isinstance(family, FreeShape):
        return None
    if (start := _start(basis, outcome, offset)) is None:
        return None
    (coordinates, hessian), transform = start, basis.transform
    eta, last, deviance, renew = np.empty(len(y)), np.inf, None, False
    while True:
        coefficients, gradient, products = transform @ coordinates, np.zeros(basis.rank), 0 * hessian
        for block in row_blocks(len(y), basis.rank):
            columns = basis.design.matrix(block, basis.kept)
            eta[block] = own = columns @ coefficients + offset[block]
            gradient += (weights[block] * family.score(y[block], own)) @ columns
            if renew:
                products += gram(columns, weights[block] * family.curvature(y[block], own))
        if renew:
            hessian = transform.T @ products @ transform
            if not np.isfinite(hessian).all() or np.linalg.eigvalsh(hessian).min(initial=1) <= 0:
                return None
        step = (
            gradient @ transform if family.least_squares else np.linalg.solve(hessian, gradient @ transform)
        )
        gain = float(step @ hessian @ step)
        if deviance is None or family.least_squares or gain <= _SETTLED * deviance:
            deviance = float(outcome.deviance(eta).sum())
        if gain <= _SETTLED * deviance:
            return Solution(coordinates, eta, outcome, deviance), hessian
        if not gain < last / 4:  # as where rounding in ill-conditioned columns swamps the step
            return None
        coordinates, last, renew = (
            coordinates + step,
            gain,
            not family.least_squares and gain > _NEAR * deviance,
        )


def _start(basis: Basis, outcome: Outcome, offset: Floats) -> tuple[Floats, Floats] | None:
    """Coordinates and a Hessian. If some rows vary in every direction and are not separated, nor are all."""
    if outcome.family.least_squares:
        target = outcome.weights * (outcome.y - offset)
        sums = np.array([basis.design.column(place) @ target for place in basis.kept.tolist()])
        return sums @ basis.transform, np.eye(basis.rank)
    rows = slice(None, None, _STRIDE)
    some, part = basis.design.matrix(rows, basis.kept) @ basis.transform, outcome.take(rows)
    if np.linalg.eigvalsh(gram(some, part.weights)).min(initial=1) < 0.3 / _STRIDE:
        return None
    try:
        rough = maximise(some, part, offset[rows])
    except FitError:
        return None
    return rough.coordinates, _STRIDE * gram(some, rough.curvature)
