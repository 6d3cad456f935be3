"""The chosen model as arithmetic, with as many digits as it takes to give its predictions again."""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import combinations_with_replacement, product
from typing import Any

import numpy as np

from selreport.formula.definitions import Definition, define_columns
from selreport.formula.gaps import GAP
from selreport.record.mixed import RandomEffects
from selreport.record.model import BackTransform, SecondSide
from selreport.record.results import Results
from selreport.report.predictors import linear_predictors
from selreport.report.preparation import KINDS, preparation
from selreport.study.options import LinkName

DIGITS = 6  # to which the linear predictor can be rebuilt, relative to its own scale
MOST_NUMBERS = 2_000  # in the definitions; the record holds any that are left out

_INVERSE_LINKS: dict[LinkName, str] = {
    "identity": "η",
    "log": "exp(η)",
    "inverse": "1 / η",
    "logit": "1 / (1 + exp(−η))",
    "probit": "Φ(η)",
    "cloglog": "1 − exp(−exp(η))",
}

# Over the effects of a new group, whose variance is v.
_AVERAGED: dict[LinkName, str] = {"log": "exp(η + v / 2)", "logit": "average of 1 / (1 + exp(−η − z × √v))"}


def equation(results: Results, term: Callable[[str], str]) -> dict[str, Any]:
    """`term` gives a column's name as the table of coefficients shows it."""
    model, digits = results.model, _digits(results)
    blueprint, room = model.blueprint, MOST_NUMBERS
    defined = define_columns(blueprint, model.built_columns or [one.term for one in model.coefficients])
    others: list[SecondSide | RandomEffects] = [*([model.second] if model.second else []), *model.random]
    for side in others:
        known = {(one.name, one.kind, *one.suffixes) for one in defined}
        more = define_columns(side.blueprint, side.columns)
        defined += [one for one in more if (one.name, one.kind, *one.suffixes) not in known]
    sides = [blueprint, *(side.blueprint for side in others)]
    averaged = _AVERAGED.get(model.link) if model.random else None
    # A transformed response has its own correction for a new group, and needs v only if some are known.
    transformed = model.back_transform and model.back_transform.function != "identity"
    variances = _group_variances(model.random, term, digits + 2)
    prepared = preparation([one for one in defined if one.kind in KINDS])
    defined, definitions = [one for one in defined if one.kind not in KINDS], []
    for one in defined:
        lines = _lines(one, digits)
        if (room := room - sum(line.count(" ") // 2 for line in lines)) >= 0:
            definitions.append(
                {"name": term(one.name), "kind": one.kind, "lines": lines} | _facts(one, digits)
            )
    return {
        "digits": digits,
        "prediction": averaged or _prediction(model.link, model.back_transform, digits),
        "group_variances": variances if averaged or (transformed and len(variances) > 1) else {},
        "known_correction": model.random
        and _known_correction(model.back_transform, len(variances), digits + 2),
        "offsets": blueprint.offsets,
        "predictors": linear_predictors(model),
        "variables": list(dict.fromkeys(name for one in sides for name in one.variables)),
        "functions": list(dict.fromkeys(name for one in sides for name in one.functions)),
        "dates": any("dates" in one.kinds.values() for one in sides),
        "has_levels": any(one.levels for one in sides),
        "has_products": any(keys[1:] for one in sides for keys in one.terms),
        "has_aliases": bool(model.aliases or (model.second and model.second.aliases)),
        "definitions": definitions,
        "undefined": len(defined) - len(definitions) + prepared["no_room"],
        "prepared": prepared,
        "has_gaps": any(GAP in levels for one in sides for levels in one.levels.values()),
    }


def _digits(results: Results) -> int:
    """More where large terms cancel, as the powers of a year do."""
    model, response, scale = results.model, results.response, 1.0
    if model.link == "identity":
        scale = math.sqrt(model.dispersion or 0) if model.back_transform else response.sd
    elif model.link == "inverse":
        scale = 1 / response.mean
    largest = max((abs(one.in_equation) * (one.column_sd or 1) for one in model.coefficients), default=0)
    # A baseline makes up for columns that lie far from zero, as an intercept does.
    constants = [abs(value) for one in linear_predictors(model) for _, value in one["baselines"] if value]
    return _enough(DIGITS, max([largest, *constants]), scale or 1)


def _enough(digits: int, size: float, detail: float) -> int:
    """The digits that a number of this size needs, for `detail` to be known to so many."""
    return min(17, digits + math.ceil(math.log10(max(size / detail, 1))))


def _number(value: float, digits: int) -> str:
    """Without separators: it may be a year, and it will be typed into another program."""
    return repr(float(f"{value:z.{digits}g}")).removesuffix(".0").replace("-", "−")


def _sum(parts: Iterable[tuple[float, str]], digits: int) -> str:
    """`0.5 × B2 − B3`, without the parts whose weight is only rounding."""
    words = []
    for weight, name in parts:
        if abs(weight) > 1e-12:
            size = _number(abs(weight), digits)
            words += ["−" if weight < 0 else "+", name if size == "1" else f"{size} × {name}"]
    text = " ".join(words)
    return "−" + text[2:] if text.startswith("−") else text[2:] or "0"


def _less(name: str, value: float, digits: int) -> str:
    return f"({name} {'+' if value < 0 else '−'} {_number(abs(value), digits)})" if value else name


def _prediction(link: LinkName, back: BackTransform | None, digits: int) -> str:
    text = _INVERSE_LINKS[link]
    if back is None:
        return text
    digits, text = digits + 2, _less(text, back.constant, digits + 2)
    if back.slope != 1:
        text = f"({text} / {_number(back.slope, digits)})"
    if back.function == "log":
        text = f"{_number(back.correction, digits)} × exp({text})"
    elif back.function == "sqrt":
        text = f"{text}^2 + {_number(back.correction, digits)}"
    return _less(text, back.shift, digits)[1:-1] if back.shift else text


def _known_correction(back: BackTransform | None, groupings: int, digits: int) -> str | None:
    """What a row with a known group has in place of the back-transform's correction."""
    if back is None or back.function == "identity":
        return None
    text = _number(back.in_known_groups or 0, digits)
    if groupings == 1:
        return text
    if back.function == "log":
        return f"{text} × exp(v / {_number(2 * back.slope**2, digits)})"
    return f"{text} + v" + ("" if back.slope == 1 else f" / {_number(back.slope**2, digits)}")


def _group_variances(random: list[RandomEffects], term: Callable[[str], str], digits: int) -> dict[str, str]:
    """By grouping: one part for each variance and covariance, in the formula's own columns."""
    parts: dict[str, list[str]] = {}
    for one in random:
        for first, second in combinations_with_replacement(range(len(one.columns)), 2):
            names = [term(one.columns[at]) for at in (first, second) if one.columns[at] != "Intercept"]
            size = one.covariance[first][second] * (1 if first == second else 2)
            parts.setdefault(":".join(one.grouping), []).append(" × ".join([_number(size, digits), *names]))
    return {name: " + ".join(own).replace("+ −", "− ") for name, own in parts.items()}


def _symbols(count: int) -> Sequence[str]:
    return ["x"] if count == 1 else [f"x{place + 1}" for place in range(count)]


def _facts(one: Definition, digits: int) -> dict[str, Any]:
    facts: dict[str, Any] = {"degree": int(one.degree), "knots": [], "inputs": []}
    if one.kind != "contrast":
        facts["inputs"] = list(zip(_symbols(len(one.inputs)), one.inputs, strict=True))
    if "knots" in one.state:
        low, high = one.state["boundary"]
        knots = [low, *one.state["knots"], high]
        needed = _enough(digits, np.abs(knots).max(), np.diff(np.unique(knots)).min())
        facts["knots"] = [_number(knot, needed) for knot in knots]
    return facts


def _lines(one: Definition, digits: int) -> list[str]:
    """`[1] = ...` for each column, after any line that those refer to."""
    if one.kind == "contrast":
        levels = [f"“{level}”" for level in one.inputs]
        sums = [_sum(zip(row, levels, strict=True), digits) for row in one.weights]
        return [f"{suffix} = {text}" for suffix, text in zip(one.suffixes, sums, strict=True)]
    steps: list[str] = []
    if one.kind == "rescaled":
        (centre,), (scale,) = one.state["center"], one.state["scale"]
        text = _less("x", centre, _enough(digits + 2, abs(centre), abs(scale) or 1))
        columns = [text if scale == 1 else f"{text} / {_number(scale, digits + 1)}"]
    elif one.kind in ("orthogonal", "powers"):
        steps, columns = _polynomial(one, digits + 1)
    else:
        names = [f"B{place + 1}" for place in range(one.weights.shape[1])]
        if one.kind == "tensor":
            symbols = zip(_symbols(len(one.widths)), one.widths, strict=True)
            parts = ([f"{x}[{k + 1}]" for k in range(width)] if width > 1 else [x] for x, width in symbols)
            names = [" × ".join(factors) for factors in product(*parts)]
        columns = [_sum(zip(row, names, strict=True), digits) for row in one.weights]
    return [*steps, *(f"[{place + 1}] = {text}" for place, text in enumerate(columns))]


def _polynomial(one: Definition, digits: int) -> tuple[list[str], list[str]]:
    """The steps of the three-term recurrence, if it is orthogonal, and then the columns."""
    symbols, steps = _symbols(len(one.inputs)), []
    names = [[f"{x}^{k}" for k in range(one.degree + 1)] for x in symbols]
    if one.kind == "orthogonal":
        names = [[f"P{k}({x})" for k in range(one.degree + 1)] for x in symbols]
        alphas, norms = (np.reshape(one.state[key], (len(symbols), -1)) for key in ("alpha", "norm"))
        for x, p, alpha, norm in zip(symbols, names, alphas, norms, strict=True):
            steps.append(f"{p[0]} = {_number(1 / norm[0], digits)}")
            for k in range(one.degree):
                text = f"{_less(x, alpha[k], _enough(digits, abs(alpha[k]), norm[k + 1]))} × {p[k]}"
                text = f"({text} − {_number(norm[k], digits)} × {p[k - 1]})" if k else text
                steps.append(f"{p[k + 1]} = {text} / {_number(norm[k + 1], digits)}")
    return steps, [
        " × ".join(p[k] for p, k in zip(names, row, strict=True) if k) for row in one.weights.tolist()
    ]
