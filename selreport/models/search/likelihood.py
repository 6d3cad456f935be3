"""Fitting many subsets of a GLM at once, on one training set."""

import numpy as np

from selreport.arrays import Floats, Mask
from selreport.core import FreeShape, Outcome
from selreport.models.glm.firth import maximise_despite_separation
from selreport.models.paths import padded
from selreport.models.search.pool import TermPool
from selreport.models.search.squares import ALIASED, SumsOfSquares, TrainingRows, batches

_MOST_STEPS = 100
_CLOSE_ENOUGH = 1e-6  # what one more step would add to twice the log-likelihood


class Likelihood:
    """A misfit is minus twice the log-likelihood, up to a constant; under separation, its limit."""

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
        self._weights = self.outcome.weights * information / typical
        self._typical, self._shape = typical, shape
        deviance = self.outcome.in_family(family).deviance(eta).sum(keepdims=True)
        # Turns the approximation's sums of squares into changes of misfit.
        self.per_square = typical / self._dispersion(deviance)[0]

    def centre_on_best(self, subsets: Mask) -> Mask:
        """Centre the approximation on the subset with the lowest AIC, and return that subset."""
        misfit, eta, shape = self._fit(subsets)
        best = np.argmin(misfit + self.pool.charge(subsets))
        if np.isfinite(misfit[best]):
            self.centre_on(eta[best], shape[best])
        return subsets[best]

    def misfit(self, subsets: Mask) -> Floats:
        parts = batches(subsets, self.pool.widest(subsets) * len(self.offset))
        return np.concatenate([self._fit(part)[0] for part in parts])

    def _fit(self, subsets: Mask) -> tuple[Floats, Floats, Floats]:
        """Each subset's misfit, linear predictor and shape, by Newton steps."""
        family, y, weights = self.outcome.family, self.outcome.y, self.outcome.weights
        bases, eta = self._start(subsets)
        shape = np.full(len(eta), self._shape)
        deviance = self.outcome.refit_deviances(eta, shape)
        # The approximation can overshoot, or leave the link's range. Then start near one common mean.
        flat = self.outcome.refit_deviances(self._flat[None] + self.offset, shape[:1])
        if (poor := ~(deviance <= flat)).any():
            along = bases[poor] @ (self._weights * self._flat)
            eta[poor] = (along[:, None] @ bases[poor])[:, 0] + self.offset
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
                break
            last = promised[more]
            if not more.all():
                going, bases, hessians = going[more], bases[more], hessians[more]
        else:
            deviance[going] = np.inf  # a subset that does not converge cannot win
        misfit = -2 * self.outcome.refit_logliks(deviance, shape) if family.extra_parameters else deviance
        return np.where(np.isnan(misfit), np.inf, misfit), eta, shape

    def _start(self, subsets: Mask) -> tuple[Floats, Floats]:
        """Each subset's columns, orthonormal in the approximation, and the linear predictor that it gives."""
        index, real = padded(self.pool.covered(subsets))
        factors = self.squares.factors(index, real)
        distinct = np.abs(np.diagonal(factors, axis1=1, axis2=2)[:, :-1]) > ALIASED
        transforms = np.linalg.inv(factors[:, :-1, :-1]) * distinct[:, None] * real[..., None]
        bases = transforms.mT @ self.values[index]
        return bases, (factors[:, None, :-1, -1] @ bases)[:, 0] + self.offset

    def _dispersion(self, deviance: Floats) -> Floats:
        fixed = self.outcome.family.fixed_dispersion
        return np.ones_like(deviance) if fixed else deviance / self.outcome.copies.total


Scorer = SumsOfSquares | Likelihood  # gives the `misfit` of any subsets on one training set


def make_scorer(pool: TermPool, training: TrainingRows) -> Scorer:
    outcome, offset = training.scaled.outcome, training.scaled.design.offset_or_zeros
    if not outcome.family.least_squares:
        return Likelihood(pool, training, offset)
    target = (outcome.y - offset)[training.rows]
    return training.squares(pool, target, np.ones(len(target)))


def _better_shape(family: FreeShape, outcome: Outcome, eta: Floats, shape: Floats) -> tuple[Floats, Floats]:
    """One bounded Newton step in the shape, and about what it adds to twice the log-likelihood."""
    slope, curvature = (
        part @ outcome.weights for part in family.with_shape(shape[:, None]).shape_slopes(outcome.y, eta)
    )
    unit = family.with_shape(shape).shape_unit(outcome.y)
    step = np.clip(np.nan_to_num(slope / np.abs(curvature)), -unit / 2, unit)
    moved = np.clip(shape + step, *family.shape_range(outcome.y))
    return moved, np.abs(slope * (moved - shape))
