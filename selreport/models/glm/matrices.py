"""The two forms in which the solvers take a design: plain, or with a large factor held as its codes.

No row has two levels, so the factor's block of the information matrix is diagonal. It is swept out: the other
columns are solved for within the levels, and each level's effect follows by itself.
"""

from dataclasses import dataclass

import numpy as np

from selreport.arrays import Floats, Ints, Mask
from selreport.core.basis import gram, triangular_factor

# Information is relative to the full fit's, so this is the share of a direction's that is left.
NO_INFORMATION = 1e-11


@dataclass(frozen=True)
class SweptMatrix:
    """Some columns, and after them an indicator for each level. It multiplies as that matrix would."""

    columns: Floats
    codes: Ints
    levels: int

    __array_ufunc__ = None  # so that numpy leaves `values @ matrix` to us

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.codes), self.columns.shape[1] + self.levels

    def __getitem__(self, rows: Mask) -> "SweptMatrix":
        return SweptMatrix(self.columns.compress(rows, axis=0), self.codes[rows], self.levels)

    def __matmul__(self, coordinates: Floats) -> Floats:
        return self.columns @ coordinates[: -self.levels] + coordinates[-self.levels :].take(self.codes)

    def __rmatmul__(self, values: Floats) -> Floats:
        return np.append(values @ self.columns, self.totals(values))

    def totals(self, values: Floats) -> Floats:
        return np.bincount(self.codes, values, self.levels).astype(float, copy=False)

    def means(self, weights: Floats) -> tuple[Floats, Floats]:
        """Each level's weight, and its means of the columns. A level with no weight has means of 0."""
        from scipy.sparse import csc_array

        rows, totals = len(self.codes), self.totals(weights)
        by_level = csc_array((weights, self.codes, np.arange(rows + 1)), (self.levels, rows))
        return totals, by_level @ self.columns / np.where(totals > 0, totals, 1)[:, None]


Matrix = Floats | SweptMatrix


class Information:
    """A matrix's weighted cross-products. Its methods raise LinAlgError if they are singular."""

    def __init__(self, matrix: Floats, weights: Floats) -> None:
        self.columns, self.products = matrix, gram(matrix, weights)

    def solve(self, gradient: Floats, unit: float = np.inf) -> Floats:
        """Newton's step. `unit` is that of the linear predictor, unless one step is exact."""
        return np.linalg.solve(self.products, gradient)

    def spread(self) -> tuple[Floats, float]:
        """The variance of each row's linear predictor, and the log-determinant."""
        root = np.linalg.cholesky(self.products)
        whitened = self._centred() @ np.linalg.inv(root).T
        return np.einsum("ij,ij->i", whitened, whitened), 2 * np.log(root.diagonal()).sum()

    def _centred(self) -> Floats:
        return self.columns


class SweptInformation(Information):
    """`products` are those within the levels. A level without rows is left out, and never moves."""

    def __init__(self, matrix: SweptMatrix, weights: Floats) -> None:
        super().__init__(matrix.columns, weights)
        totals, self.means = matrix.means(weights)
        self.products -= (self.means.T * totals) @ self.means
        self.codes, self.present = matrix.codes, totals > 0
        self.totals = np.where(self.present, totals, 1)

    def solve(self, gradient: Floats, unit: float = np.inf, span: Floats | None = None) -> Floats:
        """The slopes move only within `span`, if that is given."""
        own, by_level = np.split(gradient, [len(self.products)])
        own = own - by_level @ self.means
        if span is None:
            slopes = super().solve(own)
        else:
            slopes = span @ np.linalg.solve(span.T @ self.products @ span, own @ span)
        # One level among thousands could overshoot unseen, since the others' gain hides its loss.
        moves = (by_level / self.totals).clip(-2 * unit, 2 * unit)
        return np.append(slopes, moves - self.means @ slopes)

    def spread(self) -> tuple[Floats, float]:
        variances, logarithm = super().spread()
        return variances + 1 / self.totals[self.codes], logarithm + np.log(self.totals).sum()

    def directions(self) -> tuple[Floats, Floats]:
        """Those of the slopes that the rows determine, and the rest. All rows would give the identity."""
        values, vectors = np.linalg.eigh(self.products)
        known = values > NO_INFORMATION * values.max(initial=1)
        return vectors[:, known], vectors[:, ~known]

    def _centred(self) -> Floats:
        return self.columns - self.means.take(self.codes, axis=0)


def information(matrix: Matrix, weights: Floats) -> Information:
    return (
        SweptInformation(matrix, weights) if isinstance(matrix, SweptMatrix) else Information(matrix, weights)
    )


def determined(matrix: Matrix, weights: Floats) -> Matrix:
    """Some rows of an orthonormal matrix, without the directions in which they do not vary."""
    if isinstance(matrix, SweptMatrix):
        span, _ = SweptInformation(matrix, weights).directions()
        return SweptMatrix(matrix.columns @ span, matrix.codes, matrix.levels)
    _, sizes, axes = np.linalg.svd(triangular_factor(matrix), full_matrices=False)
    kept = sizes > 1e-7 * sizes[0]
    return matrix @ (axes[kept].T / sizes[kept])
