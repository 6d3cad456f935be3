"""What `ns(x, df)` spans, for many variables at once. On few rows its own columns cost far more to make."""

import numpy as np

from selreport.arrays import Floats

MOST_ROWS = 500  # beyond, they cost less than the QR below


def curve_spans(variables: Floats, df: int) -> list[Floats | None]:
    """For each of variables x rows, df orthonormal centred columns; None if knots are tied, or nearly so."""
    x = variables - variables.min(axis=1, keepdims=True)
    x = x / x.max(axis=1, keepdims=True)
    knots = np.quantile(x, np.arange(df) / df, axis=1).T[..., None]  # the last is 1, and no row is beyond it
    past = np.maximum(x[:, None] - knots, 0)
    cubes = past * past * past / np.maximum(1 - knots, 1e-300)
    columns = np.concatenate([np.ones_like(x)[:, None], x[:, None], cubes[:, :-1] - cubes[:, -1:]], axis=1)
    axes, factors = np.linalg.qr(columns.mT)
    apart = np.abs(factors.diagonal(axis1=1, axis2=2)) > 1e-7 * np.linalg.norm(columns, axis=2)
    sound = apart.all(axis=1) & (knots[:, -1, 0] < 1)
    return [own[:, 1:].T if fine else None for own, fine in zip(axes, sound, strict=True)]
