"""Subsets of a GLM on one training set, many fitted at once, and the stepwise searches over them."""

from dataclasses import dataclass

import numpy as np

from selreport.arrays import Floats, Mask
from selreport.core.family import NegativeBinomial
from selreport.core.outcome import Outcome
from selreport.models.glm.firth import maximise_despite_separation
from selreport.models.search.menu import Menu
from selreport.models.search.squares import ALIASED, BATCH_CELLS, Squares, Training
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
    theta: Floats


class Likelihood:
    def __init__(self, menu: Menu, training: Training, offset: Floats) -> None:
        self.menu, self._training = menu, training
        self.values = training.values.compress(training.rows, axis=1)
        self.outcome, self.offset = training.scaled.outcome.take(training.rows), offset[training.rows]
        ones = np.ones((len(self.offset), 1))
        flat = maximise_despite_separation(ones, self.outcome, self.offset)
        self._flat = flat.eta - self.offset
        self.centre_on(flat.eta, flat.theta)
        self.flat_squares = self.squares

    def centre_on(self, eta: Floats, theta: float) -> None:
        """Approximate the likelihood by least squares around this fit. Later fits start from there."""
        family, y = self.outcome.family, self.outcome.y
        information = family.information(eta, theta)
        information = np.maximum(information, 1e-6 * family.information(self._flat + self.offset, theta))
        typical = information.mean()
        working = eta - self.offset + family.score(y, eta, theta) / information
        self.squares: Squares = self._training.squares(self.menu, working, information / typical)
        self._weights, self._typical, self._theta = (
            self.outcome.weights * information / typical,
            typical,
            theta,
        )
        # Turns the approximation's sums of squares into changes of misfit.
        self.per_square = typical / self._dispersion(self.outcome.deviance(eta, theta).sum(keepdims=True))[0]

    def misfit(self, subsets: Mask) -> Floats:
        widest = int((subsets @ self.menu.widths).max()) + len(self.menu.fixed) + 1
        size = max(1, BATCH_CELLS // (widest * len(self.offset)))
        return np.concatenate(
            [self.fit(subsets[at : at + size]).misfit for at in range(0, len(subsets), size)]
        )

    def fit(self, subsets: Mask) -> Estimates:
        family, y, weights = self.outcome.family, self.outcome.y, self.outcome.weights
        bases, eta = self._start(subsets)
        theta = np.full(len(eta), self._theta)
        deviance = self._deviance(eta, theta)
        # The approximation can overshoot, or leave the link's range. The nearest to one common mean cannot.
        if (poor := ~(deviance <= self._deviance(self._flat[None] + self.offset, theta[:1]))).any():
            eta[poor] = (((bases[poor] @ (self._weights * self._flat))[:, None]) @ bases[poor])[
                :, 0
            ] + self.offset
            deviance = self._deviance(eta, theta)

        identity = np.eye(bases.shape[1])
        hessians = np.tile(identity * self._typical, (len(eta), 1, 1))
        going, last = np.arange(len(eta)), np.full(len(eta), np.inf)
        for _ in range(_MOST_STEPS):
            now = eta[going]
            rise: Floats = np.zeros(len(going))
            if isinstance(family, NegativeBinomial):
                theta[going], rise = _better_theta(family, self.outcome, now, theta[going])
                deviance[going] = self._deviance(now, theta[going])
            shape, dispersion = theta[going, None], self._dispersion(deviance[going])
            gradient = bases @ (weights * family.score(y, now, shape))[..., None]
            step = np.linalg.solve(hessians, gradient)
            promised = (step * gradient).sum(axis=(1, 2)) / dispersion
            # Old Hessians serve for as long as they make quick progress.
            if (promised > np.clip(last / 100, _CLOSE_ENOUGH, 10)).any():
                curved = bases * (weights * family.curvature(y, now, shape))[:, None]
                hessians = curved @ bases.mT
                hessians += identity * (1e-12 * (hessians + self._typical))
                step = np.linalg.solve(hessians, gradient)
                promised = (step * gradient).sum(axis=(1, 2)) / dispersion
            change = (step.mT @ bases)[:, 0]
            for _ in range(30):
                trial = self._deviance(now + change, theta[going])
                if not (worse := ~(trial <= deviance[going] + _CLOSE_ENOUGH * dispersion)).any():
                    break
                change[worse] /= 2
            eta[going[~worse]], deviance[going[~worse]] = (now + change)[~worse], trial[~worse]
            more = (promised + rise > _CLOSE_ENOUGH) & ~worse
            if not more.any():
                return Estimates(self._misfit(deviance, theta), eta, theta)
            last = promised[more]
            if not more.all():
                going, bases, hessians = going[more], bases[more], hessians[more]
        deviance[going] = np.inf  # a subset that does not converge cannot win
        return Estimates(self._misfit(deviance, theta), eta, theta)

    def _start(self, subsets: Mask) -> tuple[Floats, Floats]:
        """Each subset's columns, orthonormal in the approximation, and the linear predictor that it gives."""
        index = self.squares.index(subsets)
        factors = self.squares.factors(index)
        real = np.abs(np.diagonal(factors, axis1=1, axis2=2)[:, :-1]) > ALIASED
        transforms = np.linalg.inv(factors[:, :-1, :-1]) * real[:, None] * (index >= 0)[..., None]
        bases = transforms.mT @ self.values[index]
        return bases, (factors[:, None, :-1, -1] @ bases)[:, 0] + self.offset

    def _deviance(self, eta: Floats, theta: Floats) -> Floats:
        return self.outcome.deviance(eta, theta[:, None]).sum(axis=1)

    def _dispersion(self, deviance: Floats) -> Floats:
        return np.ones_like(deviance) if self.outcome.family.discrete else deviance / len(self.offset)

    def _misfit(self, deviance: Floats, theta: Floats) -> Floats:
        misfit = deviance
        if self.outcome.family.nuisance:
            misfit = -2 * np.array([self.outcome.loglik(*fit) for fit in zip(deviance, theta, strict=True)])
        return np.where(np.isnan(misfit), np.inf, misfit)


def _better_theta(
    family: NegativeBinomial, outcome: Outcome, eta: Floats, theta: Floats
) -> tuple[Floats, Floats]:
    """One bounded Newton step in 1 / theta, and about what it adds to twice the log-likelihood."""
    before = 1 / theta
    reach = before + 1 / max(1, outcome.y.mean())
    slope, further = (
        family.theta_score(outcome.y, eta, 1 / (before + nudge)[:, None]) @ outcome.weights
        for nudge in (0, 1e-3 * reach)
    )
    step = slope / np.abs(slope - further) * 1e-3 * reach
    smallest, largest = family.theta_range(outcome.y)
    after = np.clip(before + np.clip(np.nan_to_num(step), -reach / 2, reach), 1 / largest, 1 / smallest)
    return 1 / after, np.abs(slope * (after - before))


def forward(likelihood: Likelihood, most: int) -> Mask:
    menu = likelihood.menu
    subsets = [np.zeros(len(menu), dtype=bool)]
    if len(menu.fixed):
        centre_on_best(likelihood, subsets[0][None])
    for _ in range(most):
        terms = menu.addable(subsets[-1])
        if len(terms) > (size := shortlist_size(len(likelihood.offset))):
            gains = Additions(likelihood.squares, subsets[-1]).gains(terms) * likelihood.per_square
            terms = terms[np.argpartition(2 * menu.widths[terms] - gains, size)[:size]]
        subsets.append(centre_on_best(likelihood, subsets[-1] | (terms[:, None] == np.arange(len(menu)))))
    return np.array(subsets)


def backward(likelihood: Likelihood) -> Mask:
    menu = likelihood.menu
    subsets = [centre_on_best(likelihood, np.ones((1, len(menu)), dtype=bool))]
    for _ in range(len(menu) - 1):
        terms = menu.removable(subsets[-1])
        if len(terms) > (size := shortlist_size(len(likelihood.offset))):
            costs = Removals(likelihood.squares, subsets[-1]).costs(terms) * likelihood.per_square
            terms = terms[np.argpartition(costs - 2 * menu.widths[terms], size)[:size]]
        subsets.append(centre_on_best(likelihood, subsets[-1] & (terms[:, None] != np.arange(len(menu)))))
    return np.array([np.zeros(len(menu), dtype=bool), *reversed(subsets)])


def centre_on_best(likelihood: Likelihood, subsets: Mask) -> Mask:
    """The subset with the lowest AIC, on which the likelihood is then centred."""
    estimates = likelihood.fit(subsets)
    best = np.argmin(estimates.misfit + likelihood.menu.charge(subsets))
    if np.isfinite(estimates.misfit[best]):
        likelihood.centre_on(estimates.eta[best], estimates.theta[best])
    return subsets[best]
