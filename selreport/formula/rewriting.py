"""New factors made from those of a parsed formula, without the table that it was parsed against."""

from dataclasses import dataclass

from selreport.formula.evaluation import Expression
from selreport.formula.expressions import Scope
from selreport.formula.syntax import Node, parse_sides


@dataclass(kw_only=True)
class _ScopeOfOne(Scope):
    inner: Expression

    def expression(self, node: Node) -> Expression:
        return self.inner if node.typed == self.inner.name else super().expression(node)


def wrapped(pattern: str, inner: Expression) -> Expression:
    """The factor that a pattern such as `ns({}, 3)` makes of this one."""
    _, node = parse_sides(f"y ~ {pattern.format(inner.name)}")
    return _ScopeOfOne((), lambda _: None, {}, inner=inner).expression(node)
