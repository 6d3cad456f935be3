"""Do neighbours in time or space have similar residuals?"""

from dataclasses import dataclass

import numpy as np

from selreport.arrays import Floats
from selreport.checks.finding import GRAVITY, PENALISED, RAISED, finding, grade, not_assessed
from selreport.checks.inputs import Case
from selreport.core.inference import two_sided
from selreport.numbers import fixed, p_value
from selreport.record.findings import Check

NEIGHBOURS = 8
CAUTION, FAIL = 0.1, 0.3


@dataclass(frozen=True)
class Correlation:
    name: str
    between: str
    remedy: str
    value: float
    p: float


def check_autocorrelation(case: Case) -> Check:
    # File order means nothing: a correct model fails this test on rows that are sorted by the response.
    if case.contest.sample.times is None and not case.contest.options.coordinates:
        return not_assessed(
            "autocorrelation", "No order was declared; set 'time' or 'coordinates' if the rows have one."
        )
    if case.residuals is None:
        return not_assessed("autocorrelation", PENALISED)
    residuals = case.residuals.pearson - case.residuals.pearson.mean()
    tests = [found for found in (_in_time(case, residuals), _in_space(case, residuals)) if found]
    if not tests:
        return not_assessed("autocorrelation", "There are fewer than ten pairs of neighbours to compare.")
    graded = [(grade(test.p * len(tests), abs(test.value), CAUTION, FAIL), test) for test in tests]
    status, test = max(graded, key=lambda pair: (-GRAVITY.index(pair[0]), abs(pair[1].value)))
    p = min(1, test.p * len(tests))
    message = f"the {test.name} of residuals {test.between} is {fixed(test.value, 2)} ({p_value(p)})."
    if status in RAISED:
        message = f"Errors are not independent: {message}"
    return finding("autocorrelation", status, message, test.remedy, p=p, effect=(test.name, test.value))


def _in_time(case: Case, residuals: Floats) -> Correlation | None:
    """Rows that share a time (and group) are pooled, since their order is arbitrary."""
    sample = case.contest.sample
    if sample.times is None:
        return None
    moments = np.unique(sample.times.values, return_inverse=True)[1]
    groups = case.units.of if case.units.kind == "group" else np.zeros_like(moments)
    cells, place, sizes = np.unique(groups * len(moments) + moments, return_inverse=True, return_counts=True)
    series = np.bincount(place, residuals) / np.sqrt(sizes)
    adjacent = np.diff(cells // len(moments)) == 0
    if (pairs := adjacent.sum()) < 10:
        return None
    r = (series[1:] * series[:-1])[adjacent].sum() / (series @ series)
    if case.units.kind == "group":
        r = float(np.clip(r * len(series) / pairs, -1, 1))
    between = "over time" + " within groups" * (case.units.kind == "group")
    remedy = (
        "Add a trend, seasonal terms or lagged predictors. The intervals reported here allow for the "
        "dependence."
    )
    return Correlation("lag-1 correlation", between, remedy, r, float(two_sided(r * np.sqrt(pairs))))


def _in_space(case: Case, residuals: Floats) -> Correlation | None:
    """Moran's I over each place's nearest neighbours, with its variance under normality."""
    contest = case.contest
    if not contest.options.coordinates:
        return None
    from scipy.sparse import csr_array
    from scipy.spatial import KDTree

    columns = contest.field.table.columns(contest.options.coordinates).values()
    points = np.column_stack([column[contest.sample.origins] for column in columns])
    known = np.isfinite(points).all(axis=1)
    places, place, sizes = np.unique(points[known], axis=0, return_inverse=True, return_counts=True)
    if (n := len(places)) < 2 * NEIGHBOURS:
        return None
    values = np.bincount(place, residuals[known]) / np.sqrt(sizes)
    values -= values.mean()
    places /= np.abs(places).max()  # squared distances must not overflow
    nearest = KDTree(places).query(places, NEIGHBOURS + 1)[1][:, 1:].ravel()
    weights = csr_array(
        (np.full(len(nearest), 1 / NEIGHBOURS), (np.arange(n).repeat(NEIGHBOURS), nearest)), (n, n)
    )
    moran = values @ (weights @ values) / (values @ values)
    s1, s2 = ((weights + weights.T) ** 2).sum() / 2, ((1 + weights.sum(axis=0)) ** 2).sum()
    expected = -1 / (n - 1)
    variance = (s1 - s2 / n + 3) / (n**2 - 1) - expected**2
    trend = (
        "Make the spatial trend more flexible"
        if set(contest.options.coordinates) <= set(case.variables)
        else "Add a spatial trend, such as splines of the coordinates"
    )
    remedy = f"{trend}." if contest.options.group else f"{trend}, and hold out whole regions with 'group'."
    p = float(two_sided((moran - expected) / np.sqrt(variance)))
    return Correlation("Moran's I", "between neighbouring places", remedy, moran, p)
