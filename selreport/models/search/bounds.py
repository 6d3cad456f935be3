"""What a node of the exact search holds, how it branches, and the least misfit of the subsets below it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from selreport.arrays import Floats, Ints, Mask
from selreport.models.search.canonical import CanonicalLikelihood, SubsetFits
from selreport.models.search.likelihood import Likelihood

Nodes = tuple[NDArray[Any], ...]  # arrays with one entry per node


def squares_node(rss: float, root: Floats, along: Floats) -> tuple[Floats | float, ...]:
    """The full model's node, whose coefficients are `root @ along`."""
    beta, covariance = root @ along, root @ root.T
    if np.linalg.eigvalsh(covariance)[0] < 1e-6:
        return rss, beta, root
    inverse = np.linalg.inv(root)
    # Less what rounding could add to it, as the terms that are kept take off nearly all.
    return rss, beta, covariance, rss + along @ along * (1 - 1e-7), along @ inverse, inverse.T @ inverse


@dataclass(frozen=True)
class SquaresBounds:
    """A node holds the RSS with all its open columns, their coefficients, and the covariance of those.

    That bounds the cost of dropping a few. To bound the gain of keeping only a few, it also holds the RSS
    without any, and their products with those residuals and with each other, beyond the settled columns.

    For columns that are nearly collinear it is `rooted`: it has the covariance's root, and no products.
    """

    rows: Floats
    rooted: bool
    most_nodes: int = 20_000_000  # for one resample: a minute's work, or a few

    def branch(self, fits: Nodes, width: int, owners: Ints, dropped: Mask) -> tuple[Nodes, Nodes, Floats]:
        """The children that keep and drop the next `width` columns, and the misfit of the latter."""
        rss, beta, spread = fits[:3]
        keeping: Nodes = rss, beta[:, width:], spread[:, width:, 0 if self.rooted else width :]
        cost, *left = _eliminate(beta, spread, width, self.rooted)
        dropping: Nodes = rss + cost, *left
        if not self.rooted:
            bare, slopes, products = fits[3:]
            gain, *left = _eliminate(slopes, products, width, rooted=False)
            keeping += bare - gain, *left
            dropping += bare, slopes[:, width:], products[:, width:, width:]
        return keeping, dropping, self.rows[owners] * np.log(dropping[0])

    def promising(self, fits: Nodes, owners: Ints, widths: Ints, parameters: Ints, to_beat: Floats) -> Mask:
        """Whether a subset below may win. `to_beat` is the misfit that would, less the charge that is saved,
        after dropping 1, 2, ... open terms."""
        rss, beta, spread = fits[:3]
        covariance = spread @ spread.mT if self.rooted else spread
        variances = np.einsum("nii->ni", covariance)
        pull = (np.abs(beta) / variances + 1e-150)[..., None]
        # Dropping several terms costs at least as much as dropping the dearest of them alone.
        alone = pull[..., 0] * np.abs(beta)
        # Dropping a set D costs b' inv(V[D, D]) b, which is at least 2 w'b - w'Vw for any w that is 0 outside
        # D. If w has the signs of b, only the covariances that agree with them raise w'Vw, and Gershgorin's
        # theorem shares those out. The cost is at least the sum of the shares: exactly that if V is diagonal.
        signs = np.copysign(1, beta)[..., None]
        agreeing = (np.abs(covariance) @ pull + signs * (covariance @ (signs * pull)))[..., 0] / 2
        shares = beta**2 / np.maximum(agreeing / pull[..., 0], variances)
        if wide := len(widths) < beta.shape[1]:
            starts = widths.cumsum() - widths
            shares = np.add.reduceat(shares, starts, axis=1)
            alone = np.maximum(np.maximum.reduceat(alone, starts, axis=1), shares)
        rows, rss = self.rows[owners, None], rss[:, None]
        most = np.exp((to_beat + _refunds(parameters)) / rows)  # the RSS that would win
        hopeful = rss + np.maximum(np.sort(alone), np.sort(shares).cumsum(axis=1)) < most
        if parameters.min() < parameters.max():
            # The cheapest terms are seldom also the widest. The chord under the logarithm nets each alone.
            total = shares.sum(axis=1, keepdims=True) + 1e-300
            net = shares * (rows * np.log1p(total / rss) / total) - 2 * parameters
            hopeful &= rows * np.log(rss) + np.sort(net).cumsum(axis=1) < to_beat
        exact = 0 if self.rooted else 1 if wide else min(3, len(widths))
        alive = hopeful[:, : len(widths) - exact].any(axis=1)
        for kept in range(exact):
            if len(open_ := np.flatnonzero(hopeful[:, -1 - kept] & ~alive)):
                gain = _best_gain(fits[4][open_], fits[5], open_, kept)
                alive[open_] = ~(fits[3][open_] - gain >= most[open_, -1 - kept])
        return alive


def _eliminate(vector: Floats, matrix: Floats, width: int, rooted: bool) -> tuple[Floats, Floats, Floats]:
    """The part of v' inv(M) v that the first columns make, and the v and M that make the rest."""
    part = np.zeros(len(vector))
    for _ in range(width):
        pivot = (matrix @ matrix[:, 0, :, None])[..., 0] if rooted else matrix[:, 0]
        ratios = pivot[:, 1:] / pivot[:, :1]
        part, vector = part + vector[:, 0] ** 2 / pivot[:, 0], vector[:, 1:] - ratios * vector[:, :1]
        matrix = matrix if rooted else matrix[:, :, 1:]
        explained = np.einsum("ni,nj->nij", ratios, matrix[:, 0])
        matrix = np.subtract(matrix[:, 1:], explained, out=explained)
    return part, vector, matrix


def _best_gain(slopes: Floats, products: Floats, nodes: Ints, columns: int) -> Floats | float:
    """The most that no column, one, or two take off the RSS of these nodes."""
    if not columns:
        return 0
    squares = np.einsum("nii->ni", products)[nodes]
    singly = slopes**2 / squares
    if columns == 1:
        return singly.max(axis=1)
    first, second = _pairs(slopes.shape[1])
    between = products[nodes[:, None], first, second]
    ratios = between / squares[:, first]
    further = (slopes[:, second] - ratios * slopes[:, first]) ** 2 / (squares[:, second] - ratios * between)
    return (singly[:, first] + further).max(axis=1)


@cache
def _pairs(count: int) -> tuple[Ints, ...]:
    return np.triu_indices(count, 1)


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

    def promising(self, fits: Nodes, owners: Ints, widths: Ints, parameters: Ints, to_beat: Floats) -> Mask:
        return fits[0] < (to_beat + _refunds(parameters)).max(axis=1)


@dataclass(frozen=True)
class CanonicalBounds:
    """As `LikelihoodBounds`, but a child is fitted only until it is sure not to be the best of its size.

    A node holds the least that its deviance can be, and how far its fit has come.
    """

    likelihood: CanonicalLikelihood
    to_beat: Callable[[Ints, Mask], Floats]  # for these subsets on these training sets

    @property
    def most_nodes(self) -> int:
        return 10**10 // self.likelihood.values.size

    def branch(self, fits: Nodes, width: int, owners: Ints, dropped: Mask) -> tuple[Nodes, Nodes, Floats]:
        child = SubsetFits(owners, dropped, *(array.copy() for array in fits[1:]))
        least = np.fmax(fits[0], self.likelihood.improve(child, self.to_beat(owners, dropped)))
        least[self.likelihood.unsure[owners]] = np.inf
        return fits, (least, *child.progress), child.deviance

    def promising(self, fits: Nodes, owners: Ints, widths: Ints, parameters: Ints, to_beat: Floats) -> Mask:
        return fits[0] < (to_beat + _refunds(parameters)).max(axis=1)


Bounds = SquaresBounds | LikelihoodBounds | CanonicalBounds


def _refunds(parameters: Ints) -> Ints:
    """The most that dropping 1, 2, ... of these terms can take off the charge."""
    return 2 * np.sort(parameters)[::-1].cumsum()
