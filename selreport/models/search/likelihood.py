"""Subsets of a GLM on one training set, many fitted at once, and the stepwise searches over them."""

from dataclasses import dataclass

import numpy as np

from selreport.arrays import Floats, Mask
from selreport.core import FreeShape, Outcome
from selreport.models.glm.firth import maximise_despite_separation
from selreport.models.search.pool import TermPool
from selreport.models.search.squares import ALIASED, BATCH_CELLS, SumsOfSquares, TrainingRows
from selreport.models.search.stepwise import Additions, Removals

_MOST_STEPS = 100
_CLOSE_ENOUGH = 1e-6  # what one more step would add to twice the log-likelihood


def shortlist_size(rows: int) -> int:
    """How many of a step's moves are fitted. Score and Wald tests pick them, and err less as rows grow."""
    return min(max(40_000 // rows, 3), 30)


@dataclass(frozen=True)
class Estimates:
    """One entry per subset. A separated subset has the misfit that its estimates tend to."""

    misfit: Floats  # minus twice the log-likelihood, up to a constant
    eta: Floats
    shape: Floats


class Likelihood:
    def __init__(self, pool: TermPool, training: TrainingRows, offset: Floats) -> None:
        self.pool, self._training = pool, training
        self.values = training.values.compress(training.rows, axis=1)
        self.outcome, self.offset = training.scaled.outcome.take(training.rows), offset[training.rows]
        ones = np.ones((len(self.offset), 1))
        flat = maximise_despite_separation(ones, self.outcome, self.offset)
        self._flat = flat.eta - self.offset
        self.centre_on(flat.eta, flat.outcome.family.shape)
        self.flat_squares = self.squares

    def centre_on(self, eta: Floats, shape: Floats | float) -> None:
        """Approximate the likelihood by least squares around this fit. Later fits start from there."""
        family, y = self.outcome.family.with_shape(shape), self.outcome.y
        information = family.information(eta)
        information = np.maximum(information, 1e-6 * family.information(self._flat + self.offset))
        typical = information.mean()
        working = eta - self.offset + family.score(y, eta) / information
        self.squares: SumsOfSquares = self._training.squares(self.pool, working, information / typical)
        self._weights, self._typical, self._shape = (
            self.outcome.weights * information / typical,
            typical,
            shape,
        )
        # Turns the approximation's sums of squares into changes of misfit.
        self.per_square = (
            typical / self._dispersion(self.outcome.in_family(family).deviance(eta).sum(keepdims=True))[0]
        )

    def misfit(self, subsets: Mask) -> Floats:
        widest = int((subsets @ self.pool.widths).max()) + len(self.pool.fixed) + 1
        size = max(1, BATCH_CELLS // (widest * len(self.offset)))
        return np.concatenate(
            [self.fit(subsets[at : at + size]).misfit for at in range(0, len(subsets), size)]
        )

    def fit(self, subsets: Mask) -> Estimates:
        family, y, weights = self.outcome.family, self.outcome.y, self.outcome.weights
        bases, eta = self._start(subsets)
        shape = np.full(len(eta), self._shape)
        deviance = self.outcome.refit_deviances(eta, shape)
        # The approximation can overshoot, or leave the link's range. The nearest to one common mean cannot.
        if (
            poor := ~(deviance <= self.outcome.refit_deviances(self._flat[None] + self.offset, shape[:1]))
        ).any():
            eta[poor] = (((bases[poor] @ (self._weights * self._flat))[:, None]) @ bases[poor])[
                :, 0
            ] + self.offset
            deviance = self.outcome.refit_deviances(eta, shape)

        identity = np.eye(bases.shape[1])
        hessians = np.tile(identity * self._typical, (len(eta), 1, 1))
        going, last = np.arange(len(eta)), np.full(len(eta), np.inf)
        for _ in range(_MOST_STEPS):
            now = eta[going]
            rise: Floats = np.zeros(len(going))
            if isinstance(family, FreeShape):
                shape[going], rise = _better_shape(family, self.outcome, now, shape[going])
                deviance[going] = self.outcome.refit_deviances(now, shape[going])
            current, dispersion = family.with_shape(shape[going, None]), self._dispersion(deviance[going])
            gradient = bases @ (weights * current.score(y, now))[..., None]
            step = np.linalg.solve(hessians, gradient)
            promised = (step * gradient).sum(axis=(1, 2)) / dispersion
            # Old Hessians serve for as long as they make quick progress.
            if (promised > np.clip(last / 100, _CLOSE_ENOUGH, 10)).any():
                curved = bases * (weights * current.curvature(y, now))[:, None]
                hessians = curved @ bases.mT
                hessians += identity * (1e-12 * (hessians + self._typical))
                step = np.linalg.solve(hessians, gradient)
                promised = (step * gradient).sum(axis=(1, 2)) / dispersion
            change = (step.mT @ bases)[:, 0]
            for _ in range(30):
                trial = self.outcome.refit_deviances(now + change, shape[going])
                if not (worse := ~(trial <= deviance[going] + _CLOSE_ENOUGH * dispersion)).any():
                    break
                change[worse] /= 2
            eta[going[~worse]], deviance[going[~worse]] = (now + change)[~worse], trial[~worse]
            more = (promised + rise > _CLOSE_ENOUGH) & ~worse
            if not more.any():
                return Estimates(self._misfit(deviance, shape), eta, shape)
            last = promised[more]
            if not more.all():
                going, bases, hessians = going[more], bases[more], hessians[more]
        deviance[going] = np.inf  # a subset that does not converge cannot win
        return Estimates(self._misfit(deviance, shape), eta, shape)

    def _start(self, subsets: Mask) -> tuple[Floats, Floats]:
        """Each subset's columns, orthonormal in the approximation, and the linear predictor that it gives."""
        index = self.squares.index(subsets)
        factors = self.squares.factors(index)
        real = np.abs(np.diagonal(factors, axis1=1, axis2=2)[:, :-1]) > ALIASED
        transforms = np.linalg.inv(factors[:, :-1, :-1]) * real[:, None] * (index >= 0)[..., None]
        bases = transforms.mT @ self.values[index]
        return bases, (factors[:, None, :-1, -1] @ bases)[:, 0] + self.offset

    def _dispersion(self, deviance: Floats) -> Floats:
        return np.ones_like(deviance) if self.outcome.family.fixed_dispersion else deviance / len(self.offset)

    def _misfit(self, deviance: Floats, shape: Floats) -> Floats:
        misfit = deviance
        if self.outcome.family.extra_parameters:
            misfit = -2 * self.outcome.refit_logliks(deviance, shape)
        return np.where(np.isnan(misfit), np.inf, misfit)


def _better_shape(family: FreeShape, outcome: Outcome, eta: Floats, shape: Floats) -> tuple[Floats, Floats]:
    """One bounded Newton step in the shape, and about what it adds to twice the log-likelihood."""
    slope, curvature = (
        part @ outcome.weights for part in family.with_shape(shape[:, None]).shape_slopes(outcome.y, eta)
    )
    unit = family.with_shape(shape).shape_unit(outcome.y)
    step = np.clip(np.nan_to_num(slope / np.abs(curvature)), -unit / 2, unit)
    moved = np.clip(shape + step, *family.shape_range(outcome.y))
    return moved, np.abs(slope * (moved - shape))


def forward(likelihood: Likelihood, most: int) -> Mask:
    pool = likelihood.pool
    subsets = [np.zeros(len(pool), dtype=bool)]
    if len(pool.fixed):
        centre_on_best(likelihood, subsets[0][None])
    for _ in range(most):
        terms = pool.addable(subsets[-1])
        if len(terms) > (size := shortlist_size(len(likelihood.offset))):
            gains = Additions(likelihood.squares, subsets[-1]).gains(terms) * likelihood.per_square
            terms = terms[np.argpartition(2 * pool.widths[terms] - gains, size)[:size]]
        subsets.append(centre_on_best(likelihood, subsets[-1] | (terms[:, None] == np.arange(len(pool)))))
    return np.array(subsets)


def backward(likelihood: Likelihood) -> Mask:
    pool = likelihood.pool
    subsets = [centre_on_best(likelihood, np.ones((1, len(pool)), dtype=bool))]
    for _ in range(len(pool) - 1):
        terms = pool.removable(subsets[-1])
        if len(terms) > (size := shortlist_size(len(likelihood.offset))):
            costs = Removals(likelihood.squares, subsets[-1]).costs(terms) * likelihood.per_square
            terms = terms[np.argpartition(costs - 2 * pool.widths[terms], size)[:size]]
        subsets.append(centre_on_best(likelihood, subsets[-1] & (terms[:, None] != np.arange(len(pool)))))
    return np.array([np.zeros(len(pool), dtype=bool), *reversed(subsets)])


def centre_on_best(likelihood: Likelihood, subsets: Mask) -> Mask:
    """The subset with the lowest AIC, on which the likelihood is then centred."""
    estimates = likelihood.fit(subsets)
    best = np.argmin(estimates.misfit + likelihood.pool.charge(subsets))
    if np.isfinite(estimates.misfit[best]):
        likelihood.centre_on(estimates.eta[best], estimates.shape[best])
    return subsets[best]
