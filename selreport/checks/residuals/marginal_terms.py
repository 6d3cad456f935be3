"""Score tests of one more fixed term in a mixed model, under the marginal covariance of its rows."""

from collections.abc import Iterator

import numpy as np
import scipy

from selreport.arrays import Floats, Ints, sums_by
from selreport.checks.grading import SIGNIFICANT
from selreport.checks.residuals.added_terms import AddedTerms, Gain
from selreport.core import FittedModel, Residuals, two_sided
from selreport.core.marginal import MarginalResiduals
from selreport.core.residuals import handful
from selreport.validation import Units

MOST_CELLS, MOST_ENTRIES = 100, 20_000_000  # of a term that is tested whole, and of its columns


class MarginalTerms(AddedTerms):
    """A gain is the variance of the term, whether the model has left it to the noise or to the groups."""

    def __init__(self, model: FittedModel, residuals: Residuals, units: Units, binary: bool) -> None:
        assert isinstance(residuals, MarginalResiduals)
        self.model, self.units, self.binary = model, units, binary
        self.residuals: MarginalResiduals = residuals

    def columns(self, columns: Floats) -> Iterator[Gain | None]:
        """By the largest of the model's own standard error, one robust by row, and one robust by unit."""
        residuals, errors = self.residuals, self.residuals.working
        df = np.inf if residuals.family.fixed_dispersion else residuals.df - 1
        for whole, fixed, new, parts in zip(columns * residuals.root, *residuals.added(columns), strict=True):
            if not (fixed @ fixed > 1e-10 * (whole @ whole) and (size := fixed @ new) > 0):
                yield None
                continue
            score, variance = parts.sum(), size * residuals.dispersion
            if not self.binary:
                left = new * (errors - new * score / size)
                seen = left @ (left / residuals.one_minus_leverage)
                variance += max(0, seen - new @ new * residuals.dispersion)
            p = float(two_sided(score / np.sqrt(variance), df))
            rows = handful(parts * score) if p < SIGNIFICANT else None
            yield Gain(self.units.dependent_p(p, parts), (score / size) ** 2 * (fixed @ fixed), rows)

    def within(self, cells: Ints, values: Floats | None, shared: int) -> Gain | None:
        """As for a plain model, only pairs of units that agree count as evidence."""
        residuals, count = self.residuals, int(cells.max()) + 1
        if count > MOST_CELLS or count * len(cells) > MOST_ENTRIES:
            return None
        columns = np.eye(count)[:, cells]
        if values is not None:
            columns *= values - (sums_by(cells, values) / np.bincount(cells).clip(1))[cells]
        fixed, parts = residuals.whitened(columns)
        if not (df := len(parts)) or residuals.df - df < 3:
            return None
        scores, totals = parts.sum(axis=1), self.units.totals(parts)
        chance = totals @ totals.T
        gain = scores @ scores - np.trace(chance)
        variance = 2 * (np.sum(chance**2) - np.sum(np.sum(totals**2, axis=0) ** 2))
        if not (gain > 0 and variance > 1e-9 * np.sum(chance**2)):
            return Gain(1, 0)
        freedom = min(df, 2 * np.trace(chance) ** 2 / variance)
        robust = scipy.special.chdtrc(freedom, freedom + gain * np.sqrt(2 * freedom / variance))
        return Gain(
            float(max(robust, scipy.special.chdtrc(df, scores @ scores / residuals.dispersion))),
            float(np.sum((scores @ fixed) ** 2) * gain / (scores @ scores)),
            handful(scores @ parts) if robust < SIGNIFICANT else None,
        )

    def refit(self, columns: Floats) -> Gain | None:
        """A likelihood-ratio test, with the variances estimated again. It may lower the score's gain."""
        residuals = self.residuals
        if (fitted := self.model.with_columns(columns, residuals)) is None:
            return None
        fixed, parts = residuals.whitened(columns)
        scores, noise = parts.sum(axis=1), residuals.dispersion
        statistic = scores @ scores / noise
        kept = max(0, min(fitted.drop, statistic) - (fitted.df - 1)) / max(statistic, 1e-300)
        p = scipy.special.chdtrc(fitted.df, fitted.drop / residuals.overdispersion)
        return Gain(float(p), float(np.sum((scores @ fixed) ** 2) * kept))
