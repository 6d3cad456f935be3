"""Prediction from a record's plain values."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from selreport.arrays import Floats, Ints, Mask
from selreport.core.family import family_class
from selreport.core.links import LINKS
from selreport.core.outcome import back_transform, widened
from selreport.core.sample import read_variables
from selreport.data import Columns, Table
from selreport.errors import DataError, listing
from selreport.formula import Scale, apply_blueprint, kind_of
from selreport.formula.filling import fills, with_fills
from selreport.formula.groups import Groups
from selreport.record.blueprint import Blueprint
from selreport.record.filling import Filling
from selreport.record.mixed import group_key
from selreport.record.model import Alias, ChosenModel


class NewRows(NamedTuple):
    matrix: Floats  # the columns that the blueprint builds
    offset: Floats
    eta: Floats  # the offset included
    filled: Mask  # the rows in which a gap was filled


def predict(model: ChosenModel, table: Table, functions: Mapping[str, Callable[..., Any]]) -> Floats:
    """Means on the response's scale, or rows x classes; NaN for a row with a gap that is not filled."""
    if model.random:
        return group_rows(model, table, functions).means(model)
    if not model.predictors:
        return on_response_scale(model, new_rows(model, table, functions).eta)
    sides = predictor_columns(model, table, functions)
    etas = [
        matrix @ one.weights + offset for one, (matrix, offset) in zip(model.predictors, sides, strict=True)
    ]
    return family_class(model.family)(LINKS[model.link]).combine(etas)


class GroupRows(NamedTuple):
    """New rows under a mixed model."""

    fixed: NewRows
    eta: Floats  # with the effects of the groups that it has seen
    variance: Floats  # that the others' effects add
    matrices: list[Floats]  # of each random term
    places: Ints  # terms x rows: each row's group among the term's `effects`; -1 if it is new

    def means(self, model: ChosenModel, shift: Floats | float = 0) -> Floats:
        if (back := model.back_transform) is None:
            return LINKS[model.link].averaged(self.eta + shift, self.variance)
        scale = Scale(back.function, back.slope, back.shift, back.constant)
        own = widened(back.in_known_groups or 0, self.variance, scale)
        return back_transform(
            self.eta + shift, scale, np.where((self.places >= 0).any(axis=0), own, back.correction)
        )


def group_rows(model: ChosenModel, table: Table, functions: Mapping[str, Callable[..., Any]]) -> GroupRows:
    fixed, columns, matrices = new_rows(model, table, functions), read_filled(model, table)[0], []
    eta, variance = fixed.eta.copy(), np.zeros(len(table.rows))
    places = np.full((len(model.random), len(eta)), -1)
    for term, own in zip(model.random, places, strict=True):
        matrices.append(matrix := apply_blueprint(term.blueprint, columns, table.rows, functions)[0])
        if all(map(table.find, term.grouping)):
            table.take_as_levels(filter(None, map(table.find, term.grouping)))
            groups = Groups.of(term.grouping, read_variables(table, term.grouping, term.texts))
            seen = {key: place for place, key in enumerate(sorted(term.effects))}
            own[:] = np.array([seen.get(group_key(one), -1) for one in groups.labels])[groups.codes]
        effects = np.array([*(term.effects[key] for key in sorted(term.effects)), [0.0] * len(term.columns)])
        eta += np.einsum("ij,ij->i", matrix, effects[own])
        variance += np.einsum("ij,ij->i", matrix @ term.covariance, matrix) * (own < 0)
    return GroupRows(fixed, eta, variance, matrices, places)


def predictor_columns(
    model: ChosenModel, table: Table, functions: Mapping[str, Callable[..., Any]]
) -> list[tuple[Floats, Floats]]:
    """The columns and the offset of each of a joint model's linear predictors."""
    columns, ones = read_filled(model, table)[0], np.ones((len(table.rows), 1))
    sides = {None: (ones, 0 * ones[:, 0]), "first": _first_side(model, columns, table, functions)}
    if second := model.second:
        sides["second"] = _build(second.blueprint, second.columns, second.aliases, columns, table, functions)
    return [(sides[one.side][0], sides[one.side if one.offset else None][1]) for one in model.predictors]


def new_rows(model: ChosenModel, table: Table, functions: Mapping[str, Callable[..., Any]]) -> NewRows:
    columns, filled = read_filled(model, table)
    matrix, offset = _first_side(model, columns, table, functions)
    estimates = {coefficient.term: coefficient.in_equation for coefficient in model.coefficients}
    weights = np.array([estimates[term] for term in model.built_columns or estimates])
    return NewRows(matrix, offset, matrix @ weights + offset, filled)


def read_filled(model: ChosenModel, table: Table) -> tuple[Columns, Mask]:
    texts = [name for name, kind in model.blueprint.kinds.items() if kind == "categories"]
    columns = read_variables(table, model.blueprint.variables, texts)
    return (
        _fill(model.filling, columns, table)
        if model.filling
        else (columns, np.zeros(len(table.rows), dtype=bool))
    )


def _first_side(
    model: ChosenModel, columns: Columns, table: Table, functions: Mapping[str, Callable[..., Any]]
) -> tuple[Floats, Floats]:
    names = model.built_columns or [coefficient.term for coefficient in model.coefficients]
    return _build(model.blueprint, names, model.aliases, columns, table, functions)


def _build(
    blueprint: Blueprint,
    names: list[str],
    aliases: list[Alias],
    columns: Columns,
    table: Table,
    functions: Mapping[str, Callable[..., Any]],
) -> tuple[Floats, Floats]:
    matrix, offset = apply_blueprint(blueprint, columns, table.rows, functions)
    built = dict(zip(names, matrix.T, strict=True))
    undetermined = np.full(len(matrix), -1)
    for place, alias in reversed(list(enumerate(aliases))):
        parts = [weight * built[term] for term, weight in alias.equals.items()]
        tolerance = 1e-6 * (alias.size + sum(map(np.abs, parts)))
        undetermined[np.abs(built[alias.term] - sum(parts)) > tolerance] = place
    if len(rows := np.flatnonzero(undetermined >= 0)):
        terms = (
            pd.Series([alias.term for alias in aliases]).take(undetermined[rows]).set_axis(table.rows[rows])
        )
        raise DataError(
            f"Row {terms.index[0]} cannot be predicted: it depends on {terms.iloc[0]}, whose effect the "
            "fitted rows did not determine. Leave such rows out, or fit without that term.",
            "the fitted rows did not determine the effect of " + terms,
        )
    return matrix, np.zeros(len(matrix)) if offset is None else offset


def _fill(filling: Filling, columns: Columns, table: Table) -> tuple[Columns, Mask]:
    """The model's columns with their gaps filled, and the rows that had one."""
    fillable = [one.name for one in filling.columns if one.filled and one.name in columns]
    gaps = {name: rows for name in fillable if (rows := pd.isna(columns[name])).any()}
    filled = np.any([np.zeros(len(table.rows), dtype=bool), *gaps.values()], axis=0)
    if not gaps:
        return columns, filled
    kinds = {one.name: one.kind for one in filling.columns}
    if absent := [name for name in kinds if table.find(name) is None]:
        raise DataError(
            f"Row {table.rows[filled.argmax()]} has a gap, and filling it also reads {listing(absent)}, "
            "which the new rows lack. Add each as a column, empty where it is unknown.",
            pd.Series(f"filling its gap needs {listing(absent)}, which the data lack", table.rows[filled]),
        )
    known = read_variables(table, kinds, [name for name, kind in kinds.items() if kind == "categories"])
    for name, kind in kinds.items():
        if pd.isna(known[name]).all():  # an empty column has no type to speak of
            empty = np.full(len(filled), np.nan)
            known[name] = empty if kind == "numbers" else pd.Categorical(empty)
        elif (now := kind_of(known[name])) != kind:
            raise DataError(
                f"Column {name!r} held {kind} when the model was fitted, but now holds {now}. "
                "Give it the same type."
            )
    values = fills(filling, known)
    return columns | with_fills(
        {name: known[name] for name in gaps}, gaps, {name: values[name] for name in gaps}
    ), filled


def on_response_scale(model: ChosenModel, eta: Floats) -> Floats:
    mean = LINKS[model.link].mean(eta)
    if (back := model.back_transform) is None:
        return mean
    return back_transform(mean, Scale(back.function, back.slope, back.shift, back.constant), back.correction)
