"""A fitted model's design matrix for new rows, from its blueprint alone."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from selreport.arrays import Floats, Mask
from selreport.data import Column, Columns
from selreport.data.grid import quoted
from selreport.errors import DataError, FitError, StudyError, did_you_mean, listing
from selreport.formula.blocks import Blocks, code_terms, groups_of
from selreport.formula.evaluation import (
    Evaluator,
    Expression,
    name_rows,
    require_finite,
    required,
    total_offset,
    undefined,
)
from selreport.formula.expressions import Scope
from selreport.formula.model import NO_FUNCTIONS
from selreport.formula.syntax import PlacedError, parse_expression
from selreport.formula.terms import Term, term
from selreport.formula.values import Categories, Value, categories, from_column, kind_of, missing
from selreport.record.blueprint import Blueprint, Kind

_EMPTY: dict[Kind, Column] = {
    "numbers": np.array([np.nan]),
    "dates": np.array(["NaT"], dtype="datetime64[us]"),
    "categories": pd.Categorical([None], categories=pd.Index([], dtype=object)),
    "true/false values": pd.Categorical([None], categories=[False, True]),
}


def apply_blueprint(
    blueprint: Blueprint,
    columns: Columns,
    rows: pd.Index,
    functions: Mapping[str, Callable[..., Any]] = NO_FUNCTIONS,
) -> tuple[Floats, Floats | None]:
    """The matrix and the offset. Both are NaN in a row with an unhandled gap or an undefined transform."""
    known, expressions = blueprint.variables, _expressions(blueprint, functions)
    terms = [term(tuple(expressions[key] for key in keys)) for keys in blueprint.terms]

    columns, usable = _checked(blueprint, columns, rows, required(expressions.values()))
    try:
        if usable.any():
            complete = Evaluator(_select(known, columns, usable), rows[usable])
            usable[usable] = ~undefined(expressions.values(), complete)
        matrix = np.full((blueprint.width, len(rows)), np.nan)
        offset = np.full(len(rows), np.nan)
        if usable.any():
            evaluator = Evaluator(
                _select(known, columns, usable), rows[usable], states=dict(blueprint.learned)
            )
            with np.errstate(all="ignore"):
                matrix[:, usable] = _matrix(blueprint, terms, evaluator)
                offset[usable] = total_offset([expressions[key] for key in blueprint.offsets], evaluator)
            offset[np.isnan(matrix).any(axis=0)] = np.nan
    except (FitError, PlacedError) as error:
        raise DataError(f"The new rows do not suit the model. {error}", error.faults) from error
    return matrix.T, offset if blueprint.offsets else None


def why_undefined(
    blueprint: Blueprint, columns: Columns, rows: pd.Index, functions: Mapping[str, Callable[..., Any]]
) -> Iterator[tuple[str, Mask]]:
    """The reasons for which `apply_blueprint` leaves rows NaN, each with its rows, the surest first."""
    expressions = _expressions(blueprint, functions).values()
    needed = required(expressions)
    columns, usable = _checked(blueprint, columns, rows, needed)
    gaps = {name: np.asarray(pd.isna(columns[name])) for name in blueprint.variables}
    yield from ((f"{name} is missing", gaps[name]) for name in gaps if name in needed)
    if usable.any():
        complete = Evaluator(_select(blueprint.variables, columns, usable), rows[usable])
        for one in expressions:
            lacking = usable.copy()
            lacking[usable] = undefined([one], complete)
            yield from ((f"{name} is missing", lacking & gaps[name]) for name in one.variables)
            yield f"{one.name} is undefined", lacking
    yield from ((f"{name} is missing", gap) for name, gap in gaps.items())


def _expressions(blueprint: Blueprint, functions: Mapping[str, Callable[..., Any]]) -> dict[str, Expression]:
    if absent := [name for name in blueprint.functions if name not in functions]:
        raise StudyError(f"The model calls {listing(absent)}. Pass the same with the functions option.")
    known = {name: name for name in blueprint.variables}
    scope = Scope(known, known.get, {name: functions[name] for name in blueprint.functions})
    keys = dict.fromkeys([*(key for keys in blueprint.terms for key in keys), *blueprint.offsets])
    return {key: scope.expression(parse_expression(key)) for key in keys}


def _checked(
    blueprint: Blueprint, columns: Columns, rows: pd.Index, needed: set[str]
) -> tuple[Columns, Mask]:
    """The columns, each of the kind that it was, and the rows that have all those `needed`."""
    checked, complete = dict(columns), np.ones(len(rows), dtype=bool)
    for name in blueprint.variables:
        if name not in columns:
            raise DataError(f"The new rows have no column {name!r}.{did_you_mean(name, columns)}")
        was, now = blueprint.kinds.get(name, "numbers"), kind_of(columns[name])
        require_kind(name, was, columns[name], rows)
        if name in needed:
            complete &= ~missing(from_column(columns[name]))
        elif was != now:
            checked[name] = _EMPTY[was][np.zeros(len(rows), dtype=np.intp)]
    return checked, complete


def require_kind(name: str, was: Kind, column: Column, rows: pd.Index) -> None:
    # An empty column has no type to speak of.
    if was != (now := kind_of(column)) and (present := ~missing(from_column(column))).any():
        first = int(present.argmax())
        raise DataError(
            f"Column {name!r} held {was} when the model was fitted, but now holds {now}, such as "
            f"{str(column[first])!r} in row {rows[first]}. Give it the same type."
        )


def _select(names: list[str], columns: Columns, rows: Mask) -> Columns:
    return columns if rows.all() else {name: columns[name][rows] for name in names}


def _matrix(blueprint: Blueprint, terms: list[Term], evaluator: Evaluator) -> Floats:
    values: dict[str, Value] = {}
    unmet = np.zeros(len(evaluator.rows), dtype=bool)
    for factor in dict.fromkeys(factor for one in terms for factor in one.factors):
        value = evaluator.value(factor)
        if factor.key in blueprint.levels:
            value, levels = categories(value), blueprint.levels[factor.key]
            if factor.takes_gaps:  # the fitted rows may have had none, and then a gap is only a gap
                gaps = np.any([pd.isna(evaluator.columns[name]) for name in factor.variables], axis=0)
                unmet |= (new := gaps & (value.recoded(levels).codes < 0))
                codes = np.where(new, np.intp(len(value.levels)), value.codes)
                value = replace(value, codes=codes, levels=(*value.levels, levels[0]))
            value = _as_fitted(value, levels, factor, evaluator.rows)
        require_finite(value, factor.name, evaluator.rows)
        values[factor.key] = value
    blocks = Blocks(values, evaluator.rows)
    made: list[Floats] = [np.ones((int(blueprint.intercept), len(evaluator.rows)))]
    for one, groups in zip(terms, code_terms(terms, blueprint.intercept, values), strict=True):
        made += [blocks.group(group, one) for group in groups_of(one, groups)]
    if sum(map(len, made)) != blueprint.width:
        raise FitError("They give other columns than it was fitted with. Pass the same functions as then.")
    matrix = np.concatenate(made)
    matrix[:, unmet] = np.nan
    return matrix


def _as_fitted(value: Categories, levels: list[str], factor: Expression, rows: pd.Index) -> Categories:
    coded = value.recoded(levels)
    if (unseen := (coded.codes < 0) & (value.codes >= 0)).any():
        code = value.codes[unseen.argmax()]
        level = value.levels[code]
        way_out = did_you_mean(level, levels) or f" It knows {listing([repr(known) for known in levels])}."
        codes, places = np.unique(value.codes[unseen], return_inverse=True)
        why = "a level that the model was not fitted on"
        reasons = np.array([f"{factor.name} is {quoted(value.levels[one])}, {why}" for one in codes], object)
        raise DataError(
            f"{factor.name} is {level!r} in {name_rows(rows, value.codes == code)}, {why}.{way_out}",
            pd.Series(reasons[places], rows[unseen]),
        )
    return coded
