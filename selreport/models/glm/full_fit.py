"""The fit to all rows. Where they are many, it spares passes over them, and reaches the same maximum."""

from contextlib import suppress

import numpy as np

from selreport.arrays import Floats
from selreport.core import Outcome
from selreport.core.basis import Basis, gram, row_blocks
from selreport.errors import FitError
from selreport.models.glm.newton import Solution, maximise

_STRIDE = 17  # a prime, so that it seldom falls in step with the table
_ROWS_PER_COLUMN = 20 * _STRIDE


def has_many_rows(basis: Basis) -> bool:
    return basis.design.n_rows >= _ROWS_PER_COLUMN * max(basis.rank, 20)


def streamed_least_squares(basis: Basis, outcome: Outcome, offset: Floats) -> Solution | None:
    """Without forming the basis. None if rounding in the design's own columns keeps it from settling."""
    coordinates, eta = np.zeros(basis.rank), np.empty(len(offset))
    for _ in range(3):
        coefficients, gradient = basis.transform @ coordinates, np.zeros(basis.rank)
        for block in row_blocks(len(eta), basis.rank):
            columns = basis.design.matrix(block, basis.kept)
            eta[block] = columns @ coefficients + offset[block]
            gradient += (outcome.weights[block] * (outcome.y[block] - eta[block])) @ columns
        step, deviance = gradient @ basis.transform, float(outcome.deviance(eta).sum())
        if step @ step <= 1e-24 * deviance:
            return Solution(coordinates, eta, outcome, deviance)
        coordinates = coordinates + step
    return None


def from_few_rows(matrix: Floats, outcome: Outcome, offset: Floats) -> Solution:
    """Starts from a fit to some of the rows, if they hold their share of every direction of the basis."""
    some, part = matrix[::_STRIDE].copy(), outcome.take(slice(None, None, _STRIDE))
    if np.linalg.eigvalsh(gram(some, part.weights)).min(initial=1) > 0.3 / _STRIDE:
        with suppress(FitError, np.linalg.LinAlgError):
            rough = maximise(some, part, offset[::_STRIDE])
            scores = outcome.weights * rough.outcome.family.score(
                outcome.y, matrix @ rough.coordinates + offset
            )
            step = np.linalg.solve(_STRIDE * gram(some, rough.curvature), scores @ matrix)
            return maximise(matrix, outcome, offset, rough.coordinates + step)
    return maximise(matrix, outcome, offset)
