"""Score tests of one more term in a fitted model."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy

from selreport.arrays import Floats, Ints, sums_by
from selreport.checks.grading import SIGNIFICANT
from selreport.core import FittedModel, Residuals, two_sided
from selreport.core.residuals import handful
from selreport.validation import Units

_CAP = 3  # standard deviations


class Gain(NamedTuple):
    p: float
    deviance: float  # that the term would remove
    rows: Ints | None = None  # the handful that it would help most, if it may matter


class AddedTerms:
    def __init__(self, model: FittedModel, residuals: Residuals, units: Units, binary: bool) -> None:
        self.model, self.residuals, self.units, self.binary = model, residuals, units, binary
        self.robust = not self.binary or residuals.outcome.sampling is not None
        # A missed curve in a skewed outcome leaves a few huge Pearson residuals, which inflate the robust
        # variance and so hide it. Capped deviance residuals do not, and `refit` catches their slight bias.
        # For rare counts that bias is no longer slight.
        # A joint model's score residuals are capped as they are, since each of its leaders is refitted.
        rare = (
            model.has_distribution
            and residuals.family.has_point_masses
            and residuals.copies.mean(residuals.outcome.y == 0) > 0.5
        )
        self.capped = not (
            residuals.family.least_squares or self.binary or rare or residuals.outcome.sampling is not None
        )
        self.errors = residuals.working
        if self.capped:
            sizes = np.sqrt(residuals.deviances) if model.has_distribution else np.abs(self.errors)
            sizes = (copies := residuals.copies).each(sizes, 0.5)
            cap = _CAP * max(1.4826 * copies.median(sizes), residuals.family.fixed_dispersion)
            capped = copies.times(np.sign(self.errors) * np.minimum(sizes, cap), 0.5)
            self.errors = residuals.beyond_model(capped[None])[0]

    def columns(self, columns: Floats) -> Iterator[Gain | None]:
        """Tests each column alone, by the larger of two standard errors; None if the model has it."""
        residuals, errors, columns = self.residuals, self.errors, columns * self.residuals.root
        total, df, copies = errors @ errors, residuals.df - 1, residuals.copies
        for whole, new in zip(columns, residuals.beyond_model(columns), strict=True):
            size = new @ new
            if not size > 1e-10 * (whole @ whole):
                yield None
                continue
            score = new @ errors
            gain = score**2 / size
            variance: float = size * (1 if residuals.family.fixed_dispersion else max(total - gain, 0) / df)
            variance *= residuals.design_effect
            if self.robust:
                added = copies.each(new**2) / size  # to the leverage
                spare = 1 if self.capped else np.maximum(residuals.one_minus_leverage - added, 1e-8)
                robust = new * (errors - new * (score / size)) / spare
                variance = max(variance, float(copies.squares(robust)))
            p = float(
                two_sided(score / np.sqrt(variance), np.inf if residuals.family.fixed_dispersion else df)
            )
            rows = handful(new * errors * score, copies) if p < SIGNIFICANT else None
            yield Gain(self.units.dependent_p(p, new * errors), gain, rows)

    def within(self, cells: Ints, values: Floats | None, shared: int) -> Gain | None:
        """A slope on `values`, or else a mean, for each cell; the model has `shared` of them already.

        This tests an interaction with a factor whole, in one pass, whatever the number of levels. Only pairs
        of units that agree count as evidence, so neither an outlier nor a level of one row can make it.
        """
        residuals, errors, column = self.residuals, self.residuals.working, self.residuals.root
        if values is not None:
            column = column * (
                values - (sums_by(cells, column**2 * values) / sums_by(cells, column**2))[cells]
            )
        sizes = sums_by(cells, column**2)
        used = sizes > 1e-12 * sizes.max()
        if (df := int(used.sum()) - shared) < 1 or residuals.df - df < 3:
            return None
        axis = column / np.sqrt(np.where(used, sizes, np.inf))[cells]
        parts = axis * errors
        explained = np.sum(sums_by(cells, parts) ** 2)
        chance, fourth = (self.units.scatter_within(cells, parts, power)[0] for power in (2, 4))
        part = df / used.sum()
        gain, variance = explained - part * chance.sum(), 2 * part * (chance @ chance - fourth.sum())
        if not (gain > 0 and variance > 1e-9 * (chance @ chance)):
            return Gain(1, 0)
        freedom = min(df, 2 * (part * chance.sum()) ** 2 / variance)
        robust = scipy.special.chdtrc(freedom, freedom + gain * np.sqrt(2 * freedom / variance))
        noise = (
            1 if residuals.family.fixed_dispersion else (errors @ errors - explained) / (residuals.df - df)
        )
        if self.capped:  # a few huge counts make the score overstate what a refit would remove
            gain = min(gain, np.sum(sums_by(cells, axis * self.errors) ** 2))
        return Gain(
            float(max(robust, scipy.special.chdtrc(df, explained / noise / residuals.design_effect))),
            float(gain),
            handful(parts * sums_by(cells, parts)[cells], residuals.copies) if robust < SIGNIFICANT else None,
        )

    def refit(self, columns: Floats) -> Gain | None:
        """Fits the term's columns x rows and makes an F test, since a score test is an approximation."""
        residuals = self.residuals
        if (fitted := self.model.with_columns(columns, residuals)) is None:
            return None
        drop, df, dispersion = fitted
        if residuals.family.fixed_dispersion:
            dispersion = 1 if self.binary else max(1, dispersion)
        p = scipy.special.fdtrc(df, residuals.df, drop / df / dispersion / residuals.design_effect)
        return Gain(float(p), max(0, drop - (df - 1)))  # less what chance gives each further coefficient
