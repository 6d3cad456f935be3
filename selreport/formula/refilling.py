"""The design columns that rest on filled values, made again for other fills."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from selreport.arrays import Floats, Mask
from selreport.data import Columns
from selreport.errors import FitError
from selreport.formula.blocks import Blocks, CodedFactor, Group, multiply
from selreport.formula.evaluation import Evaluator, require_finite
from selreport.formula.filling import Filler
from selreport.formula.from_patsy import contrast_matrix
from selreport.formula.terms import Term
from selreport.formula.values import Categories, State, basis, categories


class Refiller:
    def __init__(
        self, groups: list[tuple[Term, Group, slice]], filler: Filler, evaluator: Evaluator, blocks: Blocks
    ) -> None:
        """Each group comes with its term and its place among the relearned columns."""
        self.groups, self.filler = groups, filler
        self.variables = list(dict.fromkeys(name for term, _, _ in groups for name in term.variables))
        columns = {name: evaluator.columns[name] for name in self.variables}
        self._evaluator = replace(evaluator, columns=columns, fitting=False, kept={}, states={}, orders={})
        # A last column of NaN is for a level that the design lacks.
        self._codings = {
            (factor, full): (value.levels, np.c_[coding, np.full(len(coding), np.nan)])
            for _, group, _ in groups
            for factor, full in group
            if isinstance(value := blocks.values[factor.key], Categories)
            for coding in [contrast_matrix(value, full)[0]]
        }

    @np.errstate(all="ignore")
    def fill(self, columns: Floats, train: Mask) -> dict[int, str]:
        """Writes the columns of each training set, and returns the failures by the set's number."""
        failures, base = {}, self._evaluator
        for number, rows in enumerate(train):
            try:
                for name in self.variables:
                    if name in self.filler.gaps and self.filler.gaps[name][rows].all():
                        raise FitError(f"{name} has no value in the training rows to fill its gaps from.")
                table = base.columns | self.filler.filled_from(rows)
                evaluator = replace(base, columns=table, train=rows, states={}, orders={})
                for term, group, place in self.groups:
                    columns[number, place] = block = self._block(group, evaluator)
                    require_finite(block, f"{term.name}, with its gaps filled,", base.rows)
            except FitError as error:
                failures[number] = str(error)
        return failures

    def at(
        self, columns: Columns, states: Mapping[str, State], variable: str | None = None
    ) -> Iterator[tuple[slice, Floats]]:
        """The columns of every term, or of those with this variable, for other rows and the same knots."""
        rows = pd.RangeIndex(len(next(iter(columns.values()))))
        evaluator = Evaluator(columns, rows, labelled=False, states=dict(states))
        for term, group, place in self.groups:
            if variable is None or variable in term.variables:
                with np.errstate(all="ignore"):
                    block = self._block(group, evaluator)
                yield place, block

    def _block(self, group: Group, evaluator: Evaluator) -> Floats:
        return multiply([self._part(part, evaluator) for part in group])

    def _part(self, part: CodedFactor, evaluator: Evaluator) -> Floats:
        value = evaluator.value(part[0])
        if part not in self._codings:
            return basis(value)
        levels, coding = self._codings[part]
        return coding[:, categories(value).recoded(levels).codes]
