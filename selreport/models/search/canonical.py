"""Logistic and Poisson subsets on many training sets at once, each fitted only while it can still win.

Under these links a Newton step bounds what is left to gain. Let it promise to take s off the deviance, and
move no linear predictor by more than m <= 1. The means that it predicts to first order are then in range and
solve the score equations. By duality no fit gains more than their deviance from the present means, which is
at most (1 + m) s.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields

import numpy as np

from selreport.arrays import Floats, Ints, Mask
from selreport.core import Family, Outcome
from selreport.models.paths import padded
from selreport.models.search.pool import TermPool
from selreport.models.search.squares import ALIASED, tall_factor

MOST_COLUMNS = 100  # every fit carries a Hessian of this order
_MOST_STEPS = 60
_CLOSE_ENOUGH = 1e-6  # of the deviance
_SETTLED = 1e-3  # a last step in the linear predictor; it leaves an error of about its square
_BLOCK_CELLS = 25_000


def _logistic(eta: Floats) -> tuple[Floats, Floats, Floats]:
    odds = np.exp(-np.maximum(eta, -700, out=eta))  # against
    total = odds + 1
    mean = 1 / total
    eta += np.log(total, out=total)
    odds *= mean
    odds *= mean
    return eta, mean, odds


def _poisson(eta: Floats) -> tuple[Floats, Floats, Floats]:
    mean = np.exp(np.minimum(eta, 300, out=eta), out=eta)
    return mean, mean, mean


# By link: the cumulant function and its two derivatives, the mean and the variance. They overwrite eta.
_CUMULANTS: dict[str, Callable[[Floats], tuple[Floats, Floats, Floats]]] = {
    "logit": _logistic,
    "log": _poisson,
}


def is_canonical(family: Family) -> bool:
    return family.fixed_dispersion and not family.extra_parameters and family.link.name == family.canonical


@dataclass
class SubsetFits:
    """Subsets on their way to a fit."""

    owners: Ints  # the training set of each
    subsets: Mask
    coefficients: Floats  # of all the design's columns
    deviance: Floats  # up to a constant of the training set
    gradient: Floats
    hessian: Floats  # known only for the subset's columns, unless it was asked to be wide

    @property
    def progress(self) -> tuple[Floats, Floats, Floats, Floats]:
        return self.coefficients, self.deviance, self.gradient, self.hessian

    def __getitem__(self, which: Ints | Mask) -> "SubsetFits":
        return SubsetFits(*(getattr(self, field.name)[which] for field in fields(self)))

    def __setitem__(self, which: Ints, other: "SubsetFits") -> None:
        for field in fields(self):
            getattr(self, field.name)[which] = getattr(other, field.name)


class CanonicalLikelihood:
    """The deviance on training sets that share their columns. Those that it cannot serve become `unsure`."""

    def __init__(
        self, pool: TermPool, values: Floats, outcome: Outcome, offset: Floats, trains: Mask
    ) -> None:
        self.pool, self.values, self.outcome, self.offset = pool, values, outcome, offset
        self.rows = outcome.copies.count(trains, by_set=True)
        self._weights = trains * outcome.weights
        self._totals = (self._weights * outcome.y) @ values.T
        exposure = np.exp(offset) if outcome.family.link.multiplicative else np.ones(len(offset))
        level = outcome.family.link.apply(outcome.weights @ outcome.y / (outcome.weights @ exposure))
        self._flat = np.zeros(len(values))
        self._flat[pool.fixed] = np.linalg.lstsq(values[pool.fixed].T, np.full(len(offset), level))[0]
        # Cross-products square the condition number. They serve columns that are well apart, or aliased.
        sizes = np.linalg.eigvalsh([(values * own) @ values.T for own in self._weights])
        self.unsure = np.asarray(((sizes > 1e-14) & (sizes < 1e-7)).any(axis=1))
        if (sizes < 1e-7).any():
            lengths = np.linalg.svd(tall_factor((values * np.sqrt(outcome.weights)).T), compute_uv=False)
            self.unsure |= ((lengths > ALIASED / 100) & (lengths < 1e-4)).any()

    def start(self, owners: Ints, subsets: Mask) -> SubsetFits:
        """At one common mean, as far as the columns that every subset has can give it."""
        coefficients = np.tile(self._flat, (len(owners), 1))
        return self._expand(owners, subsets, coefficients, np.zeros(len(owners), dtype=bool))

    def fit(self, subsets: Mask, *, wide: bool = False) -> SubsetFits:
        """One subset on each training set."""
        fits = self.start(np.arange(len(subsets)), subsets)
        self.improve(fits, np.full(len(subsets), np.inf), wide=wide)
        return fits

    def newton(self, fits: SubsetFits) -> tuple[Floats, Floats]:
        """The steps, which also take absent columns to 0, and what they promise to take off the deviance."""
        covered = self.pool.covered(fits.subsets)
        step = np.where(covered, 0, -fits.coefficients)
        pull = fits.gradient - (fits.hessian @ step[..., None])[..., 0]
        index, real = padded(covered)
        own = np.take_along_axis(pull, index, axis=1) * real
        step[covered] = np.linalg.solve(_own_hessians(fits, index, real), own[..., None])[real, 0]
        return step, np.vecdot(pull + fits.gradient * ~covered, step)

    def improve(self, fits: SubsetFits, to_beat: Floats, *, wide: bool = False) -> Floats:
        """Take each to its maximum, or until its deviance is sure to stay above `to_beat`.

        Returns the least deviance that each can have: its own, if it has reached the maximum.
        With `wide`, those that reach it have a Hessian that serves for one term more.
        """
        count = len(to_beat)
        least, going = np.full(count, -np.inf), np.flatnonzero(~self.unsure[fits.owners])
        length, ready = np.ones(count), np.full(count, not wide)
        # A subset that has just lost a term is not yet at a point of its own.
        fits.deviance[((fits.coefficients != 0) & ~self.pool.covered(fits.subsets)).any(axis=1)] = np.inf
        for _ in range(_MOST_STEPS):
            if not len(going):
                break
            some = fits[going]
            step, promised = self.newton(some)
            reach, inside = np.full(len(going), np.inf), np.isfinite(some.deviance)
            may_stop = inside & ((promised < 1e-3) | (some.deviance - promised > to_beat[going]))
            reach[may_stop] = self._reach(step[may_stop])
            # Under separation the deviance settles, and the steps stay long.
            done = inside & (promised < _CLOSE_ENOUGH) & ((reach < _SETTLED) | (reach > 0.5))
            short = inside & (reach <= 1)
            least[going] = np.where(done | short, some.deviance - (1 + reach.clip(0, 1)) * promised, -np.inf)
            more = ~(done & ready[going]) & ~(least[going] > to_beat[going])
            going, widen = going[more], (inside & (promised < 0.1))[more] & wide  # likely the last step
            moved = some.coefficients[more] + step[more] * length[going, None]
            trial = self._expand(some.owners[more], some.subsets[more], moved, widen)
            # A short step is sure to gain, whatever rounding says.
            better = short[more] | (trial.deviance <= some.deviance[more] + _CLOSE_ENOUGH)
            fits[going[better]], ready[going[better]] = trial[better], widen[better] | (not wide)
            length[going] = np.where(better, np.minimum(1, 2 * length[going]), length[going] / 4)
        self.unsure[fits.owners[going]] = True
        return least

    def estimates(self, fits: SubsetFits) -> Floats:
        """The coefficients of finished fits; NaN where the rows are separated or leave one undetermined."""
        step, hessians = self.newton(fits)[0], _own_hessians(fits, *padded(self.pool.covered(fits.subsets)))
        sizes = np.linalg.eigvalsh(np.nan_to_num(hessians))
        # Far along a separating direction the step is lost in rounding, but so is the information.
        sure = (self._reach(step) < _SETTLED) & (sizes > 1e-9 * sizes[:, -1:].clip(1e-3)).all(axis=1)
        sure &= self.pool.covered(fits.subsets).sum(axis=1) < self.rows[fits.owners]
        return np.where(sure[:, None], fits.coefficients + step, np.nan)

    def _reach(self, steps: Floats) -> Floats:
        """The most that each step moves a linear predictor."""
        reach, size = np.empty(len(steps)), max(16, 4 * _BLOCK_CELLS // len(self.offset))
        for start in range(0, len(steps), size):
            change = steps[start : start + size] @ self.values
            reach[start : start + size] = np.maximum(change.max(axis=1), -change.min(axis=1))
        return reach

    def _expand(self, owners: Ints, subsets: Mask, coefficients: Floats, wide: Mask) -> SubsetFits:
        """The deviance and its derivatives. Where `wide`, the Hessian also serves for one term more."""
        pool, (count, width), cumulants = (
            self.pool,
            coefficients.shape,
            _CUMULANTS[self.outcome.family.link.name],
        )
        covered = pool.covered(subsets)
        wanted = covered.T.astype(float) @ (covered | wide[:, None]) > 0
        if wide.any():
            wanted |= wanted.T | (pool.owner[:, None] == pool.owner)
        first, second = np.nonzero(np.triu(wanted))
        gradient, sums = self._totals[owners], np.zeros((count, len(first)))
        half = -np.einsum("ij,ij->i", gradient, coefficients)
        size, shifted = max(_BLOCK_CELLS // max(count, len(first) // 2, 1), 128), self.offset.any()
        for block in (slice(start, start + size) for start in range(0, len(self.offset) * bool(count), size)):
            values, weights = self.values[:, block], self._weights[owners, block]
            eta = coefficients @ values
            cumulant, mean, variance = cumulants(eta + self.offset[block] if shifted else eta)
            half += np.vecdot(weights, cumulant)
            gradient -= (weights * mean) @ values.T
            weights *= variance
            if count * width < len(first):
                sums += ((values * weights[:, None]) @ values.T)[:, first, second]
            else:
                sums += weights @ (values[first] * values[second]).T
        hessian = np.zeros((count, width, width))
        hessian[:, first, second] = hessian[:, second, first] = sums
        return SubsetFits(owners, subsets, coefficients, 2 * half, gradient, hessian)


def _own_hessians(fits: SubsetFits, index: Ints, real: Mask) -> Floats:
    """Of each subset's `padded` columns. A trace of ridge keeps aliased ones solvable."""
    width, diagonal = fits.hessian.shape[1], np.arange(index.shape[1])
    starts = (np.arange(len(index))[:, None] * width + index) * width
    hessians = fits.hessian.take(starts[:, :, None] + index[:, None]) * (real[:, :, None] & real[:, None])
    largest = hessians[:, diagonal, diagonal].max(axis=1, initial=1e-100, keepdims=True)
    hessians[:, diagonal, diagonal] += largest * np.where(real, 1e-12, 1)
    return hessians
