"""Poisson counts, and further zeros from rows that could have had no other count."""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar, Self

import numpy as np
import scipy

from selreport.arrays import Floats
from selreport.core.families.poisson import Poisson
from selreport.study.options import FamilyName


class InflatedPoisson(Poisson):
    """Its shape is the share of the squared mean by which the variance exceeds the mean, in a typical row."""

    name: ClassVar[FamilyName] = "zip"
    title = "zero-inflated Poisson"
    canonical = None
    overdispersed_form: ClassVar[FamilyName | None] = "zinb"
    joint = "inflated"

    def combine(self, etas: Sequence[Floats]) -> Floats:
        return np.exp(etas[0]) * scipy.special.expit(-etas[1])

    def ratio_scale(self, etas: Sequence[Floats], place: int) -> tuple[Floats, list[Floats]]:
        """The log of the mean, extra zeros included."""
        return etas[0] + scipy.special.log_expit(-etas[1]), [
            np.ones(len(etas[0])),
            -scipy.special.expit(etas[1]),
        ]

    def with_shape(self, shape: Floats | float) -> Self:
        return replace(self, shape=shape)

    def variance(self, mean: Floats) -> Floats:
        return mean + mean**2 * self.shape


FAMILY = InflatedPoisson
