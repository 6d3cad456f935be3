"""A small model of how the variance of errors changes from row to row."""

import numpy as np

from selreport.arrays import Floats
from selreport.record.intervals import Ramp
from selreport.validation.units import Units

KNOTS = (
    0.005,
    0.1,
    0.3,
    0.5,
    0.7,
    0.9,
    0.995,
)  # quantiles of a source; a ramp runs from one of them to an end
MOST_SOURCES = 12
MOST_RAMPS = 10
ROWS_PER_RAMP = 20
ENTRY = 1  # the chi-square that a ramp needs, beyond twice the log of the number of sources


def log_variance(ramps: list[Ramp], sources: Floats) -> Floats:
    """Up to a constant. `sources` is rows x sources."""
    rises = (one.slope * (sources[:, one.source].clip(one.low, one.high) - one.low) for one in ramps)
    return sum(rises, np.zeros(len(sources)))


def fit_ramps(errors: Floats, sources: Floats, shares: Floats, units: Units, power: float) -> list[Ramp]:
    """Forward selection in a log-linear model for the errors' absolute values to this power."""
    sizes, varying = np.abs(errors) ** power, np.flatnonzero(np.ptp(sources, axis=0) > 0)
    if not (len(varying) and sizes.any()):
        return []
    shares, entry = shares / shares.mean(), ENTRY + 2 * np.log(len(varying))
    excess = sizes / np.average(sizes, weights=shares) - 1
    spans = [
        (source, *span)
        for source in _promising(sources, varying, shares * excess)
        for span in _spans(sources[:, source])
    ]
    rises = np.array([(sources[:, place].clip(low, high) - low) / (high - low) for place, low, high in spans])
    chosen: dict[int, float] = {}  # each with its chi-square
    matrix, fit = np.ones((len(sizes), 1)), np.log([np.average(sizes, weights=shares)])
    while len(chosen) < min(MOST_RAMPS, len(sizes) // ROWS_PER_RAMP):
        evidence = _score_tests(rises, matrix, excess, shares, units)
        if not evidence.max() > entry:
            break
        # Of ramps that are the same but for rounding, every machine takes the first.
        best = int(np.argmax(evidence > evidence.max() * (1 - 1e-6)))
        chosen[best], matrix = evidence[best], np.column_stack([matrix, rises[best]])
        fit = _maximise(matrix, sizes, shares, np.append(fit, 0))
        excess = sizes / np.exp(matrix @ fit) - 1
    return [
        Ramp(source=source, low=low, high=high, slope=rise / (high - low), chi_square=chosen[place])
        for place, rise in zip(chosen, 2 / power * fit[1:], strict=True)
        for source, low, high in [spans[place]]
    ]


def _promising(sources: Floats, varying: np.ndarray, excess: Floats) -> list[int]:
    """The sources with which the excess goes most closely, in a line or in a V."""
    if len(varying) <= MOST_SOURCES:
        return list(map(int, varying))
    strengths = []
    for source in varying:
        centred = sources[:, source] - sources[:, source].mean()
        distance = np.abs(centred) - np.abs(centred).mean()
        strengths.append(
            max((one @ excess) ** 2 / (one @ one + 1e-9 * centred @ centred) for one in (centred, distance))
        )
    return sorted(map(int, varying[np.argsort(strengths, kind="stable")[-MOST_SOURCES:]]))


def _spans(values: Floats) -> list[tuple[float, float]]:
    first, *inner, last = np.quantile(values, KNOTS).tolist()
    if first == last:  # a rare level
        first, last = float(values.min()), float(values.max())
    spans = [(first, last), *((first, knot) for knot in inner), *((knot, last) for knot in inner)]
    return [(low, high) for low, high in dict.fromkeys(spans) if high - low > 1e-6 * (last - first)]


def _score_tests(rises: Floats, matrix: Floats, excess: Floats, shares: Floats, units: Units) -> Floats:
    """A chi-square for adding each ramp.

    It takes the larger of two variances. The sandwich alone would take a stretch of rows that happens to
    lack a large error for one of low variance, and the other alone would follow a single outlier.
    """
    weighted = matrix * shares[:, None]
    new = rises - np.linalg.solve(weighted.T @ matrix, (rises @ weighted).T).T @ matrix.T
    new *= shares
    squares = np.einsum("ij,ij->i", new, new)
    parts = units.totals(new * excess)
    variance = np.maximum(squares * np.mean(excess**2), np.einsum("ij,ij->i", parts, parts))
    return parts.sum(axis=1) ** 2 / np.where((squares > 1e-8) & (variance > 0), variance, np.inf)


def _maximise(matrix: Floats, sizes: Floats, shares: Floats, fit: Floats) -> Floats:
    """A gamma regression with the log link. Sizes are kept off zero, where it would have no maximum."""
    sizes = np.maximum(sizes, 1e-6 * sizes.mean())
    for _ in range(60):
        ratios = sizes / np.exp(matrix @ fit)
        curvature = (matrix.T * (shares * ratios)) @ matrix
        step = np.linalg.lstsq(curvature, matrix.T @ (shares * (ratios - 1)))[0]
        largest = np.abs(matrix @ step).max()
        fit = fit + step / max(largest, 1)
        if largest < 1e-9:
            break
    return fit
