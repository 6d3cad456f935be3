"""Sandwich standard errors for a mixed model's coefficients."""

from dataclasses import replace

import numpy as np

from selreport.arrays import Floats, Ints
from selreport.core import Uncertainty
from selreport.models.mixed.residuals import ConditionalResiduals

_SLIGHT = 0.02  # of the information; a cluster with less is as good as unfitted
_MOSTLY = 0.45  # of an effect's information; each of two equal clusters has half


def robust_by_cluster(residuals: ConditionalResiduals, classical: Uncertainty, clusters: Ints) -> Uncertainty:
    """Bell and McCaffrey's, which gives each cluster's score back what the fit has taken from it.

    An effect that rests on one or two clusters leaves them no residual to speak of, so there the model's own
    variance is added.
    """
    whitening, dispersion = _whitening(residuals)
    matrix, beyond = residuals.fixed @ whitening, whitening.T @ (residuals.rest * residuals.modes.weights)
    scores = residuals.likelihood.scores(residuals.etas)[0][0] * dispersion
    sums = np.array([np.bincount(clusters, scores * column) for column in matrix.T]).reshape(
        -1, clusters.max() + 1
    )
    leverage, lost = np.bincount(clusters, np.einsum("ij,ji->i", matrix, beyond)), np.zeros(whitening.shape)
    for cluster in np.flatnonzero(leverage > _SLIGHT).tolist():
        rows = clusters == cluster
        shares, axes = np.linalg.eigh(beyond[:, rows] @ matrix[rows])
        sums[:, cluster] = axes @ (sums[:, cluster] @ axes / np.sqrt(1 - shares * (shares < _MOSTLY)))
        lost += axes * (shares**2 * (shares >= _MOSTLY)) @ axes.T
    covariance = whitening @ (sums @ sums.T + lost * dispersion) @ whitening.T
    return Uncertainty(
        "cluster-robust", len(leverage) - 1, classical.columns, classical.transform, covariance
    )


def robust_by_row(residuals: ConditionalResiduals, classical: Uncertainty) -> Uncertainty:
    """Crossed groups have no independent clusters: the effects are as modelled, and the noise as seen."""
    modes, dispersion = residuals.modes, _whitening(residuals)[1]
    excess = modes.scores[0] ** 2 / residuals.one_minus_leverage - modes.weights[0] * dispersion
    pulls = residuals.inverse @ residuals.rest
    covariance = classical.covariance + pulls * (excess * np.isfinite(residuals.one_minus_leverage)) @ pulls.T
    # The degrees of freedom stay those of the variances.
    return replace(classical, kind="robust", covariance=covariance)


def _whitening(residuals: ConditionalResiduals) -> tuple[Floats, float]:
    """A root of the inverse information, and the dispersion, in the likelihood's units."""
    values, vectors = np.linalg.eigh(residuals.inverse)
    return vectors * np.sqrt(values.clip(0)), residuals.dispersion / residuals.stretch**2
