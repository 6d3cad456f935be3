"""The penalised fit of each resample on a given set of columns, by proximal Newton steps."""

import numpy as np

from selreport.arrays import Floats, Ints, Mask
from selreport.models.penalty.quadratic import Quadratic, minimise
from selreport.models.penalty.samples import Columns, TrainingSets

_MOST_STEPS = 200


class Descent:
    """Holds the present estimates, from which the next penalty starts."""

    def __init__(self, samples: TrainingSets, columns: Columns, intercept: Floats, slopes: Floats) -> None:
        self.samples, self.columns, self.intercept, self.slopes = samples, columns, intercept, slopes
        self._before = intercept, slopes
        if samples.family.least_squares:
            response = samples.y - samples.offset
            self.intercept = (samples.weights * response).sum(axis=1)
            self.target = columns.correlate(samples.weights * (response - self.intercept[:, None]))
            self.quadratic = columns.quadratic(samples.weights)
        else:
            self._eta = self.eta()
            self.quadratic = self._curvature(slice(None))
            self._stale = np.zeros(len(slopes), dtype=bool)

    def look_ahead(self, share: float, l1: float) -> None:
        """Go on by this share of the way since the last call. It saves Newton steps, so only a GLM does."""
        (intercept, slopes), self._before = self._before, (self.intercept, self.slopes)
        if share and not self.samples.family.least_squares:
            ahead = self.slopes + share * (self.slopes - slopes)
            self.slopes = ahead * (ahead * self.slopes > 0) if l1 else ahead
            self.intercept = self.intercept + share * (self.intercept - intercept)
            self._eta = self.eta()

    def eta(self) -> Floats:
        return self.columns.combine(self.slopes) + (self.intercept[:, None] + self.samples.offset)

    def solve(self, l1: float, l2: Floats) -> Mask:
        """Move to the minimum, and say which resamples meet its optimality conditions."""
        samples = self.samples
        # A lasso never needs more columns than rows.
        most = np.where(l2 > 0, self.slopes.shape[1], samples.train.sum(axis=1) - 1)
        if samples.family.least_squares:
            self.slopes, converged = minimise(
                self.quadratic, self.target, self.slopes, l1, l2, 1e-9 * samples.spread, most
            )
            return converged

        tolerance = np.clip(1e-5 * (l1 + l2), 1e-10 * samples.spread, 1e-6 * samples.spread)
        last = np.full(len(l2), np.inf)
        for _ in range(_MOST_STEPS):
            residuals = samples.residuals(self._eta)
            total, gradient = residuals.sum(axis=1), self.columns.correlate(residuals)
            # How far each coefficient is from the optimality conditions.
            pull, signs = gradient - l2[:, None] * self.slopes, np.sign(self.slopes)
            violations = np.where(signs == 0, np.abs(pull) - l1, np.abs(pull - l1 * signs))
            error = np.maximum(violations.max(axis=1), np.abs(total))
            if not (going := error > tolerance).any():
                break
            # An old curvature serves for as long as it makes quick progress.
            self._renew(going & (self._cheap | (error > last / 6)))
            quadratic = self.quadratic
            target = gradient - total[:, None] * quadratic.centre + quadratic.times(self.slopes)
            tolerances = np.where(going, tolerance / 4, np.inf)
            minimum, _ = minimise(quadratic, target, self.slopes, l1, l2, tolerances, most)
            step = (minimum - self.slopes) * going[:, None]
            shift = (total / quadratic.mass - (step * quadratic.centre).sum(axis=1)) * going
            self._move(shift, step, l1, l2, careful=bool((going & (error > last)).any()))
            last = error
        return error <= tolerance

    def freedom(self, l1: float, l2: Floats, exact: bool) -> Floats:
        """Effective degrees of freedom, the intercept included. Unless `exact`, an old curvature may do."""
        active = (self.slopes != 0) | (l1 == 0)
        if not l2.any():
            return active.sum(axis=1) + 1.0
        if not self.samples.family.least_squares and (exact or self._cheap):
            self._renew(self._stale)
        return self.quadratic.freedom(active, l2) + 1

    @property
    def _cheap(self) -> bool:
        return self._eta.shape[1] * min(self.slopes.shape[1], self._eta.shape[1]) < 20_000

    def _curvature(self, which: Ints | slice) -> Quadratic:
        samples = self.samples
        information = np.maximum(samples.family.information(self._eta[which]), 1e-12)
        curvature = np.where(samples.train[which], samples.weights[which] * information, 0)
        return self.columns.quadratic(curvature, which)

    def _renew(self, wanted: Mask) -> None:
        if len(which := np.flatnonzero(wanted & self._stale)):
            self.quadratic.renew(which, self._curvature(which))
            self._stale[which] = False

    def _move(self, shift: Floats, step: Floats, l1: float, l2: Floats, careful: bool) -> None:
        """Take the step; a long one is halved until it lowers the objective."""
        change, share = self.columns.combine(step) + shift[:, None], np.ones((len(step), 1))
        if careful or np.abs(change).max() > 0.5:
            before = self._objective(self._eta, self.slopes, l1, l2)
            for _ in range(40):
                after = self._objective(self._eta + share * change, self.slopes + share * step, l1, l2)
                if not (worse := ~(after <= before + 1e-12 * (1 + np.abs(before)))).any():
                    break
                share[worse] /= 2
            change *= share
        self._eta += change
        self.intercept, self.slopes = self.intercept + share[:, 0] * shift, self.slopes + share * step
        self._stale[:] = True

    def _objective(self, eta: Floats, slopes: Floats, l1: float, l2: Floats) -> Floats:
        samples = self.samples
        losses = samples.weights * samples.family.deviance_at(samples.y, eta) / 2
        loss = losses.sum(axis=1, where=samples.train)
        return loss + l1 * np.abs(slopes).sum(axis=1) + l2 * (slopes**2).sum(axis=1) / 2
