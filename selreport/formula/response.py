"""The left side: plain arithmetic, as in R, and the scale that it puts the outcome on."""

import math
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from selreport.arrays import Floats
from selreport.data import Column, Columns
from selreport.formula.evaluation import Expression, errors_at, unlabelled
from selreport.formula.expressions import Scope, bind, constant_value
from selreport.formula.syntax import Node
from selreport.formula.values import Categories, numbers, to_column

COMPETING_RISKS = (
    "Competing risks are not supported: treating one cause as censoring would overstate the risk of "
    "another. To model any of them as one event, write Surv(time, status > 0) or the like."
)


class Scale(NamedTuple):
    """The response is slope * function(y + shift) + constant. The identity has no shift."""

    function: Literal["identity", "log", "sqrt"]
    slope: float
    shift: float
    constant: float


@dataclass(frozen=True)
class LeftSide:
    """What stands before the ~."""

    text: str  # in one spelling, so that equal responses compare equal
    variables: tuple[str, ...]
    scale: Scale | None
    parts: tuple[Expression, ...] = field(repr=False)  # two for cbind() and Surv()
    typed: str = field(compare=False, repr=False)
    pair: Literal["cbind", "Surv"] | None = None

    def evaluate_part(self, place: int, columns: Columns) -> Column:
        with errors_at(self.parts[place].node), np.errstate(all="ignore"):
            return to_column(unlabelled(columns).value(self.parts[place]))

    def evaluate(self, columns: Columns) -> Floats | pd.Categorical:
        """Shape (n, 2) for cbind(). NaN and infinity, as from log(0), are left for the caller to judge."""
        evaluator = unlabelled(columns)
        evaluated = []
        for part in self.parts:
            with errors_at(part.node), np.errstate(all="ignore"):
                value = evaluator.value(part)
                if isinstance(value, Categories) and len(self.parts) == 1:
                    return to_column(value)
                evaluated.append(numbers(value))
        return evaluated[0] if len(evaluated) == 1 else np.column_stack(evaluated)


def read_left_side(node: Node, scope: Scope) -> LeftSide:
    pair = node.value if node.kind == "call" and node.value not in scope.functions else None
    nodes = [node]
    if pair == "cbind":  # R ignores the names in cbind(dead = d, alive = a)
        unnamed = node._replace(
            args=tuple(arg.args[0] if arg.kind == "keyword" else arg for arg in node.args)
        )
        nodes = list(bind(unnamed, ["successes", "failures"], 2).values())
    elif pair == "Surv":
        nodes = _time_and_status(node)
    parts = tuple(map(scope.expression, nodes))
    variables = tuple(dict.fromkeys(name for part in parts for name in part.variables))
    if not variables:
        raise node.error("The response must use a column.")
    if any(part.learns for part in parts):
        raise node.error(
            "The response cannot be learned from the rows: each fold would predict something else. "
            "Use the column itself, or fixed numbers as in (y - 50) / 10."
        )
    if pair in ("cbind", "Surv"):
        text = f"{pair}({', '.join(part.key for part in parts)})"
        return LeftSide(text, variables, None, parts, node.typed, pair)
    scale = _scale(parts[0]) if len(variables) == 1 else None
    if scale and not (scale.slope and all(map(math.isfinite, scale[1:]))):
        scale = None
    return LeftSide(parts[0].key, variables, scale, parts, node.typed)


def _time_and_status(call: Node) -> list[Node]:
    """Without a status, every time is an event's, as in R."""
    given = bind(call, ["time", "time2", "event", "type"], 1)
    kind = given.pop("type").value if "type" in given else "right"
    if kind == "mstate":
        raise call.error(COMPETING_RISKS)
    if len(given) == 3 or kind == "counting":
        raise call.error(
            "Start-stop data (delayed entry, or predictors that change with time) are not supported. Give "
            "one row for each subject, as Surv(time, status), with predictors known at the start."
        )
    if kind != "right":
        raise call.error("Only right-censored times are supported, not left- or interval-censored ones.")
    return [given.pop("time"), *given.values()]


def _scale(expression: Expression) -> Scale | None:
    if expression.kind == "column":
        return Scale("identity", 1.0, 0.0, 0.0)
    varying = [arg for arg in expression.args if arg.variables]
    if len(varying) != 1 or (inner := _scale(varying[0])) is None:
        return None
    if expression.kind == "prefix" and expression.value != "!":
        return _linear(inner, -1.0 if expression.value == "-" else 1.0, 0.0)
    if expression.kind == "chain":
        return _through_chain(expression, varying[0], inner)
    if expression.kind != "call":
        return None
    if expression.value == "sqrt":
        return _apply("sqrt", inner)
    if expression.value == "log1p":
        return _apply("log", _linear(inner, 1.0, 1.0))
    if expression.value in ("log", "log2", "log10") and expression.operation:
        return _apply("log", inner, float(numbers(expression.operation.apply(np.array([math.e])))[0]))
    return None


def _through_chain(chain: Expression, varying: Expression, inner: Scale) -> Scale | None:
    symbols = set(chain.value)
    if not (symbols <= {"+", "-"} or symbols <= {"*", "/"} or symbols == {"^"}):
        return None
    fixed = {arg.key: constant_value(arg) for arg in chain.args if arg is not varying}
    if any(isinstance(value, str) for value in fixed.values()):
        return None
    if symbols == {"^"}:
        return _apply("sqrt", inner) if fixed.get(chain.args[1].key) == 0.5 else None
    slope, constant = 1.0, 0.0
    for symbol, arg in zip(["+" if symbols <= {"+", "-"} else "*", *chain.value], chain.args, strict=True):
        if symbol == "/" and (arg is varying or not fixed[arg.key]):
            return None
        if arg is varying:
            slope *= -1 if symbol == "-" else 1
        elif symbol in "+-":
            constant += fixed[arg.key] if symbol == "+" else -fixed[arg.key]
        else:
            slope = slope * fixed[arg.key] if symbol == "*" else slope / fixed[arg.key]
    return _linear(inner, slope, constant)


def _linear(inner: Scale, slope: float, constant: float) -> Scale:
    return inner._replace(slope=slope * inner.slope, constant=slope * inner.constant + constant)


def _apply(function: str, inner: Scale, unit: float = 1.0) -> Scale | None:
    """log(a y + b) is log(y + b / a) + log(a), and sqrt(a y + b) is sqrt(a) sqrt(y + b / a)."""
    if inner.function != "identity" or not inner.slope > 0:
        return None
    if function == "sqrt":
        return Scale("sqrt", math.sqrt(inner.slope), inner.constant / inner.slope, 0.0)
    return Scale("log", unit, inner.constant / inner.slope, unit * math.log(inner.slope) + 0.0)
