"""What patsy does for us: the coding of terms, contrasts, and the smooths cr, cc and te.

No formula text reaches patsy, which would run it as Python.
"""

import math
from collections.abc import Sequence
from types import SimpleNamespace

import numpy as np
import patsy
from patsy.redundancy import pick_contrasts_for_term

from selreport.arrays import Floats
from selreport.formula import limits, options
from selreport.formula.splines import bounds, knot_spline
from selreport.formula.values import (
    BadInput,
    Categories,
    Operation,
    State,
    Value,
    basis,
    label,
    require_level,
)

_EPSILON = np.finfo(float).eps  # patsy divides by the gaps between knots


def pick_codings(
    factors: Sequence[str], numeric: frozenset[str], spanned: set[object]
) -> list[dict[str, bool]]:
    """Codes a term so that it repeats nothing in `spanned`, to which it adds itself.

    For each group of its columns, says of each categorical factor whether every level gets a column.
    """
    return pick_contrasts_for_term(SimpleNamespace(factors=factors), numeric, spanned)


def chosen_level(factor: Categories) -> int:
    """The position of the level that Treatment takes as its baseline, or that Sum omits."""
    name, level = factor.contrast
    if level is None:
        return 0 if name == "Treatment" else len(factor.levels) - 1
    # patsy reads a whole number that is no level as a position. Among numeric levels that is a slip.
    count = len(factor.levels)
    numeric = any(known.lstrip("-").isdigit() for known in factor.levels)
    if isinstance(level, float) and level.is_integer() and -count <= level < count and not numeric:
        return int(level) % count
    require_level(label(level), factor.levels)
    return factor.levels.index(label(level))


def contrast_matrix(factor: Categories, full: bool) -> tuple[Floats, list[str]]:
    """A row for each column and a column for each level, and the suffixes of the columns' names."""
    name, option = factor.contrast
    if len(factor.levels) == 1:
        return (np.ones((1, 1)), [f"[{factor.levels[0]}]"]) if full else (np.ones((0, 1)), [])
    arguments: list[object] = []
    if name in ("Treatment", "Sum"):
        arguments = [factor.levels[chosen_level(factor)]]
    elif name == "Poly":
        arguments = [_scores(option, len(factor.levels))]
    contrast = getattr(patsy, name)(*arguments)
    coded = (contrast.code_with_intercept if full else contrast.code_without_intercept)(list(factor.levels))
    return coded.matrix.T, coded.column_suffixes


def _scores(option: object, count: int) -> Floats:
    if count > limits.DEGREE + 1:
        raise BadInput(f"Poly takes up to {limits.DEGREE + 1} levels, not {count:,}. Use another contrast.")
    if option is None:
        return np.arange(float(count))
    scores = [options.number("Each score", score) for score in options.several(option)]
    if len(scores) != count or len(set(scores)) != count:
        raise BadInput(f"Poly needs {count} different scores, one for each level in the data.")
    return np.array(scores) / max(map(abs, scores))  # the same contrast, but its powers cannot overflow


def cubic(
    cyclic: bool,
    df: object = None,
    knots: object = None,
    lower_bound: object = None,
    upper_bound: object = None,
    constraints: object = None,
) -> Operation:
    """`cc` or `cr`. We keep the state and patsy evaluates the basis, since its own state cannot be saved."""
    if df is None and knots is None:
        raise BadInput("This spline needs df or knots, as in df = 4.")
    centred = _centred(constraints)
    ends = bounds(lower_bound, upper_bound)
    width, given, learn_knots, check = knot_spline(df, knots, 2 - cyclic - centred, ends, _spread_knots)

    def free(state: State, x: Floats) -> Floats:
        low, high = state["boundary"]
        result = np.zeros((width + centred, len(x)))
        # The basis is the same in any units, and in these its cubes cannot overflow.
        x, inner = ((np.asarray(part) - low) / (high - low) for part in (x, state["knots"]))
        inner = np.unique(inner[(inner > _EPSILON) & (inner < 1)])
        if low < high and len(inner):
            columns = (patsy.cc if cyclic else patsy.cr)(x, knots=inner, lower_bound=0.0, upper_bound=1.0).T
            result[: len(columns)] = columns
        elif low < high and not cyclic:  # patsy fails without an inner knot
            result[:2] = 1 - x, x
        else:
            result[0] = 1
        return result

    def learn(x: Floats) -> State:
        state = learn_knots(x)
        return state | {"means": free(state, x).mean(axis=1).tolist()} if centred else state

    def apply(state: State, x: Floats) -> Floats:
        return _tensor([free(state, x)], state.get("means"))

    return Operation(apply, learn, check, width, given and not centred)


def _spread_knots(x: Floats, count: int, low: float, high: float) -> list[float]:
    """Knots where patsy puts them: at quantiles of the distinct values."""
    return np.percentile(np.unique(x), np.linspace(0, 100, count + 2)[1:-1]).tolist()


def te(widths: Sequence[int], constraints: object = None) -> Operation:
    centred = _centred(constraints)
    width = math.prod(widths) - centred
    if not 0 < width <= limits.BASIS:
        raise BadInput(f"te() needs from 1 to {limits.BASIS:,} columns, but this has {width:,}. Change df.")

    def product(*bases: Value, means: list[float] | None = None) -> Floats:
        several = [basis(x) for x in bases]
        if [len(part) for part in several] != list(widths):
            raise BadInput("te() takes splines, polynomials and single columns.")
        return _tensor(several, means)

    if not centred:
        return Operation(product, width=width)
    return Operation(
        lambda state, *bases: product(*bases, means=state["means"]),
        lambda *bases: {"means": product(*bases).mean(axis=1).tolist()},
        width=width,
        bases=True,
    )


def _tensor(bases: list[Floats], means: list[float] | None) -> Floats:
    constraints = None if means is None else np.array([means])
    return np.ascontiguousarray(patsy.te(*(part.T for part in bases), constraints=constraints).T)


def _centred(constraints: object) -> bool:
    if constraints not in (None, "center"):
        raise BadInput('constraints can only be "center".')
    return constraints is not None
