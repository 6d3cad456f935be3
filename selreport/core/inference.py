"""Standard errors and intervals for coefficients."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy

from selreport.arrays import Floats, Ints
from selreport.core.basis import gram
from selreport.core.residuals import Residuals
from selreport.core.sample import Sample
from selreport.record.model import Errors

_MOSTLY_LOST = 0.45  # of an effect's variance; two equal units lose half


@dataclass(frozen=True)
class Uncertainty:
    kind: Errors
    df: float  # of the t distribution for intervals; infinite for the normal
    columns: Ints  # of the design: those not aliased
    transform: Floats  # from the orthonormal basis to those columns
    covariance: Floats  # in the basis

    def of(self, combinations: Floats) -> Floats:
        """The standard error of each row's linear combination of the coefficients of `columns`."""
        used = np.flatnonzero(combinations.any(axis=0))  # two, for one level of a large factor
        some = combinations[:, used]
        return np.sqrt(np.einsum("ij,ij->i", some @ self._spread[used], some @ self.transform[used]).clip(0))

    @cached_property
    def _spread(self) -> Floats:
        return self.transform @ self.covariance

    def centre(self, coefficients: Floats) -> Floats:
        """The estimates that it is the uncertainty of, given the model's own."""
        return coefficients

    def df_of(self, combinations: Floats) -> list[float]:
        return [self.df] * len(combinations)

    def of_estimate(self, gradient: Floats, draws: Floats) -> tuple[float, float]:
        """A function's standard error and df, from its gradient and its value in each imputation, if any."""
        return self.of(gradient[None, self.columns])[0], self.df

    def jointly(self, axes: Floats) -> tuple[Floats, float]:
        """The covariance along these axes of the basis, and the df with which to test them together."""
        return axes.T @ self.covariance @ axes, self.df


def two_sided(statistic: Floats | float, df: float = np.inf) -> Floats:
    """The p-value of a t or z statistic."""
    tail = -np.abs(statistic)
    return 2 * (scipy.special.ndtr(tail) if np.isinf(df) else scipy.special.stdtr(df, tail))


def one_sided(statistic: float, df: float = np.inf) -> float:
    """The chance of a statistic this high."""
    half = float(two_sided(statistic, df)) / 2
    return half if statistic > 0 else 1 - half


def critical(df: float = np.inf, level: float = 0.975) -> float:
    return float(scipy.special.ndtri(level) if np.isinf(df) else scipy.special.stdtrit(max(df, 1), level))


def wald_p(wald: float, df: int, errors: Uncertainty, freedom: float) -> float:
    """The p-value of a Wald statistic on `df` degrees of freedom; NaN if the units are too few for them.

    `freedom` is the covariance's own, which pooling over imputations lowers.
    """
    if df > errors.df:
        return np.nan
    if np.isinf(freedom):
        return float(scipy.special.chdtrc(df, wald))
    if errors.kind in ("cluster-robust", "HAC"):
        # Hotelling's, since the covariance itself is estimated from few units.
        spare = errors.df - df + 1
        return float(scipy.special.fdtrc(df, min(spare, freedom), wald * spare / (df * errors.df)))
    return float(scipy.special.fdtrc(df, freedom, wald / df))


def uncertainty(residuals: Residuals, sample: Sample, *, robust: bool = False) -> Uncertainty:
    """Cluster-robust with groups, HAC with time, HC1 with sampling weights; else HC3 if `robust`.

    The basis is orthonormal, so the sandwich's bread is the identity and only its filling is needed.
    """
    kind: Errors
    filling: Floats
    df = np.inf if residuals.family.fixed_dispersion else float(residuals.df)
    small_sample = residuals.rows / residuals.df
    if sample.groups is not None:
        scores = _summed(residuals.matrix, sample.groups.codes, residuals.working)
        kind, df = "cluster-robust", len(scores) - 1
        filling = scores.T @ scores * len(scores) / df * (residuals.rows - 1) / residuals.df
        filling += _variance_within_units(residuals, sample.groups.codes)
    elif sample.times is not None:
        moments = np.unique(sample.times.values, return_inverse=True)[1]
        scores, lags = (
            _summed(residuals.matrix, moments, residuals.working),
            hac_lags(residuals.working, moments),
        )
        kind, df = "HAC", min(residuals.df, 1.5 * len(scores) / (lags + 1))
        filling = _newey_west(scores, lags) * small_sample
        filling += _variance_within_units(residuals, moments // (lags + 1))
    elif sample.sampling is not None:
        kind, filling = "robust", gram(residuals.matrix, residuals.pearson**2) * small_sample
        filling += _variance_within_units(residuals, np.arange(residuals.rows))
    elif robust:
        rest = residuals.one_minus_leverage
        squares = np.where(np.isinf(rest), residuals.dispersion, (residuals.pearson / rest) ** 2)
        kind, filling = "robust", gram(residuals.matrix, residuals.copies.each(squares))
    else:
        kind, filling = "classical", np.eye(residuals.rank) * residuals.dispersion
    return Uncertainty(kind, df, residuals.basis.kept, residuals.basis.transform, filling)


def uncertainty_of_scores(
    classical: Uncertainty, rows: Callable[[], tuple[Floats, Floats]], sample: Sample, *, robust: bool
) -> Uncertainty:
    """The same kinds for a joint model. `rows` gives each one's scores in the basis, and its residual."""
    if sample.groups is None and sample.times is None and sample.sampling is None and not robust:
        return classical
    kind: Errors
    filling: Floats
    (scores, residuals), df = rows(), np.inf
    if sample.groups is not None:
        sums = _summed(scores, units := sample.groups.codes)
        kind, df = "cluster-robust", len(sums) - 1
        filling = sums.T @ sums * len(sums) / df
    elif sample.times is not None:
        moments = np.unique(sample.times.values, return_inverse=True)[1]
        sums, lags = _summed(scores, moments), hac_lags(residuals, moments)
        kind, df, units = "HAC", 1.5 * len(sums) / (lags + 1), moments // (lags + 1)
        filling = _newey_west(sums, lags)
    else:
        scores = sample.copies.each(scores.T, 0.5).T
        kind, filling, units = "robust", scores.T @ scores, np.arange(len(scores))
    variances, directions = np.linalg.eigh(scores.T @ scores)
    axes = directions / np.sqrt(np.maximum(variances, 1e-9 * variances[-1])) @ directions.T
    filling += _lost_within_units(scores @ axes, units)
    return replace(classical, kind=kind, df=df, covariance=filling)


def _variance_within_units(residuals: Residuals, units: Ints) -> Floats:
    return _lost_within_units(residuals.matrix, units) * max(
        residuals.dispersion, residuals.pearson_dispersion
    )


def _lost_within_units(matrix: Floats, units: Ints) -> Floats:
    """The model's own variance for effects that live in one or two units, such as a dummy for one group.

    Residuals cancel within such a unit, so the sandwich alone would give a standard error near zero.
    """
    lost, leverage = np.zeros((matrix.shape[1],) * 2), np.einsum("ij,ij->i", matrix, matrix)
    order, ends = np.argsort(units, kind="stable"), np.cumsum(np.bincount(units))
    for unit in np.flatnonzero(np.bincount(units, leverage) > 0.2).tolist():
        part = matrix[order[ends[unit - 1] if unit else 0 : ends[unit]]]
        lost += np.linalg.multi_dot([part.T, part, part.T, part])
    shares, directions = np.linalg.eigh(lost)
    return (directions * (shares * (shares > _MOSTLY_LOST))) @ directions.T


def hac_lags(residuals: Floats, moments: Ints) -> int:
    """Andrews' bandwidth for an AR(1) in the residuals, and at least Newey and West's rule of thumb."""
    series = np.bincount(moments, residuals)
    length = len(series)
    rho = np.clip(np.nan_to_num(series[1:] @ series[:-1] / (series @ series)), -0.97, 0.97)
    andrews = 1.1447 * (4 * rho**2 / (1 - rho**2) ** 2 * length) ** (1 / 3)
    return int(min(max(andrews, 4 * (length / 100) ** (2 / 9)), length / 3))


def _summed(scores: Floats, labels: Ints, factors: Floats | float = 1) -> Floats:
    """Labels x columns, in the labels' order."""
    distinct, place = np.unique(labels, return_inverse=True)
    sums = np.empty((len(distinct), scores.shape[1]))
    for column, values in enumerate(scores.T):
        sums[:, column] = np.bincount(place, values * factors)
    return sums


def _newey_west(scores: Floats, lags: int) -> Floats:
    """The HAC covariance of the scores, by window sums, whose cost does not grow with the lags."""
    windows = np.cumsum(np.vstack([scores, np.zeros((lags, scores.shape[1]))]), axis=0)
    windows[lags + 1 :] -= windows[: -lags - 1]
    return windows.T @ windows / (lags + 1)
