"""Centring, scaling and orthogonal polynomials."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import combinations_with_replacement

import numpy as np

from selreport.arrays import Floats
from selreport.errors import FitError
from selreport.formula import limits, options
from selreport.formula.values import BadInput, Operation, State, Value, numbers


def scale(center: object = True, scale: object = True) -> Operation:
    """R's `scale`: each option is a flag or the number to use, and the spread divides by n - 1."""

    def learn(x: Floats, counts: Floats | None) -> State:
        middle = shift if not isinstance(shift, bool) else _mean(x, counts) if shift else 0.0
        spread = unit if not isinstance(unit, bool) else _spread(x - middle, counts, 1) if unit else 1.0
        return {"center": [middle], "scale": [spread]}

    shift = center if isinstance(center, bool) else options.number("center", center)
    unit = scale if isinstance(scale, bool) else options.number("scale", scale)
    return Operation(_rescale, learn, given=shift is not True and unit is not True, affine=True, counted=True)


def standardize(center: object = True, rescale: object = True, ddof: object = 0.0) -> Operation:
    """patsy's `standardize`: the spread is always about the mean, and divides by n - ddof."""
    shifts, scales = options.flag("center", center), options.flag("rescale", rescale)
    lost = options.whole("ddof", ddof, 0, 1)

    def learn(x: Floats, counts: Floats | None) -> State:
        mean = _mean(x, counts)
        spread = _spread(x - mean, counts, lost) if scales else 1.0
        return {"center": [mean if shifts else 0.0], "scale": [spread]}

    return Operation(_rescale, learn, affine=True, counted=True)


def _rescale(state: State, x: Floats) -> Floats:
    return (x - state["center"][0]) / state["scale"][0]


def _mean(x: Floats, counts: Floats | None) -> float:
    return float(np.average(x, weights=counts))


def _spread(deviations: Floats, counts: Floats | None, lost: int) -> float:
    # A constant has no spread, bar the rounding of its mean. It stays one, and the fit finds it aliased.
    if deviations.min() == deviations.max():
        return 1.0
    counts = np.ones(len(deviations)) if counts is None else counts
    return math.sqrt(deviations @ (counts * deviations) / max(counts.sum() - lost, 1))


def poly(widths: Sequence[int], degree: object = 1.0, raw: object = False) -> Operation:
    """R's `poly`, of one input or several: every product of total degree up to `degree`."""
    inputs = len(widths)
    highest = options.whole("degree", degree, 1, limits.DEGREE)
    width = math.comb(inputs + highest, inputs) - 1
    if width > limits.BASIS:
        raise BadInput(
            f"This polynomial has {width:,} columns; the limit is {limits.BASIS:,}. Lower the degree."
        )

    def combine(basis: Callable[[int], Floats]) -> Floats:
        bases = [basis(index) for index in range(inputs)]
        if inputs == 1:
            return bases[0]
        # Each product as the inputs that it multiplies, the last first. Sorted, they are in R's order.
        products = (
            one[::-1] for k in range(highest) for one in combinations_with_replacement(range(inputs), k + 1)
        )
        counts = (sorted(Counter(one).items()) for one in sorted(products))
        return np.array([math.prod(bases[index][power - 1] for index, power in one) for one in counts])

    def powers(*xs: Value) -> Floats:
        return combine(lambda index: np.array([numbers(xs[index]) ** (k + 1) for k in range(highest)]))

    def learn(*xs: Floats, counts: Floats | None) -> State:
        # Both lists hold one run of values per input.
        alphas, norms = zip(*(_recurrence(x, counts, highest) for x in xs), strict=True)
        return {"alpha": np.concatenate(alphas).tolist(), "norm": np.concatenate(norms).tolist()}

    def apply(state: State, *xs: Floats) -> Floats:
        alphas, norms = (np.reshape(state[name], (inputs, -1)) for name in ("alpha", "norm"))
        return combine(lambda index: _orthonormal(xs[index], alphas[index], norms[index]))

    def check(*xs: Floats) -> None:
        if (distinct := min(len(np.unique(x)) for x in xs)) <= highest:
            raise FitError(
                f"degree {highest} needs {highest + 1} different values, and there are {distinct}."
            )

    if options.flag("raw", raw):
        return Operation(powers, width=width)
    return Operation(apply, learn, check, width, affine=True, counted=True)


def _recurrence(x: Floats, counts: Floats | None, degree: int) -> tuple[Floats, Floats]:
    """Coefficients of norm[k+1] p[k+1] = (x - alpha[k]) p[k] - norm[k] p[k-1], with p[0] = 1 / norm[0].

    Past the degree that the distinct values support, the norms are zero.
    """
    alpha, norm = np.zeros(degree), np.zeros(degree + 1)
    mean, counts = _mean(x, counts), np.ones(len(x)) if counts is None else counts
    norm[0], x = math.sqrt(counts.sum()), x - mean
    before, current = np.zeros(len(x)), np.sqrt(counts) / norm[0]
    for k in range(min(degree, len(np.unique(x)) - 1)):
        alpha[k] = (x * current) @ current
        following = (x - alpha[k]) * current - norm[k] * before
        norm[k + 1] = np.linalg.norm(following)
        before, current = current, following / norm[k + 1]
    return alpha + mean, norm


def _orthonormal(x: Floats, alpha: Floats, norm: Floats) -> Floats:
    basis = np.zeros((len(alpha), len(x)))
    before, current = np.zeros(len(x)), np.full(len(x), 1 / norm[0])
    for k in range(np.count_nonzero(norm) - 1):
        basis[k] = ((x - alpha[k]) * current - norm[k] * before) / norm[k + 1]
        before, current = current, basis[k]
    return basis
