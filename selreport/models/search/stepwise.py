"""Forward and backward searches. Each returns nested subsets, one per size from 0 up."""

from collections.abc import Iterator

import numpy as np

from selreport.arrays import Floats, Ints, Mask
from selreport.models.search.canonical import CanonicalLikelihood, SubsetFits
from selreport.models.search.likelihood import Likelihood, Scorer
from selreport.models.search.squares import ALIASED, SumsOfSquares, triangles

_TIE = 1e-6  # in AIC


class Additions:
    """What each term would take off the residual sum of squares, as others are added."""

    def __init__(self, squares: SumsOfSquares, subset: Mask) -> None:
        self.pool = squares.pool
        self.columns, self.residual = squares.columns.copy(), squares.target.copy()
        self.axes = np.empty((0, len(self.residual)))
        self.left = np.einsum("ji,ji->j", self.columns, self.columns)  # squared norms, beyond the axes
        self.measured = self.left.copy()
        self.grouped = self.pool.columns(np.flatnonzero(self.pool.widths > 1))  # kept beyond the axes
        self.add(np.flatnonzero(self.pool.covered(subset)))

    def add(self, columns: Ints) -> None:
        known = len(self.axes)
        for column in columns:
            rest = self._beyond_axes(self.columns[column])
            if (size := np.sqrt(rest @ rest)) > ALIASED:
                self.axes = np.concatenate([self.axes, rest[None] / size])
        self.residual = self._beyond_axes(self.residual)
        self.left -= ((self.axes[known:] @ self.columns.T) ** 2).sum(axis=0)
        self.columns[self.grouped] = self._beyond_axes(self.columns[self.grouped], known)
        self.left[columns] = self.measured[columns] = 0
        # Subtraction loses the digits of a column that the axes nearly reproduce, so measure it again.
        if len(worn := np.flatnonzero(self.left < 1e-6 * self.measured)):
            self.columns[worn] = self._beyond_axes(self.columns[worn])
            self.left[worn] = self.measured[worn] = (self.columns[worn] ** 2).sum(axis=1)

    def gains(self, terms: Ints) -> Floats:
        singly = (self.columns @ self.residual) ** 2 / np.where(self.left > ALIASED**2, self.left, np.inf)
        gains, widths = singly[self.pool.starts[terms]], self.pool.widths[terms]
        for width in set(widths[widths > 1].tolist()):
            blocks = self.columns[self.pool.starts[terms[widths == width], None] + np.arange(width)]
            along = triangles(blocks, self.residual)[:, :width, -1]
            gains[widths == width] = (along**2).sum(axis=1)
        return gains

    def _beyond_axes(self, vectors: Floats, first: int = 0) -> Floats:
        for _ in range(2):  # Gram-Schmidt loses orthogonality unless it is done twice
            vectors = vectors - vectors @ self.axes[first:].T @ self.axes[first:]
        return vectors


class Removals:
    """What each term would add to the residual sum of squares, as others are removed.

    The coefficients are `root @ along`, and their covariance is proportional to `root @ root.T`.
    """

    def __init__(self, squares: SumsOfSquares, subset: Mask) -> None:
        self.pool = pool = squares.pool
        columns, fixed = pool.columns(np.flatnonzero(subset)), len(pool.fixed)
        factor = squares.factor(np.append(pool.fixed, columns))[fixed:, fixed:]
        self.root = np.zeros((len(pool.owner), len(columns)))  # by design column
        self.root[columns] = np.linalg.inv(factor[:-1, :-1])
        self.along, self.rss = factor[:-1, -1], factor[-1, -1] ** 2

    def costs(self, terms: Ints) -> Floats:
        first = self.root[self.pool.starts[terms]]
        costs = (first @ self.along) ** 2 / np.einsum("ji,ji->j", first, first)
        for place in np.flatnonzero(self.pool.widths[terms] > 1):
            costs[place] = ((self.axes(terms[place]) @ self.along) ** 2).sum()
        return costs

    def remove(self, term: int) -> None:
        axes = self.axes(term)
        lost = axes @ self.along
        self.rss += lost @ lost
        self.along = self.along - lost @ axes
        self.root = self.root - self.root @ axes.T @ axes

    def axes(self, term: int) -> Floats:
        """Orthonormal rows that span the term's rows of `root`."""
        start = self.pool.starts[term]
        rows = self.root[start : start + self.pool.widths[term]]
        return rows / np.sqrt(rows[0] @ rows[0]) if len(rows) == 1 else np.linalg.qr(rows.T)[0].T


def shortlist_size(rows: int) -> int:
    """How many of a GLM's possible moves are fitted. The tests that pick them err less as rows grow."""
    return min(max(40_000 // rows, 3), 30)


def forward(scorer: Scorer, most: int) -> Mask:
    pool = scorer.pool
    subsets = np.zeros((most + 1, len(pool)), dtype=bool)
    if isinstance(scorer, Likelihood):
        if len(pool.fixed):
            scorer.centre_on_best(subsets[:1])
        for size in range(most):
            subsets[size + 1] = _glm_step(scorer, subsets[size], pool.addable(subsets[size]))
        return subsets
    additions = Additions(scorer, subsets[0])
    for size in range(1, most + 1):
        terms = pool.addable(subsets[size])
        rss = additions.residual @ additions.residual - additions.gains(terms)
        term = terms[np.argmin(scorer.misfit_of(rss) + 2 * pool.parameters[terms])]
        subsets[size:, term] = True
        additions.add(pool.starts[term] + np.arange(pool.widths[term]))
    return subsets


def backward(scorer: Scorer) -> Mask:
    pool = scorer.pool
    subsets = np.ones((len(pool) + 1, len(pool)), dtype=bool)
    if isinstance(scorer, Likelihood):
        scorer.centre_on_best(subsets[-1:])
        for size in range(len(pool), 1, -1):
            subsets[size - 1] = _glm_step(scorer, subsets[size], pool.removable(subsets[size]))
        subsets[0] = False
        return subsets
    removals = Removals(scorer, subsets[-1])
    for size in range(len(pool), 0, -1):
        terms = pool.removable(subsets[size])
        rss = removals.rss + removals.costs(terms)
        term = terms[np.argmin(scorer.misfit_of(rss) - 2 * pool.parameters[terms])]
        subsets[:size, term] = False
        removals.remove(term)
    return subsets


def _glm_step(scorer: Likelihood, subset: Mask, terms: Ints) -> Mask:
    """Add or remove the best of these terms. Score or Wald tests shortlist the moves to be fitted."""
    pool, size = scorer.pool, shortlist_size(scorer.outcome.copies.total)
    if len(terms) > size:
        charge = 2 * pool.parameters[terms]
        if subset[terms[0]]:
            change = Removals(scorer.squares, subset).costs(terms) * scorer.per_square - charge
        else:
            change = charge - Additions(scorer.squares, subset).gains(terms) * scorer.per_square
        terms = terms[np.argpartition(change, size)[:size]]
    return scorer.centre_on_best(subset ^ (terms[:, None] == np.arange(len(pool))))


def moves(likelihood: CanonicalLikelihood, count: int, *, adding: bool) -> Iterator[SubsetFits]:
    """A search on every training set at once: its fits at the start, and after each of `count` moves."""
    fits = likelihood.fit(np.full((len(likelihood.rows), len(likelihood.pool)), not adding), wide=adding)
    yield fits
    for _ in range(count):
        yield (fits := _best_moves(likelihood, fits, adding))


def _best_moves(likelihood: CanonicalLikelihood, fits: SubsetFits, adding: bool) -> SubsetFits:
    """As `_glm_step`. The most promising move is fitted first, and the rest only while they could beat it."""
    pool, shortlists = likelihood.pool, np.array([shortlist_size(rows) for rows in likelihood.rows])
    terms = [(pool.addable if adding else pool.removable)(subset) for subset in fits.subsets]
    tried = fits[np.repeat(fits.owners, [len(own) for own in terms])]
    tried.subsets[np.arange(len(tried.owners)), np.concatenate(terms)] ^= True
    owners, charge = tried.owners, pool.charge(tried.subsets)
    firsts = np.searchsorted(owners, fits.owners)
    order = np.lexsort((charge - likelihood.newton(tried)[1], owners))
    ranks, aic = np.arange(len(order)) - firsts[owners], np.full(len(order), np.inf)
    for which in (order[ranks == 0], order[(ranks > 0) & (ranks < shortlists[owners])]):
        some, lowest = tried[which], np.minimum.reduceat(aic, firsts)[owners[which]]
        likelihood.improve(some, lowest + _TIE - charge[which], wide=adding)
        tried[which], aic[which] = some, np.nan_to_num(some.deviance + charge[which], nan=np.inf)
    # Of equal moves the first wins, on every machine.
    tied = np.flatnonzero(aic <= np.minimum.reduceat(aic, firsts)[owners] + _TIE)
    return tried[tied[np.searchsorted(tied, firsts)]]
