"""The changes that can be made to a formula: a log, a curve, an interaction, a variable, the intercept."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache

import numpy as np
import pandas as pd

from selreport.arrays import Floats, Ints
from selreport.formula import Designs, Formula, Term
from selreport.formula.binning import FEWEST_ROWS
from selreport.formula.evaluation import Expression
from selreport.formula.rewriting import wrapped
from selreport.formula.terms import term
from selreport.record.repair import ChangeKind

SPLINE_DFS = (3, 5, 8, 12)
VALUES_PER_DF = 3
BINS = 12  # equal shares of a number's values, in which a quick score seeks a curve
MOST_LEVELS, ROWS_PER_LEVEL = 12, 3  # of whole numbers that may become a factor
LEAST_RANGE = 3  # the largest value over the smallest; short of it, a log is nearly a straight line
MOST_COLUMNS = 30  # of one term
_CURVES = ("ns", "bs", "cr", "poly")

# A factor's columns beside an intercept, as columns x rows, and whether it is categorical.
FactorColumns = Callable[[Expression], tuple[Floats, bool]]


_around_column = lru_cache(maxsize=4_096)(wrapped)


def _wrapped(pattern: str, inner: Expression) -> Expression:
    """Parsed once for a column. Other factors can be equal and yet differ, in spelling or in a function."""
    return (_around_column if inner.kind == "column" else wrapped)(pattern, inner)


@dataclass(frozen=True)
class MainEffect:
    """One variable, as a formula's main effects have it."""

    plain: Expression  # without any curve: x, log(x), factor(g)
    written: tuple[Expression, ...]  # itself, its square or its curve; none if it is only on offer
    columns: Floats  # of `plain`: columns x rows
    categorical: bool

    @property
    def curve(self) -> Expression | None:
        return next((one for one in self.written if one.width > 1 and not self.categorical), None)

    @property
    def df(self) -> int:
        return sum(one.width for one in self.written)

    @cached_property
    def counts(self) -> Floats:
        """The rows that hold each of its values or levels."""
        mixed = sum(np.sqrt(place) * column for place, column in enumerate(self.columns, 1))
        return np.bincount(pd.factorize(np.asarray(mixed))[0]).astype(float)

    @cached_property
    def bins(self) -> Ints:
        values = self.columns[0]
        return np.searchsorted(np.sort(values)[np.arange(1, BINS) * len(values) // BINS], values)

    @cached_property
    def lumped(self) -> Expression | None:
        """A factor with its rarest levels merged, if some are too rare or too many for a slope each."""
        if len(self.columns) < 2 or self.plain.tallying:
            return None
        sizes = np.sort(self.counts)[::-1]
        rest = sizes.sum() - sizes.cumsum()
        kept = min(MOST_COLUMNS, np.sum((sizes >= FEWEST_ROWS) & (rest >= FEWEST_ROWS)))
        return _wrapped(f"lump({{}}, n = {kept})", self.plain) if 0 < kept < len(self.columns) else None


@dataclass(frozen=True)
class TermChange:
    kind: ChangeKind
    factors: tuple[Expression, ...]  # of the term that it brings in; none for the intercept
    replaces: tuple[Expression, ...] = ()  # main effects; in an interaction, the factors of a stiffer one

    @property
    def text(self) -> str:
        return ":".join(factor.name for factor in self.factors) or "1"

    def _frees(self, factor: Expression) -> bool:
        return factor.width > 1 and factor in self.replaces

    def made_to(self, formula: Formula, categorical: Collection[Expression]) -> Formula:
        """The changed formula. `categorical` holds those of its factors that are."""
        if not self.factors:
            return replace(formula, intercept=True).with_terms(formula.terms)
        terms = []
        for old in (one.factors for one in formula.terms):
            if self.kind == "interaction":
                terms.append(self.factors if set(old) == set(self.replaces) else old)
            # Beside ns(x, 3), x:z can stay. But x:g would have a slope for every level, one too many.
            elif (
                len(old) == 1
                or self.kind == "log"
                or any(one in categorical or one.calls("lump") or self._frees(one) for one in old)
            ):
                terms.append(tuple(self.factors[0] if one in self.replaces else one for one in old))
            else:
                terms.append(old)
        if self.kind == "square":  # it goes beside its straight line
            beside = (place for place, old in enumerate(terms) if old == self.factors[0].args[:1])
            terms.insert(next(beside, len(terms)) + 1, self.factors)
        return formula.with_terms([term(factors) for factors in [*terms, self.factors]])


def columns_in(designs: Designs, formula: Formula) -> FactorColumns:
    @cache
    def columns_of(factor: Expression) -> tuple[Floats, bool]:
        # Numbers are their own columns, and a search asks for too many to build a design around each.
        if isinstance(value := designs.value(factor), np.ndarray) and value.dtype.kind == "f":
            return np.atleast_2d(value), False
        alone = replace(formula, intercept=True, offsets=(), second=None)
        design = designs.build(alone.with_terms([term((factor,))]))
        return design.matrix().T[1:], design.terms[0].categorical

    return columns_of


def predictors_of(
    columns_of: FactorColumns, formula: Formula, offered: Sequence[Expression] = ()
) -> list[MainEffect]:
    """The main effects, each with its square or curve; then those on offer whose variables are not there."""
    mains = [one.factors[0] for one in formula.terms if len(one.factors) == 1]
    written: dict[Expression, list[Expression]] = {}
    for factor in mains:
        written.setdefault(_without_curve(factor, mains), []).append(factor)
    for factor in offered:
        if not set(factor.variables) & set(formula.variables):
            written.setdefault(_without_curve(factor, ()), [])
    found = (MainEffect(one, tuple(own), *columns_of(one)) for one, own in written.items())
    return [one for one in found if len(one.columns) == 1 or (one.categorical and len(one.columns))]


def _without_curve(factor: Expression, mains: Collection[Expression]) -> Expression:
    if factor.kind == "call" and factor.value in _CURVES and len(factor.args) == 1:
        inner = factor.args[0]
        return _wrapped("I({})", inner) if inner.kind in ("chain", "prefix") else inner
    is_power = factor.kind == "chain" and factor.value == ("^",) and not factor.args[1].variables
    return factor.args[0] if is_power and factor.args[0] in mains else factor


def logs_of(predictors: list[MainEffect]) -> dict[Expression, Expression]:
    """For each column that enters as it is, the log that is defined in every one of these rows, if any."""
    return {
        one.plain: _wrapped("log({})" if low > 0 else "log1p({})", one.plain)
        for one in predictors
        if one.plain.kind == "column" and not one.categorical and (low := one.columns.min()) >= 0
    }


def changes_to(one: MainEffect, log: Expression | None) -> Iterator[TermChange]:
    """The other forms that a number could take."""
    if (distinct := len(one.counts)) <= 2 or one.plain.tallying:  # a weight of evidence is its own curve
        return
    values, straight = one.columns[0], one.written == (one.plain,)
    wide = values.max() >= LEAST_RANGE * values.min() if values.min() else distinct > MOST_LEVELS
    if log and straight and wide:
        yield TermChange("log", (log,), one.written)
    whole = one.plain.kind == "column" and not (values % 1).any()
    levels = whole and distinct <= MOST_LEVELS and one.counts.min() >= ROWS_PER_LEVEL
    if levels and not one.curve:
        yield TermChange("factor", (_wrapped("factor({})", one.plain),), one.written)
    if straight and not (levels and distinct == 3):
        yield TermChange("square", (_wrapped("I({}^2)", one.plain),))
    for df in SPLINE_DFS:
        if one.df < df < distinct / VALUES_PER_DF:
            yield TermChange("curve", (_wrapped(f"ns({{}}, {df})", one.plain),), one.written)


def interactions_of(
    a: MainEffect, b: MainEffect, products: list[Term], may_lump: bool
) -> Iterator[TermChange]:
    """Their product. With a factor, a curve enters whole; with a number, whole or as its straight line.

    `products` are the formula's terms of two factors.
    """

    def forms(one: MainEffect, other: MainEffect) -> list[Expression]:
        if may_lump and len(other.columns) == 1 and one.lumped:
            return [one.plain, one.lumped]
        return [one.plain] if not one.curve else [one.curve] if other.categorical else [one.plain, one.curve]

    if set(a.plain.variables) & set(b.plain.variables):
        return
    both = {*a.plain.variables, *b.plain.variables}
    present = [one.factors for one in products if set(one.variables) == both]
    stiffer = present[0] if present else ()
    for pair in ((left, right) for left in forms(a, b) for right in forms(b, a)):
        if not present or (len(present) == 1 and all(_holds(pair, factor, a, b) for factor in stiffer)):
            yield TermChange("interaction", pair, stiffer)


def _holds(pair: tuple[Expression, ...], factor: Expression, a: MainEffect, b: MainEffect) -> bool:
    """Whether a factor of an earlier interaction lies within this pair."""
    return factor in pair or factor in (a.plain, b.plain)
