"""The classical statistics that reviewers ask for by name, as R computes them."""

import numpy as np

from selreport.arrays import Floats, finite
from selreport.checks.inputs import Case
from selreport.checks.residuals.collinearity import gvifs
from selreport.checks.residuals.normality import jarque_bera
from selreport.core.residuals import Residuals


def classical_statistics(case: Case) -> dict[str, float | dict[str, float]]:
    residuals = case.residuals
    if residuals is None or not residuals.rank or case.fit.origin == "penalty":
        return {}
    found = {"max_cooks": residuals.cooks.max(), "max_leverage": residuals.leverage.max()}
    if residuals.family.linear:
        found = _least_squares(case, residuals) | found
    else:
        found |= {"deviance": residuals.deviances.sum(), "pearson_dispersion": residuals.pearson_dispersion}
    statistics: dict[str, float | dict[str, float]] = {
        name: number for name, value in found.items() if (number := finite(value)) is not None
    }
    inflation = gvifs(residuals, {term.name: [term] for term in case.fit.design.terms})
    if by_term := {name: gvif for name, (gvif, _) in inflation.items() if np.isfinite(gvif)}:
        statistics["gvif"] = by_term
    return statistics


def _least_squares(case: Case, residuals: Residuals) -> dict[str, float]:
    """Every test is on the weighted residuals, so that rescaling the weights changes nothing."""
    from scipy.special import chdtrc, fdtrc

    errors, rows, times = residuals.pearson, residuals.rows, case.contest.sample.times
    total = errors @ errors
    order = np.arange(rows) if times is None else np.argsort(times.values, kind="stable")
    lagged = np.zeros(rows)
    lagged[order[1:]] = errors[order[:-1]]
    godfrey = rows * _explained(residuals, lagged[None])[0] / total
    found = {
        "durbin_watson": np.sum(np.diff(errors[order]) ** 2) / total,
        "breusch_godfrey_1": godfrey,
        "breusch_godfrey_1_p": chdtrc(1, godfrey),
        "jarque_bera": (bera := jarque_bera(errors)[2]),
        "jarque_bera_p": chdtrc(2, bera),
    }
    if np.isfinite(residuals.slack).all():
        found["loo_mse"] = np.sum((errors / residuals.slack) ** 2) / residuals.outcome.weights.sum()

    # Koenker's studentised form, on the model's own columns and an intercept.
    columns, squares = residuals.matrix, errors**2 - total / rows
    if not (residuals.root == 1).all():
        columns = columns / residuals.root[:, None]
    means = columns.mean(axis=0)
    values, vectors = np.linalg.eigh(columns.T @ columns - rows * np.outer(means, means))
    if (varying := values > 1e-9 * rows * np.mean(columns[:1000] ** 2)).any():
        pagan = (
            rows
            * np.sum((squares @ columns @ vectors[:, varying]) ** 2 / values[varying])
            / (squares @ squares)
        )
        found |= {"breusch_pagan": pagan, "breusch_pagan_p": chdtrc(varying.sum(), pagan)}

    fitted = residuals.fit.eta - residuals.fit.offset
    if fitted.std() > 1e-9 * np.abs(fitted).max():
        # Centring keeps the powers' span wherever the model has an intercept, and saves their precision.
        fitted = (fitted - fitted.mean() * residuals.fit.design.formula.intercept) / fitted.std()
        gain, df = _explained(residuals, np.array([fitted**2, fitted**2 * fitted]) * residuals.root)
        if 0 < df < residuals.df:
            reset = gain / df / ((total - gain) / (residuals.df - df))
            found |= {"reset": reset, "reset_p": fdtrc(df, residuals.df - df, reset)}
    return found


def _explained(residuals: Residuals, columns: Floats) -> tuple[float, int]:
    """The residual sum of squares that these further columns remove, and how many of them are new."""
    new = residuals.beyond_model(columns / np.linalg.norm(columns, axis=1, keepdims=True))
    new = new[np.linalg.norm(new, axis=1) > 1e-7]
    axes, factor = np.linalg.qr(new.T)
    kept = np.abs(factor.diagonal()) > 1e-7
    return float(np.sum((residuals.pearson @ axes[:, kept]) ** 2)), int(kept.sum())
