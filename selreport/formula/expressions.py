"""Syntax to checked expressions. Anything but columns, constants and listed functions is refused here."""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from selreport.errors import did_you_mean, listing
from selreport.formula import limits, options, rowwise
from selreport.formula.evaluation import Evaluator, Expression, errors_at
from selreport.formula.functions import CONTRASTS, FUNCTIONS, SPELLINGS, advice
from selreport.formula.own_functions import COLUMN, own_function
from selreport.formula.syntax import CONSTANTS, POWER, PRECEDENCE, PREFIXES, Node, quote
from selreport.formula.values import BadInput, Contrast, Operation, numbers

_UNLESS_A_COLUMN = {"pi": np.pi, "Inf": np.inf, "NA": np.nan}
_ONLY_IN_OPTIONS = {"T": True, "F": False, "NULL": None, "None": None}
_LISTS = [("call", "c"), ("call", "seq"), ("chain", (":",))]


@dataclass
class Scope:
    """What the names in a formula can refer to."""

    names: Collection[str]
    find: Callable[[str], str | None]
    functions: Mapping[str, Callable[..., Any]]
    hint: Callable[[str], str] = lambda name: ""  # on a name that is no column
    constants: int = 0  # how many its lists have held so far

    def expression(self, node: Node) -> Expression:
        with errors_at(node):
            if node.kind in ("number", "string"):
                return _constant(node.value, node)
            if node.kind == "name" and node.value in CONSTANTS:
                return _constant(CONSTANTS[node.value], node)
            if node.kind == "name" and node.value in _UNLESS_A_COLUMN and self.find(node.value) != node.value:
                return _constant(_UNLESS_A_COLUMN[node.value], node)
            if node.kind in ("name", "quoted"):
                return self._column(node.value, node)
            if node.kind == "prefix":
                arg = self.expression(node.args[0])
                key = node.value + _bracketed(arg, PREFIXES[node.value])
                return _combined(key, "prefix", node.value, node, [arg], rowwise.PREFIXES[node.value])
            if node.kind == "chain":
                return self._chain(node)
            if node.kind == "call":
                return self._call(node)
            if node.kind == "dot":
                raise BadInput(
                    ". stands for the other columns only as a term on the right, outside any function."
                )
            raise BadInput("Expected one column or calculation here.")

    def _column(self, name: str, node: Node) -> Expression:
        found = self.find(name)
        if found is None:
            raise BadInput(f"{name[:80]!r} is not a column.{self.hint(name[:80])}")
        return column(found, node)

    def require_unambiguous(self, chain: Node) -> None:
        """Refuses a calculation such as `w-tr` that is also the name of a column."""
        for symbol, (left, right) in zip(chain.value, pairwise(chain.args), strict=True):
            if symbol in "-+/" and right.start == left.end + 1:
                both = left._replace(end=right.end)
                if self.find(both.typed) is not None:
                    raise both.error(f"{both.typed!r} is a column's name, but reads as a calculation.")

    def _chain(self, node: Node) -> Expression:
        self.require_unambiguous(node)
        level = PRECEDENCE[node.value[0]]
        if ":" in node.value:
            raise BadInput(
                "Inside a function, multiply with *. A colon makes an interaction only between terms."
            )
        if "||" in node.value:
            raise BadInput("|| is for a random effect, as in y ~ x + (x || g). For a logical or, write |.")
        if "%in%" in node.value:
            if len(node.args) > 2:
                raise BadInput("Put brackets around what stands before %in%.")
            arg, choices = self.expression(node.args[0]), self.option(node.args[1])
            key = f"{_bracketed(arg, level)} %in% {options.show(options.several(choices))}"
            return _combined(key, "chain", node.value, node, [arg], rowwise.member(choices))
        args = [self.expression(arg) for arg in node.args]
        gap = "" if level == POWER else " "
        rest = (
            f"{gap}{op}{gap}{_bracketed(arg, level)}" for op, arg in zip(node.value, args[1:], strict=True)
        )
        return _combined(_bracketed(args[0], level) + "".join(rest), "chain", node.value, node, args, None)

    def _call(self, node: Node) -> Expression:
        typed = node.value
        if typed in self.functions:
            return self._own_call(node)
        if typed == "Q":
            if [arg.kind for arg in node.args] != ["string"]:
                raise BadInput('Q() takes a column\'s name in quotes, as in Q("my col").')
            return self._column(node.args[0].value, node)
        if typed == "I":
            return replace(self.expression(bind(node, ["x"], 1)["x"]), node=node)
        name = SPELLINGS.get(typed, typed)
        if name not in FUNCTIONS:
            near = did_you_mean(typed[:80], [*FUNCTIONS, *SPELLINGS, "offset", *self.functions])
            unknown = (
                f"is not a formula function.{near or ' In Python, pass your own with the functions option.'}"
            )
            raise BadInput(f"{typed[:80]}() {advice(typed) or unknown}")
        make, inputs = FUNCTIONS[name]
        accepted, required, positional = _options_of(name)
        if inputs is None:
            nodes = [arg for arg in node.args if arg.kind != "keyword"]
            if not 0 < len(nodes) <= limits.INPUTS:
                raise BadInput(f"{typed}() takes from 1 to {limits.INPUTS} columns.")
            args = [self.expression(arg) for arg in nodes]
            while name == "poly" and len(args) > 1 and not args[-1].variables:  # the 2 in poly(x, 2)
                args.pop()
            taken = {id(arg) for arg in nodes[: len(args)]}
            given = bind(
                node._replace(args=tuple(arg for arg in node.args if id(arg) not in taken)), accepted, 0
            )
            leading = [[arg.width for arg in args]]
        else:
            given = bind(node, [*inputs, *accepted], len(inputs) + required, len(inputs) + positional)
            args, leading = [self.expression(given.pop(name)) for name in inputs], []
        settings = {option: self.option(given[option]) for option in accepted if option in given}
        operation = make(*leading, **settings)
        shown = [
            *(arg.key for arg in args),
            *(f"{key} = {options.show(value)}" for key, value in settings.items()),
        ]
        key = f"{typed if name in self.functions else name}({', '.join(shown)})"
        if operation.learn and not all(arg.variables for arg in args):
            raise BadInput(f"{typed}() needs a column, not a constant.")
        if operation.tallies and args[0].learns:
            raise BadInput(f"{typed}() cannot take what is itself learned from the rows. Give it the column.")
        return _combined(key, "call", name, node, args, operation)

    def _own_call(self, node: Node) -> Expression:
        args, arguments, shown = [], [], []
        if len(node.args) > limits.INPUTS:
            raise BadInput(f"A function takes up to {limits.INPUTS} arguments.")
        for arg in node.args:
            keyword, part = (arg.value, arg.args[0]) if arg.kind == "keyword" else (None, arg)
            unset = (
                part.kind == "name" and part.value in ("None", "NULL") and self.find(part.value) != part.value
            )
            expression = None if unset or _is_list(part) else self.expression(part)
            if expression and expression.variables:
                args.append(expression)
                value, text = COLUMN, expression.key
            else:
                value = self.option(part) if expression is None else constant_value(expression)
                text = options.show(value)
            arguments.append((keyword, value))
            shown.append(f"{keyword} = {text}" if keyword else text)
        if not args:
            raise BadInput(f"{node.value}() needs a column.")
        operation = own_function(node.value, self.functions[node.value], arguments)
        return _combined(f"{node.value}({', '.join(shown)})", "own", node.value, node, args, operation)

    def option(self, node: Node) -> object:
        """A number, flag, string, None, contrast, or flat tuple of the first three."""
        if node.kind == "name" and node.value in _ONLY_IN_OPTIONS:
            return _ONLY_IN_OPTIONS[node.value]
        if node.kind in ("name", "call") and node.value in CONTRASTS:
            return self._contrast(node)
        if _is_list(node):
            return self._list(node)
        expression = self.expression(node)
        if expression.variables:
            raise node.error(
                "An option must be a constant; it cannot depend on a column. Write out its value."
            )
        return constant_value(expression)

    def _contrast(self, node: Node) -> Contrast:
        name = CONTRASTS[node.value]
        accepted = {"Treatment": ["reference"], "Sum": ["omit"], "Poly": ["scores"]}.get(node.value, [])
        return Contrast(name, *(self.option(arg) for arg in bind(node, accepted, 0).values()))

    def _list(self, node: Node) -> tuple[object, ...]:
        if node.kind == "chain" or node.value == "seq":
            given = bind(node._replace(value="seq"), ["from", "to", "by"], 2)
            ends = {name: options.number(name, self.option(arg)) for name, arg in given.items()}
            step = ends.get("by", 1.0 if ends["to"] >= ends["from"] else -1.0)
            steps = (ends["to"] - ends["from"]) / step + 1e-10 if step else -1
            if steps < 0:
                raise node.error("This sequence never reaches its end. Change the step.")
            self._count_constants(steps + 1, node)
            return tuple(ends["from"] + step * index for index in range(int(steps) + 1))
        items: list[object] = []
        for arg in node.args:
            items += options.several(self.option(arg))
            self._count_constants(not _is_list(arg), node)
        if not all(isinstance(item, float | bool | str) for item in items):
            raise node.error("A list holds numbers or quoted text.")
        return tuple(items)

    def _count_constants(self, count: float, node: Node) -> None:
        self.constants += int(min(count, limits.CONSTANTS + 1))
        if self.constants > limits.CONSTANTS:
            raise node.error(f"The lists in a formula can hold {limits.CONSTANTS:,} values in all.")


def column(name: str, node: Node) -> Expression:
    return Expression(quote(name), "column", name, node, (name,))


def constant_value(expression: Expression) -> Any:
    if expression.kind == "constant":
        return expression.value
    with errors_at(expression.node), np.errstate(all="ignore"):
        return float(numbers(Evaluator({}, pd.RangeIndex(1)).value(expression))[0])


def bind(call: Node, names: Sequence[str], required: int, positional: int | None = None) -> dict[str, Node]:
    """Matches arguments to `names` as R does: first by keyword, then the rest in order."""
    given: dict[str, Node] = {}
    for arg in call.args:
        if arg.kind == "keyword":
            name = arg.value.lower().replace(".", "_")
            if name in given:
                raise arg.error(f"{arg.value} is given twice.")
            if name not in names:
                known = did_you_mean(name[:80], names) or (
                    f" It takes {listing(names, 10)}." if names else ""
                )
                raise arg.error(f"{call.value}() has no argument {arg.value[:80]!r}.{known}")
            given[name] = arg.args[0]
    free = [name for name in names[:positional] if name not in given]
    for arg in call.args:
        if arg.kind != "keyword":
            if not free:
                raise arg.error(f"{call.value}() has too many arguments.")
            given[free.pop(0)] = arg
    if absent := [name for name in names[:required] if name not in given]:
        raise call.error(f"{call.value}() needs a value for {listing(absent)}.")
    return given


@cache
def _options_of(function: str) -> tuple[list[str], int, int]:
    """The names of a function's options, how many are required, and how many can be given by position."""
    make, inputs = FUNCTIONS[function]
    parameters = list(inspect.signature(make).parameters.values())[inputs is None :]
    return (
        [parameter.name for parameter in parameters],
        sum(parameter.default is parameter.empty for parameter in parameters),
        sum(parameter.kind != parameter.KEYWORD_ONLY for parameter in parameters),
    )


def _is_list(node: Node) -> bool:
    return node.kind == "list" or (node.kind, node.value) in _LISTS


def _constant(value: object, node: Node) -> Expression:
    return Expression(options.show(value), "constant", value, node)


def _combined(
    key: str, kind: str, value: object, node: Node, args: list[Expression], operation: Operation | None
) -> Expression:
    variables = tuple(dict.fromkeys(name for arg in args for name in arg.variables))
    learns = any(arg.learns for arg in args) or bool(operation and operation.learn and not operation.given)
    return Expression(key, kind, value, node, variables, tuple(args), operation, learns)


def _bracketed(operand: Expression, level: int) -> str:
    """The operand's key, in brackets unless it binds more tightly than an operator of `level`."""
    levels = {"chain": PRECEDENCE, "prefix": PREFIXES}.get(operand.kind)
    return f"({operand.key})" if levels and levels[operand.value[0]] <= level else operand.key
