"""Quick scores of many squares and products at once, which pick those that are worth a full test."""

from functools import reduce

import numpy as np

from selreport.arrays import Floats, Ints
from selreport.core.basis import column_sds, row_blocks
from selreport.core.copies import Copies
from selreport.formula import Design


class Standardised:
    """A design's columns, centred and of unit variance so that units cannot matter to their products."""

    def __init__(self, design: Design) -> None:
        self.design, self.copies = design, Copies(design.n_rows, design.counts)
        self.means = np.array(
            [self.copies.mean(design.column(place)) for place in range(len(design.columns))]
        )
        self.sds = np.where((sds := column_sds(design)) > 0, sds, 1)

    def product(self, *places: int) -> Floats:
        return reduce(np.multiply, ((self.design.column(i) - self.means[i]) / self.sds[i] for i in places))

    def block(self, rows: slice) -> Floats:
        """Columns x rows."""
        return ((self.design.matrix(rows) - self.means) / self.sds).T


def promising_products(features: list[Ints], columns: Standardised, residuals: Floats) -> Floats:
    """Features x features: a z-score for each square and product, the model not projected out.

    A feature is its places among the columns, and the `residuals` are weighted. Each score is scaled by
    its own terms, so that one row in a rare level cannot make it large.
    """
    width = len(columns.means)
    scores, sizes = np.zeros((2, width, width))
    for block in row_blocks(len(residuals), width):
        part = columns.block(block)
        scores += (part * residuals[block]) @ part.T
        squares = part**2 * np.abs(columns.copies.take(block).each(residuals[block], 0.5))
        sizes += squares @ squares.T
    starts, widths = np.array([[one[0], len(one)] for one in features]).T
    sums = np.add.reduceat(np.add.reduceat(np.nan_to_num(scores**2 / sizes), starts), starts, axis=1)
    return _normal_score(sums, np.outer(widths, widths))


def promising_singles(features: list[Ints], columns: Standardised, residuals: Floats) -> Floats:
    """The same for each feature as a main effect, or for its square if that is stronger."""
    scores, sizes = np.zeros((2, 2, len(columns.means)))
    for block in row_blocks(len(residuals), len(columns.means)):
        part = columns.block(block)
        for power, values in enumerate((part, part**2 - 1)):
            scores[power] += values @ residuals[block]
            sizes[power] += values**2 @ columns.copies.take(block).each(residuals[block] ** 2)
    starts, widths = np.array([[one[0], len(one)] for one in features]).T
    return _normal_score(
        np.add.reduceat(np.nan_to_num(scores**2 / sizes), starts, axis=1).max(axis=0), widths
    )


def _normal_score(chi_square: Floats, df: Ints) -> Floats:
    """Wilson and Hilferty's z for a chi-square, which puts terms of any width on one scale."""
    return (np.cbrt(chi_square / df) - 1 + 2 / (9 * df)) / np.sqrt(2 / (9 * df))
