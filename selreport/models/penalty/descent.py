"""The penalised fit of each resample on a given set of columns, by proximal Newton steps."""

import numpy as np

from selreport.arrays import Floats, Mask
from selreport.models.penalty.quadratic import Quadratic, minimise
from selreport.models.penalty.samples import EVERY, FEW_COLUMNS, Columns, TrainingSets, Which

_MOST_STEPS = 200


class Descent:
    """Holds the present estimates, from which the next penalty starts."""

    def __init__(self, samples: TrainingSets, columns: Columns, intercept: Floats, slopes: Floats) -> None:
        self.samples, self.columns, self.intercept, self.slopes = samples, columns, intercept, slopes
        self._past: list[Floats] = []
        if samples.family.least_squares:
            response = samples.y - samples.offset
            self.intercept = (samples.weights * response).sum(axis=1)
            self.target = columns.correlate(samples.weights * (response - self.intercept[:, None]))
            self.quadratic = columns.quadratic(samples.weights)
        else:
            self._eta = self.eta()
            self.quadratic = self._curvature(EVERY)
            self._stale = np.zeros(len(slopes), dtype=bool)

    def eta(self) -> Floats:
        eta = self.columns.combine(self.intercept, self.slopes)
        eta += self.samples.offset
        return eta

    def look_ahead(self, ratio: float, l1: float) -> None:
        """Move to where the last three fits point. It saves Newton steps, so only a GLM does.

        `ratio` is the next penalty's to the last, or 0 where they are not evenly spaced. The guess is exact
        for a coefficient that is linear in the penalty or, as one that separates is, in its log.
        """
        if self.samples.family.least_squares:
            return
        self._past = [*self._past[-2:], np.column_stack([self.intercept, self.slopes])]
        if ratio:
            earlier, latest = np.diff(self._past, axis=0)
            ahead = self._past[-1] + (1 + ratio) * latest - ratio * earlier
            self.intercept, slopes = ahead[:, 0], ahead[:, 1:]
            self.slopes = slopes * (slopes * self.slopes > 0) if l1 else slopes
            self._eta, self._stale[:] = self.eta(), True

    def solve(self, l1: float, l2: Floats) -> Mask:
        """Move to the minimum, and say which resamples meet its optimality conditions."""
        samples = self.samples
        # A lasso never needs more columns than rows.
        most = np.where(l2 > 0, self.slopes.shape[1], samples.counts - 1)
        if samples.family.least_squares:
            self.slopes, converged = minimise(
                self.quadratic, self.target, self.slopes, l1, l2, 1e-9 * samples.spread, most
            )
            return converged

        tolerance = np.clip(1e-5 * (l1 + l2), 1e-10 * samples.spread, 1e-6 * samples.spread)
        last, total, gradient = np.full(len(l2), np.inf), np.empty(len(l2)), np.empty(self.slopes.shape)
        moved: Which = EVERY
        for _ in range(_MOST_STEPS):
            residuals = samples.residuals(self._eta[moved], moved)
            total[moved], gradient[moved] = residuals.sum(axis=1), self.columns.correlate(residuals, moved)
            # How far each coefficient is from the optimality conditions.
            pull, signs = gradient - l2[:, None] * self.slopes, np.sign(self.slopes)
            violations = np.where(signs == 0, np.abs(pull) - l1, np.abs(pull - l1 * signs))
            error = np.maximum(violations.max(axis=1), np.abs(total))
            if not (going := error > tolerance).any():
                break
            # An old curvature serves for as long as it makes quick progress.
            self._renew(going & (self._cheap | (error > last / 8)))
            quadratic = self.quadratic
            target = gradient - total[:, None] * quadratic.centre + quadratic.times(self.slopes)
            tolerances = np.where(going, tolerance / 4, np.inf)
            minimum, _ = minimise(quadratic, target, self.slopes, l1, l2, tolerances, most)
            step = np.where(going[:, None], minimum - self.slopes, 0)
            shift = np.where(going, total / quadratic.mass - (step * quadratic.centre).sum(axis=1), 0)
            moved = _places(going)
            self._move(moved, shift, step, l1, l2, careful=going & (error > last))
            last = error
        return error <= tolerance

    def freedom(self, l1: float, l2: Floats) -> Floats:
        """Effective degrees of freedom, the intercept included."""
        active = (self.slopes != 0) | (l1 == 0)
        if not l2.any():
            return active.sum(axis=1) + 1.0
        if not self.samples.family.least_squares:
            self._renew(self._stale)
        return self.quadratic.freedom(active, l2) + 1

    @property
    def _cheap(self) -> bool:
        rows, columns = self._eta.shape[1], self.slopes.shape[1]
        return columns <= FEW_COLUMNS or rows * min(columns, rows) < 20_000

    def _curvature(self, which: Which) -> Quadratic:
        information = np.maximum(self.samples.family.information(self._eta[which]), 1e-12)
        return self.columns.quadratic(self.samples.weigh(information, which), which)

    def _renew(self, wanted: Mask) -> None:
        if (wanted := wanted & self._stale).any():
            which = _places(wanted)
            self.quadratic.renew(which, self._curvature(which))
            self._stale[which] = False

    def _move(self, which: Which, shift: Floats, step: Floats, l1: float, l2: Floats, careful: Mask) -> None:
        """Take the step; a long one is halved until it lowers the objective."""
        change, share = self.columns.combine(shift[which], step[which], which), np.ones(len(step))
        long = careful[which] | (change.max(axis=1) > 0.5) | (change.min(axis=1) < -0.5)
        if long.any():
            own = np.arange(len(step))[which][long]
            before = self._objective(own, self._eta[own], self.slopes[own], l1, l2)
            for _ in range(40):
                part = share[own, None]
                eta, slopes = self._eta[own] + part * change[long], self.slopes[own] + part * step[own]
                after = self._objective(own, eta, slopes, l1, l2)
                if not (worse := ~(after <= before + 1e-12 * (1 + np.abs(before)))).any():
                    break
                share[own[worse]] /= 2
            change[long] *= share[own, None]
        self._eta[which] += change
        self.intercept, self.slopes = self.intercept + share * shift, self.slopes + share[:, None] * step
        self._stale[which] = True

    def _objective(self, which: Which, eta: Floats, slopes: Floats, l1: float, l2: Floats) -> Floats:
        samples = self.samples
        loss = samples.weigh(samples.family.deviance_at(samples.y[which], eta), which).sum(axis=1) / 2
        return loss + l1 * np.abs(slopes).sum(axis=1) + l2[which] * (slopes**2).sum(axis=1) / 2


def _places(chosen: Mask) -> Which:
    """A slice if it can be, since that copies nothing."""
    return EVERY if chosen.all() else np.flatnonzero(chosen)
