"""Rubin's rules: one estimate and its uncertainty from the fits to several imputations."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from selreport.arrays import Floats
from selreport.core.inference import Uncertainty
from selreport.core.model import FittedModel
from selreport.data import Columns

Completions = Callable[[], Iterator[tuple[FittedModel, Columns]]]  # made on demand: each is a whole design


@dataclass(frozen=True)
class Pooled(Uncertainty):
    """`covariance` is the total, and `df` is what complete data would have."""

    estimates: Floats  # by design column
    within: Floats  # the mean covariance of one fit, in the basis
    count: int  # of imputations
    completions: Completions

    @classmethod
    def of_fits(
        cls, own: Uncertainty, fits: Sequence[tuple[Floats, Uncertainty]], completions: Completions
    ) -> Self:
        """Pools each imputation's coefficients and their uncertainty, in the basis of `own`."""
        draws, back = np.array([coefficients for coefficients, _ in fits]), np.linalg.inv(own.transform)
        within = np.zeros_like(own.covariance)
        for _, errors in fits:
            change = back @ errors.transform
            within += change @ errors.covariance @ change.T / len(fits)
        estimates = draws.mean(axis=0)
        deviations = (draws - estimates)[:, own.columns] @ back.T
        total = within + (1 + 1 / len(fits)) * deviations.T @ deviations / (len(fits) - 1)
        df = min(errors.df for _, errors in fits)
        return cls(own.kind, df, own.columns, own.transform, total, estimates, within, len(fits), completions)

    def centre(self, coefficients: Floats) -> Floats:
        return self.estimates

    def within_variances(self, combinations: Floats) -> Floats:
        return replace(self, covariance=self.within).of(combinations) ** 2

    def shares(self, combinations: Floats) -> Floats:
        """The share of each combination's variance that is due to the gaps."""
        total = self.of(combinations) ** 2
        return ((total - self.within_variances(combinations)) / np.where(total > 0, total, 1)).clip(0, 1)

    def df_of(self, combinations: Floats) -> list[float]:
        return [self._df(share) for share in self.shares(combinations).tolist()]

    def of_estimate(self, gradient: Floats, draws: Floats) -> tuple[float, float]:
        assert len(draws) == self.count
        added = (1 + 1 / self.count) * draws.var(ddof=1)
        total = self.within_variances(gradient[None, self.columns])[0] + added
        return float(np.sqrt(total)), self._df(added / total if total else 0)

    def jointly(self, axes: Floats) -> tuple[Floats, float]:
        """Li, Raghunathan and Rubin's D1: a few imputations tell the average loss, but not each axis's."""
        within, total = (axes.T @ one @ axes for one in (self.within, self.covariance))
        inflation = max(1, np.trace(np.linalg.pinv(within, hermitian=True) @ total) / len(within))
        return within * inflation, self._df(1 - 1 / inflation, len(within))

    def _df(self, share: float, tested: int = 1) -> float:
        """Barnard and Rubin's degrees of freedom, which never exceed those of complete data."""
        inverse = share**2 / (tested * (self.count - 1))
        if np.isfinite(self.df):
            inverse += (self.df + 3) / ((self.df + 1) * self.df * max(1 - share, 1e-9))
        return max(1, 1 / inverse) if inverse else np.inf
