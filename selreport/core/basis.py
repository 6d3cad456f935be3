"""An orthonormal basis for a design, in which units and collinearity no longer matter."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from selreport.arrays import Floats, Ints
from selreport.core.copies import Copies
from selreport.formula import Design, DesignTerm
from selreport.record.model import Alias

# A column is aliased when what the earlier ones leave of it is no more than rounding would leave.
_ROUNDING = 5e-13
_BLOCK_CELLS = 200_000


def row_blocks(rows: int, width: int) -> Iterator[slice]:
    """Runs of rows that fit the processor's cache."""
    size = max(_BLOCK_CELLS // max(width, 1), 4 * width, 256)
    return (slice(start, start + size) for start in range(0, rows, size))


def gram(matrix: Floats, weights: Floats) -> Floats:
    """matrix' diag(weights) matrix, without a weighted copy of the whole matrix."""
    total = np.zeros((matrix.shape[1],) * 2)
    if (weights == 1).all():
        return matrix.T @ matrix
    root = np.sqrt(weights)
    for block in row_blocks(*matrix.shape):
        weighted = matrix[block] * root[block, None]
        total += weighted.T @ weighted
    return total


def triangular_factor(matrix: Floats) -> Floats:
    """The R of a QR decomposition."""
    return np.asarray(np.linalg.qr(matrix, mode="r"))


@dataclass(frozen=True)
class Basis:
    """`design[:, kept] @ transform` is orthonormal under the weights that it was made with."""

    design: Design
    kept: Ints  # the columns that are not aliased; relearned ones last
    transform: Floats  # upper triangular

    @property
    def rank(self) -> int:
        return len(self.kept)

    @property
    def relearned(self) -> int:
        """How many of its columns each training set makes again."""
        return int(np.isin(self.kept, self.design.relearned).sum())

    @property
    def aliased(self) -> list[str]:
        return other_columns(self.design, self.kept)

    def under(self, hessian: Floats) -> tuple["Basis", Floats]:
        """The basis in which this Hessian is the identity, and what takes coordinates there."""
        root = np.linalg.cholesky(hessian).T
        return replace(self, transform=self.transform @ np.linalg.inv(root)), root

    def places(self, term: DesignTerm) -> Ints:
        """Where a term's columns stand among the kept ones."""
        return np.flatnonzero((self.kept >= term.columns.start) & (self.kept < term.columns.stop))

    def matrix(self) -> Floats:
        """The basis row by row. Callers drop it after use: eight candidates must not hold eight copies."""
        matrix = np.empty((self.design.n_rows, self.rank))
        for block in row_blocks(*matrix.shape):
            np.matmul(self.design.matrix(block, self.kept), self.transform, out=matrix[block])
        return matrix

    def coefficients(self, coordinates: Floats) -> Floats:
        """Coefficients of the design's own columns, NaN where aliased."""
        coefficients = np.full((*coordinates.shape[:-1], len(self.design.columns)), np.nan)
        coefficients[..., self.kept] = coordinates @ self.transform.T
        return coefficients


def other_columns(design: Design, kept: Ints) -> list[str]:
    places = set(kept.tolist())
    return [name for place, name in enumerate(design.columns) if place not in places]


def make_basis(design: Design, weights: Floats, among: Ints | slice = slice(None)) -> Basis:
    """One QR, block by block; aliased columns are dropped in formula order, as R drops them."""
    columns = np.arange(len(design.columns))[among]
    width = len(columns)
    root = None if (weights == 1).all() else np.sqrt(weights)

    def blocks() -> Iterator[Floats]:
        for block in row_blocks(design.n_rows, width):
            part = design.matrix(block, columns).T
            yield part if root is None else part * root[block]

    factor = _well_conditioned_factor(sum((part @ part.T for part in blocks()), np.zeros((width, width))))
    if factor is None:
        factor = np.empty((0, width))
        for part in blocks():
            factor = triangular_factor(np.concatenate([factor.T, part], axis=1).T)
    return basis_from(design, columns, factor, np.hypot.reduce(factor, axis=0, initial=0))


def basis_from(design: Design, columns: Ints, factor: Floats, norms: Floats) -> Basis:
    """From the R of these columns' QR. Rounding is judged against their `norms`."""
    unit = factor / np.where(norms > 0, norms, 1)
    kept = independent_columns(unit)
    kept = kept[np.argsort(np.isin(columns[kept], design.relearned), kind="stable")]
    transform = np.linalg.inv(triangular_factor(unit[:, kept])) / norms[kept, None]
    return Basis(design, columns[kept], transform)


def _well_conditioned_factor(products: Floats) -> Floats | None:
    """The R of a QR, from the cross-products at a third of the cost; None if they lose precision."""
    norms = np.sqrt(products.diagonal())
    try:
        factor = np.linalg.cholesky(products / np.outer(norms, norms), upper=True)
    except np.linalg.LinAlgError:
        return None
    return factor * norms if np.abs(np.linalg.inv(factor)).max(initial=0) < 100 else None


def independent_columns(unit: Floats) -> Ints:
    """The columns of a triangular factor, scaled to unit norm, that earlier columns do not reproduce."""
    height, width = unit.shape
    if height >= width and (np.abs(unit.diagonal()) > 1e-6).all():
        return np.arange(width)
    kept: list[int] = []
    axes = np.zeros((min(height, width), height))
    recipes = np.zeros((len(axes), len(axes)))  # each axis as a combination of the kept columns
    for column, rest in enumerate(unit.T):
        rank = len(kept)
        along = np.zeros(rank)
        for _ in range(2):  # Gram-Schmidt loses orthogonality unless it is done twice
            share = axes[:rank] @ rest
            rest, along = rest - share @ axes[:rank], along + share
        recipe = along @ recipes[:rank, :rank]
        size = np.linalg.norm(rest)
        # end - start cancels large numbers, and its rounding error grows with them.
        if rank < len(axes) and size > _ROUNDING * (1 + np.abs(recipe).sum()):
            axes[rank] = rest / size
            recipes[rank, : rank + 1] = np.append(-recipe, 1) / size
            kept.append(column)
    return np.array(kept, dtype=np.intp)


def find_aliases(design: Design, estimated: Ints | None = None) -> list[Alias]:
    """How each of the other columns follows from these, or from those that are not aliased."""
    if estimated is None:
        estimated = np.sort(make_basis(design, np.ones(design.n_rows)).kept)
    if not (dropped := ~np.isin(np.arange(len(design.columns)), estimated)).any():
        return []
    basis, matrix = make_basis(design, np.ones(design.n_rows), estimated), design.matrix()
    axes, recipes = basis.matrix(), np.zeros((dropped.sum(), len(dropped)))
    for _ in range(2):  # beside a year or a latitude, the first leaves errors that would pass for terms
        recipes += np.nan_to_num(basis.coefficients((matrix[:, dropped].T - recipes @ matrix.T) @ axes))
    sizes = np.abs(matrix).max(axis=0)
    found = []
    for column, recipe in zip(np.flatnonzero(dropped).tolist(), recipes, strict=True):
        parts = np.flatnonzero(np.abs(recipe) * sizes > 1e-9 * sizes[column]).tolist()
        weights = {design.columns[part]: recipe[part] for part in parts}
        found.append(Alias(term=design.columns[column], equals=weights, size=sizes[column]))
    return found


def column_sds(design: Design) -> Floats:
    first, copies = design.matrix(slice(0, 1)), Copies(design.n_rows, design.counts)
    total = squares = np.zeros(len(design.columns))
    for block in row_blocks(design.n_rows, len(design.columns)):
        shifted = design.matrix(block) - first  # so that a large mean cancels nothing
        sums = copies.take(block).times(shifted.T).T
        total, squares = total + sums.sum(axis=0), squares + np.einsum("ij,ij->j", sums, shifted)
    return np.sqrt((squares - total**2 / copies.total).clip(0) / (copies.total - 1))


def readable_columns(design: Design) -> list[bool]:
    """Whether each column can be read by itself, which one of a spline or polynomial cannot.

    Nor can a weight of evidence, whose coefficient is near 1 even if the variable is noise.
    """
    readable = [False] * len(design.columns)
    for term, parsed in zip(design.terms, design.formula.terms, strict=True):
        plain = all(part.width == 1 for factor in parsed.factors for part in factor.walk())
        readable[term.columns] = [plain] * (term.columns.stop - term.columns.start)
    return [one and not learned for one, learned in zip(readable, design.reads_outcome, strict=True)]
