"""R's `bs` and `ns`, as piecewise polynomials over sorted values, because every fold redoes them."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from itertools import pairwise

import numpy as np

from selreport.arrays import Floats, Ints, Mask, true_counts
from selreport.errors import FitError
from selreport.formula import limits, options
from selreport.formula.values import BadInput, Operation, Sorted, State

Boundaries = tuple[float | None, float | None]
# Each piece's start and width, and the splines on it as polynomials in (x - start) / width.
Pieces = tuple[list[float], list[float], Floats]  # the coefficients are pieces by splines by powers


def ns(
    df: object = None, knots: object = None, intercept: object = False, boundary_knots: object = None
) -> Operation:
    full = options.flag("intercept", intercept)
    return _spline(df, knots, 1 + full, _pair(boundary_knots), lambda breaks: _natural(breaks, full))


def bs(
    df: object = None,
    knots: object = None,
    degree: object = 3.0,
    intercept: object = False,
    boundary_knots: object = None,
    *,
    include_intercept: object = False,
    lower_bound: object = None,
    upper_bound: object = None,
) -> Operation:
    """The keyword-only options are patsy's names."""
    power = options.whole("degree", degree, 0, limits.DEGREE)
    full = options.flag("intercept", intercept) | options.flag("include_intercept", include_intercept)
    ends = bounds(lower_bound, upper_bound) if boundary_knots is None else _pair(boundary_knots)
    return _spline(df, knots, power + full, ends, lambda breaks: _b_splines(breaks, power, full))


def bounds(lower: object, upper: object) -> Boundaries:
    low, high = (None if end is None else options.number("A boundary", end) for end in (lower, upper))
    if low is not None and high is not None and low >= high:
        raise BadInput(f"The lower boundary, {low:g}, must be below the upper one, {high:g}.")
    return low, high


def _pair(boundary_knots: object) -> Boundaries:
    if boundary_knots is None:
        return None, None
    ends = options.ascending("Boundary.knots", boundary_knots)
    if len(ends) != 2:
        raise BadInput("Boundary.knots must be two numbers, as in c(0, 100).")
    return bounds(*ends)


def knot_spline(
    df: object,
    knots: object,
    least: int,
    ends: Boundaries,
    place: Callable[[Floats, int, float, float], list[float]],
) -> tuple[int, bool, Callable[[Floats], State], Callable[[Floats], None]]:
    """The width of a spline with `least` columns before its inner knots, whether its options settle its
    knots, and how to learn and to check them. `place` gets the sorted values within the boundaries."""
    listed = None if knots is None else options.ascending("knots", knots)
    if listed is not None:
        count = len(listed)
    else:
        count = 0 if df is None else options.whole("df", df, max(least, 1), limits.SPLINE_DF) - least
    if df is not None and df != least + count:
        raise BadInput(f"These knots give df = {least + count}. Give either df or knots.")
    if not 0 < least + count <= limits.SPLINE_DF:
        raise BadInput(f"A spline needs from 1 to {limits.SPLINE_DF:,} columns. Set df.")

    def limits_of(least_x: float, most_x: float) -> tuple[float, float]:
        return least_x if ends[0] is None else ends[0], most_x if ends[1] is None else ends[1]

    def learn(x: Floats) -> State:
        x = np.sort(x)
        low, high = limits_of(float(x[0]), float(x[-1]))
        if ends != (None, None):
            x = x[np.searchsorted(x, low) : np.searchsorted(x, high, side="right")]
        inner = listed if listed is not None else place(x, count, low, high) if count and len(x) else []
        return {"knots": inner, "boundary": [low, high]}

    def check(x: Floats) -> None:
        low, high = limits_of(x.min(), x.max())
        if low >= high or not ((low <= x) & (x <= high)).any():
            raise FitError(f"its values do not vary between the boundaries, {low:g} and {high:g}.")
        if outside := [knot for knot in listed or () if not low <= knot <= high]:
            raise FitError(f"the knot {outside[0]:g} is outside the boundaries, {low:g} and {high:g}.")

    return least + count, None not in ends and (listed is not None or not count), learn, check


def _spline(
    df: object, knots: object, least: int, ends: Boundaries, pieces: Callable[[list[float]], Pieces]
) -> Operation:
    width, given, learn, check = knot_spline(df, knots, least, ends, _quantile_knots)

    def apply(state: State, x: Sorted) -> Floats:
        low, high = state["boundary"]
        basis = np.zeros((width, len(x.values)))
        if low >= high:
            return basis
        # A knot that is not inside the boundaries bends nothing: its column stays zero.
        inner = state["knots"][bisect_right(state["knots"], low) : bisect_left(state["knots"], high)]
        starts, widths, coefficients = pieces([low, *inner, high])
        cuts = [0, *x.values.searchsorted(starts[1:]).tolist(), len(x.values)]
        powers = np.empty((coefficients.shape[2], len(x.values)))
        powers[0] = 1
        if len(powers) > 1:
            for (first, last), start, size in zip(pairwise(cuts), starts, widths, strict=True):
                np.divide(x.values[first:last] - start, size, out=powers[1, first:last])
        for power in range(2, len(powers)):
            np.multiply(powers[power - 1], powers[1], out=powers[power])
        for (first, last), piece in zip(pairwise(cuts), coefficients, strict=True):
            np.matmul(piece, powers[:, first:last], out=basis[: len(piece), first:last])
        return basis.take(x.ranks, axis=1)

    def learn_many(x: Sorted, train: Mask) -> tuple[list[State], list[int]]:
        ordered = np.empty_like(train)
        ordered[:, x.ranks] = train
        cells, rows = np.flatnonzero(ordered), len(x.values)
        if x.counts is None:
            quantiles = _quantiles(lambda at: x.values[cells[at] % rows], true_counts(train), width - least)
        else:
            ends, sizes = x.counts[cells % rows].cumsum(), (ordered @ x.counts).astype(np.intp)
            quantiles = _quantiles(
                lambda at: x.values[cells[ends.searchsorted(at, "right")] % rows], sizes, width - least
            )
        places: dict[tuple[float, ...], int] = {}
        which = [places.setdefault(tuple(row), len(places)) for row in quantiles.tolist()]
        states = [
            {"knots": _inside(inner, low, high), "boundary": [low, high]} for low, *inner, high in places
        ]
        return states, which

    by_quantiles = knots is None and ends == (None, None)
    return Operation(
        apply, learn, check, width, given, sorts=True, learn_many=learn_many if by_quantiles else None
    )


def _quantiles(value_at: Callable[[Ints], Floats], sizes: Ints, count: int) -> Floats:
    """The minimum, `count` even quantiles and the maximum of each of some sorted runs laid end to end."""
    whole, part = np.divmod((sizes[:, None] - 1) * np.arange(count + 2), count + 1)
    whole += (sizes.cumsum() - sizes)[:, None]
    below = value_at(whole)
    return below + (value_at(whole + (part > 0)) - below) * part / (count + 1)


def _quantile_knots(x: Floats, count: int, low: float, high: float) -> list[float]:
    return _inside(_quantiles(x.take, np.array([len(x)]), count)[0, 1:-1].tolist(), low, high)


def _inside(knots: list[float], low: float, high: float) -> list[float]:
    """Like R, moves knots that fall on a boundary an eighth of the way to the next knot."""
    for end, nearest in (low, min), (high, max):
        if others := [knot for knot in knots if knot != end]:
            moved = end + (nearest(others) - end) / 8
            knots = [moved if knot == end else knot for knot in knots]
    return sorted(knots)


def _b_splines(breaks: list[float], degree: int, full: bool) -> Pieces:
    """The B-splines, without the first unless `full`. The outer pieces go on past the boundaries."""
    knots = [breaks[0]] * degree + breaks + [breaks[-1]] * degree
    spans = [index for index, (start, end) in enumerate(pairwise(knots)) if start < end]
    starts, widths = [knots[i] for i in spans], [knots[i + 1] - knots[i] for i in spans]
    near = np.array([knots[i - degree + 1 : i + degree + 1] for i in spans])
    near = ((near - np.array(starts)[:, None]) / np.array(widths)[:, None])[:, :, None]
    local = np.zeros((len(spans), degree + 1, degree + 1))
    local[:, 0, 0] = 1
    # The Cox-de Boor recursion: each spline passes a share that rises with x to the next, and keeps the rest.
    for count in range(1, degree + 1):
        left, right = near[:, degree - count : degree], near[:, degree : degree + count]
        scaled = local[:, :count] / (right - left)
        passed = scaled * -left
        passed[:, :, 1:] += scaled[:, :, :-1]
        local[:, :count] -= passed
        local[:, 1 : count + 1] += passed
    coefficients = np.zeros((len(spans), len(knots) - degree - 1, degree + 1))
    for piece, index in enumerate(spans):
        coefficients[piece, index - degree : index + 1] = local[piece]
    return starts, widths, coefficients if full else coefficients[:, 1:]


def _natural(breaks: list[float], full: bool) -> Pieces:
    """The mixtures of cubic B-splines that are straight at and beyond both boundaries."""
    starts, widths, cubic = _b_splines(breaks, 3, full)
    low, high = breaks[0], breaks[-1]
    padded = [low, *breaks, high]
    # The second derivatives at each boundary, up to a factor. They are exact zeros elsewhere, which matters:
    # the signs in the QR decomposition, and so R's columns, depend on it.
    bends = np.zeros((2, len(breaks) + 2))
    ratio = (breaks[1] - low) / (padded[3] - low)
    bends[0, :3] = 1, -1 - ratio, ratio
    ratio = (high - breaks[-2]) / (high - padded[-4])
    bends[1, -3:] = ratio, -1 - ratio, 1
    mixtures = np.linalg.qr(bends.T if full else bends.T[1:], mode="complete").Q[:, 2:].T
    coefficients = np.zeros((len(cubic) + 2, len(mixtures), 4))
    np.matmul(mixtures, cubic, out=coefficients[1:-1])
    coefficients[0, :, :2] = coefficients[1, :, :2]
    coefficients[-1] = coefficients[-2] @ _TANGENT_AT_ONE
    return [low, *starts, high], [widths[0], *widths, widths[-1]], coefficients


_TANGENT_AT_ONE = np.array([[1.0, power, 0, 0] for power in range(4)])
