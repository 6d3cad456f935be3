"""Information criteria and the rules that pick a candidate. A candidate with NaN can never be picked."""

from collections.abc import Callable

import numpy as np

from selreport.arrays import Floats, Ints, Mask
from selreport.record.selection import Versus
from selreport.study.options import RuleName
from selreport.validation.units import UnitLosses

CRITERIA: dict[RuleName, Callable[[Floats, Floats, Floats | Ints | int], Floats]] = {
    "aic": lambda loglik, k, n: 2 * k - 2 * loglik,
    "aicc": lambda loglik, k, n: np.where(n > k + 1, 2 * k * n / (n - k - 1) - 2 * loglik, np.nan),
    "bic": lambda loglik, k, n: k * np.log(n) - 2 * loglik,
}
CV_RULES: tuple[RuleName, ...] = ("paired-one-se", "one-se", "min-cv")


def rounding(values: Floats | float) -> Floats:
    """The rounding error within which two scores tie, as two spellings of one model must."""
    return 1e-9 * np.abs(values)


def versus(gap: float, gap_se: float, size: float) -> Versus:
    """How a rival compares, from its error minus the selected model's. Only two standard errors count."""
    if abs(gap) <= 2 * gap_se + rounding(size):
        return "indistinguishable"
    return "better" if gap < 0 else "worse"


def ranks(values: Floats) -> Floats:
    """1 for the lowest; ties share the better rank."""
    below = np.searchsorted(np.sort(values), values - rounding(values))
    return np.where(np.isnan(values), np.nan, below + 1.0)


def model_weights(criterion: Floats) -> Floats:
    support = np.exp((np.fmin.reduce(criterion) - criterion) / 2)
    return support / np.nansum(support)


def lowest(values: Floats, k: Floats) -> int:
    """The lowest value; among equals the smallest model, then the first listed. -1 if there is none."""
    best = np.fmin.reduce(values)
    return -1 if np.isnan(best) else int(np.where(values <= best + rounding(best), k, np.inf).argmin())


def band(rule: RuleName, losses: UnitLosses, k: Floats) -> Mask:
    """The candidates that a cross-validation rule holds to be as good as the best."""
    means = losses.means
    best = lowest(means, k)
    reach = 0 if rule == "min-cv" else losses.errors()[best] if rule == "one-se" else losses.tie_errors(best)
    return means - means[best] <= reach + rounding(means[best])


def pick_by_error(rule: RuleName, losses: UnitLosses, k: Floats) -> int:
    """The smallest model in the band, then the lowest loss."""
    sizes = np.where(band(rule, losses, k), k, np.inf)
    return lowest(np.where(sizes <= sizes.min() + 1e-9, losses.means, np.nan), k)


def picks_by_criterion(rule: RuleName, loglik: Floats, k: Floats, rows: Floats | Ints | int) -> Ints:
    """The pick on each of many sets of rows; `loglik` and `k` are candidates x sets."""
    values = CRITERIA[rule](loglik, k, rows)
    values[~np.isfinite(values)] = np.nan
    return np.array([lowest(*one) for one in zip(values.T, k.T, strict=True)], dtype=np.intp)
