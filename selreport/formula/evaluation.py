"""Checked expressions, and their values over a set of rows."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from selreport.arrays import Floats, Mask
from selreport.data import Columns
from selreport.errors import FitError, listing
from selreport.formula.rowwise import OPERATORS
from selreport.formula.syntax import Node
from selreport.formula.values import (
    BadInput,
    Categories,
    Distinct,
    Operation,
    Sorted,
    State,
    Value,
    basis,
    from_column,
    is_date,
    missing,
    numbers,
)


@dataclass(slots=True, unsafe_hash=True)
class Expression:
    """A `column`, `constant`, `chain`, `prefix`, `call` or `own` call, whose names are all resolved."""

    key: str  # in one spelling, which parses to the same expression
    kind: str = field(compare=False)
    value: Any = field(compare=False)  # the column, the constant, the operators or the function's name
    node: Node = field(compare=False, repr=False)
    variables: tuple[str, ...] = field(default=(), compare=False)
    args: tuple["Expression", ...] = field(default=(), compare=False, repr=False)
    operation: Operation | None = field(default=None, compare=False, repr=False)
    learns: bool = field(default=False, compare=False)  # it, or a part of it, depends on the training rows

    @property
    def name(self) -> str:
        """As the user knows it, on one line."""
        if self.kind == "column":
            return self.key
        typed = self.node.typed
        return typed if typed.isprintable() else f"I({self.key})" if self.kind != "call" else self.key

    @property
    def width(self) -> int:
        return self.operation.width if self.operation else 1

    @property
    def takes_gaps(self) -> bool:
        """Whether it may have a value in a row where one of its columns has none."""
        return any(part.operation and part.operation.takes_gaps for part in self.walk())

    @property
    def tallying(self) -> list["Expression"]:
        """Its calls of bin(), lump() and woe()."""
        return [part for part in self.walk() if part.operation and part.operation.tallies]

    def calls(self, *functions: str) -> bool:
        return self.kind == "call" and self.value in functions

    def walk(self) -> Iterator["Expression"]:
        yield self
        for arg in self.args:
            yield from arg.walk()

    def fixed_parts(self) -> Iterator["Expression"]:
        """The largest parts that are the same whichever rows are trained on."""
        if not self.learns:
            yield self
        else:
            for arg in self.args:
                yield from arg.fixed_parts()


@contextmanager
def errors_at(node: Node) -> Iterator[None]:
    """Reports an operation's refusal at this place in the formula."""
    try:
        yield
    except BadInput as error:
        raise node.error(str(error)) from None


@dataclass
class Evaluator:
    """Evaluates expressions over rows. Turn numpy's warnings off: NaN and infinity are sought afterwards."""

    columns: Columns
    rows: pd.Index
    labelled: bool = True  # the user knows the rows by these labels
    fitting: bool = False  # these are the study's rows, so what the formula says of them must hold
    train: Mask | None = None  # None: all rows
    kept: dict[str, Value] = field(default_factory=dict)  # the inputs of transforms that learn, by key
    states: dict[str, State] = field(default_factory=dict)
    orders: dict[str, Sorted] = field(default_factory=dict)
    distinct: dict[str, Distinct] = field(default_factory=dict)
    outcomes: Floats | None = None  # of each row, as in a `Tally`; None unless they are events
    counts: Floats | None = None  # the individuals in each row; see `Operation.counted` and `learn_many`

    def value(self, expression: Expression) -> Value:
        if expression.key in self.kept:
            return self.kept[expression.key]
        if expression.kind == "column":
            return from_column(self.columns[expression.value])
        if expression.kind == "constant":
            if isinstance(expression.value, str):
                return Categories(np.zeros(len(self.rows), dtype=np.int8), (expression.value,), "literal")
            return np.broadcast_to(float(expression.value), len(self.rows))
        try:
            return self._combine(expression)
        except BadInput as error:
            shown = error.rows if self.labelled else None
            where = "" if shown is None else f" See {name_rows(self.rows, shown)}."
            refusal = expression.node.error(f"{error}{where}")
            if shown is not None:
                refusal.faults = pd.Series(f"{expression.name} does not list this value", self.rows[shown])
            raise refusal from error.__cause__

    def _combine(self, expression: Expression) -> Value:
        inputs = (self._input(arg, expression) for arg in expression.args)
        if expression.operation is None:  # a chain, folded as it goes so that a long one holds two columns
            result = next(inputs)
            for symbol, operand in zip(expression.value, inputs, strict=True):
                result = self._apply(OPERATORS[symbol], result, operand)
            return result
        if expression.operation.learn is None:
            return self._apply(expression.operation, *inputs)
        if expression.operation.tallies:
            return self._tally_and_apply(expression, expression.operation, next(inputs))
        return self._learn_and_apply(expression, expression.operation, inputs)

    def _input(self, arg: Expression, parent: Expression) -> Value:
        value = self.value(arg)
        if self.fitting and parent.learns and not arg.learns:
            self.kept[arg.key] = value
        return value

    def _apply(self, operation: Operation, *inputs: Value) -> Value:
        result = operation.apply(*inputs)
        if self.fitting and operation.check:
            operation.check(*inputs)
        return result

    def _tally_and_apply(self, expression: Expression, operation: Operation, value: Value) -> Value:
        assert operation.learn
        if (source := expression.args[0].key) not in self.distinct:
            self.distinct[source] = Distinct.of(value)._replace(counts=self.counts)
        x = self.distinct[source]
        if expression.key not in self.states:
            if operation.reads_outcome and self.outcomes is None:
                raise BadInput(
                    "Weights of evidence need a binomial model of a yes-or-no outcome, or of successes in "
                    "trials. For this response use bin() on a number and lump() on a factor."
                )
            if self.fitting and operation.check:
                operation.check(x)
            tally = x.tally(self.train, self.outcomes if operation.reads_outcome else None)
            self.states[expression.key] = operation.learn(x, tally)
        return operation.apply(self.states[expression.key], x)

    def _learn_and_apply(
        self, expression: Expression, operation: Operation, values: Iterable[Value]
    ) -> Value:
        assert operation.learn
        arrays = [basis(x) if operation.bases else numbers(x) for x in values]
        for x in arrays:
            require_finite(x, expression.name, self.rows)
        if expression.key not in self.states:
            if self.fitting and operation.check:
                try:
                    operation.check(*arrays)
                except FitError as error:
                    raise FitError(f"{expression.name} cannot be built: {error}") from None
            if self.counts is not None and operation.learn_many:
                train = np.ones(len(self.rows), dtype=bool) if self.train is None else self.train
                states, _ = operation.learn_many(self._sorted(expression.args[0], arrays[0]), train[None])
                self.states[expression.key] = states[0]
            else:
                training = (x if self.train is None else x.compress(self.train, axis=-1) for x in arrays)
                counts = self.counts if self.counts is None or self.train is None else self.counts[self.train]
                more = {"counts": counts} if operation.counted else {}
                self.states[expression.key] = operation.learn(*training, **more)
        state = self.states[expression.key]
        if not all(math.isfinite(number) for part in state.values() for number in part):
            raise FitError(
                f"{expression.name} cannot be built: its values are too extreme. Change their units."
            )
        if not operation.sorts:
            return operation.apply(state, *arrays)
        return operation.apply(state, self._sorted(expression.args[0], arrays[0]))

    def _sorted(self, source: Expression, values: Floats) -> Sorted:
        if source.learns or source.key not in self.orders:
            order = np.argsort(values)
            ranks = np.empty_like(order)
            ranks[order] = np.arange(len(order))
            self.orders[source.key] = Sorted(
                values[order], ranks, None if self.counts is None else self.counts[order]
            )
        return self.orders[source.key]


def required(expressions: Iterable[Expression]) -> set[str]:
    """The columns in which a gap costs the row. Where only is.na() and the like meet one, see `undefined`."""
    return {name for one in expressions if not (one.args and one.takes_gaps) for name in one.variables}


def undefined(expressions: Iterable[Expression], evaluator: Evaluator) -> Mask:
    """The rows in which a transform has no value. Learning transforms are judged by their inputs."""
    transforms = (expression for expression in expressions if expression.kind != "column")
    result = np.zeros(len(evaluator.rows), dtype=bool)
    with np.errstate(all="ignore"):
        for part in dict.fromkeys(part for transform in transforms for part in _deciding_parts(transform)):
            if part.variables:
                result |= missing(evaluator.value(part))
    return result


def _deciding_parts(expression: Expression) -> Iterator[Expression]:
    """The fixed parts without whose value it has none."""
    if not expression.learns:
        yield expression
    elif not (expression.operation and expression.operation.takes_gaps):
        for arg in expression.args:
            yield from _deciding_parts(arg)


def require_finite(value: Value, name: str, rows: pd.Index) -> None:
    if isinstance(value, Categories) or is_date(value):
        bad = missing(value)
    elif math.isfinite(np.vdot(value, value)):  # one quick pass settles nearly every case
        return
    else:
        bad = ~np.logical_and.reduce(np.isfinite(basis(value)))
    if bad.any():
        fault = "undefined" if missing(value)[bad].all() else "infinite"
        raise FitError(
            f"{name} is {fault} in {name_rows(rows, bad)}. Change the term, as from log(x) to log1p(x) "
            "where x can be 0, or correct the data.",
            pd.Series(
                np.where(missing(value)[bad], f"{name} is undefined", f"{name} is infinite"), rows[bad]
            ),
        )


def name_rows(rows: pd.Index, which: Mask) -> str:
    return f"row{'s' if which.sum() > 1 else ''} {listing(rows[which].tolist())}"


def unlabelled(columns: Columns) -> Evaluator:
    return Evaluator(columns, pd.RangeIndex(len(next(iter(columns.values()), ()))), labelled=False)


def total_offset(offsets: Sequence[Expression], evaluator: Evaluator) -> Floats | None:
    if not offsets:
        return None
    total = np.zeros(len(evaluator.rows))
    for offset in offsets:
        with errors_at(offset.node):
            total += numbers(evaluator.value(offset))
        require_finite(total, offset.node.typed, evaluator.rows)
    return total
