"""A Tweedie's power, by profile likelihood: the coefficients and the dispersion are fitted afresh at each."""

from dataclasses import replace
from functools import cache
from typing import NamedTuple, cast

import numpy as np
import scipy

from selreport.arrays import Floats
from selreport.core import Outcome
from selreport.core.basis import make_basis
from selreport.core.families.tweedie import Tweedie
from selreport.formula import Design
from selreport.models.glm.newton import Separation, maximise
from selreport.study.options import POWERS

DIGITS = 3  # so that every machine finds the same power, and the one that is printed gives the same fits
RAGGED = 1.05  # below this power the density is a row of peaks, which whole numbers can hit
_NUDGE = 0.05  # in the logit of the power less 1, on which its likelihood is nearly quadratic


class Peak(NamedTuple):
    power: float
    # In the logit of the power less 1; None near either end of the range, or at a jump.
    information: float | None
    scores: Floats  # of each row, weighted


class PowerProfile:
    def __init__(self, design: Design, outcome: Outcome) -> None:
        self.outcome, self.offset = outcome, design.offset_or_zeros
        self.matrix = make_basis(design, outcome.weights).matrix()
        self.rank, self.rows = self.matrix.shape[1], np.arange(design.n_rows)
        self._start: Floats | None = None

    def logliks(self, power: float) -> Floats:
        """Each row's part of the greatest log-likelihood at this power. Raises FitError."""
        family = replace(cast(Tweedie, self.outcome.family), power=power)
        outcome = self.outcome.take(self.rows).in_family(family)
        try:
            fit = maximise(self.matrix, outcome, self.offset[self.rows], self._start)
        except Separation as separation:
            # In the limit these zeros are certain at every power, so they say nothing of it.
            self.rows, rest = self.rows[~separation.rows], self.matrix[~separation.rows]
            sizes, axes = np.linalg.eigh(rest.T @ rest)
            self.matrix, self._start = rest @ axes[:, sizes > 1e-11 * sizes[-1]], None
            return self.logliks(power)
        self._start, found = fit.coordinates, np.zeros(len(self.offset))
        mean = family.link.mean(fit.eta)
        found[self.rows] = family.best_logliks(outcome.y, mean, outcome.precisions, outcome.shares)
        return found

    def peak(self) -> Peak:
        @cache
        def at(logit: float) -> Floats:
            return self.logliks(1 + float(scipy.special.expit(logit)))

        low, high = scipy.special.logit(np.array(POWERS) - 1)
        best = scipy.optimize.minimize_scalar(
            lambda logit: -at(logit).sum(), bounds=(low, high), options={"xatol": 1e-3}
        ).x
        power, below, above = (
            round(1 + scipy.special.expit(best), DIGITS),
            at(best - _NUDGE),
            at(best + _NUDGE),
        )
        information = float(np.sum(2 * at(best) - below - above)) / _NUDGE**2
        # Whole numbers can also make the likelihood jump, and then it falls away on one side only.
        smooth = abs(np.sum(above - below)) < information * _NUDGE**2 / 2
        inside = RAGGED < power < POWERS[1] and smooth
        return Peak(float(power), information if inside else None, (above - below) / (2 * _NUDGE))
