"""The delta method for a prediction that is made from several linear predictors, on the scale of its link."""

from collections.abc import Sequence

import numpy as np

from selreport.arrays import Floats
from selreport.core import Family

_NUDGE = 1e-7  # less than the gap between any two cut-points


def link_slopes(family: Family, etas: Sequence[Floats]) -> Floats:
    """Predictors x rows x classes: the slope of the prediction's link in each. A mean counts as one class."""
    nudges = _NUDGE * np.eye(len(etas))[:, :, None]
    rises = np.array([family.on_link(list(etas + one)) - family.on_link(list(etas - one)) for one in nudges])
    return np.atleast_3d(rises) / (2 * _NUDGE)


def link_errors(family: Family, matrices: Sequence[Floats], etas: Sequence[Floats], root: Floats) -> Floats:
    """Rows x classes: standard errors. root @ root.T is the covariance of all the matrices' coefficients."""
    roots = np.split(root, np.cumsum([matrix.shape[1] for matrix in matrices[:-1]]))
    errors, size = [], 1 + 10**6 // (len(etas) * (1 + root.shape[1]))
    for start in range(0, len(etas[0]), size):
        block = slice(start, start + size)
        moves = np.stack([matrix[block] @ own for matrix, own in zip(matrices, roots, strict=True)], axis=1)
        slopes = link_slopes(family, [eta[block] for eta in etas])
        errors.append(np.linalg.norm(slopes.transpose(1, 2, 0) @ moves, axis=2))
    return np.vstack(errors)
