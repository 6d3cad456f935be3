"""statsmodels fits the defended model again, from its own columns, and the two fits must agree."""

import warnings
from typing import Any

import numpy as np

from selreport.arrays import Floats, Ints
from selreport.core.learner import Fit
from selreport.errors import SelreportError

_MOST_CELLS = 2_000_000  # statsmodels holds several copies of what it is given
_AGREEMENT = 1e-4


def statsmodels_gap(fit: Fit) -> float | None:
    """The largest difference in fitted means, over their root mean square; None if statsmodels has no fit."""
    kept = np.flatnonzero(~np.isnan(fit.coefficients))
    if fit.origin == "penalty" or fit.separated or not len(kept):
        return None
    with warnings.catch_warnings(action="ignore"):
        try:
            eta = _fit(fit, kept) if fit.design.n_rows * len(kept) <= _MOST_CELLS else _step(fit, kept)
        except (ValueError, np.linalg.LinAlgError):
            return None
    mean = fit.outcome.family.link.mean
    gap = float(np.abs(mean(eta) - mean(fit.eta)).max() / np.sqrt(np.mean(mean(fit.eta) ** 2)))
    if gap <= _AGREEMENT:
        return gap
    theirs, ours = (fit.outcome.deviance(each, fit.theta).sum() for each in (eta, fit.eta))
    if theirs < ours * (1 - 1e-6):
        raise SelreportError(
            f"statsmodels fits {fit.design.formula.text} better than selreport did (deviance {theirs:.6g} "
            f"against {ours:.6g}), so no report is written. Centre or drop nearly collinear predictors."
        )
    return None


def _fit(fit: Fit, kept: Ints) -> Floats:
    matrix = fit.design.matrix()[:, kept]
    matrix /= np.linalg.norm(matrix, axis=0)  # large units would cost statsmodels a column
    result = _model(fit, matrix, slice(None)).fit(wls_method="qr", tol=1e-10, rtol=1e-12, maxiter=50)
    return matrix @ result.params + fit.offset


def _step(fit: Fit, kept: Ints) -> Floats:
    """On a large table: one of statsmodels' Newton steps from our estimate, summed over blocks of rows."""
    size = max(_MOST_CELLS // len(kept) // 4, len(kept))
    blocks = [slice(start, start + size) for start in range(0, fit.design.n_rows, size)]
    score = hessian = np.zeros(())
    for block in blocks:
        matrix = fit.design.matrix(block)[:, kept]
        # With our predictor as the offset, one idle column is enough to get each row's score and weight.
        model = _model(fit, np.ones((len(matrix), 1)), block, fit.eta[block])
        score = score + model.score_factor([0.0], scale=1.0) @ matrix
        hessian = hessian + matrix.T * model.hessian_factor([0.0], scale=1.0, observed=False) @ matrix
    unit = np.sqrt(np.diag(hessian))
    moved = fit.coefficients[kept] + np.linalg.solve(hessian / np.outer(unit, unit), score / unit) / unit
    return np.concatenate([fit.design.matrix(block)[:, kept] @ moved for block in blocks]) + fit.offset


def _model(fit: Fit, matrix: Floats, rows: slice, offset: Floats | None = None) -> Any:
    from statsmodels.genmod import families
    from statsmodels.genmod.generalized_linear_model import GLM

    links, ours = families.links, fit.outcome.family
    link = {
        "identity": links.Identity,
        "log": links.Log,
        "inverse": links.InversePower,
        "logit": links.Logit,
        "probit": links.Probit,
        "cloglog": links.CLogLog,
    }[ours.link.name]()
    if ours.name == "negbin":
        family = families.NegativeBinomial(link, alpha=1 / fit.theta)
    else:
        family = getattr(families, ours.name.capitalize())(link)
    offset = fit.offset[rows] if offset is None else offset
    return GLM(
        fit.outcome.y[rows],
        matrix,
        family,
        offset=offset,
        var_weights=fit.outcome.weights[rows],
        hasconst=False,
    )
