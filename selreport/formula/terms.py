"""The right side's algebra: sums, interactions, crossing and nesting, expanded to terms as in R."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from selreport.formula import limits
from selreport.formula.evaluation import Expression
from selreport.formula.expressions import Scope, bind, column, constant_value
from selreport.formula.syntax import PRECEDENCE, SUM, Node, parse_expression

# Terms in the order typed. Each is keyed by its factor's key, or by the set of them for an interaction.
Terms = dict[str | frozenset[str], tuple[Expression, ...]]


class Term(NamedTuple):
    name: str
    variables: tuple[str, ...]  # source columns
    factors: tuple[Expression, ...]

    @property
    def evidence(self) -> list[Expression]:
        """Its calls that learn from the outcome."""
        calls = (call for factor in self.factors for call in factor.tallying)
        return [call for call in calls if call.operation and call.operation.reads_outcome]


def term(factors: tuple[Expression, ...]) -> Term:
    if len(factors) == 1:
        return Term(factors[0].name, factors[0].variables, factors)
    variables = dict.fromkeys(name for factor in factors for name in factor.variables)
    return Term(":".join(factor.name for factor in factors), tuple(variables), factors)


class RightSide:
    def __init__(self, node: Node, scope: Scope, left_out: Collection[str], stratified: bool = False) -> None:
        self.scope, self.apart = scope, {"offset", "strata"} if stratified else {"offset"}
        self.intercept = True
        self.steps = 0
        self.dots = 0
        self.factors: dict[str, Expression] = {}  # so that a factor typed in two ways has one name
        calls = list(self._calls_apart(node))
        self.bars = [(call, self._groupings(call.args[1])) for call in calls if call.kind == "chain"]
        self.offsets = tuple(dict.fromkeys(self._offset(call) for call in calls if call.value == "offset"))
        self.strata = tuple(
            dict.fromkeys(one for call in calls if call.value == "strata" for one in self._strata(call))
        )
        self.left_out = {*left_out, *(name for one in self.offsets + self.strata for name in one.variables)}
        self.left_out.update(name for _, groupings in self.bars for names in groupings for name in names)
        expanded = sorted(self._sum(node, top=True).values(), key=len)
        if sum(2 ** len(factors) for factors in expanded if len(factors) > 1) > 4 * limits.INTERACTIONS:
            raise self._too_many(node)
        self.terms = tuple(map(term, expanded))

    def _stands_apart(self, node: Node) -> bool:
        """Whether it is an offset, strata() or a random effect: added like a term, without a coefficient."""
        if node.kind == "chain":
            return node.value in (("|",), ("||",))
        return node.kind == "call" and node.value in self.apart and node.value not in self.scope.functions

    def _calls_apart(self, node: Node) -> Iterator[Node]:
        for sign, part in _signed(node):
            if sign == "+" and self._stands_apart(part):
                yield part
            elif sign == "+" and part is not node:
                yield from self._calls_apart(part)

    def _offset(self, call: Node) -> Expression:
        offset = self.scope.expression(bind(call, ["object"], 1)["object"])
        if offset.learns:
            raise call.error("An offset must be known in advance; it cannot be learned from the rows.")
        offset.node = call
        return offset

    def _strata(self, call: Node) -> Iterator[Expression]:
        if not call.args or any(arg.kind == "keyword" for arg in call.args):
            raise call.error("strata() takes one or more columns, as in strata(sex, site).")
        for arg in call.args:
            # Typed out, so that the columns are named after the factor.
            factor = self.scope.expression(parse_expression(f"factor({self.scope.expression(arg).key})"))
            if factor.learns or not factor.variables:
                raise arg.error("Strata must be known in advance. Use a column, or cut() with fixed breaks.")
            yield factor

    def _groupings(self, node: Node) -> list[tuple[str, ...]]:
        """The columns of each grouping after a bar: a/b stands for a and a:b."""
        groupings = []
        for factors in sorted(self._sum(node).values(), key=len):
            columns = [one.args[0] if one.calls("factor") else one for one in factors]
            if self.dots or any(one.kind != "column" for one in columns):
                raise node.error("After the bar, name the columns of the groups, as in g, a:b or a/b.")
            groupings.append(tuple(one.value for one in columns))
        return groupings

    def _sum(self, node: Node, top: bool = False) -> Terms:
        """The terms of a sum. Offsets, 0 and 1 may stand only in a `top` one, which nothing multiplies."""
        terms: Terms = {}
        if node.kind == "chain":
            self.scope.require_unambiguous(node)
        for sign, part in _signed(node):
            if part.kind == "number" and part.value in (0, 1) and top:
                self.intercept = (part.value == 1) == (sign == "+")
                continue
            if top and sign == "+" and self._stands_apart(part):
                continue
            found = self._product(part) if part is node else self._sum(part, top and sign == "+")
            self._count_steps(len(found), part)
            if part is node:
                return found
            if sign == "+":
                for key, factors in found.items():
                    terms.setdefault(key, factors)
            elif not [terms.pop(key) for key in found if key in terms] and not self.dots:
                raise part.error(
                    "A minus sign removes a term, and this one is not in the model before it. "
                    "To subtract, write I(a - b)."
                )
        return terms

    def _product(self, node: Node) -> Terms:
        if node.kind == "dot":
            self.dots += 1
            self._count_steps(len(self.scope.names), node)
            others = [column(name, node) for name in self.scope.names if name not in self.left_out]
            return {factor.key: (factor,) for factor in others}
        if node.kind != "chain":
            return self._factor(node)
        if {"|", "||"} & set(node.value):
            raise node.error(
                "A random effect must be added as a term by itself, as in y ~ x + (x | g). "
                "For a logical or, write I(a | b)."
            )
        membership = "%in%" in node.value and (node.args[-1].kind, node.args[-1].value) == ("call", "c")
        if membership or not set(node.value) <= {":", "*", "/", "%in%", "^"}:
            raise node.error(f"To use this calculation as a predictor, write I({node.typed[:80]}).")
        dots = self.dots
        terms = self._sum(node.args[0])
        if node.value == ("^",):
            return self._power(node, terms, self.dots > dots)
        for symbol, arg in zip(node.value, node.args[1:], strict=True):
            right = self._sum(arg)
            if len(right) == 1 and right.keys() == terms.keys() and self.dots == dots:
                raise node.error(
                    f"A term crossed with itself is only that term. "
                    f"For its square, write I({arg.typed[:80]}^2)."
                )
            if symbol == "/":
                terms = terms | self._interact(_merged(terms), right, node)
            elif symbol == "%in%":
                terms = self._interact(terms, _merged(right), node)
            else:
                crossed = self._interact(terms, right, node)
                terms = crossed if symbol == ":" else terms | right | crossed
        return terms

    def _factor(self, node: Node) -> Terms:
        if node.kind == "prefix":
            raise node.error(f"To use this calculation as a predictor, write I({node.typed[:80]}).")
        factor = self.scope.expression(node)
        if not factor.variables:
            raise node.error(
                "A constant cannot be a term. Put arithmetic inside I(), as in I(x / 2); "
                "0 or -1 at the top level removes the intercept."
            )
        return {factor.key: (self.factors.setdefault(factor.key, factor),)}

    def _power(self, node: Node, base: Terms, dotted: bool) -> Terms:
        if len(base) == 1 and not dotted:
            raise node.error(
                f"Outside I(), a power crosses terms, and would leave this one as it is. "
                f"Write I({node.typed[:80]})."
            )
        exponent = self.scope.expression(node.args[1])
        power = None if exponent.variables else constant_value(exponent)
        if not (isinstance(power, float) and power.is_integer() and power >= 1):
            raise node.args[1].error("Terms are crossed to a whole power, such as 2. For arithmetic use I().")
        terms = base
        for _ in range(int(min(power, len(base))) - 1):
            terms = self._interact(base, terms, node)
        return terms

    def _interact(self, left: Terms, right: Terms, node: Node) -> Terms:
        self._count_steps(4 * len(left) * len(right) + len(left) + len(right), node)
        terms: Terms = {}
        for first in left.values():
            for second in right.values():
                factors = {factor.key: factor for factor in first + second}
                if len(factors) > limits.ORDER:
                    raise node.error(f"An interaction can have up to {limits.ORDER} factors.")
                key = frozenset(factors) if len(factors) > 1 else first[0].key
                if key not in terms:
                    terms[key] = tuple(factors.values())
        return terms

    def _count_steps(self, steps: int, node: Node) -> None:
        self.steps += steps
        if self.steps > limits.EXPANSION_STEPS + 4 * len(self.scope.names):
            raise self._too_many(node)

    @staticmethod
    def _too_many(node: Node) -> Exception:
        return node.error(
            f"This expands to too many terms. The limit is {limits.INTERACTIONS:,} two-way interactions, and "
            "half as many for each further factor. Lower the power, or list the interactions that matter."
        )


def _signed(node: Node) -> list[tuple[str, Node]]:
    """The parts of a sum, each with its sign. Anything else is its own only part."""
    if node.kind == "prefix" and node.value != "!":
        return [(node.value, node.args[0])]
    if node.kind != "chain" or PRECEDENCE[node.value[0]] != SUM:
        return [("+", node)]
    return list(zip(("+", *node.value), node.args, strict=True))


def _merged(terms: Terms) -> Terms:
    """One term with every factor: (a + b) / c nests c within a:b."""
    factors = tuple(dict.fromkeys(factor for factors in terms.values() for factor in factors))
    return {"": factors} if factors else {}
