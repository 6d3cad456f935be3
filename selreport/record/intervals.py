"""What it takes to put a 95% interval around a new row's prediction."""

from typing import Literal, Self

import numpy as np
from pydantic import model_validator

from selreport.arrays import Floats
from selreport.record.base import Part
from selreport.record.packing import unpack

Caveat = Literal["search", "separation", "prior", "variance", "correction"]
NoSpread = Literal["binary", "classes", "survival", "too few rows", "too few groups"]


class Covariance(Part):
    """The coefficients' covariance as R R', with R upper triangular.

    A root keeps the digits that the covariance itself would lose to a raw polynomial.
    """

    columns: list[int]  # of the design, or of all the predictors' in turn: one for each row of R
    steps: list[float]  # each row of R is a whole multiple of its step
    packed: str  # those multiples, row by row from the diagonal on
    critical: float  # the standard errors from an estimate to the end of its interval
    correction_error: float  # the standard error that a back-transform's correction adds
    caveats: list[Caveat]  # why intervals from it may be too narrow

    def root(self) -> Floats:
        root, places = np.zeros((len(self.columns),) * 2), np.triu_indices(len(self.columns))
        root[places] = unpack(self.packed, len(places[0]))
        return root * np.array(self.steps)[:, None]

    def packs_the_same(self, other: Self) -> bool:
        """But for the rounding and the arithmetic of another machine."""
        if self.columns != other.columns:
            return False
        root = self.root()
        slack = 1.5 * np.array(self.steps) + 1e-6 * np.abs(root).max(axis=1, initial=0)
        return bool((np.abs(root - other.root()) <= slack[:, None]).all())

    @model_validator(mode="after")
    def _require_whole(self) -> Self:
        if len(self.packed) * 100 < len(self.columns) * (len(self.columns) - 1) / 2:  # more than zlib can do
            raise ValueError("its packed numbers are too few")
        self.root()
        return self


class Ramp(Part):
    """Between `low` and `high`, the log of the errors' variance rises with one source at this slope."""

    # 0: the linear predictor less its offset; 1: the offset; 2: the log weight; the columns; 1 for a gap.
    source: int
    low: float
    high: float
    slope: float
    chi_square: float  # with which it entered


class Spread(Part):
    """How out-of-fold errors were distributed, on the scale that the model was fitted on."""

    shape: float  # of the family
    dispersion: float  # their mean square, over the family's variance
    level: float  # the log of that ratio where every ramp is at its `low`
    ramps: list[Ramp]
    cuts: list[float]  # their normal scores at 2.5%, 5%, 95% and 97.5%
    df: float  # about the number of independent errors that they are worth, less one
    seen: tuple[float, float]  # the range of source 0


class GroupErrors(Part):
    """The covariance that the rows leave in each group's effects, flattened, in the order of their keys."""

    terms: list[int]  # the random terms of one grouping, whose columns these are in turn
    given_others: list[list[float]]  # if the effects of any other grouping were known
    alone: list[list[float]] | None  # if they are not; None if there is no other


class KnownGroups(Part):
    """What a mixed model adds. Its `covariance` and `spread` are those of a new group."""

    errors: list[GroupErrors]
    # A known group's effects have taken up part of the coefficients' error. This maps a row's loadings on
    # the covariance's root to about what is left; None for a model too wide to list it, which keeps all.
    kept: list[list[float]] | None
    leftover: float  # the mean variance that this map misses
    variance_error: float  # the standard error of the effects' variance, as a share of it
    spread: Spread | None  # of the errors in known groups


class Intervals(Part):
    known: KnownGroups | None = None
    covariance: Covariance | None  # None without standard errors, as after a penalty
    spread: Spread | NoSpread  # or why there is none
