"""The design columns that rest on filled values, made again for other fills."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from selreport.arrays import Floats, Ints, Mask
from selreport.data import Columns
from selreport.errors import FitError
from selreport.formula.blocks import Blocks, CodedFactor, Group, multiply
from selreport.formula.evaluation import Evaluator, require_finite
from selreport.formula.filling import Filler
from selreport.formula.from_patsy import contrast_matrix
from selreport.formula.terms import Term
from selreport.formula.values import Categories, State, basis, categories


class Refiller:
    """Only the factors named by `keys` read fills. The others read the `evaluator`'s columns as observed."""

    def __init__(
        self,
        groups: list[tuple[Term, Group, slice]],
        keys: Collection[str],
        filler: Filler,
        evaluator: Evaluator,
        blocks: Blocks,
    ) -> None:
        """Each group comes with its term and its place among the relearned columns."""
        self.groups, self.keys, self.filler = groups, keys, filler
        parts = dict.fromkeys(part for _, group, _ in groups for part in group)
        names = [name for one, _ in parts if one.key in keys for name in one.variables]
        self._gaps = {name: filler.gaps[name] for name in names if name in filler.gaps}
        columns = {name: evaluator.columns[name] for one, _ in parts for name in one.variables}
        self._evaluator = replace(evaluator, columns=columns, fitting=False, kept={}, states={}, orders={})
        self._fixed = {part: blocks.part(part)[0] for part in parts if part[0].key not in keys}
        # A last column of NaN is for a level that the design lacks.
        self._codings = {
            (factor, full): (value.levels, np.c_[coding, np.full(len(coding), np.nan)])
            for factor, full in parts
            if isinstance(value := blocks.values[factor.key], Categories)
            for coding in [contrast_matrix(value, full)[0]]
        }

    @np.errstate(all="ignore")
    def fill(self, columns: Floats, train: Mask) -> dict[int, str]:
        """Writes the columns of each training set, and returns the failures by the set's number."""
        failures = {}
        for number, rows in enumerate(train):
            try:
                for name, gaps in self._gaps.items():
                    if gaps[rows].all():
                        raise FitError(f"{name} has no value in the training rows to fill its gaps from.")
                observed = replace(self._evaluator, train=rows, states={}, orders={})
                table = observed.columns | self.filler.filled_from(rows)
                filled = replace(observed, columns=table, orders={})
                for term, group, place in self.groups:
                    parts = [
                        self._part(one, filled if one[0].key in self.keys else observed) for one in group
                    ]
                    columns[number, place] = block = multiply(parts)
                    require_finite(block, f"{term.name}, with its gaps filled,", observed.rows)
            except FitError as error:
                failures[number] = str(error)
        return failures

    def at(
        self, table: Columns, rows: Ints, states: Mapping[str, State], variable: str | None
    ) -> Iterator[tuple[slice, Floats]]:
        """The columns of every group, or of those that read this variable, if these rows held `table`."""
        evaluator = Evaluator(table, pd.RangeIndex(len(rows)), labelled=False, states=dict(states))
        for _, group, place in self.groups:
            if variable is None or any(variable in one.variables for one, _ in group if one.key in self.keys):
                with np.errstate(all="ignore"):
                    block = multiply(
                        [
                            self._fixed[one][:, rows] if one in self._fixed else self._part(one, evaluator)
                            for one in group
                        ]
                    )
                yield place, block

    def _part(self, part: CodedFactor, evaluator: Evaluator) -> Floats:
        value = evaluator.value(part[0])
        if part not in self._codings:
            return basis(value)
        levels, coding = self._codings[part]
        return coding[:, categories(value).recoded(levels).codes]
