"""A basis for a design with a large factor: the other columns within its levels, then the levels."""

from dataclasses import dataclass

import numpy as np

from selreport.arrays import Floats, Ints
from selreport.core.basis import Basis, basis_from, make_basis, triangular_factor
from selreport.formula import Design, DesignTerm
from selreport.models.glm.matrices import SweptMatrix

FEWEST_COLUMNS = 40


@dataclass(frozen=True)
class SweptBasis:
    within: Basis  # of the other columns, less their `means`
    means: Floats  # levels x the kept other columns
    codes: Ints  # each row's level
    places: Ints  # each level's column in the design. For the reference it is the intercept's, 0.

    @property
    def design(self) -> Design:
        return self.within.design

    @property
    def kept(self) -> Ints:
        return np.append(self.within.kept, self.places)

    @property
    def rank(self) -> int:
        return self.within.rank + len(self.places)

    def matrix(self) -> SweptMatrix:
        centred = self.design.matrix(columns=self.within.kept) - self.means[self.codes]
        return SweptMatrix(centred @ self.within.transform, self.codes, len(self.places))

    def coefficients(self, coordinates: Floats) -> Floats:
        """Coefficients of the design's own columns, NaN where aliased."""
        slopes, levels = np.split(coordinates, [self.within.rank], axis=-1)
        coefficients = self.within.coefficients(slopes)
        effects = levels - coefficients[..., self.within.kept] @ self.means.T
        if self.design.formula.intercept:
            effects[..., 1:] -= effects[..., :1]
        coefficients[..., self.places] = effects
        return coefficients


def factor_to_sweep(design: Design) -> DesignTerm | None:
    """The largest factor that interacts with nothing, if sweeping it out is the quicker way."""
    interacting = {margin for term in design.terms for margin in term.margins}
    factors = [
        term for place, term in enumerate(design.terms) if term.indicators and place not in interacting
    ]
    largest = max(factors, key=lambda term: term.columns.stop - term.columns.start, default=None)
    if largest is None or largest.columns.stop - largest.columns.start < FEWEST_COLUMNS:
        return None
    width = len(design.columns)
    others = width - (largest.columns.stop - largest.columns.start)
    # Plain refits share their passes over the rows, but each inverts the whole Hessian.
    return largest if width**2 * (1 + 30 * width / design.n_rows) > 20 * (others + 10) ** 2 else None


def swept_basis(design: Design, weights: Floats) -> SweptBasis | None:
    """With the columns dropped that `make_basis` would drop. None unless a factor is worth sweeping out."""
    term, intercept = factor_to_sweep(design), design.formula.intercept
    if term is None or term.indicators is None or intercept == (term.indicators.reference is None):
        return None
    start, stop = term.columns.start, term.columns.stop
    places = np.zeros(len(term.indicators.factor.levels), dtype=np.intp)
    places[term.indicators.levels] = np.arange(start, stop)
    before = np.sort(make_basis(design, weights, slice(start)).kept)[intercept:]
    others, marked = (
        np.append(before, np.arange(stop, len(design.columns))),
        places[term.indicators.factor.codes],
    )
    basis = _sweep(design, weights, others, marked)
    if len(repeated := np.setdiff1d(before, basis.within.kept)):
        # Earlier terms, such as the region before the town, stay. As many levels join the reference.
        merged = basis.places[_last_levels(basis, weights, repeated)]
        basis = _sweep(design, weights, others, np.where(np.isin(marked, merged), 0, marked))
        if not (intercept and np.isin(before, basis.within.kept).all()):
            return None
    return basis


def _sweep(design: Design, weights: Floats, columns: Ints, marked: Ints) -> SweptBasis:
    """`marked` is the column in which each row has its 1."""
    places, codes = np.unique(marked, return_inverse=True)
    raw, root = np.ascontiguousarray(design.matrix(columns=columns)), np.sqrt(weights)[:, None]
    means = SweptMatrix(raw, codes, len(places)).means(weights)[1]
    factor = triangular_factor((raw - means[codes]) * root)
    sizes = np.abs(raw).max(axis=0).clip(1e-300)  # squares could overflow
    within = basis_from(design, columns, factor, np.linalg.norm(raw / sizes * root, axis=0) * sizes)
    return SweptBasis(within, means[:, np.searchsorted(columns, within.kept)], codes, places)


def _last_levels(basis: SweptBasis, weights: Floats, repeated: Ints) -> list[int]:
    """The levels whose columns follow from earlier ones, given these columns that the levels determine."""
    matrix = basis.matrix()
    values = np.ascontiguousarray(basis.design.matrix(columns=repeated))
    means = SweptMatrix(values, basis.codes, matrix.levels).means(weights)[1]
    slopes = basis.within.transform @ (matrix.columns.T * weights) @ (values - means[basis.codes])
    effects = means - basis.means @ slopes
    effects, levels = np.linalg.qr(effects - effects[0])[0], []
    for _ in repeated:  # elimination, from the last level up
        level = int(np.flatnonzero(np.abs(effects).max(axis=1) > 1e-9).max(initial=0))
        pivot = np.abs(effects[level]).argmax()
        effects = effects - np.outer(effects[:, pivot], effects[level] / effects[level, pivot])
        levels.append(level)
    return levels
