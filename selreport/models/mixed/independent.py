"""A linear mixed model in statsmodels: as a check on the estimate, and for the analyst to keep."""

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from selreport.arrays import Floats
from selreport.core import Uncertainty
from selreport.errors import SelreportError
from selreport.formula.groups import nested
from selreport.record.model import NoIndependentFit

if TYPE_CHECKING:
    from selreport.models.mixed.fitted import MixedFit

# MixedLM walks through the outermost groups one at a time, with a dense matrix of each one's effects.
MOST_GROUPS, MOST_EFFECTS, MOST_CELLS = 500, 150, 2_000_000
AGREEMENT = 1e-4
_INSIDE = 1e-9  # MixedLM inverts the effects' covariance, so a singular one is moved off the boundary


def gap(fit: "MixedFit") -> float | NoIndependentFit:
    """How far the fitted values are from those of MixedLM, which may take three steps from our variances."""
    if _lacking(fit):
        return "no such model"
    with warnings.catch_warnings(action="ignore"):
        if (built := _counterpart(fit, rescaled=True)) is None:
            return "too large"
        try:
            fitted = built[0].fit(start_params=built[1], method="bfgs", maxiter=3).fittedvalues
        except (ValueError, np.linalg.LinAlgError):
            return "no convergence"
    theirs = np.asarray(fitted) / np.sqrt(fit.likelihood.outcome.weights) * fit.likelihood.unit + fit.offset
    difference = float(np.abs(theirs - fit.eta).max() / np.sqrt(np.mean(fit.eta**2)))
    return difference if difference <= AGREEMENT else "no convergence"


def result(fit: "MixedFit", errors: Uncertainty | None) -> Any:
    """Fitted by MixedLM from our estimate, with the coefficients' covariance that the report uses."""
    why = _lacking(fit)
    if (fit.outcome.weights != 1).any() or fit.design.offset is not None:
        why = why or "MixedLM takes no weights and no offset"
    with warnings.catch_warnings(action="ignore"):
        if why or (built := _counterpart(fit, rescaled=False)) is None:
            raise SelreportError(
                f"statsmodels cannot hold this model: {why or 'it has too many groups for MixedLM'}. "
                "Use .coefficients and .predict()."
            )
        try:
            fitted = built[0].fit(start_params=built[1], method="bfgs")
        except (ValueError, np.linalg.LinAlgError) as error:
            raise SelreportError(
                "MixedLM cannot fit this model. Use .coefficients and .predict()."
            ) from error
    if errors:
        transform, own = errors.transform[np.argsort(errors.columns)], slice(len(errors.columns))
        inner = fitted._results  # behind the wrapper that names the columns
        inner.cov_params_default = np.array(inner.cov_params())
        inner.cov_params_default[own, own] = transform @ errors.covariance @ transform.T
    return fitted


def _lacking(fit: "MixedFit") -> str | None:
    if not fit.likelihood.linear:
        return "its binomial and Poisson mixed models are Bayesian, and give other estimates"
    if not len(fit.basis_columns):
        return "it needs a fixed coefficient"
    terms = fit.likelihood.terms.terms
    several = [one for one in terms if len(one.transform) > 1]
    if several[1:] or not all(nested(one.groups.codes, its.groups.codes) for its in several for one in terms):
        return "MixedLM has correlated effects only for one grouping, which must hold the others"
    return None


def _counterpart(fit: "MixedFit", *, rescaled: bool) -> tuple[Any, Any] | None:
    """The model and our estimate; None if it is too large. `rescaled`, it has the solver's own columns."""
    from statsmodels.regression.mixed_linear_model import MixedLM, MixedLMParams, VCSpec

    likelihood, rows, root = fit.likelihood, fit.design.n_rows, fit.modes.root[..., 0, 0]
    terms = sorted(likelihood.terms.terms, key=lambda one: (-len(one.transform), one.groups.size))
    holds_all = all(nested(one.groups.codes, terms[0].groups.codes) for one in terms)
    outer = np.unique(terms[0].groups.codes * holds_all, return_inverse=True)[1]
    members = np.split(np.argsort(outer, kind="stable"), np.bincount(outer).cumsum()[:-1])
    if len(members) > MOST_GROUPS:
        return None
    widest = max(sum(len(np.unique(one.groups.codes[own])) for one in terms) for own in members)
    if widest > MOST_EFFECTS or rows * (widest + len(fit.basis_columns)) > MOST_CELLS:
        return None

    # A row that is multiplied through by the root of its weight has the variance of any other.
    scale = np.sqrt(likelihood.outcome.weights)[:, None]
    columns: list[Floats] = []
    covariances: list[Floats] = []
    for term in terms:
        own = root[term.places, term.places]
        covariance = own @ own.T + _INSIDE * np.eye(len(own))
        columns.append(
            (likelihood.cells.columns[term.places].T if rescaled else term.design.matrix()) * scale
        )
        covariances.append(covariance if rescaled else term.transform @ covariance @ term.transform.T)
    names, labels, matrices = [], [], []
    for term, column in list(zip(terms, columns, strict=True))[holds_all:]:
        codes = [np.unique(term.groups.codes[own], return_inverse=True)[1] for own in members]
        names.append(f"{term.groups.name} {term.design.columns[0]}")
        labels.append([list(map(str, range(own.max() + 1))) for own in codes])
        matrices.append(
            [np.eye(own.max() + 1)[own] * column[at] for own, at in zip(codes, members, strict=True)]
        )
    kept = np.sort(fit.basis_columns)
    y: Any = pd.Series(fit.outcome.y, name=fit.formula.response.typed)
    fixed: Any = pd.DataFrame(fit.design.matrix()[:, kept], columns=[fit.design.columns[at] for at in kept])
    if rescaled:
        y, fixed = (
            (fit.outcome.y - fit.offset) / likelihood.unit * scale[:, 0],
            fit.problem.matrices[0] * scale,
        )
        fixed = fixed * np.sqrt(rows)
    effects = pd.DataFrame(columns[0], columns=list(terms[0].design.columns)) if holds_all else None
    model = MixedLM(y, fixed, outer, effects, VCSpec(names, labels, matrices) if names else None)
    start = MixedLMParams.from_components(
        np.zeros(len(kept)),
        cov_re=covariances[0] if holds_all else np.empty((0, 0)),
        vcomp=np.array([one.item() for one in covariances[holds_all:]]),
    )
    return model, start
