"""Do neighbours in time or space have similar residuals?"""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
import scipy

from selreport.arrays import Floats
from selreport.checks import GRAVITY, Finding, check, finding, grade, not_assessed
from selreport.core import FittedModel, Residuals, Sample, two_sided
from selreport.data import Table
from selreport.study import Options
from selreport.validation import Units

NEIGHBOURS = 8
FEWEST_PAIRS = 10
CAUTION, FAIL = 0.1, 0.3


class Correlation(NamedTuple):
    over: Literal["time", "space"]
    value: float
    p: float


@check("autocorrelation", "contenders", requires=("order", "residuals"))
def autocorrelation(
    model: FittedModel, residuals: Residuals, sample: Sample, units: Units, table: Table, options: Options
) -> Finding:
    """File order is never used: a correct model fails this test on rows that are sorted by the response."""
    tests: list[Correlation] = []
    for own in model.all_residuals if model.outcome.levels else [residuals]:
        # A censored row's Pearson residual has a mean that follows its time at risk; its martingale has none.
        errors = own.pearson if model.outcome.follow_up is None else own.pearson * own.root
        errors = errors - errors.mean()
        if sample.times is not None:
            tests.extend(_in_time(errors, sample.times.values, units))
        if options.coordinates:
            columns = table.columns(options.coordinates).values()
            tests.extend(_in_space(errors, np.column_stack([column[sample.origins] for column in columns])))
    if not tests:
        return not_assessed("few pairs", pairs=FEWEST_PAIRS)
    graded = [(grade(test.p * len(tests), abs(test.value), CAUTION, FAIL), test) for test in tests]
    status, test = max(graded, key=lambda pair: (-GRAVITY.index(pair[0]), abs(pair[1].value)))
    has_trend = set(options.coordinates) <= set(model.step.variables)
    return finding(status, p=test.p * len(tests), effect=test.value, over=test.over, has_trend=has_trend)


def _in_time(residuals: Floats, times: Floats, units: Units) -> Iterator[Correlation]:
    """The lag-1 correlation. Rows that share a time and group are pooled, since they have no order."""
    moments = np.unique(times, return_inverse=True)[1]
    groups = units.of if units.kind == "group" else np.zeros_like(moments)
    cells, place, sizes = np.unique(groups * len(moments) + moments, return_inverse=True, return_counts=True)
    series = np.bincount(place, residuals) / np.sqrt(sizes)
    adjacent = np.diff(cells // len(moments)) == 0
    if (pairs := adjacent.sum()) >= FEWEST_PAIRS:
        r = (series[1:] * series[:-1])[adjacent].sum() / (series @ series)
        if units.kind == "group":
            r = float(np.clip(r * len(series) / pairs, -1, 1))
        yield Correlation("time", r, float(two_sided(r * np.sqrt(pairs))))


def _in_space(residuals: Floats, points: Floats) -> Iterator[Correlation]:
    """Moran's I over each place's nearest neighbours, with its variance under normality."""
    known = np.isfinite(points).all(axis=1)
    places, place, sizes = np.unique(points[known], axis=0, return_inverse=True, return_counts=True)
    if (n := len(places)) < 2 * NEIGHBOURS:
        return
    values = np.bincount(place, residuals[known]) / np.sqrt(sizes)
    values -= values.mean()
    places /= np.abs(places).max()  # squared distances must not overflow
    nearest = scipy.spatial.KDTree(places).query(places, NEIGHBOURS + 1)[1][:, 1:].ravel()
    weights = scipy.sparse.csr_array(
        (np.full(len(nearest), 1 / NEIGHBOURS), (np.arange(n).repeat(NEIGHBOURS), nearest)), (n, n)
    )
    moran = values @ (weights @ values) / (values @ values)
    s1, s2 = ((weights + weights.T) ** 2).sum() / 2, ((1 + weights.sum(axis=0)) ** 2).sum()
    expected = -1 / (n - 1)
    variance = (s1 - s2 / n + 3) / (n**2 - 1) - expected**2
    yield Correlation("space", moran, float(two_sided((moran - expected) / np.sqrt(variance))))
