"""The exact best subset of each size, by branch and bound.

A node is a subset whose first terms, in its resample's order, are settled; its two children keep and drop the
next. Dropping terms never improves a fit, so a node is cut once nothing below it can beat the best so far at
any size. All nodes of one depth have arrays of one shape, and go down together, across resamples.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations, islice

import numpy as np

from selreport.arrays import Floats, Ints, Mask
from selreport.errors import FitError
from selreport.models.search import stepwise
from selreport.models.search.bounds import (
    Bounds,
    CanonicalBounds,
    LikelihoodBounds,
    Nodes,
    SquaresBounds,
    squares_node,
)
from selreport.models.search.canonical import CanonicalLikelihood
from selreport.models.search.likelihood import Likelihood, Scorer
from selreport.models.search.pool import TermPool
from selreport.models.search.squares import BATCH_CELLS, SumsOfSquares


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
        others = hints if len(hints) else stepwise.forward(squares, most)
        others = others[(others != nested[: len(others)]).any(axis=1)]
        best.consider(owner, squares, np.concatenate([nested[1 : most + 1], others]))
        full = stepwise.Removals(squares, nested[-1])
        root = np.concatenate([full.axes(term) for term in order])
        node = squares_node(max(full.rss, 1e-300), root, full.along)
        roots[len(node) == 3, *pool.widths[order], *pool.parameters[order]].append((owner, *node))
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
            best,
            CanonicalBounds(likelihood, best.to_beat),
            orders,
            full.owners,
            (full.deviance, *full.progress),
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
    waiting = _Waiting(len(pool))
    waiting.add(0, (owners, np.ones((len(owners), len(pool)), dtype=bool), *fits))
    nodes_left = bounds.most_nodes * len(owners)
    for depth, nodes in waiting:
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
        for has, fit, allowed in ((dropped, dropping, True), (subsets, keeping, may_keep)):
            to_beat = best.scores.take((owners * (len(pool) + 1) + has.sum(axis=1))[:, None] - fewer)
            to_beat -= pool.charge(has)[:, None]
            alive = np.flatnonzero(
                bounds.promising(fit, owners, rest, parameters[depth + 1 :], to_beat) & allowed
            )
            waiting.add(depth + 1, tuple(array[alive] for array in (owners, has, *fit)))


class _Waiting:
    """The nodes that have yet to branch, by depth. They leave in runs that are worth an array operation."""

    def __init__(self, terms: int) -> None:
        self.parts: list[list[Nodes]] = [[] for _ in range(terms)]
        self.cells = np.zeros(terms, dtype=np.intp)

    def add(self, depth: int, nodes: Nodes) -> None:
        if len(nodes[0]):
            self.parts[depth].append(nodes)
            self.cells[depth] += _cells(nodes)

    def __iter__(self) -> Iterator[tuple[int, Nodes]]:
        while self.cells.any():
            # Going deep with every full run keeps memory small. Short runs wait for more from above.
            full = np.flatnonzero(self.cells >= BATCH_CELLS)
            depth = int(full[-1] if len(full) else np.flatnonzero(self.cells)[0])
            parts, self.parts[depth], self.cells[depth] = self.parts[depth], [], 0
            nodes = parts[0] if len(parts) == 1 else tuple(map(np.concatenate, zip(*parts, strict=True)))
            size = max(1, len(nodes[0]) * 3 * BATCH_CELLS // (2 * _cells(nodes)))
            self.add(depth, tuple(array[size:] for array in nodes))
            yield depth, tuple(array[:size] for array in nodes)


def _cells(nodes: Nodes) -> int:
    return max(array.size for array in nodes)
