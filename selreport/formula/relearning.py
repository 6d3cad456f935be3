"""The columns that are rebuilt for each training set, so that held-out rows have no part in them."""

from collections import defaultdict
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from selreport.arrays import Floats, Mask, true_counts
from selreport.errors import FitError
from selreport.formula.binning import in_places_of
from selreport.formula.blocks import Blocks, Group, multiply, term_positions
from selreport.formula.evaluation import Evaluator, Expression, require_finite
from selreport.formula.from_patsy import contrast_matrix
from selreport.formula.model import Formula
from selreport.formula.terms import Term
from selreport.formula.values import Categories, Value, basis


def factors_to_relearn(formula: Formula) -> set[str]:
    """The factors whose learned state can change the space that the columns span.

    Another centre for x adds a multiple of g to the columns of scale(x):g, which is harmless if g is a term.
    """
    positions = term_positions(formula.terms)
    found = set()
    for term in formula.terms:
        for factor in term.factors:
            if factor.learns:
                affine = (
                    factor.operation and factor.operation.affine and not any(a.learns for a in factor.args)
                )
                margin = frozenset(other.key for other in term.factors if other.key != factor.key)
                if not (affine and (margin in positions if margin else formula.intercept)):
                    found.add(factor.key)
    return found


class Relearner:
    """Keeps only what its groups need of the shared caches, so that a design is cheap to send to a worker."""

    def __init__(
        self, groups: list[tuple[Term, Group, slice]], keys: set[str], evaluator: Evaluator, blocks: Blocks
    ) -> None:
        """Each group comes with its term and its place among the relearned columns."""
        self.rows, self.counts = evaluator.rows, evaluator.counts
        self.factors = {one.key: one for _, group, _ in groups for one, _ in group if one.key in keys}
        # A part is the key of a factor that is relearned, with its coding, or else its columns.
        self.groups: list[tuple[str, list[tuple[str, bool] | Floats], slice]] = [
            (
                term.name,
                [(f.key, full) if f.key in keys else blocks.part((f, full))[0] for f, full in group],
                at,
            )
            for term, group, at in groups
        ]
        self.levels = {key: one for key in self.factors if isinstance(one := blocks.values[key], Categories)}
        self.contrasts = {
            (factor.key, full): contrast_matrix(self.levels[factor.key], full)[0]
            for _, group, _ in groups
            for factor, full in group
            if factor.key in self.levels
        }
        fixed = [part.key for factor in self.factors.values() for part in factor.fixed_parts()]
        self.kept = {key: evaluator.kept[key] for key in fixed}
        self.orders = {key: evaluator.orders[key] for key in fixed if key in evaluator.orders}
        self.distinct = {key: evaluator.distinct[key] for key in fixed if key in evaluator.distinct}
        self.outcomes = evaluator.outcomes if self.distinct else None

    @np.errstate(all="ignore")
    def fill(self, columns: Floats, train: Mask) -> dict[int, str]:
        """Writes the columns of each training set, and returns the failures by the set's number."""
        empty, failures = true_counts(train) == 0, {}
        if self.factors and empty.any():
            message = f"{next(iter(self.factors.values())).name} cannot be learned from no rows."
            failures, train = dict.fromkeys(np.flatnonzero(empty).tolist(), message), train | empty[:, None]
        makers = {key: self._makers(factor, train) for key, factor in self.factors.items()}
        for name, parts, place in self.groups:
            alike = defaultdict(list)
            learned = (makers[part[0]] for part in parts if isinstance(part, tuple))
            for number, shared in enumerate(zip(*learned, strict=True)):
                alike[shared].append(number)
            for numbers in alike.values():
                try:
                    block = multiply(
                        [
                            self._columns(p, makers[p[0]][numbers[0]]()) if isinstance(p, tuple) else p
                            for p in parts
                        ]
                    )
                    require_finite(block, f"{name}, learned from one set of training rows,", self.rows)
                    columns[numbers, place] = block
                except FitError as error:
                    failures = dict.fromkeys(numbers, str(error)) | failures
        return failures

    def _columns(self, part: tuple[str, bool], value: Value) -> Floats:
        if part not in self.contrasts:
            return basis(value)
        assert isinstance(value, Categories)
        return self.contrasts[part].take(in_places_of(self.levels[part[0]], value).codes, axis=1)

    def _makers(self, factor: Expression, train: Mask) -> list[Callable[[], Value]]:
        """For each training set, a function that gives the factor's value. Equal knots share one."""

        def maker(**known: Any) -> Callable[[], Value]:
            # Its own states and orders leave nothing for threads to share but what they only read.
            orders = dict(self.orders)
            evaluator = Evaluator({}, self.rows, kept=self.kept, orders=orders, counts=self.counts, **known)
            evaluator.distinct, evaluator.outcomes = self.distinct, self.outcomes
            return cache(lambda: evaluator.value(factor))

        if factor.operation and factor.operation.learn_many and not factor.args[0].learns:
            states, which = factor.operation.learn_many(self.orders[factor.args[0].key], train)
            distinct = [maker(states={factor.key: state}) for state in states]
            return [distinct[place] for place in which]
        return [maker(train=rows) for rows in train]
