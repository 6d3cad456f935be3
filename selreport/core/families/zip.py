"""Poisson counts, and further zeros from rows that could have had no other count."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np
import scipy

from selreport.arrays import Floats
from selreport.core.families.poisson import Poisson


class InflatedPoisson(Poisson):
    """Its shape is the share of the squared mean by which the variance exceeds the mean, in a typical row."""

    name = inflated_form = "zip"
    title = "zero-inflated Poisson"
    canonical = None
    overdispersed_form = "zinb"
    joint = "inflated"

    def combine(self, etas: Sequence[Floats]) -> Floats:
        return np.exp(etas[0]) * scipy.special.expit(-etas[1])

    def with_shape(self, shape: Floats | float) -> Self:
        return replace(self, shape=shape)

    def variance(self, mean: Floats) -> Floats:
        return mean + mean**2 * self.shape


FAMILY = InflatedPoisson
