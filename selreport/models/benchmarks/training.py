"""An outcome as trees and estimators take it, with neither offsets nor trials."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from selreport.arrays import Floats, Ints, Mask
from selreport.core import Family
from selreport.errors import FitError


@dataclass(frozen=True)
class Target:
    """What is learned is (outcome - shift) / multiple, which takes an offset exactly."""

    family: Family
    y: Floats
    weights: Floats
    shift: Floats
    multiple: Floats

    @classmethod
    def of(cls, family: Family, y: Floats, weights: Floats, offset: Floats | None) -> "Target":
        plain = cls(family, y, weights, np.zeros(len(y)), np.ones(len(y)))
        if offset is None:
            return plain
        if y.ndim == 2:
            raise FitError("it cannot take an offset for classes. Enter it as a predictor")
        if family.least_squares:
            return replace(plain, y=y - offset, shift=offset)
        if not family.link.multiplicative:
            raise FitError(
                f"it cannot take an offset under the {family.link.name} link. Enter it as a predictor"
            )
        # The deviance of y at the mean e·m is that of y / e at m, times e to the power below.
        exposure = np.exp(offset)
        return replace(
            plain, y=y / exposure, weights=weights * exposure ** (2 - plain.power), multiple=exposure
        )

    @property
    def power(self) -> float:
        """The variance of the family that scores it is the mean to this power. Not for a probability."""
        one, two = self.family.scoring_family.variance(np.array([1.0, 2.0]))
        return round(float(np.log2(two / one)), 9)

    def cases(self, rows: Mask, *, classes: bool) -> tuple[Ints, Floats, Floats | None]:
        """The rows to fit, their outcomes, and their weights unless those are all 1.

        For `classes`, a proportion becomes two rows: its successes and its failures.
        """
        places, y, weights = np.flatnonzero(rows), self.y[rows], self.weights[rows]
        if not self.family.models_probability:  # trials are counts, and other weights have no scale
            weights = weights / weights.mean()
        if classes:
            shares = y if y.ndim == 2 else np.column_stack([1 - y, y])
            row, outcome = np.nonzero(shares)
            places, y, weights = places[row], outcome.astype(float), weights[row] * shares[row, outcome]
        return places, y, None if np.allclose(weights, 1, rtol=1e-12, atol=0) else weights

    def mean(self, learned: Floats, rows: Mask) -> Floats:
        return learned if learned.ndim == 2 else self.shift[rows] + self.multiple[rows] * learned

    def of_every_class(self, probabilities: Floats, seen: Floats | Ints, train: Mask) -> Floats:
        """From a classifier's columns. A class that it never saw gets the share of half a training row."""
        shares = np.full((len(probabilities), self.y.shape[1]), 0.5 / train.sum())
        shares[:, np.asarray(seen, dtype=np.intp)] = probabilities
        return shares / shares.sum(axis=1, keepdims=True)


def one_thread() -> Any:
    """A context without OpenMP's threads, whose number would change the order of sums. It is per thread."""
    return _libraries().limit(limits=1)


@cache
def _libraries() -> ThreadpoolController:
    import sklearn.ensemble  # noqa: F401  # so that its OpenMP is there to be found

    return ThreadpoolController()
