"""A joint model fitted again: with further columns, without some rows, or to other values."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from importlib import import_module
from typing import cast

import numpy as np

from selreport.arrays import Floats, Mask
from selreport.core import FittedModel, Outcome, Residuals
from selreport.core.model import Extension, Misfits
from selreport.errors import FitError
from selreport.formula import Design
from selreport.models.glm.columns import BatchColumns
from selreport.models.joint.newton import Maximum, maximise
from selreport.models.joint.problem import Problem
from selreport.models.joint.residuals import ScoreResiduals

MOST_NEARED = 10  # of the kept rows, the worst, for which the fit is moved nearer


def fitted_afresh(design: Design, outcome: Outcome) -> FittedModel | None:
    try:  # the learners import this module
        model: FittedModel = import_module("selreport.models.formulas").plain_learner(design, outcome).fit(0)
    except FitError:
        return None
    return model


def with_columns(problem: Problem, full: Maximum, columns: Floats, beside: Residuals) -> Extension | None:
    """They enter every predictor of the component, as a term of the formula would."""
    owner, likelihood = cast(ScoreResiduals, beside).owner, copy(problem.likelihood)
    component, matrix = likelihood.components[owner], problem.columns[owner].shared
    root = np.sqrt(likelihood.outcome.weights)[:, None]
    weighted, known = columns.T * root, np.linalg.qr(matrix * root)[0]
    axes, sizes, _ = np.linalg.svd(weighted - known @ (known.T @ weighted), full_matrices=False)
    if not (new := axes[:, sizes > 1e-6 * np.linalg.norm(weighted)] / root).size:
        return None
    # The solver asks a basis for little but its rank, and never for its columns, which the problem holds.
    wider = replace(component.basis, kept=np.pad(component.basis.kept, (0, new.shape[1]), "edge"))
    likelihood.components = [
        replace(one, basis=wider) if one is component else one for one in likelihood.components
    ]
    built = list(problem.columns)
    built[owner] = BatchColumns(np.hstack([matrix, new]), built[owner].own)
    extended = Problem.of(likelihood, built, problem.train)
    start = np.zeros(extended.places[-1].stop)
    for old, place in zip(problem.places, extended.places, strict=True):
        start[place][: old.stop - old.start] = full.coordinates[old]
    try:
        fit = maximise(extended, start, full.held)
    except FitError:
        return None
    # Both are taken where a prior holds them: the limit would credit a column with a few rows set apart.
    before, after = problem.etas(full.coordinates[None]), extended.etas(fit.coordinates[None])
    drop = 2 * float(extended.logliks(after)[0] - problem.logliks(before)[0])
    score, information = likelihood.scores(after)[0][0], likelihood.information(after)[0][0]
    dispersion = float(np.sum(score**2 / np.maximum(information, 1e-15))) / beside.df
    return Extension(max(0, drop), new.shape[1] * len(component.names), dispersion)


def misfits(
    problem: Problem, full: Maximum, kept: Mask, deviances_at: Callable[[Floats, Mask], Floats]
) -> Misfits | None:
    """A row is judged among the kept ones, since in a risk set one outlier makes all the others look odd."""
    try:
        fit = maximise(
            Problem.of(problem.likelihood, problem.columns, kept[None]), full.coordinates, full.held
        )
    except FitError:
        return None
    sizes = np.sqrt(np.where(kept, deviances_at(fit.coordinates, kept), 0).clip(0))
    nearer, covariance = sizes.copy(), np.linalg.pinv(fit.hessian, hermitian=True)
    etas = problem.etas(fit.coordinates[None])
    for row in {*np.flatnonzero(~kept), *np.argsort(-sizes)[:MOST_NEARED]}:
        rows = kept | (np.arange(len(kept)) == row)
        score = problem.likelihood.on(rows[None]).row_scores(problem.matrices, etas)[row]
        step = 2 * covariance @ score / np.sqrt(max(score @ covariance @ score, 1e-300))
        sizes[row], nearer[row] = (
            np.sqrt(max(0, deviances_at(fit.coordinates + one, rows)[row])) for one in (0, step)
        )
    # What the other rows leave undetermined, such as the effect of a row's own level, it cannot miss.
    return Misfits(sizes, nearer * (kept | (not fit.undetermined)), 0)
