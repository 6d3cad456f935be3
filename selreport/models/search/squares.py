"""One training set's least-squares problem, shrunk so that scoring a subset needs no pass over the rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from selreport.arrays import Floats, Ints, Mask
from selreport.core import Outcome
from selreport.core.basis import gram, triangular_factor
from selreport.formula import Design
from selreport.models.paths import padded
from selreport.models.search.pool import TermPool

# Columns have unit norm. A ridge this small moves no real direction, and keeps aliased subsets solvable.
RIDGE = 1e-10
ALIASED = 1e-8  # a column is aliased if its residual on the others is shorter than this
BATCH_CELLS = 200_000
_QR_WORK = 5 * 10**8  # rows x columns², in one call


@dataclass(frozen=True)
class SumsOfSquares:
    """Any subset of `columns` fits `target` as it would fit the weighted training rows."""

    pool: TermPool
    columns: Floats  # design columns x height
    target: Floats
    rows: int  # of bundles, the individuals

    def misfit_of(self, rss: Floats) -> Floats:
        """Minus twice the log-likelihood, up to a constant."""
        return self.rows * np.log(np.maximum(rss, 1e-300))

    def misfit(self, subsets: Mask) -> Floats:
        width = self.pool.widest(subsets)
        parts = batches(subsets, width * (width + len(self.target)))
        corners = [self.factors(*padded(self.pool.covered(part)))[:, -1, -1] for part in parts]
        return self.misfit_of(np.concatenate(corners) ** 2)

    def factors(self, index: Ints, real: Mask) -> Floats:
        """The triangular factor of each subset's `padded` columns, followed by the target."""
        return triangles(self.columns[index] * real[..., None], self.target)

    def factor(self, columns: Ints) -> Floats:
        return triangles(self.columns[columns][None], self.target)[0]


def batches(subsets: Mask, cells_each: int) -> Iterator[Mask]:
    size = max(1, BATCH_CELLS // cells_each)
    return (subsets[start : start + size] for start in range(0, len(subsets), size))


def triangles(blocks: Floats, target: Floats) -> Floats:
    """R of each block (columns x height) with the target beside it. Its last entry is the root of the RSS."""
    count, width, height = blocks.shape
    stacked = np.zeros((count, width + 1, height + width))
    stacked[:, :width, :height], stacked[:, width, :height] = blocks, target
    stacked[:, :width, height:] = RIDGE * np.eye(width)
    return triangular_factor(stacked.mT)


def tall_factor(matrix: Floats) -> Floats:
    """The R of a QR decomposition, in calls that are short enough to interrupt."""
    factors = [triangular_factor(run) for run in _runs(matrix)]
    return factors[0] if len(factors) == 1 else tall_factor(np.vstack(factors))


def tall_qr(matrix: Floats) -> tuple[Floats, Floats]:
    """The same, with Q before it."""
    parts = [np.linalg.qr(run) for run in _runs(matrix)]
    if len(parts) == 1:
        return parts[0]
    mixing, factor = tall_qr(np.vstack([part.R for part in parts]))
    shares = np.split(mixing, np.cumsum([len(part.R) for part in parts[:-1]]))
    return np.vstack([part.Q @ share for part, share in zip(parts, shares, strict=True)]), factor


def _runs(matrix: Floats) -> list[Floats]:
    rows, width = matrix.shape
    size = max(3 * width, _QR_WORK // (width + 10) ** 2)
    return [matrix[start : start + size] for start in range(0, rows, size)]


class ScaledDesign:
    """The design's columns, centred if there is an intercept, and of unit norm under the weights."""

    def __init__(self, design: Design, outcome: Outcome) -> None:
        self.design, self.outcome = design, outcome
        self.values, weights = design.matrix().T, outcome.weights
        self.centre = np.zeros(len(self.values))
        if design.formula.intercept:
            self.centre[1:] = self.values[1:] @ weights / weights.sum()
            self.values -= self.centre[:, None]
        norms = np.sqrt(np.einsum("ji,ji,i->j", self.values, self.values, weights))
        # The floor keeps the rounding errors of a constant column from being blown up into a predictor.
        norms = np.maximum(norms, 1e-5 * np.abs(self.centre) * np.sqrt(weights.sum()))
        self.scale = np.where(norms > 0, norms, 1)
        self.values /= self.scale[:, None]

    def training(self, rows: Mask) -> "TrainingRows":
        values = self.values
        if len(which := self.design.relearned):
            values, fresh = values.copy(), self.design.relearn_one(rows)
            values[which] = (fresh - self.centre[which, None]) / self.scale[which, None]
        return TrainingRows(self, rows, values)

    def to_original(self, coefficients: Floats) -> Floats:
        original = coefficients / self.scale
        original[0] -= original @ self.centre
        return original

    def from_original(self, original: Floats) -> Floats:
        coefficients = original * self.scale
        coefficients[0] += original @ self.centre * self.scale[0]
        return coefficients

    @cached_property
    def basis(self) -> tuple[Floats, Floats]:
        return tall_qr((self.values * np.sqrt(self.outcome.weights)).T)


@dataclass(frozen=True)
class TrainingRows:
    scaled: ScaledDesign
    rows: Mask
    values: Floats  # columns x all rows, with splines and the like learned from the training rows

    def squares(self, pool: TermPool, target: Floats, share: Floats) -> SumsOfSquares:
        """`target`, and the `share` of its weight that each row gets, are given for the training rows."""
        width, rows, count = len(self.values), len(target), self.scaled.outcome.copies.count(self.rows)
        if self.values is self.scaled.values and rows > 4 * width and rows * width**2 > 10**7:
            return SumsOfSquares(pool, *self._through_basis(target, share), count)
        root = np.sqrt(self.scaled.outcome.weights[self.rows] * share)
        stacked: Floats = np.empty((width + 1, rows))
        np.multiply(self.values.compress(self.rows, axis=1), root, out=stacked[:-1])
        stacked[-1] = target * root
        if rows > width + 1:
            stacked = tall_factor(stacked.T).T.copy()
        return SumsOfSquares(pool, stacked[:-1], stacked[-1], count)

    def _through_basis(self, target: Floats, share: Floats) -> tuple[Floats, Floats]:
        """Cross-products are much quicker than a QR, and as accurate when taken in an orthonormal basis."""
        basis, factor = self.scaled.basis
        shares, rest = np.zeros((2, len(self.rows)))
        shares[self.rows], rest[self.rows] = share, target * np.sqrt(self.scaled.outcome.weights[self.rows])
        values, vectors = np.linalg.eigh(gram(basis, shares))
        known = values > 1e-12 * values[-1]
        lengths, axes = np.sqrt(values[known]), vectors[:, known]
        along = (shares * rest) @ basis @ axes / lengths
        rest -= basis @ (axes @ (along / lengths))
        columns = np.pad(factor.T @ axes * lengths, [(0, 0), (0, 1)])
        return columns, np.append(along, np.sqrt(shares @ rest**2))
