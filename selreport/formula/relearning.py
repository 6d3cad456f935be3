"""The columns that must be rebuilt for each training set, lest held-out rows shape their own predictors."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from selreport.arrays import Floats, Ints
from selreport.errors import FitError
from selreport.formula.blocks import Blocks, Group, multiply, term_positions
from selreport.formula.evaluation import Evaluator, Expression, require_finite
from selreport.formula.terms import Term
from selreport.formula.values import Sorted, Value, basis


def consequential(terms: Sequence[Term], intercept: bool) -> set[str]:
    """The factors whose learned state can change the space that the columns span.

    Another centre for x adds a multiple of g to the columns of scale(x):g, which is harmless if g is a term.
    """
    positions = term_positions(terms)
    found = set()
    for term in terms:
        for factor in term.factors:
            if factor.learns:
                affine = (
                    factor.operation and factor.operation.affine and not any(a.learns for a in factor.args)
                )
                margin = frozenset(other.key for other in term.factors if other.key != factor.key)
                if not (affine and (margin in positions if margin else intercept)):
                    found.add(factor.key)
    return found


@dataclass(frozen=True)
class Relearner:
    rows: pd.Index
    factors: tuple[Expression, ...]
    groups: list[
        tuple[str, list[str | Floats]]
    ]  # the term's name, and for each part a factor's key or a block
    kept: dict[str, Value]
    orders: dict[str, Sorted]

    def __call__(self, train: Ints) -> Floats:
        if not self.groups:
            return np.empty((0, len(self.rows)))
        if not len(train):
            raise FitError(f"{self.factors[0].name} cannot be learned from no rows.")
        # Fresh states and a copy of the orders leave nothing for threads to share but what they only read.
        evaluator = Evaluator({}, self.rows, train=train, kept=self.kept, orders=dict(self.orders))
        blocks = []
        with np.errstate(all="ignore"):
            values = {factor.key: basis(evaluator.value(factor)) for factor in self.factors}
            for name, parts in self.groups:
                blocks.append(multiply([values[part] if isinstance(part, str) else part for part in parts]))
                require_finite(blocks[-1], f"{name}, learned from one set of training rows,", self.rows)
        return blocks[0] if len(blocks) == 1 else np.concatenate(blocks)


def relearner(
    groups: list[tuple[Term, Group]], keys: set[str], evaluator: Evaluator, blocks: Blocks
) -> Relearner:
    """Takes from the shared caches only what these groups need, so that a design travels light."""
    factors = tuple(dict.fromkeys(factor for _, group in groups for factor, _ in group if factor.key in keys))
    fixed = [part.key for factor in factors for part in factor.fixed_parts()]
    return Relearner(
        evaluator.rows,
        factors,
        [
            (term.name, [part[0].key if part[0].key in keys else blocks.part(part)[0] for part in group])
            for term, group in groups
        ],
        {key: evaluator.kept[key] for key in fixed},
        {key: evaluator.orders[key] for key in fixed if key in evaluator.orders},
    )
