"""What a blueprint's columns are, in terms that someone without this program could compute."""

import re
from dataclasses import dataclass, field
from itertools import pairwise, product
from typing import Literal

import numpy as np

from selreport.arrays import Floats
from selreport.formula import splines
from selreport.formula.blocks import code_terms, group_width, groups_of
from selreport.formula.evaluation import Expression
from selreport.formula.expressions import Scope
from selreport.formula.from_patsy import contrast_matrix
from selreport.formula.syntax import parse_expression
from selreport.formula.terms import term
from selreport.formula.values import Categories, Contrast, Sorted, State, Value
from selreport.record.blueprint import Blueprint

Kind = Literal[
    "contrast",
    "rescaled",
    "orthogonal",
    "powers",
    "continued",
    "straight",
    "cyclic",
    "tensor",
    "bins",
    "lumped",
    "evidence",
]


@dataclass(frozen=True)
class Definition:
    """A factor that is not plain arithmetic on its inputs. A spline's kind is what it does past its ends."""

    name: str
    kind: Kind
    inputs: list[str]  # of a contrast: the levels
    state: State = field(default_factory=dict)
    degree: int = 0
    # A row for each column: its value at each level, its weight on each B-spline or product of the inputs'
    # columns, or its degree in each input.
    weights: Floats = field(default_factory=lambda: np.empty((0, 0)))
    suffixes: list[str] = field(default_factory=list)  # of a contrast's columns
    widths: list[int] = field(default_factory=list)  # of a tensor's inputs


def define_columns(blueprint: Blueprint, columns: list[str]) -> list[Definition]:
    """`columns` are the names of the columns that it builds. An input is defined before what uses it."""
    known = {name: name for name in blueprint.variables}
    scope = Scope(known, known.get, dict.fromkeys(blueprint.functions, float))  # none is called
    terms = [term(tuple(scope.expression(parse_expression(key)) for key in keys)) for keys in blueprint.terms]
    factors = {factor.key: factor for one in terms for factor in one.factors}
    values: dict[str, Value] = {
        key: _no_rows(tuple(blueprint.levels[key]), _contrast(factor))
        if key in blueprint.levels
        else np.empty((factor.width, 0))
        for key, factor in factors.items()
    }

    names: dict[str, str] = {}
    codings: dict[str, dict[str, Floats]] = {}
    place = int(blueprint.intercept)
    for one, coded in zip(terms, code_terms(terms, blueprint.intercept, values), strict=True):
        for group in (group for group in groups_of(one, coded) if group_width(group, values)):
            endings = []
            for factor, full in group:
                if isinstance(value := values[factor.key], Categories):
                    matrix, suffixes = contrast_matrix(value, full)
                    if value.contrast.name != "Treatment":
                        codings.setdefault(factor.key, {}).update(zip(suffixes, matrix, strict=True))
                    endings.append(suffixes[0])
                else:
                    endings.append("[1]" if factor.width > 1 else "")
            # The blueprint has one spelling, and the coefficients are named as the analyst typed them.
            if typed := re.fullmatch(":".join(f"(.+?){re.escape(end)}" for end in endings), columns[place]):
                names = dict(zip((factor.key for factor, _ in group), typed.groups(), strict=True)) | names
            place += group_width(group, values)

    offsets = [scope.expression(parse_expression(key)) for key in blueprint.offsets]
    parts = {part.key: part for one in (*factors.values(), *offsets) for part in reversed([*one.walk()])}
    definitions = []
    for key, part in parts.items():
        name, inputs = names.get(key, key), [names.get(arg.key, arg.key) for arg in part.args]
        if coding := codings.get(key):
            weights = np.array([*coding.values()])
            definitions.append(Definition(name, "contrast", blueprint.levels[key], {}, 0, weights, [*coding]))
        if part.kind == "call" and (one_more := _define(part, name, inputs, blueprint.learned.get(key, {}))):
            definitions.append(one_more)
    return definitions


def _no_rows(levels: tuple[str, ...], contrast: Contrast) -> Categories:
    return Categories(np.empty(0, dtype=np.intp), levels, contrast=contrast)


def _contrast(factor: Expression) -> Contrast:
    if factor.kind != "call" or factor.value not in ("factor", "ordered", "C", "relevel", "addNA"):
        return Contrast()
    assert factor.operation
    coded = factor.operation.apply(_no_rows((), _contrast(factor.args[0])))
    return coded.contrast if isinstance(coded, Categories) else Contrast()


def _define(call: Expression, name: str, inputs: list[str], state: State) -> Definition | None:
    assert call.operation
    if call.operation.tallies:
        return Definition(
            name, "evidence" if "weights" in state else "bins" if "cuts" in state else "lumped", inputs, state
        )
    if "center" in state:
        return Definition(name, "rescaled", inputs, state)
    if "knots" in state:
        return _spline(call, name, inputs, state)
    if call.value == "poly":
        powers = [(0,) * len(inputs)]
        while len(powers) <= call.width:  # each round raises the degree by one
            unit = np.eye(len(inputs), dtype=int)
            powers = [*{*powers, *(tuple((one + step).tolist()) for one, step in product(powers, unit))}]
        degrees = np.array(sorted(powers, key=lambda one: one[::-1])[1:])
        return Definition(name, "orthogonal" if state else "powers", inputs, state, degrees.max(), degrees)
    if call.value == "te":
        # One row for each product, in which that product alone is 1.
        widths = [arg.width for arg in call.args]
        places = np.indices(widths).reshape(len(widths), -1)
        bases = [np.eye(width)[:, place] for width, place in zip(widths, places, strict=True)]
        weights = call.operation.apply(state, *bases) if state else call.operation.apply(*bases)
        return Definition(name, "tensor", inputs, weights=np.atleast_2d(np.asarray(weights)), widths=widths)
    return None


def _spline(call: Expression, name: str, inputs: list[str], state: State) -> Definition:
    """Every kind is a mixture of the B-splines on its knots, and the mixture is found from its values."""
    assert call.operation
    low, high = state["boundary"]
    inner = [knot for knot in state["knots"] if low < knot < high]

    def columns(x: Floats) -> Floats:
        assert call.operation
        return np.atleast_2d(
            np.asarray(
                call.operation.apply(state, Sorted(x, np.arange(len(x))) if call.operation.sorts else x)
            )
        )

    degree = 3
    if call.value == "bs":  # only with an intercept is its first column 1 at the lower boundary
        degree = call.width - len(state["knots"]) - round(columns(np.array([low]))[0, 0])
    spans = pairwise(np.unique([low, *inner, high]))
    x = np.concatenate([np.linspace(start, end, degree + 4)[1:-1] for start, end in spans])
    used = {"knots": inner, "boundary": [low, high]}
    b_splines = splines.bs(float(len(inner) + degree + 1), None, float(degree), True).apply(
        used, Sorted(x, np.arange(len(x)))
    )
    weights = np.linalg.lstsq(np.asarray(b_splines).T, columns(x).T)[0].T
    kinds: dict[str, Kind] = {"bs": "continued", "cc": "cyclic"}
    return Definition(name, kinds.get(call.value, "straight"), inputs, used, degree, weights)
