"""The exact best subset of each size, by branch and bound.

A node is a subset whose first terms, in its resample's order, are settled; its two children keep and drop the
next. Dropping terms never improves a fit, so a node is cut once nothing below it can beat the best so far at
any size. All nodes of one depth have arrays of one shape, and go down together, across resamples.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from selreport.arrays import Floats, Ints, Mask
from selreport.errors import FitError
from selreport.models.search import stepwise
from selreport.models.search.canonical import CanonicalLikelihood, SubsetFits
from selreport.models.search.likelihood import Likelihood, Scorer
from selreport.models.search.pool import TermPool
from selreport.models.search.squares import BATCH_CELLS, SumsOfSquares

Nodes = tuple[NDArray[Any], ...]  # arrays with one entry per node


class BestSubsets:
    """The best subset so far, by resample and size."""

    def __init__(self, pool: TermPool, resamples: int, most: int) -> None:
        self.pool = pool
        self.subsets = np.zeros((resamples, most + 1, len(pool)), dtype=bool)
        self.scores = np.full((resamples, len(pool) + 1), -np.inf)  # nothing beats a size that is not wanted
        self.scores[:, 1 : most + 1] = np.inf

    def offer(self, owners: Ints, subsets: Mask, misfit: Floats) -> None:
        sizes, scores = subsets.sum(axis=1), misfit + self.pool.charge(subsets)
        better = np.flatnonzero(scores < self.scores[owners, sizes])
        better = better[self.pool.complete(subsets[better])]
        np.minimum.at(self.scores, (owners[better], sizes[better]), scores[better])
        better = better[scores[better] == self.scores[owners[better], sizes[better]]]
        self.subsets[owners[better], sizes[better]] = subsets[better]

    def to_beat(self, owners: Ints, subsets: Mask) -> Floats:
        """The misfit below which each subset would be the best of its size."""
        return self.scores[owners, subsets.sum(axis=1)] - self.pool.charge(subsets)

    def consider(self, owner: int, scorer: Scorer, subsets: Mask) -> None:
        if len(subsets):
            self.offer(np.full(len(subsets), owner), subsets, scorer.misfit(subsets))


@dataclass(frozen=True)
class SquaresBounds:
    """A node holds the RSS, the open columns' coefficients, and their covariance (its root if `rooted`).

    The root costs twice as much, and stays accurate for columns that are nearly collinear.
    """

    rows: Floats
    rooted: bool
    most_nodes: int = 20_000_000  # for one resample: about a minute's work

    def branch(self, fits: Nodes, width: int, owners: Ints, dropped: Mask) -> tuple[Nodes, Nodes, Floats]:
        """The children that keep and drop the next `width` columns, and the misfit of the latter."""
        rss, beta, spread = fits
        kept = rss, beta[:, width:], spread[:, width:, 0 if self.rooted else width :]
        for _ in range(width):
            pivot = (spread @ spread[:, 0, :, None])[..., 0] if self.rooted else spread[:, 0]
            ratios = pivot[:, 1:] / pivot[:, :1]
            rss, beta = rss + beta[:, 0] ** 2 / pivot[:, 0], beta[:, 1:] - ratios * beta[:, :1]
            spread = spread if self.rooted else spread[:, :, 1:]
            explained = np.einsum("ni,nj->nij", ratios, spread[:, 0])
            spread = np.subtract(spread[:, 1:], explained, out=explained)
        return kept, (rss, beta, spread), self.rows[owners] * np.log(rss)

    def floors(self, fits: Nodes, owners: Ints, widths: Ints, parameters: Ints) -> Floats:
        """Nodes x terms: the least misfit, less the charge saved, after dropping 1, 2, ... open terms."""
        rss, beta, spread = fits
        sizes = np.abs(spread @ spread.mT if self.rooted else spread)
        pull = np.abs(beta) / np.einsum("nii->ni", sizes) + 1e-150
        # Dropping several terms costs at least as much as dropping the dearest of them alone.
        alone = pull * np.abs(beta)
        # For any positive s, V is at most diag(|V|s / s), by Gershgorin's theorem. So dropping a set D, which
        # costs b' inv(V[D, D]) b, costs at least the sum of these shares: exactly that if V is diagonal.
        shares = beta**2 * pull / (sizes @ pull[..., None])[..., 0]
        if len(widths) < beta.shape[1]:
            starts = widths.cumsum() - widths
            shares = np.add.reduceat(shares, starts, axis=1)
            alone = np.maximum(np.maximum.reduceat(alone, starts, axis=1), shares)
        costs = np.maximum(np.sort(alone), np.sort(shares).cumsum(axis=1))
        rows, rss = self.rows[owners, None], rss[:, None]
        floors = rows * np.log(rss + costs) - _refunds(parameters)
        if parameters.min() == parameters.max():
            return floors
        # The cheapest terms are seldom also the widest. The chord under the logarithm nets each on its own.
        total = shares.sum(axis=1, keepdims=True) + 1e-300
        net = shares * (rows * np.log1p(total / rss) / total) - 2 * parameters
        return np.maximum(floors, rows * np.log(rss) + np.sort(net).cumsum(axis=1))


@dataclass(frozen=True)
class LikelihoodBounds:
    """As `SquaresBounds`, for a GLM. A node holds only its misfit, so each child has to be fitted."""

    scorer: Likelihood

    @property
    def most_nodes(self) -> int:
        return 10**10 // self.scorer.values.size

    def branch(self, fits: Nodes, width: int, owners: Ints, dropped: Mask) -> tuple[Nodes, Nodes, Floats]:
        misfit = self.scorer.misfit(dropped)
        return fits, (np.where(np.isfinite(misfit), misfit, fits[0]),), misfit

    def floors(self, fits: Nodes, owners: Ints, widths: Ints, parameters: Ints) -> Floats:
        return fits[0][:, None] - _refunds(parameters)


@dataclass(frozen=True)
class CanonicalBounds:
    """As `LikelihoodBounds`, but a child is fitted only until it is sure not to be the best of its size.

    A node holds the least that its deviance can be, and how far its fit has come.
    """

    likelihood: CanonicalLikelihood
    best: BestSubsets

    @property
    def most_nodes(self) -> int:
        return 10**10 // self.likelihood.values.size

    def branch(self, fits: Nodes, width: int, owners: Ints, dropped: Mask) -> tuple[Nodes, Nodes, Floats]:
        child = SubsetFits(owners, dropped, *(array.copy() for array in fits[1:]))
        least = np.fmax(fits[0], self.likelihood.improve(child, self.best.to_beat(owners, dropped)))
        least[self.likelihood.unsure[owners]] = np.inf
        return fits, (least, *child.progress), child.deviance

    def floors(self, fits: Nodes, owners: Ints, widths: Ints, parameters: Ints) -> Floats:
        return fits[0][:, None] - _refunds(parameters)


Bounds = SquaresBounds | LikelihoodBounds | CanonicalBounds


def _refunds(parameters: Ints) -> Ints:
    """The most that dropping 1, 2, ... of these terms can take off the charge."""
    return 2 * np.sort(parameters)[::-1].cumsum()


def by_enumeration(scorer: Scorer, most: int) -> Mask:
    """Score every subset. Used when they are few, or when the full model cannot be fitted to bound them."""
    best = BestSubsets(scorer.pool, 1, most)
    for subsets in _every_subset(scorer.pool, most, 1 + 10 * BATCH_CELLS // len(scorer.pool)):
        best.consider(0, scorer, subsets)
    return best.subsets[0]


def _every_subset(pool: TermPool, most: int, at_once: int) -> Iterator[Mask]:
    for size in range(1, most + 1):
        choices = combinations(range(len(pool)), size)
        while run := list(islice(choices, at_once)):
            subsets = np.zeros((len(run), len(pool)), dtype=bool)
            np.put_along_axis(subsets, np.array(run), True, axis=1)
            yield subsets[pool.complete(subsets)]


def by_squares(problems: Sequence[SumsOfSquares], most: int, hints: Mask) -> Mask:
    """Resamples x sizes x terms. `hints` are subsets to try first; they only save time."""
    pool = problems[0].pool
    best = BestSubsets(pool, len(problems), most)
    orders = np.empty((len(problems), len(pool)), dtype=np.intp)
    roots = defaultdict(list)
    for owner, squares in enumerate(problems):
        nested = stepwise.backward(squares)
        orders[owner] = order = _order(pool, nested)
        seeds = nested[1 : most + 1]
        for others in (hints, stepwise.forward(squares, most)):
            seeds = np.concatenate([seeds, others[(others != nested[: len(others)]).any(axis=1)]])
        best.consider(owner, squares, seeds)
        full = stepwise.Removals(squares, nested[-1])
        root = np.concatenate([full.axes(term) for term in order])
        covariance = root @ root.T
        rooted = bool(np.linalg.eigvalsh(covariance)[0] < 1e-6)
        node = owner, max(full.rss, 1e-300), root @ full.along, root if rooted else covariance
        roots[rooted, *pool.widths[order], *pool.parameters[order]].append(node)
    rows = np.array([squares.rows for squares in problems], dtype=float)
    for (rooted, *_), group in roots.items():
        owners, *fits = map(np.array, zip(*group, strict=True))
        _descend(best, SquaresBounds(rows, rooted), orders, owners, tuple(fits))
    return best.subsets


def by_likelihood(scorer: Likelihood, most: int, hints: Mask) -> Mask:
    pool = scorer.pool
    best = BestSubsets(pool, 1, most)
    everything = np.ones((1, len(pool)), dtype=bool)
    scorer.centre_on_best(everything)
    # The least-squares approximation's winners are usually the true ones, so only the proof is left.
    nested = stepwise.backward(scorer.squares)
    best.consider(0, scorer, by_squares([scorer.squares], most, hints)[0, 1:])
    misfit = scorer.misfit(everything)
    bound = np.where(np.isfinite(misfit), misfit, -np.inf)
    _descend(best, LikelihoodBounds(scorer), _order(pool, nested)[None], np.array([0]), (bound,))
    return best.subsets[0]


def together(likelihood: CanonicalLikelihood, most: int, hints: Mask, *, bounded: bool) -> Mask:
    """Resamples x sizes x terms, by branch and bound or else by enumeration."""
    pool, count = likelihood.pool, len(likelihood.rows)
    best = BestSubsets(pool, count, most)

    def consider(subsets: Mask) -> None:
        owners, subsets = np.arange(count).repeat(len(subsets)), np.tile(subsets, (count, 1))
        fits = likelihood.start(owners, subsets)
        likelihood.improve(fits, best.to_beat(owners, subsets))
        best.offer(owners, subsets, fits.deviance)

    consider(hints[1:])
    if not bounded:
        for subsets in _every_subset(pool, most, 1 + 10 * BATCH_CELLS // (count * len(pool.owner) ** 2)):
            consider(subsets)
        return best.subsets
    path = list(stepwise.moves(likelihood, len(pool), adding=False))
    for fits in path:
        best.offer(fits.owners, fits.subsets, fits.deviance)
    orders = np.array([_order(pool, nested) for nested in np.stack([fits.subsets for fits in path], axis=1)])
    groups = defaultdict(list)
    for owner, order in enumerate(orders):
        groups[*pool.widths[order], *pool.parameters[order]].append(owner)
    for full in (path[0][np.array(owners)] for owners in groups.values()):
        _descend(
            best, CanonicalBounds(likelihood, best), orders, full.owners, (full.deviance, *full.progress)
        )
    return best.subsets


def _order(pool: TermPool, nested: Mask) -> Ints:
    """Wide terms first, since they loosen the bounds while open; then the last to leave a backward search.

    A margin counts as being as wide as the terms that need it, so it always comes before them.
    """
    widths = pool.widths.copy()
    np.maximum.at(widths, pool.margins, pool.widths[pool.dependents])
    return np.lexsort((-nested.sum(axis=0), -widths))


def _descend(best: BestSubsets, bounds: Bounds, orders: Ints, owners: Ints, fits: Nodes) -> None:
    """Search below the full models. In every resample of `owners`, the ordered terms have the same widths."""
    pool = best.pool
    widths, parameters = pool.widths[orders[owners[0]]], pool.parameters[orders[owners[0]]]
    needs = np.zeros((len(pool), len(pool)), dtype=bool)
    needs[pool.dependents, pool.margins] = True
    stack = [(0, (owners, np.ones((len(owners), len(pool)), dtype=bool), *fits))]
    nodes_left = bounds.most_nodes * len(owners)
    while stack:
        depth, nodes = stack.pop()
        if (nodes_left := nodes_left - len(nodes[0])) < 0:
            raise FitError(
                "so many subsets fit almost equally well that the exact search cannot finish. "
                "Use method='forward' or 'backward', or offer fewer terms"
            )
        owners, subsets = nodes[:2]
        terms = orders[owners, depth]
        dropped = subsets & (terms[:, None] != np.arange(len(pool)))
        keeping, dropping, misfit = bounds.branch(nodes[2:], widths[depth], owners, dropped)
        best.offer(owners, dropped, misfit)
        if not len(rest := widths[depth + 1 :]):
            continue

        fewer = np.arange(1, len(rest) + 1)
        # Margins come earlier in the order, so they are settled by now.
        may_keep = ~(needs[terms] & ~subsets).any(axis=1) if len(pool.margins) else True
        children = []
        for has, fit, allowed in ((dropped, dropping, True), (subsets, keeping, may_keep)):
            floors = bounds.floors(fit, owners, rest, parameters[depth + 1 :]) + pool.charge(has)[:, None]
            to_beat = best.scores.take((owners * (len(pool) + 1) + has.sum(axis=1))[:, None] - fewer)
            alive = np.flatnonzero((floors < to_beat).any(axis=1) & allowed)
            children.append([array[alive] for array in (owners, has, *fit)])
        joined = [np.concatenate(pair) for pair in zip(*children, strict=True)]
        # Going deep in runs keeps memory small, and finds better subsets to cut the other runs with.
        size = max(64, BATCH_CELLS // max(len(pool), int(np.prod(joined[-1].shape[1:]))))
        for start in range(0, len(joined[0]), size):
            stack.append((depth + 1, tuple(array[start : start + size] for array in joined)))
