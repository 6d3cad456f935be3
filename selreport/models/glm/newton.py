"""Maximum likelihood for one set of rows, by Newton's method on a well-conditioned matrix."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from selreport.arrays import Floats, Mask
from selreport.core.basis import gram
from selreport.core.family import Binomial, NegativeBinomial
from selreport.core.outcome import Outcome
from selreport.errors import FitError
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
    theta: float
    deviance: float


def maximise(
    matrix: Floats, outcome: Outcome, offset: Floats, start: Floats | None = None, theta: float = np.inf
) -> Solution:
    """Fit the outcome on these full-rank columns. Raises Separation, or FitError if it does not converge."""
    try:
        return _maximise(matrix, outcome, offset, start, theta)
    except np.linalg.LinAlgError:
        raise FitError("its rows do not determine its coefficients") from None


def _maximise(
    matrix: Floats, outcome: Outcome, offset: Floats, start: Floats | None, theta: float
) -> Solution:
    family, y, weights = outcome.family, outcome.y, outcome.weights
    if family.linear:
        coordinates = np.linalg.solve(gram(matrix, weights), (weights * (y - offset)) @ matrix)
        eta = matrix @ coordinates + offset
        return Solution(coordinates, eta, theta, float(outcome.deviance(eta).sum()))

    coordinates = common_mean(matrix, outcome, offset) if start is None else start
    eta = matrix @ coordinates + offset
    boundary = family.boundary(y)
    step = change = None
    for number in range(_MOST_STEPS):
        unit = 1 / eta if family.link.name == "inverse" else 1 / (1 + np.abs(eta) / 100)
        before = theta
        if isinstance(family, NegativeBinomial):
            theta = best_theta(family, outcome, eta, theta)
        if number == 0 or theta != before:
            deviance = outcome.deviance(eta, theta).sum()
        if change is None or np.abs(change * unit).max() > 0.01:  # a small step leaves it as it was
            hessian = gram(matrix, weights * family.curvature(y, eta, theta))
        try:
            step = np.linalg.solve(hessian, (weights * family.score(y, eta, theta)) @ matrix)
        except np.linalg.LinAlgError:
            break
        change = matrix @ step
        # Convergence is judged on eta: under separation the deviance settles, and eta never does.
        if np.abs(change * unit).max() <= 1e-7:
            eta = eta + change
            return Solution(coordinates + step, eta, theta, float(outcome.deviance(eta, theta).sum()))
        for _ in range(40):
            trial = outcome.deviance(eta + change, theta).sum()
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


def common_mean(matrix: Floats, outcome: Outcome, offset: Floats) -> Floats:
    """The nearest that the columns come to one common mean, which is valid under every link."""
    family, weights = outcome.family, outcome.weights
    exposure = np.exp(offset) if family.link.name == "log" else np.ones_like(offset)
    mean = (weights @ outcome.y) / (weights @ exposure)
    if family.discrete:
        mean = np.clip(mean, 1e-12, 1 - 1e-12 if isinstance(family, Binomial) else np.inf)
    eta = family.link.apply(mean * exposure)
    return np.linalg.solve(gram(matrix, weights), (weights * (eta - offset)) @ matrix)


def _separated_rows(movement: Floats, boundary: Floats) -> Mask:
    """The rows that this movement of eta helps, if it harms none: then it can go on for ever."""
    slack = 1e-8 * np.abs(movement).max()
    harm = np.where(boundary == 0, np.abs(movement), -boundary * movement)
    return (harm < -1000 * slack) & ~(harm > slack).any()


def best_theta(family: NegativeBinomial, outcome: Outcome, eta: Floats, near: float) -> float:
    from scipy.optimize import brentq

    @cache
    def score(log_theta: float) -> float:
        return float(outcome.weights @ family.theta_score(outcome.y, eta, np.exp(log_theta)))

    low, high = family.theta_range(outcome.y)
    if low * 1.1 < near < high / 1.1 and score(np.log(near / 1.1)) < 0 < score(np.log(near * 1.1)):
        low, high = near / 1.1, near * 1.1
    if not score(np.log(high)) > 0:
        return high
    if not score(np.log(low)) < 0:
        return low
    return float(np.exp(brentq(score, np.log(low), np.log(high), xtol=1e-10)))
