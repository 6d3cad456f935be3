"""Residuals, leverage and influence of one fit, by the closed forms that R uses."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from selreport.arrays import Floats
from selreport.core.basis import make_basis
from selreport.core.learner import Fit
from selreport.errors import FitError
from selreport.models.glm.firth import maximise_despite_separation

ROWS_PER_COLUMN = 5  # that a penalised model needs before its columns are refitted without the penalty


class Residuals:
    """Everything is on the weighted scale, where a GLM at its optimum is a least-squares fit."""

    def __init__(self, fit: Fit) -> None:
        self.fit, self.outcome, self.family = fit, fit.outcome, fit.outcome.family
        self.mean = self.family.link.mean(fit.eta)
        # As in R, a row whose probability rounds to 0 or 1 keeps a trace of weight, so its misfit shows.
        floor = np.finfo(float).eps if self.family.name == "binomial" else 1e-300
        self.weights = fit.outcome.weights * np.maximum(self.family.information(fit.eta, fit.theta), floor)
        self.basis = make_basis(fit.design, self.weights, np.flatnonzero(~np.isnan(fit.coefficients)))
        self.root = np.sqrt(self.weights)
        self.rows, self.rank = fit.design.n_rows, self.basis.rank
        self.df = self.rows - self.rank
        variance = self.family.variance(self.mean, fit.theta)
        self.pearson = (fit.outcome.y - self.mean) * np.sqrt(fit.outcome.weights / variance)

    @cached_property
    def matrix(self) -> Floats:
        """Orthonormal."""
        matrix = self.basis.matrix()
        matrix *= self.root[:, None]
        return matrix

    @cached_property
    def leverage(self) -> Floats:
        return np.einsum("ij,ij->i", self.matrix, self.matrix)

    @cached_property
    def slack(self) -> Floats:
        """1 - leverage; infinite for a row that is fitted by a coefficient of its own, which so drops out."""
        return np.where(self.leverage < 1 - 1e-8, 1 - self.leverage, np.inf)

    @cached_property
    def working(self) -> Floats:
        """Pearson residuals, signed to point the way that eta should move."""
        return -self.pearson if self.family.link.name == "inverse" else self.pearson

    @cached_property
    def pearson_dispersion(self) -> float:
        return float(self.pearson @ self.pearson / self.df)

    @cached_property
    def dispersion(self) -> float:
        return 1.0 if self.family.discrete else self.pearson_dispersion

    @cached_property
    def overdispersion(self) -> float:
        """How many times the variance exceeds what a family of fixed dispersion allows; at least 1.

        The worst row is left out, or one gross error would pass for overdispersion and excuse itself.
        """
        single_trials = self.family.name == "binomial" and np.isin(self.outcome.y, (0, 1)).all()
        if single_trials or not self.family.discrete or self.df < 2:
            return 1.0
        squares = self.pearson**2
        return max(1.0, float(squares.sum() - squares.max()) / (self.df - 1))

    @cached_property
    def design_effect(self) -> float:
        """How many times sampling weights multiply the variance of the average coefficient."""
        if self.outcome.sampling is None or not self.rank:
            return 1.0
        return float(self.leverage @ self.pearson**2 / self.rank / self.pearson_dispersion)

    @cached_property
    def deviances(self) -> Floats:
        return np.maximum(self.outcome.deviance(self.fit.eta, self.fit.theta), 0)

    @cached_property
    def standardised(self) -> Floats:
        return self.pearson / np.sqrt(self.dispersion * self.slack)

    @cached_property
    def cooks(self) -> Floats:
        return self.standardised**2 * self.leverage / self.slack / max(self.rank, 1)

    @cached_property
    def deletion(self) -> Floats:
        """How far the deviance falls when each row is left out; exact for least squares."""
        return self.deviances + self.pearson**2 * self.leverage / self.slack

    @cached_property
    def studentised(self) -> Floats:
        """Each row against the fit without it."""
        scale = 1 if self.family.discrete else (self.deviances.sum() - self.deletion).clip(0) / (self.df - 1)
        return np.sign(self.pearson) * np.sqrt(self.deletion / scale)

    def beyond_model(self, columns: Floats) -> Floats:
        """What the model's own columns leave of these weighted ones; both are columns x rows."""
        return columns - (columns @ self.matrix) @ self.matrix.T


def unpenalised(fit: Fit) -> Fit | None:
    """The fit itself or, after a penalty, its columns refitted freely if the rows allow that."""
    if fit.origin != "penalty":
        return fit
    active = np.flatnonzero(np.nan_to_num(fit.coefficients))
    if len(active) * ROWS_PER_COLUMN > fit.design.n_rows:
        return None
    basis = make_basis(fit.design, fit.outcome.weights, active)
    try:
        solution = maximise_despite_separation(basis.matrix(), fit.outcome, fit.offset)
    except FitError:
        return None
    return replace(fit, coefficients=basis.coefficients(solution.coordinates), eta=solution.eta)
