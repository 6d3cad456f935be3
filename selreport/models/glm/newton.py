"""Maximum likelihood for one set of rows, by Newton's method on a well-conditioned matrix."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from selreport.arrays import Floats, Mask
from selreport.core import Outcome
from selreport.errors import FitError
from selreport.models.glm.matrices import Matrix, information
from selreport.numbers import counted

_MOST_STEPS = 100


class Separation(FitError):
    """The likelihood rises without end along `direction`, so no estimate exists."""

    def __init__(self, direction: Floats, rows: Mask) -> None:
        super().__init__(f"the predictors separate the outcome perfectly in {counted(rows.sum(), 'row')}")
        self.direction = direction
        self.rows = rows


@dataclass(frozen=True)
class Solution:
    coordinates: Floats
    eta: Floats
    outcome: Outcome  # with the estimated shape, if its family has one
    deviance: float
    separated: bool = False  # so this is Firth's estimate

    @cached_property
    def curvature(self) -> Floats:
        """Each row's weight in the Hessian."""
        return self.outcome.weights * self.outcome.family.curvature(self.outcome.y, self.eta)


def maximise(matrix: Matrix, outcome: Outcome, offset: Floats, start: Floats | None = None) -> Solution:
    """Fit the outcome on these full-rank columns. Raises Separation, or FitError if it does not converge."""
    family, y, weights = outcome.family, outcome.y, outcome.weights
    if family.least_squares:
        coordinates = _least_squares(matrix, y - offset, weights)
        eta = matrix @ coordinates + offset
        return Solution(coordinates, eta, outcome, float(outcome.deviance(eta).sum()))

    coordinates = common_mean(matrix, outcome, offset) if start is None else start
    eta = matrix @ coordinates + offset
    boundary = family.boundary(y)
    step = change = None
    for number in range(_MOST_STEPS):
        unit, before = family.link.unit(eta), family
        family = family.with_best_shape(y, weights, eta)
        if number == 0 or family is not before:
            outcome = outcome.in_family(family)
            deviance = outcome.deviance(eta).sum()
        if change is None or np.abs(change / unit).max() > 0.01:  # a small step leaves it as it was
            hessian = information(matrix, weights * family.curvature(y, eta))
        try:
            step = hessian.solve((weights * family.score(y, eta)) @ matrix, float(np.max(unit)))
        except np.linalg.LinAlgError:
            break
        change = matrix @ step
        # Convergence is judged on eta: under separation the deviance settles, and eta never does.
        if np.abs(change / unit).max() <= 1e-7:
            eta = eta + change
            return Solution(coordinates + step, eta, outcome, float(outcome.deviance(eta).sum()))
        for _ in range(40):
            trial = outcome.deviance(eta + change).sum()
            if trial <= deviance * (1 + 1e-9) + 1e-9 * weights.mean():
                break
            step, change = step / 2, change / 2
        else:
            break
        coordinates, eta, deviance = coordinates + step, eta + change, trial
        if number >= 6:
            for direction, movement in ((coordinates, eta - offset), (step, change)):
                if (rows := _separated_rows(movement, boundary)).any():
                    raise Separation(direction, rows)
    certain = (boundary != 0) & (np.abs(y - family.link.mean(eta)) < 1e-10)
    if step is not None and certain.any():
        raise Separation(step, certain)
    raise FitError("the fit does not converge")


def common_mean(matrix: Matrix, outcome: Outcome, offset: Floats) -> Floats:
    """The nearest that the columns come to one common mean, which is valid under every link."""
    family, weights = outcome.family, outcome.weights
    exposure = np.exp(offset) if family.link.multiplicative else np.ones_like(offset)
    mean = (weights @ outcome.y) / (weights @ exposure)
    mean = np.clip(mean, family.mean_range[0] + 1e-12, family.mean_range[1] - 1e-12)
    return _least_squares(matrix, family.link.apply(mean * exposure) - offset, weights)


def _least_squares(matrix: Matrix, target: Floats, weights: Floats) -> Floats:
    try:
        return information(matrix, weights).solve((weights * target) @ matrix)
    except np.linalg.LinAlgError:
        raise FitError("its rows do not determine its coefficients") from None


def _separated_rows(movement: Floats, boundary: Floats) -> Mask:
    """The rows that this movement of eta helps, if it harms none: then it can go on for ever."""
    tolerance = 1e-8 * np.abs(movement).max()
    harm = np.where(boundary == 0, np.abs(movement), -boundary * movement)
    return (harm < -1000 * tolerance) & ~(harm > tolerance).any()
