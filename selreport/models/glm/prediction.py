"""Prediction from a record's plain values, and what those values must hold for it."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from selreport.arrays import Floats
from selreport.core.basis import make_basis
from selreport.core.learner import Fit
from selreport.core.links import LINKS
from selreport.core.outcome import back_transform
from selreport.core.sample import read_variables
from selreport.data import Table
from selreport.errors import DataError
from selreport.formula import Design, Designs, Scale, apply_blueprint
from selreport.record.model import Alias, ChosenModel


def needed_design(fit: Fit, designs: Designs) -> Design:
    """Without the terms that a penalty removed, so that new rows need only the variables that count."""
    design = fit.design
    if fit.origin != "penalty":
        return design
    active = [place for place, term in enumerate(design.terms) if fit.coefficients[term.columns].any()]
    # Margins stay, since they decide how an interaction is coded.
    kept = sorted({*active, *(margin for place in active for margin in design.terms[place].margins)})
    if len(kept) == len(design.terms):
        return design
    smaller = designs.build(design.formula.with_terms([design.formula.terms[place] for place in kept]))
    return smaller if set(smaller.columns) <= set(design.columns) else design


def aliases(fit: Fit) -> list[Alias]:
    """How each aliased column follows from the others in the rows fitted."""
    dropped, design = np.isnan(fit.coefficients), fit.design
    if not dropped.any():
        return []
    basis, matrix = make_basis(design, np.ones(design.n_rows), np.flatnonzero(~dropped)), design.matrix()
    recipes = np.nan_to_num(basis.coefficients(matrix[:, dropped].T @ basis.matrix()))
    sizes = np.abs(matrix).max(axis=0)
    found = []
    for column, recipe in zip(np.flatnonzero(dropped).tolist(), recipes, strict=True):
        parts = np.flatnonzero(np.abs(recipe) * sizes > 1e-9 * sizes[column]).tolist()
        weights = {design.columns[part]: recipe[part] for part in parts}
        found.append(Alias(term=design.columns[column], equals=weights, size=sizes[column]))
    return found


def predict(model: ChosenModel, table: Table, functions: Mapping[str, Callable[..., Any]]) -> Floats:
    """Means on the response's scale; NaN for a row with a missing input."""
    texts = [name for name, kind in model.blueprint.kinds.items() if kind == "categories"]
    columns = read_variables(table, model.blueprint.variables, texts)
    matrix, offset = apply_blueprint(model.blueprint, columns, table.rows, functions)
    estimates = {coefficient.term: coefficient.estimate or 0.0 for coefficient in model.coefficients}
    built = dict(zip(model.built_columns or estimates, matrix.T, strict=True))
    for alias in model.aliases:
        parts = [weight * built[term] for term, weight in alias.equals.items()]
        slack = 1e-6 * (alias.size + sum(map(np.abs, parts)))
        if (beyond := np.abs(built[alias.term] - sum(parts)) > slack).any():
            raise DataError(
                f"Row {table.rows[beyond.argmax()]} cannot be predicted: it depends on {alias.term}, whose "
                "effect the fitted rows did not determine. Leave such rows out, or fit without that term."
            )
    eta = matrix @ np.array([estimates[term] for term in built])
    mean = LINKS[model.link].mean(eta if offset is None else eta + offset)
    if (back := model.back_transform) is None:
        return mean
    return back_transform(mean, Scale(back.function, back.slope, back.shift, back.constant), back.correction)
