"""Residuals, leverage and influence of one fit, by the closed forms that R uses."""

from functools import cached_property

import numpy as np
import scipy

from selreport.arrays import Floats, Ints, stream
from selreport.core.basis import Basis, make_basis
from selreport.core.copies import Copies
from selreport.core.outcome import Outcome
from selreport.formula import Design

ROWS_PER_COLUMN = 5  # the fewest that leave residuals worth testing
HANDFUL, ROWS_PER_FEW = 5, 50  # a handful is one row in fifty, and five at most
KEPT = 0.5  # of its gain; a term that keeps no more without a handful of rows rests on them


def handful(values: Floats, copies: Copies | None = None) -> Ints:
    """The few rows with the largest values, the largest first. They end at a bundle that holds too many."""
    copies = copies or Copies(len(values))
    count, values = min(HANDFUL, max(1, copies.total // ROWS_PER_FEW)), copies.each(values)
    rows = np.argpartition(-values, count - 1)[:count]
    rows = rows[np.argsort(-values[rows], kind="stable")]
    return rows if copies.counts is None else rows[copies.counts[rows].cumsum() <= count]


class Residuals:
    """A fit's residuals on the weighted scale, where a GLM at its optimum is a least-squares fit.

    A bundle's `matrix`, `pearson` and `deviances` carry its weight, so their products sum over individuals.
    Its leverage, and all that follows from that, are one individual's.
    """

    name = ""  # of the linear predictor, if a term could be added to it alone and the model has others

    def __init__(
        self, design: Design, columns: Ints, outcome: Outcome, eta: Floats, basis: Basis | None = None
    ) -> None:
        """A `basis` must be orthonormal under the fit's weights."""
        self.design, self.outcome, self.family, self.eta = design, outcome, outcome.family, eta
        self.mean = self.family.link.mean(eta)
        self.weights = outcome.weights * np.maximum(self.family.information(eta), 1e-300)
        self.basis = basis or make_basis(design, self.weights, columns)
        self.root = np.sqrt(self.weights)
        self.rows, self.rank = design.n_rows, self.basis.rank
        self.df = self.copies.total - self.rank
        self.pearson = (outcome.y - self.mean) * np.sqrt(outcome.weights / self.family.variance(self.mean))

    @property
    def copies(self) -> Copies:
        return self.outcome.copies

    @cached_property
    def matrix(self) -> Floats:
        """Orthonormal."""
        matrix = self.basis.matrix()
        matrix *= self.root[:, None]
        return matrix

    @cached_property
    def leverage(self) -> Floats:
        return self.copies.each(np.einsum("ij,ij->i", self.matrix, self.matrix))

    @cached_property
    def one_minus_leverage(self) -> Floats:
        """Infinite for a row that has a coefficient to itself, so that dividing by it drops that row."""
        return np.where(self.leverage < 1 - 1e-8, 1 - self.leverage, np.inf)

    @cached_property
    def working(self) -> Floats:
        """Pearson residuals, signed to point the way that eta should move."""
        return self.family.link.direction * self.pearson

    @property
    def scores(self) -> Floats:
        """Each row's slope of the log-likelihood in the linear predictor, at unit dispersion."""
        return self.root * self.working

    @property
    def linear(self) -> Floats:
        """The linear predictor without its offset."""
        return self.eta - self.design.offset_or_zeros

    @property
    def factor(self) -> Floats:
        """Upper triangular: its cross-products are the inverse of the coefficients' unscaled covariance."""
        return np.linalg.inv(self.basis.transform)

    @cached_property
    def pearson_dispersion(self) -> float:
        return float(self.pearson @ self.pearson / self.df)

    @cached_property
    def dispersion(self) -> float:
        return 1.0 if self.family.fixed_dispersion else self.pearson_dispersion

    @cached_property
    def overdispersion(self) -> float:
        """How many times the variance exceeds what a family of fixed dispersion allows; at least 1.

        The worst row is left out, or one gross error would pass for overdispersion and excuse itself.
        """
        single_trials = self.family.models_probability and np.isin(self.outcome.y, (0, 1)).all()
        if single_trials or not self.family.fixed_dispersion or self.df < 2:
            return 1.0
        squares = self.pearson**2
        return max(1.0, float(squares.sum() - self.copies.each(squares).max()) / (self.df - 1))

    @cached_property
    def design_effect(self) -> float:
        """How many times sampling weights multiply the variance of the average coefficient."""
        if self.outcome.sampling is None or not self.rank:
            return 1.0
        return float(self.leverage @ self.pearson**2 / self.rank / self.pearson_dispersion)

    @cached_property
    def deviances(self) -> Floats:
        return np.maximum(self.outcome.deviance(self.eta), 0)

    @cached_property
    def unexplained(self) -> float:
        """The deviance, against which a further term's gain is measured."""
        return float(self.deviances.sum())

    @cached_property
    def standardised(self) -> Floats:
        return self.copies.each(self.pearson, 0.5) / np.sqrt(self.dispersion * self.one_minus_leverage)

    @cached_property
    def cooks(self) -> Floats:
        return self.standardised**2 * self.leverage / self.one_minus_leverage / max(self.rank, 1)

    @cached_property
    def deletion(self) -> Floats:
        """How far the deviance falls when each row is left out; exact for least squares."""
        return self.copies.each(self.deviances + self.pearson**2 * self.leverage / self.one_minus_leverage)

    @cached_property
    def studentised(self) -> Floats:
        """Each row against the fit without it."""
        rest = (self.deviances.sum() - self.deletion).clip(0)
        scale = 1 if self.family.fixed_dispersion else rest / (self.df - 1)
        return np.sign(self.pearson) * np.sqrt(self.deletion / scale)

    @cached_property
    def normal(self) -> Floats:
        """Standard normal if the model is right: standardised, or Dunn and Smyth's quantile residuals.

        Those take a random draw for each individual, so there is one for each of `copies.singled_out()`.
        """
        family, y, rows = self.family, self.outcome.y, self.copies.singled_out()
        if family.normal_errors:
            return (self.standardised / np.sqrt(self.copies.each(self.outcome.shares)))[rows]
        cdf = family.cdf(y, self.mean, self.precision)
        below = cdf - family.mass(y, self.mean, self.precision, cdf)
        uniform = below[rows] + (cdf - below)[rows] * stream(0, "quantile residuals").random(len(rows))
        return scipy.special.ndtri(uniform.clip(1e-15, 1 - 1e-15))

    @cached_property
    def precision(self) -> Floats:
        """Each row's weight over the dispersion of the fitted distribution."""
        y, precisions = self.outcome.y, self.outcome.precisions
        return precisions / self.family.likeliest_dispersion(y, precisions, self.deviances.sum(), self.copies)

    def dispersion_score(self) -> tuple[Floats, float]:
        """Each row's part in a test that the dispersion is 1, and the variance of their sum."""
        y, precisions = self.outcome.y, self.outcome.precisions
        parts, variances = self.family.dispersion_score(y, self.mean, precisions, self.leverage)
        return self.copies.times(parts), float(self.copies.sum(variances))

    @cached_property
    def chance_of_zero(self) -> Floats:
        return self.family.cdf(np.zeros(self.rows), self.mean, self.precision)

    def zeros_matched(self, marks: Floats) -> tuple[Floats, float]:
        """What the fit takes out of the zeros' surplus times `marks`: by row, and its variance."""
        outcome, marked = self.outcome, marks * self.chance_of_zero
        scale = np.sqrt(self.precision / outcome.precisions)
        tie = (
            marked * self.mean * scale * np.sqrt(outcome.weights / self.family.variance(self.mean))
        ) @ self.matrix
        parts, variance = self.matrix @ tie * self.pearson * scale, float(tie @ tie)
        if len(scores := self.family.spread_scores(outcome.y, self.mean, self.precision)):
            slopes = self.family.spread_scores(np.zeros(self.rows), self.mean, self.precision) @ marked
            loadings = np.linalg.pinv(scores @ scores.T) @ slopes
            parts, variance = parts - loadings @ scores, variance + float(slopes @ loadings)
        return parts, variance

    def beyond_model(self, columns: Floats) -> Floats:
        """These weighted columns (columns x rows), with the model's own projected out."""
        return columns - (columns @ self.matrix) @ self.matrix.T
