"""Factors to design columns: how each term is coded, and the products that make up its columns."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import product

import numpy as np
import pandas as pd

from selreport.arrays import Floats
from selreport.formula.evaluation import Expression, errors_at, require_finite
from selreport.formula.from_patsy import contrast_matrix, pick_codings
from selreport.formula.terms import Term
from selreport.formula.values import Categories, Value

# A factor, and whether all its levels get a column (which means nothing for a numeric one).
CodedFactor = tuple[Expression, bool]
# The columns of a group are all the products of one column from each part. Most terms are one group.
Group = tuple[CodedFactor, ...]


def code_terms(
    terms: Sequence[Term], intercept: bool, values: Mapping[str, Value]
) -> list[list[Group] | None]:
    """Each term's groups; None for a term that is one plain column, of which there may be very many."""
    categorical = {key for key, value in values.items() if isinstance(value, Categories)}
    in_model = term_positions(terms) if categorical else {}
    spanned: dict[frozenset[str], set[object]] = {}  # by numeric factors, since only such terms can overlap

    def groups(factors: tuple[Expression, ...]) -> list[Group]:
        keys = [factor.key for factor in factors]
        if categorical.isdisjoint(keys):
            return [tuple((factor, True) for factor in factors)]
        if (numeric := frozenset(keys) - categorical) not in spanned:
            spanned[numeric] = set()
            if numeric in in_model if numeric else intercept:
                pick_codings((), numeric, spanned[numeric])
        return [
            tuple((f, coding.get(f.key, True)) for f in factors if f.key in coding or f.key in numeric)
            for coding in pick_codings(keys, numeric, spanned[numeric])
        ]

    return [
        None if len(factors) == 1 and getattr(values[factors[0].key], "ndim", 0) == 1 else groups(factors)
        for _, _, factors in terms
    ]


def groups_of(term: Term, coded: list[Group] | None) -> list[Group]:
    return [((term.factors[0], True),)] if coded is None else coded


def term_positions(terms: Sequence[Term]) -> dict[frozenset[str], int]:
    return {frozenset([factor.key for factor in term.factors]): index for index, term in enumerate(terms)}


def group_width(group: Group, values: Mapping[str, Value]) -> int:
    def width(value: Value, full: bool) -> int:
        if isinstance(value, Categories):
            return len(value.levels) - (not full)
        return len(value) if value.ndim == 2 else 1

    return math.prod(width(values[factor.key], full) for factor, full in group)


def multiply(blocks: Sequence[Floats]) -> Floats:
    """Every product of one row from each block. As in R and patsy, the first block's varies fastest."""
    result = blocks[0]
    for block in blocks[1:]:
        result = (block[:, None] * result).reshape(len(block) * len(result), block.shape[1])
    return result


class Blocks:
    """The columns of coded factors and of their products, in the shape (columns, rows). Each is made once."""

    def __init__(self, values: Mapping[str, Value], rows: pd.Index) -> None:
        self.values, self.rows = values, rows
        self._parts: dict[CodedFactor, tuple[Floats, list[str]]] = {}
        self._groups: dict[Group, Floats] = {}

    def part(self, part: CodedFactor) -> tuple[Floats, list[str]]:
        """Its columns, and what each adds to the factor's name."""
        if part not in self._parts:
            factor, full = part
            value = self.values[factor.key]
            if isinstance(value, Categories):
                with errors_at(factor.node):
                    contrast, suffixes = contrast_matrix(value, full)
                self._parts[part] = contrast.take(value.codes, axis=1), suffixes
            else:
                block = np.atleast_2d(value)
                suffixes = [f"[{i + 1}]" for i in range(len(block))] if len(block) > 1 else [""]
                self._parts[part] = block, suffixes
        return self._parts[part]

    def group(self, group: Group, term: Term) -> Floats:
        if group not in self._groups:
            if not group_width(group, self.values):  # a factor with one level; the other parts may be large
                return np.empty((0, len(self.rows)))
            block = (
                multiply([self.part(part)[0] for part in group]) if group else np.ones((1, len(self.rows)))
            )
            if len(group) > 1:
                require_finite(block, term.name, self.rows)
            self._groups[group] = block
        return self._groups[group]

    def names(self, group: Group) -> Iterator[str]:
        if group_width(group, self.values):
            named = [[part[0].name + suffix for suffix in self.part(part)[1]] for part in reversed(group)]
            yield from (":".join(reversed(names)) for names in product(*named))
