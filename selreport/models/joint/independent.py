"""A joint model in statsmodels: as a check on the estimate, and for the analyst to keep.

Each kind's folder has an `independent.counterpart`, which states the model in statsmodels' terms.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from selreport.arrays import Floats
from selreport.core import Uncertainty
from selreport.errors import SelreportError
from selreport.models.glm.independent import AGREEMENT, outdone
from selreport.models.joint.fitted import JointFit, Reported
from selreport.record.model import NoIndependentFit

# statsmodels takes some slopes by differences, and walks through a Cox model's rows one at a time.
MOST_ROWS, MOST_COEFFICIENTS, MOST_CELLS = 200_000, 200, 5_000_000


class Estimated(NamedTuple):
    """A linear predictor's columns that have an estimate, with their parts of a `Reported`."""

    columns: pd.DataFrame
    coefficients: Floats
    root: Floats


@dataclass(frozen=True)
class Counterpart:
    model: Any
    params: Floats  # our estimate
    root: Floats  # how those move with whitened coordinates
    predict: Callable[[Floats], Floats]  # the fitted values, from params
    fitted: Floats  # ours
    by_row: bool = True  # its likelihood is a sum over rows, which can be weighted
    settings: dict[str, Any] = field(default_factory=lambda: {"method": "bfgs", "skip_hessian": True})


def gap(fit: JointFit, reported: Reported, classical: Uncertainty) -> float | NoIndependentFit:
    """How far one Newton step on statsmodels' likelihood, and its own prediction, take the fitted values."""
    rows, count, weights = fit.design.n_rows, len(classical.columns), fit.outcome.weights
    if rows > MOST_ROWS or count > MOST_COEFFICIENTS or rows * count > MOST_CELLS:
        return "too large"
    with warnings.catch_warnings(action="ignore"):
        try:
            other = _counterpart(fit, reported, classical, rescaled=True)
            if isinstance(other, str) or (not other.by_row and np.ptp(weights)):
                return "no such model"
            model, params = other.model, other.params
            score = weights @ model.score_obs(params) if other.by_row else weights[0] * model.score(params)
            moved = params + other.root @ (score @ other.root)
            difference = np.abs(other.predict(moved) - other.fitted).max() / np.sqrt(np.mean(other.fitted**2))
            if difference <= AGREEMENT:
                return float(difference)
            ours, theirs = (
                np.sum(weights @ model.loglikeobs(one)) if other.by_row else model.loglike(one)
                for one in (params, moved)
            )
        except (ValueError, np.linalg.LinAlgError):
            return "no convergence"
    if np.isfinite(ours) and theirs > ours + 1e-6 * abs(ours):
        raise outdone(fit)
    return "no convergence"


def result(
    fit: JointFit, errors: Uncertainty | None, reported: Reported, classical: Uncertainty, rotation: Floats
) -> Any:
    """Fitted by statsmodels from our estimate, with the covariance that the report uses."""
    other = _counterpart(fit, reported, classical, rescaled=False)
    if (fit.outcome.weights != 1).any():
        other = f"its {fit.family.title} model takes no weights"
    if isinstance(other, str):
        raise SelreportError(
            f"statsmodels cannot hold this model: {other}. Use .coefficients and .predict()."
        )
    with warnings.catch_warnings(action="ignore"):  # of its own covariance, which is replaced
        fitted = other.model.fit(start_params=other.params, disp=False, **other.settings)
    errors, inner = errors or classical, getattr(fitted, "_results", fitted)
    # A parameter that the report does not list keeps whatever variance the listed ones do not explain.
    beyond = rotation.T @ (errors.covariance - classical.covariance) @ rotation
    inner.normalized_cov_params = inner.cov_params_default = (
        other.root @ (np.eye(len(beyond)) + beyond) @ other.root.T
    )
    if errors.kind != "classical":
        inner.cov_type, inner.df_resid_inference = errors.kind, errors.df
        inner.use_t = bool(np.isfinite(errors.df))
    return fitted


def _counterpart(
    fit: JointFit, reported: Reported, classical: Uncertainty, *, rescaled: bool
) -> Counterpart | str:
    """Or why there is none. Columns are `rescaled` for slopes that are taken by differences."""
    if fit.held_by_prior:
        return "the likelihood has no finite maximum, and it has no prior to hold the fit"
    parts = []
    for one in fit.linear_predictors:
        places = classical.columns[
            (classical.columns >= one.places.start) & (classical.columns < one.places.stop)
        ]
        kept = places - one.places.start
        matrix = one.design.matrix()[:, kept]
        units = np.abs(matrix).max(axis=0) if rescaled else np.ones(len(kept))
        columns = pd.DataFrame(matrix / units, columns=[one.design.columns[at] for at in kept])
        parts.append(
            Estimated(columns, reported.coefficients[places] * units, reported.root[places] * units[:, None])
        )
    if not all(len(part.coefficients) for part in parts):
        return "it needs a column in each linear predictor"
    found: Counterpart | str = import_module(f"selreport.models.{fit.family.joint}.independent").counterpart(
        fit, parts
    )
    return found
