"""Formula text to a syntax tree that remembers where each part was typed. Precedence is R's."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from selreport.errors import FormulaError
from selreport.formula import limits

CONSTANTS: dict[str, bool | float] = {
    "TRUE": True,
    "True": True,
    "FALSE": False,
    "False": False,
    "np.pi": 3.141592653589793,
    "np.e": 2.718281828459045,
    "np.inf": float("inf"),
    "np.nan": float("nan"),
}
COMPARISON, SUM, SIGN, POWER = 4, 5, 9, 10
PRECEDENCE = {
    "|": 1,
    "||": 1,
    "&": 2,
    **dict.fromkeys(["==", "!=", "<", "<=", ">", ">="], COMPARISON),
    **dict.fromkeys(["+", "-"], SUM),
    **dict.fromkeys(["*", "/", "//", "%"], 6),
    **dict.fromkeys(["%in%", "%%", "%/%"], 7),
    ":": 8,
    "^": POWER,
}
PREFIXES = {"!": 3, "-": SIGN, "+": SIGN}

_NAME = r"(?:[^\W\d]|\.(?!\d))[\w.]*"
_TOKEN = re.compile(
    rf"""(?:(?:base|stats|splines|survival)::)?(?P<name>{_NAME})
    |(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)L?
    |(?P<symbol>\*\*|\|\||//|%in%|%%|%/%|[=!<>]=|[-+*/^:%|&!<>=~(),\[\]])
    |`(?P<quoted>(?:[^`\\]|\\.)*+)`
    |(?P<string>"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+')
    |(?P<stray>\S)""",
    re.VERBOSE | re.DOTALL,
)
_is_name = re.compile(_NAME).fullmatch
_ESCAPE = re.compile(r"""\\([\\`'"])""")
_TAKEN = {".", "Intercept", *CONSTANTS}  # quoting Intercept keeps the names of design columns unique


def quote(name: str) -> str:
    """A column name as it must be typed in a formula."""
    return name if _is_name(name) and name not in _TAKEN else enclose(name, "`")


def enclose(text: str, mark: str) -> str:
    return mark + text.replace("\\", "\\\\").replace(mark, "\\" + mark) + mark


class Node(NamedTuple):
    """A token, or a part of the tree.

    Leaves are `name`, `quoted`, `number`, `string` and `dot`. A `call`, `keyword` or `prefix` has its name or
    sign as its value. A `chain` is a run of operators of one precedence, kept flat so that a sum of 20,000
    terms is one level deep; its value is the operators between its args. A `list` has only args.
    """

    kind: str
    value: Any
    source: str
    start: int
    end: int
    args: tuple["Node", ...] = ()
    height: int = 0

    @property
    def typed(self) -> str:
        return self.source[self.start : self.end]

    def error(self, message: str) -> "PlacedError":
        """An error that gives `message`, then the formula around this node with carets under it."""
        first, last = max(self.start - 60, 0), min(self.end, self.start + 80)
        before = ("..." if first else "") + self.source[first : self.start]
        after = self.source[self.start : last + 40] + ("..." if last + 40 < len(self.source) else "")
        line = "".join(letter if letter.isprintable() else " " for letter in before + after)
        error = PlacedError(
            f"{message}\n    {line}\n    {' ' * len(before)}{'^' * max(last - self.start, 1)}"
        )
        error.span = (self.start, self.end)
        return error


class PlacedError(FormulaError):
    """An error that knows which characters of the formula it is about."""

    span = (0, 0)


def parse_sides(text: str) -> tuple[Node, Node]:
    parser = _Parser(text)
    if parser.token.kind == "~":
        raise parser.token.error("The formula has no response. Name it before the ~, as in y ~ x.")
    left = parser.expression()
    if parser.token.kind in ("end", "="):
        raise parser.token.error("A formula needs a ~ between the response and the predictors, as in y ~ x.")
    parser.expect("~", "an operator or ~")
    right = parser.expression()
    parser.expect("end", "an operator such as +")
    return left, right


def parse_expression(text: str) -> Node:
    parser = _Parser(text)
    node = parser.expression()
    parser.expect("end", "an operator")
    return node


def _tokens(text: str) -> list[Node]:
    if len(text) > limits.CHARACTERS:
        raise FormulaError(
            f"The formula has {len(text):,} characters; the limit is {limits.CHARACTERS:,}. "
            "Write . to mean every other column."
        )
    tokens = []
    for match in _TOKEN.finditer(text):
        kind = str(match.lastgroup)
        value: Any = match[kind]
        if kind == "symbol":
            kind = value = "^" if value == "**" else value
        elif kind == "number":
            value = float(value)
        elif kind == "quoted":
            value = _ESCAPE.sub(r"\1", value)
        elif kind == "string":
            value = _ESCAPE.sub(r"\1", value[1:-1])
        elif value == ".":
            kind = "dot"
        tokens.append(Node(kind, value, text, *match.span()))
        if kind == "stray":
            if value in "`'\"":
                raise tokens[-1].error(f"This {value} is never closed.")
            raise tokens[-1].error(
                f"{value!r} has no meaning in a formula. Name columns as in y ~ x + `my col`."
            )
        if len(tokens) > limits.TOKENS:
            raise FormulaError(
                f"The formula has more than {limits.TOKENS:,} names, numbers and operators, which is the "
                "limit. Write . to mean every other column."
            )
    return [*tokens, Node("end", None, text, len(text), len(text))]


class _Parser:
    def __init__(self, text: str) -> None:
        self.waiting = _tokens(text)[::-1]
        self.token = self.previous = self.waiting.pop()
        self.depth = 0

    def advance(self) -> Node:
        self.previous = self.token
        if self.waiting:
            self.token = self.waiting.pop()
        return self.previous

    def expect(self, kind: str, wanted: str) -> None:
        if self.token.kind != kind:
            raise self.unexpected(wanted)
        self.advance()

    def unexpected(self, wanted: str) -> FormulaError:
        found = "the formula ends" if self.token.kind == "end" else f"found {self.token.typed[:40]!r}"
        return self.token.error(f"Expected {wanted}, but {found}.")

    def branch(self, kind: str, value: Any, first: Node, args: Sequence[Node]) -> Node:
        """A node that reaches from the token `first` to the last one read."""
        height = 1 + max((arg.height for arg in args), default=0)
        self.limit_nesting(height)
        return Node(kind, value, first.source, first.start, self.previous.end, tuple(args), height)

    def limit_nesting(self, depth: int) -> None:
        if depth > limits.NESTING:
            raise self.token.error(
                f"The formula is nested more than {limits.NESTING} deep. Compute this part as a column."
            )

    def expression(self, floor: int = 0) -> Node:
        """Reads on for as long as operators bind more tightly than `floor`."""
        self.depth += 1
        self.limit_nesting(self.depth)
        first = self.token
        node = self.operand(floor)
        while (level := PRECEDENCE.get(self.token.kind, 0)) > floor:
            symbols: list[str] = []
            args = [node]
            while PRECEDENCE.get(self.token.kind) == level:
                if symbols and level == COMPARISON:
                    raise self.token.error("Comparisons cannot be chained. Write (a < x) & (x < b).")
                symbols.append(self.advance().kind)
                args.append(self.expression(SIGN if level == POWER else level))  # 2^3^2 is 2^(3^2)
            node = self.branch("chain", tuple(symbols), first, args)
        self.depth -= 1
        return node

    def operand(self, floor: int) -> Node:
        kind = self.token.kind
        if kind not in ("name", "quoted", "number", "string", "dot", "(", "[", *PREFIXES):
            raise self.unexpected("a column, a number or a function")
        first = self.advance()
        if kind == "name" and self.token.kind == "(":
            self.advance()
            return self.branch("call", first.value, first, self.arguments(")"))
        if kind in PREFIXES:
            return self.branch("prefix", kind, first, [self.expression(max(PREFIXES[kind], floor))])
        if kind == "[":
            return self.branch("list", None, first, self.arguments("]"))
        if kind == "(":
            args = self.arguments(")")
            alone = len(args) == 1 and args[0].kind != "keyword"
            return args[0] if alone else self.branch("list", None, first, args)
        return first

    def arguments(self, closing: str) -> list[Node]:
        args = []
        while self.token.kind != closing:
            if self.token.kind == "name" and self.waiting[-1].kind == "=":
                name = self.advance()
                self.advance()
                args.append(self.branch("keyword", name.value, name, [self.expression()]))
            else:
                args.append(self.expression())
            if self.token.kind != closing:
                self.expect(",", f"a closing {closing}")
        self.advance()
        return args
