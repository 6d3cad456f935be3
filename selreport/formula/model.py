"""A formula, checked against a table's column names."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from types import MappingProxyType
from typing import Any

from selreport.arrays import Mask
from selreport.data import Columns, Table
from selreport.errors import FormulaError
from selreport.formula import evaluation
from selreport.formula.evaluation import Expression
from selreport.formula.expressions import Scope
from selreport.formula.response import LeftSide, read_left_side
from selreport.formula.syntax import PlacedError, parse_sides, quote
from selreport.formula.terms import RightSide, Term

NO_FUNCTIONS: Mapping[str, Callable[..., Any]] = MappingProxyType({})
_TAKE_LEVELS = ("factor", "ordered", "C", "relevel", "addNA", "lump")


@dataclass(frozen=True)
class Formula:
    text: str
    response: LeftSide = field(repr=False)
    intercept: bool = field(repr=False)
    terms: tuple[Term, ...] = field(repr=False)  # without the intercept; by degree, then as typed
    offsets: tuple[Expression, ...] = field(repr=False)

    @property
    def expressions(self) -> list[Expression]:
        """The factors of every term, and the offsets."""
        return [*(factor for term in self.terms for factor in term.factors), *self.offsets]

    @cached_property
    def variables(self) -> tuple[str, ...]:
        """The columns on the right side."""
        return tuple(dict.fromkeys([name for one in self.expressions for name in one.variables]))

    @cached_property
    def required(self) -> set[str]:
        """The columns, of either side, in which a gap always costs the row."""
        return evaluation.required([*self.response.parts, *self.expressions])

    @cached_property
    def weighed(self) -> set[str]:
        """The columns that enter through weights of evidence."""
        terms = (term for term in self.terms if any(factor.learns for factor in term.factors))
        return {name for term in terms for call in term.evidence for name in call.variables}

    def with_terms(self, terms: Sequence[Term]) -> "Formula":
        """The same response, intercept and offsets with other terms, in a text that parses to them."""
        ordered = tuple(sorted(dict.fromkeys(terms), key=lambda term: len(term.factors)))
        return Formula(self.spelled(ordered), self.response, self.intercept, ordered, self.offsets)

    def spelled(self, terms: Sequence[Term], added: Sequence[str] = ()) -> str:
        """The text with these terms in place of its own, and more that are given as text."""
        start = ["0"] if not self.intercept else [] if terms or added else ["1"]
        parts = [
            *start,
            *(term.name for term in terms),
            *(offset.node.typed for offset in self.offsets),
            *added,
        ]
        return f"{self.response.typed} ~ {' + '.join(parts)}"

    @property
    def factored(self) -> set[str]:
        """The columns that factor() and its relatives take as they are."""
        used = [*self.response.parts, *(factor for term in self.terms for factor in term.factors)]
        calls = (part for one in used if one.args for part in one.walk() if part.kind == "call")
        inputs = (call.args[0] for call in calls if call.value in _TAKE_LEVELS)
        return {one.value for one in inputs if one.kind == "column"}

    def undefined(self, columns: Columns) -> Mask:
        """Of rows that have all that is `required`, those in which a transform on the right has no value."""
        return evaluation.undefined(self.expressions, evaluation.unlabelled(columns))


def parse_formula(
    text: str,
    table: Table,
    reserved: Collection[str] = (),
    functions: Mapping[str, Callable[..., Any]] = NO_FUNCTIONS,
) -> Formula:
    """In the text, `.` stands for every column that is not `reserved`, in the response or in an offset."""
    scope = Scope(table.names, table.find, functions, table.hint)
    try:
        left, right = parse_sides(text)
        response = read_left_side(left, scope)
        side = RightSide(right, scope, [*reserved, *response.variables])
    except PlacedError as error:
        raise FormulaError(_with_quoting_advice(error, text, table.names)) from None
    formula = Formula(text, response, side.intercept, side.terms, side.offsets)
    if shared := [name for name in response.variables if name in formula.variables]:
        _refuse_leak(formula, shared[0])
    table.take_as_levels(formula.factored)
    return formula


def _refuse_leak(formula: Formula, name: str) -> None:
    way_out = "Remove it from the right side."
    if len(formula.response.variables) > 1:
        way_out = "If it is known before the outcome, compute the response as a column of its own."
    culprit = next(factor for factor in formula.expressions if name in factor.variables)
    raise culprit.node.error(f"{name!r} is part of the response, so it cannot also predict it. {way_out}")


def _with_quoting_advice(error: PlacedError, text: str, names: Iterable[str]) -> str:
    """The error, with advice to use backticks if it lies at a column name such as `my col` or `2020`."""
    start, end = error.span
    for name in sorted(
        (name for name in names if name.strip() and quote(name) != name), key=len, reverse=True
    ):
        at = text.find(name, max(start - len(name) + 1, 0), min(end, start + 80) + len(name))
        if 0 <= at <= start and text[at - 1 : at] != "`":
            message, _, place = str(error).partition("\n")
            return f"{message} To mean the column {name!r}, write {quote(name)}.\n{place}"
    return str(error)
