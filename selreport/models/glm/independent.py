"""The same model in statsmodels: as an independent fit that must agree, and for the analyst to keep."""

import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from selreport.arrays import Floats
from selreport.core import FittedModel, FreeShape, Uncertainty
from selreport.errors import SelreportError
from selreport.record.model import NoIndependentFit

if TYPE_CHECKING:
    from selreport.models.glm.fitted import GLMFit

MOST_CELLS = 2_000_000  # statsmodels holds several copies of what it is given
AGREEMENT = 1e-4
_PRECISELY = {"wls_method": "qr", "tol": 1e-10, "rtol": 1e-12, "maxiter": 50}


def gap(fit: "GLMFit") -> float | NoIndependentFit:
    def refit() -> tuple[Floats, float]:
        eta = _fit(fit) if fit.design.n_rows * len(fit.estimated) <= MOST_CELLS else _step(fit)
        return eta, fit.outcome.deviance(eta).sum()

    _require_best_shape(fit)
    return compare(fit, fit.outcome.deviance(fit.eta).sum(), refit)


def compare(
    fit: "GLMFit", misfit: float, refit: Callable[[], tuple[Floats, float]]
) -> float | NoIndependentFit:
    """The largest difference in fitted means, over their root mean square.

    `refit` gives statsmodels' linear predictor and its misfit. If that is the better fit, ours is refused.
    """
    with warnings.catch_warnings(action="ignore"):
        try:
            eta, theirs = refit()
        except (ValueError, np.linalg.LinAlgError):
            return "no convergence"
    mean = fit.family.link.mean
    difference = float(np.abs(mean(eta) - mean(fit.eta)).max() / np.sqrt(np.mean(mean(fit.eta) ** 2)))
    if difference <= AGREEMENT:
        return difference
    if theirs < misfit * (1 - 1e-6):
        raise outdone(fit)
    return "no convergence"


def result(fit: "GLMFit", errors: Uncertainty | None) -> Any:
    """Fitted by statsmodels to the named columns, with the covariance that the report uses."""
    from statsmodels.base.elastic_net import RegularizedResults, RegularizedResultsWrapper
    from statsmodels.regression.linear_model import OLS, WLS

    if not len(kept := fit.estimated):
        raise SelreportError(
            "This model has no coefficient, and statsmodels needs one. Use .predict() instead."
        )
    columns = pd.DataFrame(fit.design.matrix()[:, kept], columns=[fit.design.columns[at] for at in kept])
    y, weights = pd.Series(fit.outcome.y, name=fit.formula.response.typed), fit.outcome.weights
    if fit.penalised or fit.separated:  # its own fit would be another model
        return RegularizedResultsWrapper(RegularizedResults(glm(fit, columns, y=y), fit.coefficients[kept]))
    if fit.family.least_squares and fit.design.offset is None and fit.outcome.counts is None:
        model = OLS(y, columns) if (weights == 1).all() else WLS(y, columns, weights)
        settings: dict[str, Any] = {"method": "qr"}
    else:
        model = glm(fit, columns, y=y)
        settings = {
            "start_params": fit.coefficients[kept],
            "use_t": not fit.family.fixed_dispersion,
            **_PRECISELY,
        }
    # Its own count of the columns comes out short when their units differ widely.
    model.df_model, model.df_resid = len(kept) - model.k_constant, fit.outcome.copies.total - len(kept)
    fitted = model.fit(**settings)
    if errors:
        inner = fitted._results  # behind the wrapper that names the columns
        transform = errors.transform[np.argsort(errors.columns)]  # the basis has a spline's columns last
        inner.cov_params_default = transform @ errors.covariance @ transform.T
        if errors.kind != "classical":
            inner.cov_type, inner.df_resid_inference = errors.kind, errors.df
            inner.use_t = bool(np.isfinite(errors.df))
    return fitted


def glm(
    fit: "GLMFit", matrix: Any, rows: slice = slice(None), offset: Floats | None = None, y: Any = None
) -> Any:
    from statsmodels.genmod.generalized_linear_model import GLM

    return GLM(
        fit.outcome.y[rows] if y is None else y,
        matrix,
        fit.family.to_statsmodels(),
        offset=fit.offset[rows] if offset is None else offset,
        var_weights=fit.outcome.copies.each(fit.outcome.weights)[rows],
        freq_weights=None if fit.outcome.counts is None else fit.outcome.counts[rows],
        hasconst=fit.formula.intercept,
    )


def _fit(fit: "GLMFit") -> Floats:
    matrix = fit.design.matrix()[:, fit.estimated]
    matrix /= np.linalg.norm(matrix, axis=0)  # large units would cost statsmodels a column
    return matrix @ glm(fit, matrix).fit(**_PRECISELY).params + fit.offset


def _step(fit: "GLMFit") -> Floats:
    """On a large table: one of statsmodels' Newton steps from our estimate, summed over blocks of rows."""
    kept = fit.estimated
    size = max(MOST_CELLS // len(kept) // 4, len(kept))
    blocks = [slice(start, start + size) for start in range(0, fit.design.n_rows, size)]
    score = hessian = np.zeros(())
    for block in blocks:
        matrix = fit.design.matrix(block)[:, kept]
        # With our predictor as the offset, one idle column is enough to get each row's score and weight.
        model = glm(fit, np.ones((len(matrix), 1)), block, fit.eta[block])
        score = score + model.score_factor([0.0], scale=1.0) @ matrix
        hessian = hessian + matrix.T * model.hessian_factor([0.0], scale=1.0, observed=False) @ matrix
    unit = np.sqrt(np.diag(hessian))
    moved = fit.coefficients[kept] + np.linalg.solve(hessian / np.outer(unit, unit), score / unit) / unit
    return np.concatenate([fit.design.matrix(block)[:, kept] @ moved for block in blocks]) + fit.offset


def _require_best_shape(fit: "GLMFit") -> None:
    """statsmodels' GLM takes the shape as given, so its likelihood is tried on both sides of ours."""
    family, y = fit.family, fit.outcome.y
    if isinstance(family, FreeShape):
        shapes = np.clip(family.shape * np.array([1, 0.9, 1.1]), *family.shape_range(y))
        mean = family.link.mean(fit.eta)
        ours, *others = (
            family.with_shape(shape).to_statsmodels().loglike(y, mean, fit.outcome.weights)
            for shape in shapes
        )
        if max(others) > ours + 1e-4 * abs(ours):
            raise outdone(fit)


def outdone(fit: FittedModel) -> SelreportError:
    return SelreportError(
        f"statsmodels fits {fit.formula.text} better than selreport did, so no report is written. "
        "Centre or drop nearly collinear predictors."
    )
