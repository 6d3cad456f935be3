"""The classical statistics that reviewers ask for by name, as R computes them."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import scipy
from statsmodels.regression.linear_model import OLS
from statsmodels.stats.stattools import durbin_watson

from selreport.arrays import Floats, finite
from selreport.core import FittedModel, Residuals, Sample
from selreport.core.basis import triangular_factor
from selreport.formula import Design, DesignTerm


def classical_statistics(model: FittedModel, sample: Sample) -> dict[str, float | dict[str, float]]:
    if model.penalised or (residuals := model.residuals) is None or not residuals.rank:
        return {}
    found = {
        "max_cooks": residuals.cooks.max(),
        "max_leverage": max(one.leverage.max() for one in model.all_residuals),
    }
    if residuals.family.least_squares and not model.formula.random:
        found = _least_squares(residuals, sample) | found
    elif model.has_distribution and not model.formula.random:
        found |= {"deviance": residuals.deviances.sum(), "pearson_dispersion": residuals.pearson_dispersion}
    statistics: dict[str, float | dict[str, float]] = {
        name: number for name, value in found.items() if (number := finite(value)) is not None
    }
    inflation = largest_gvifs(model, lambda design: {term.name: [term] for term in design.terms})
    if by_term := {name: gvif for name, (gvif, _) in inflation.items() if np.isfinite(gvif)}:
        statistics["gvif"] = by_term
    return statistics


def _least_squares(residuals: Residuals, sample: Sample) -> dict[str, float]:
    """Every test is on the weighted residuals, so that rescaling the weights changes nothing.

    statsmodels would decompose the whole design again for each test. It is given only the columns that the
    test adds, with the model's own projected out, which gives the same statistic (Frisch and Waugh).
    """
    errors, copies, design = residuals.pearson, residuals.copies, residuals.design
    found = _serial(residuals, sample) if copies.counts is None else {}  # bundled copies have no order
    found["jarque_bera"], found["jarque_bera_p"], *_ = jarque_bera(residuals)
    if np.isfinite(residuals.one_minus_leverage).all():
        found["loo_mse"] = (
            np.sum((errors / residuals.one_minus_leverage) ** 2) / residuals.outcome.weights.sum()
        )

    # Koenker's studentised form, on the model's own columns and an intercept.
    columns, rows, squares = residuals.matrix, copies.total, copies.each(errors**2)
    squares = squares / copies.mean(squares) - 1
    if not (residuals.root == 1).all():
        columns = columns / residuals.root[:, None]
    means = copies.mean(columns)
    values, vectors = np.linalg.eigh(copies.times(columns.T) @ columns - rows * np.outer(means, means))
    if (varying := values > 1e-9 * rows * np.mean(columns[:1000] ** 2)).any():
        explained = np.sum((copies.times(squares) @ columns @ vectors[:, varying]) ** 2 / values[varying])
        pagan = explained / copies.var(squares) if explained > 1e-18 * rows else 0.0
        found |= {"breusch_pagan": pagan, "breusch_pagan_p": scipy.special.chdtrc(varying.sum(), pagan)}

    fitted = residuals.eta - design.offset_or_zeros
    if fitted.std() > 1e-9 * np.abs(fitted).max():
        # Centring keeps the powers' span wherever the model has an intercept, and saves their precision.
        fitted = (fitted - fitted.mean() * design.formula.intercept) / fitted.std()
        auxiliary = _adding(residuals, np.array([fitted**2, fitted**2 * fitted]) * residuals.root)
        if auxiliary and auxiliary.df_resid > 0:
            found |= {"reset": auxiliary.fvalue, "reset_p": auxiliary.f_pvalue}
    return found


def _serial(residuals: Residuals, sample: Sample) -> dict[str, float]:
    errors, rows = residuals.pearson, residuals.rows
    order = np.arange(rows) if sample.times is None else np.argsort(sample.times.values, kind="stable")
    lagged = np.zeros(rows)
    lagged[order[1:]] = errors[order[:-1]]
    godfrey = rows * auxiliary.rsquared if (auxiliary := _adding(residuals, lagged[None])) else 0.0
    return {
        "durbin_watson": durbin_watson(errors[order]),
        "breusch_godfrey_1": godfrey,
        "breusch_godfrey_1_p": scipy.special.chdtrc(1, godfrey),
    }


def jarque_bera(residuals: Residuals) -> tuple[float, float, float, float]:
    """The statistic, its p-value, the skewness and the kurtosis. statsmodels' takes no counts."""
    copies = residuals.copies
    errors = copies.each(residuals.pearson, 0.5)
    errors = (errors - copies.mean(errors)) / copies.std(errors)
    skew, kurtosis = copies.mean(errors**2 * errors), copies.mean((errors**2) ** 2)
    statistic = copies.total / 6 * (skew**2 + (kurtosis - 3) ** 2 / 4)
    return statistic, scipy.special.chdtrc(2, statistic), skew, kurtosis


def _adding(residuals: Residuals, columns: Floats) -> Any:
    """The regression of the residuals on what these columns add to the model's; None if they add nothing."""
    new = residuals.beyond_model(columns / np.linalg.norm(columns, axis=1, keepdims=True))
    axes, factor = np.linalg.qr(new[np.linalg.norm(new, axis=1) > 1e-7].T)
    if not (kept := np.abs(factor.diagonal()) > 1e-7).any():
        return None
    auxiliary = OLS(residuals.pearson, axes[:, kept], hasconst=False)
    auxiliary.df_resid = residuals.df - kept.sum()
    return auxiliary.fit()


def largest_gvifs(
    model: FittedModel, groups_of: Callable[[Design], Mapping[str, list[DesignTerm]]]
) -> dict[str, tuple[float, int]]:
    """Each group's in the linear predictor where it is largest."""
    found: dict[str, tuple[float, int]] = {}
    for residuals in model.all_residuals:
        for name, own in gvifs(residuals, groups_of(residuals.design)).items():
            found[name] = max(own, found.get(name, own))
    return found


def gvifs(residuals: Residuals, groups: Mapping[str, list[DesignTerm]]) -> dict[str, tuple[float, int]]:
    """Fox and Monette's generalised VIF of each group of terms, and its degrees of freedom."""
    places = {
        name: np.concatenate(list(map(residuals.basis.places, terms))) for name, terms in groups.items()
    }
    members = {name: own for name, own in places.items() if len(own)}
    if len(members) < 2 or not residuals.design.formula.intercept:
        return {}
    # The intercept is the first axis of the basis, so leaving that axis out centres every column.
    columns = residuals.factor[1:, np.concatenate(list(members.values()))]
    factor = triangular_factor(columns / np.linalg.norm(columns, axis=0))
    inverse, start, found = np.linalg.inv(factor), 0, {}
    for name, own in members.items():
        part = slice(start, start := start + len(own))
        volumes = (np.linalg.svd(block, compute_uv=False) for block in (factor[:, part], inverse[part]))
        found[name] = float(np.exp(2 * sum(np.log(volume).sum() for volume in volumes))), len(own)
    return found
