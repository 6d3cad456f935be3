"""Prediction from a record's plain values."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from selreport.arrays import Floats
from selreport.core.links import LINKS
from selreport.core.outcome import back_transform
from selreport.core.sample import read_variables
from selreport.data import Table
from selreport.errors import DataError
from selreport.formula import Scale, apply_blueprint
from selreport.record.model import ChosenModel


class NewRows(NamedTuple):
    matrix: Floats  # the columns that the blueprint builds
    offset: Floats
    eta: Floats  # the offset included


def predict(model: ChosenModel, table: Table, functions: Mapping[str, Callable[..., Any]]) -> Floats:
    """Means on the response's scale; NaN for a row with a missing input."""
    return on_response_scale(model, new_rows(model, table, functions).eta)


def new_rows(model: ChosenModel, table: Table, functions: Mapping[str, Callable[..., Any]]) -> NewRows:
    texts = [name for name, kind in model.blueprint.kinds.items() if kind == "categories"]
    columns = read_variables(table, model.blueprint.variables, texts)
    matrix, offset = apply_blueprint(model.blueprint, columns, table.rows, functions)
    estimates = {coefficient.term: coefficient.estimate or 0.0 for coefficient in model.coefficients}
    built = dict(zip(model.built_columns or estimates, matrix.T, strict=True))
    for alias in model.aliases:
        parts = [weight * built[term] for term, weight in alias.equals.items()]
        tolerance = 1e-6 * (alias.size + sum(map(np.abs, parts)))
        if (beyond := np.abs(built[alias.term] - sum(parts)) > tolerance).any():
            raise DataError(
                f"Row {table.rows[beyond.argmax()]} cannot be predicted: it depends on {alias.term}, whose "
                "effect the fitted rows did not determine. Leave such rows out, or fit without that term."
            )
    offset = np.zeros(len(matrix)) if offset is None else offset
    return NewRows(matrix, offset, matrix @ np.array([estimates[term] for term in built]) + offset)


def on_response_scale(model: ChosenModel, eta: Floats) -> Floats:
    mean = LINKS[model.link].mean(eta)
    if (back := model.back_transform) is None:
        return mean
    return back_transform(mean, Scale(back.function, back.slope, back.shift, back.constant), back.correction)
