"""The columns that a penalty sees: the design's, but with an indicator for every level of a factor.

Shrinking contrasts would pull each level towards the reference, and so make the fit depend on level names.
"""

import math
from dataclasses import dataclass
from functools import reduce

import numpy as np

from selreport.arrays import Floats, Ints, Mask
from selreport.errors import StudyError
from selreport.formula import Design, DesignTerm


@dataclass(frozen=True)
class Recoded:
    """One term's penalised columns are `loadings @ design[sources]`."""

    place: slice
    sources: Ints
    loadings: Floats
    indicators: bool


class Coding:
    """Column 0 is the intercept. The others are shifted by a typical value and brought to unit size."""

    def __init__(self, design: Design) -> None:
        self.design = design
        matrix = design.matrix().T
        widths = [term.columns.stop - term.columns.start for term in design.terms]
        owners = np.repeat(np.arange(len(widths)), widths)
        blocks = _full_blocks(design, matrix)
        self.plain = np.flatnonzero(np.append(True, ~np.isin(owners, list(blocks))))  # taken as they are
        self.terms = np.append(-1, owners)[self.plain]  # the term of each penalised column
        self.recoded = []
        for number, block in blocks.items():
            term = design.terms[number]
            sources = np.append(0, _with_margins(design, term))
            place = slice(len(self.terms), len(self.terms) + len(block))
            self.recoded.append(Recoded(place, sources, _loadings(block, matrix[sources]), term.categorical))
            self.terms = np.append(self.terms, [number] * len(block))

        values = self._expand(matrix)
        # Not the mean, which one wild held-out row would drag far from every training row.
        self.shift = np.sort(values[:, np.linspace(0, design.n_rows - 1, 5).astype(int)])[:, 2].copy()
        self.shift[0] = 0
        values -= self.shift[:, None]
        size = np.sqrt(np.einsum("ji,ji->j", values, values) / design.n_rows)
        self.scale = np.where(size > 1e-13 * np.abs(self.shift), size, np.inf)  # constant, up to rounding

    def values(self, train: Mask | None = None) -> Floats:
        """Columns x rows; with splines and the like learned from `train` if it is given."""
        matrix = self.design.matrix().T
        if train is not None:
            matrix[self.design.relearned] = self.design.relearn_one(train)
        values = self._expand(matrix)
        values -= self.shift[:, None]
        values /= self.scale[:, None]
        return values

    def has_factor(self, term: int) -> bool:
        levels = self.design.blueprint.levels
        return any(factor.key in levels for factor in self.design.formula.terms[term].factors)

    def to_original(self, columns: Ints, coefficients: Floats) -> Floats:
        """From one or more steps of these columns, the intercept first, to steps x the design's columns."""
        coefficients = np.atleast_2d(coefficients)
        unscaled = np.zeros((len(coefficients), len(self.scale)))
        unscaled[:, columns] = coefficients / self.scale[columns]
        unscaled[:, 0] -= unscaled @ self.shift
        if not self.recoded:
            return unscaled
        original = np.zeros((len(coefficients), len(self.design.columns)))
        original[:, self.plain] = unscaled[:, : len(self.plain)]
        for term in self.recoded:
            original[:, term.sources] += unscaled[:, term.place] @ term.loadings
        return original

    def _expand(self, matrix: Floats) -> Floats:
        if not self.recoded:
            return matrix
        values = np.empty((len(self.terms), matrix.shape[1]))
        values[: len(self.plain)] = matrix[self.plain]
        for term in self.recoded:
            sources = matrix[term.sources]
            block = np.matmul(term.loadings, sources, out=values[term.place])
            # Rounding must not make a level seem to occur in a training set that lacks it.
            if term.indicators:
                block.round(out=block)
            else:
                block[np.abs(block) <= 1e-11 * np.abs(term.loadings) @ np.abs(sources)] = 0
        return values


def _with_margins(design: Design, term: DesignTerm) -> Ints:
    parts = [*(design.terms[margin].columns for margin in term.margins), term.columns]
    return np.concatenate([np.arange(part.start, part.stop) for part in parts])


def _full_blocks(design: Design, matrix: Floats) -> dict[int, Floats]:
    """The full coding of each term that has contrasts, by its place."""
    blocks = {}
    for number, (term, written) in enumerate(zip(design.terms, design.formula.terms, strict=True)):
        width = term.columns.stop - term.columns.start
        # Once standardised, the two indicators of a two-level factor are the same column.
        if not width or (len(written.factors) == 1 and not (term.categorical and width > 1)):
            continue
        levels = design.blueprint.levels
        counts = [len(levels[f.key]) if f.key in levels else f.width for f in written.factors]
        mains = [design.terms[m] for m in term.margins if len(design.formula.terms[m].factors) == 1]
        if term.categorical and len(columns := _with_margins(design, term)) + 1 == math.prod(counts):
            blocks[number] = _indicators(matrix[columns])
        elif width == math.prod(counts) or not any(factor.key in levels for factor in written.factors):
            continue
        elif len(term.margins) == 2 ** len(counts) - 2:
            parts = [_indicators(matrix[m.columns]) if m.categorical else matrix[m.columns] for m in mains]
            blocks[number] = reduce(lambda a, b: (a[:, None] * b).reshape(-1, design.n_rows), parts)
        else:
            raise StudyError(
                f"A penalty on {term.name} would depend on which level is the reference, because the formula "
                f"lacks some of its lower-order terms. Write {term.name.replace(':', '*')}."
            )
    return blocks


def _indicators(block: Floats) -> Floats:
    """An indicator for each level or cell, in order of first appearance, so that names play no part."""
    keys = (block * np.random.default_rng(0).random((len(block), 1))).sum(axis=0)
    first = np.sort(np.unique(keys, return_index=True)[1])
    return (keys == keys[first, None]).astype(float)


def _loadings(block: Floats, sources: Floats) -> Floats:
    sizes = np.linalg.norm(sources, axis=1)
    sizes[sizes == 0] = 1
    loadings = np.linalg.lstsq(sources.T / sizes, block.T, rcond=1e-12)[0].T
    loadings[np.abs(loadings) < 1e-9 * np.linalg.norm(block, axis=1, keepdims=True)] = 0
    return loadings / sizes
