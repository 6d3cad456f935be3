"""A formula, checked against a table's column names."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from types import MappingProxyType
from typing import Any, NamedTuple

from selreport.arrays import Mask
from selreport.data import Columns, Table
from selreport.errors import FormulaError
from selreport.formula import evaluation
from selreport.formula.evaluation import Expression
from selreport.formula.expressions import Scope
from selreport.formula.response import LeftSide, read_left_side
from selreport.formula.syntax import Node, PlacedError, parse_sides, quote
from selreport.formula.terms import RightSide, Term, term

NO_FUNCTIONS: Mapping[str, Callable[..., Any]] = MappingProxyType({})
_TAKE_LEVELS = ("factor", "ordered", "C", "relevel", "addNA", "lump")


class RandomTerm(NamedTuple):
    """Effects that vary between groups, and may be correlated with each other."""

    effects: "Formula"
    grouping: tuple[str, ...]  # the columns that tell the groups apart
    typed: str  # the bracket that it comes from, which may stand for several


@dataclass(frozen=True)
class Formula:
    text: str
    response: LeftSide = field(repr=False)
    intercept: bool = field(repr=False)
    terms: tuple[Term, ...] = field(repr=False)  # without the intercept; by degree, then as typed
    offsets: tuple[Expression, ...] = field(repr=False)
    # A right side of its own: the terms after a bar, or a survival model's strata as one term.
    second: "Formula | None" = field(default=None, repr=False)
    random: tuple[RandomTerm, ...] = field(default=(), repr=False)

    @property
    def grouping(self) -> tuple[str, ...]:
        """The columns of the random effects' groups. They are not among its `variables` for that."""
        return tuple(dict.fromkeys(name for one in self.random for name in one.grouping))

    @property
    def strata(self) -> tuple[Expression, ...]:
        return self.second.terms[0].factors if self.second and self.response.pair == "Surv" else ()

    @property
    def has_bar(self) -> bool:
        return self.second is not None and not self.strata

    @property
    def expressions(self) -> list[Expression]:
        """The factors of every term, and the offsets, of both right sides and the random slopes."""
        own = [*(factor for term in self.terms for factor in term.factors), *self.offsets]
        own += [factor for one in self.random for factor in one.effects.expressions]
        return own + self.second.expressions if self.second else own

    @cached_property
    def variables(self) -> tuple[str, ...]:
        """The columns on the right side."""
        return tuple(dict.fromkeys([name for one in self.expressions for name in one.variables]))

    @cached_property
    def required(self) -> set[str]:
        """The columns, of either side, in which a gap always costs the row."""
        return evaluation.required([*self.response.parts, *self.expressions]) | set(self.grouping)

    @cached_property
    def weighed(self) -> set[str]:
        """The columns that enter through weights of evidence."""
        terms = (term for term in self.terms if any(factor.learns for factor in term.factors))
        return {name for term in terms for call in term.evidence for name in call.variables}

    def with_terms(self, terms: Sequence[Term]) -> "Formula":
        """The same response, intercept and offsets with other terms, in a text that parses to them."""
        ordered = tuple(sorted(dict.fromkeys(terms), key=lambda term: len(term.factors)))
        return replace(self, text=self.spelled(ordered), terms=ordered)

    def without_predictors(self, *, strata: bool = False) -> "Formula":
        """An intercept and the offsets; if asked, the strata or random effects too, as in a null model."""
        second = self.second if strata and self.strata else None
        if self.second and self.second.offsets:
            second = self.second.without_predictors()
        random = self.random if strata else ()
        return replace(self, intercept=True, second=second, random=random).with_terms([])

    def spelled(self, terms: Sequence[Term], added: Sequence[str] = ()) -> str:
        """The text with these terms in place of its own, and more that are given as text."""
        start = ["0"] if not self.intercept else [] if terms or added else ["1"]
        parts = [
            *start,
            *(term.name for term in terms),
            *(offset.node.typed for offset in self.offsets),
            *added,
            *dict.fromkeys(f"({one.typed})" for one in self.random),
            *(f"strata({factor.args[0].key})" for factor in self.strata),
        ]
        bar = (
            " |" + self.second.text.removeprefix(f"{self.response.typed} ~")
            if self.second and self.has_bar
            else ""
        )
        return f"{self.response.typed} ~ {' + '.join(parts)}{bar}"

    @cached_property
    def factored(self) -> set[str]:
        """The columns that factor() and its relatives take as they are."""
        used = [*self.response.parts, *self.expressions]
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
        survival = response.pair == "Surv"
        side, *zeros = (
            RightSide(node, scope, [*reserved, *response.variables], survival)
            for node in (_around_bar(right))
        )
        if (survival and (zeros or side.bars)) or (zeros and (side.bars or zeros[0].bars)):
            raise right.error(
                "Random effects are for gaussian, binomial and Poisson models, and a bar without brackets is "
                "for a count's extra zeros. To allow for groups here, use the group option."
            )
        random = tuple(one for bar in side.bars for one in _random_terms(*bar, response, scope))
    except PlacedError as error:
        raise FormulaError(_with_quoting_advice(error, text, table.names)) from None
    second = Formula("", response, False, (term(side.strata),), ()) if side.strata else None
    if zeros:
        second = Formula("", response, zeros[0].intercept, (), zeros[0].offsets).with_terms(zeros[0].terms)
    # A hazard has no intercept to remove, so its factors are always coded against a reference, as in R.
    formula = Formula(text, response, side.intercept or survival, side.terms, side.offsets, second, random)
    if shared := [name for name in response.variables if name in formula.variables]:
        _refuse_leak(formula, shared[0])
    if shared := [name for name in response.variables if name in formula.grouping]:
        raise FormulaError(f"{shared[0]!r} is part of the response, so it cannot also name the groups.")
    table.take_as_levels([*formula.factored, *formula.grouping])
    return formula


def _around_bar(right: Node) -> tuple[Node, ...]:
    """The two sides of `counts | zeros`. A bar in brackets is a random effect."""
    bracketed = right.source[: right.start].rstrip().endswith("(")
    if (right.kind, right.value) == ("chain", ("||",)) and not bracketed:
        raise right.error("Put a random effect in brackets, as in y ~ x + (x || g).")
    return right.args if (right.kind, right.value) == ("chain", ("|",)) and not bracketed else (right,)


def _random_terms(
    bar: Node, groupings: list[tuple[str, ...]], response: LeftSide, scope: Scope
) -> list[RandomTerm]:
    """One for each grouping; with two bars, one for each of its terms too, as in lme4."""
    side = RightSide(bar.args[0], scope, ())
    if side.offsets or side.bars or side.dots or not (side.intercept or side.terms):
        raise bar.error("Before the bar, give 1 or the terms whose slopes vary, as in (1 + x | g).")
    if any(factor.tallying for one in side.terms for factor in one.factors):
        raise bar.error("A random slope cannot be on bin(), lump() or woe(). Use the column itself.")
    parts = [(side.intercept, side.terms)]
    if bar.value == ("||",):
        parts = [(True, ())] * side.intercept + [(False, (one,)) for one in side.terms]
    return [
        RandomTerm(Formula("", response, intercept, (), ()).with_terms(terms), grouping, bar.typed)
        for grouping in groupings
        for intercept, terms in parts
    ]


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
