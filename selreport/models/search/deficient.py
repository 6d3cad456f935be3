"""Least squares along nested subsets whose training rows leave some coefficients undetermined.

The answer is that of each subset as a plain formula: see `glm.undetermined`. With rare levels nearly every
step of a search needs it, and one factor then serves them all, with no pass over the rows.
"""

from typing import NamedTuple

import numpy as np

from selreport.arrays import Floats, Ints
from selreport.models.search.squares import ALIASED, ScaledDesign, SumsOfSquares

DISTINCT = 1e-6  # a residual between this and ALIASED is too near to call


class DeficientFit(NamedTuple):
    coefficients: Floats
    rank: int
    undetermined: bool  # by the training rows, though all the rows determine it


class DeficientSquares:
    """For a design with an intercept and no relearned columns. `columns` are in their order of entry."""

    def __init__(self, squares: SumsOfSquares, scaled: ScaledDesign, columns: Ints, pivots: Floats) -> None:
        """`pivots` are the lengths of their residuals on those before them."""
        self._columns, self._rows, self._known = columns, squares.rows, pivots > ALIASED
        self._clear = int(np.argmin(np.append((pivots > DISTINCT) | ~self._known, False)))
        rank = int(self._known.sum())
        factor = squares.factor(columns[np.argsort(~self._known, kind="stable")])[:rank]
        self._transform, self._along = np.linalg.inv(factor[:, :rank]), factor[:, rank:]
        self._on_all_rows = scaled.basis[1][:, columns]
        terms = scaled.design.terms
        self._terms = np.searchsorted([term.columns.stop for term in terms], columns, side="right")
        self._has_margins = np.array([bool(term.margins) for term in terms])[self._terms] & (columns > 0)
        within = (self._terms[:, None] == self._terms) & (columns[:, None] > 0) & (columns > 0)
        self._variation = self._on_all_rows.T @ self._on_all_rows * within

    def fit(self, count: int) -> DeficientFit | None:
        """On the first `count` columns. None for an interaction, or where it is unclear what is aliased."""
        if count > self._clear or count >= self._rows or self._has_margins[:count].any():
            return None
        known = self._known[:count]
        rank = int(known.sum())
        transform, along = self._transform[:rank, :rank], self._along[:rank]
        coefficients, free = np.zeros(count), np.zeros((count, count - rank))
        coefficients[known] = transform @ along[:, -1]
        free[known], free[~known] = -transform @ along[:, : count - rank], np.eye(count - rank)
        free = np.linalg.qr(free)[0]
        _, lengths, axes = np.linalg.svd(self._on_all_rows[:, :count] @ free, full_matrices=False)
        if ((lengths > ALIASED) & (lengths < 100 * DISTINCT)).any():
            return None
        aliased, free = axes[lengths <= ALIASED] @ free.T, free @ axes[lengths > ALIASED].T
        # Of columns that all the rows alias, a formula drops the last.
        while len(aliased):
            involved = np.flatnonzero(np.abs(aliased).max(axis=0) > DISTINCT)
            last = involved[self._columns[involved].argmax()]
            pivot = np.abs(aliased[:, last]).argmax()
            recipe, aliased = aliased[pivot] / aliased[pivot, last], np.delete(aliased, pivot, axis=0)
            aliased = aliased - np.outer(aliased[:, last], recipe)
            coefficients, free = (
                coefficients - coefficients[last] * recipe,
                free - np.outer(recipe, free[last]),
            )
        pull = free.T @ self._variation[:count, :count]
        coefficients -= free @ np.linalg.solve(pull @ free, pull @ coefficients)
        return DeficientFit(coefficients, rank, free.shape[1] > 0)
