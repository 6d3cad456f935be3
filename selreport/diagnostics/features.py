"""A model's variables as main effects, from which curves and interactions can be tried."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce

import numpy as np
import pandas as pd

from selreport.arrays import Floats, Ints, Mask, thinned
from selreport.diagnostics.case import Case
from selreport.fitting.basis import row_blocks
from selreport.fitting.chosen import column_sds
from selreport.formula import Design, DesignTerm, parse_formula, quote

MOST_FEATURES = 100
MOST_LEVELS = 12


@dataclass(frozen=True)
class Feature:
    text: str  # as a formula spells it: "log(weight)", "factor(origin)"
    variable: str
    columns: Ints  # in the features' design
    distinct: int  # values that it takes, counted up to a few hundred; 0 for a factor


def main_effects(case: Case, variables: Iterable[str]) -> tuple[list[Feature], Design]:
    """Each variable as the model writes it or, where it has several columns or no main effect, as it is."""
    contest, design = case.contest, case.fit.design
    written: dict[str, list[DesignTerm]] = defaultdict(list)
    for term, parsed in zip(design.terms, design.formula.terms, strict=True):
        if len(parsed.factors) == 1:
            for variable in term.variables:
                written[variable].append(term)
    in_terms = {variable for term in design.terms for variable in term.variables}
    offsets = set(design.formula.variables) - in_terms
    texts = []
    for variable in [name for name in variables if name not in offsets][:MOST_FEATURES]:
        column, terms = contest.sample.columns[variable], written[variable]
        width = terms[0].columns.stop - terms[0].columns.start if len(terms) == 1 else 0
        if width == 1 or (width and terms[0].categorical):
            texts += [terms[0].name] if width < MOST_LEVELS else []
        elif isinstance(column, pd.Categorical):
            texts += [quote(variable)] if len(column.unique()) <= MOST_LEVELS else []
        elif column.dtype.kind == "f":
            texts.append(quote(variable))
    text = f"{design.formula.response.typed} ~ {' + '.join(['1', *texts])}"
    own = contest.designs.build(parse_formula(text, contest.field.table, (), contest.options.functions))
    sample = own.matrix(thinned(own.n_rows, 500))
    features = [
        Feature(
            term.name,
            term.variables[0],
            np.arange(term.columns.start, term.columns.stop),
            0 if term.categorical else len(np.unique(sample[:, term.columns.start])),
        )
        for term in own.terms
        if term.columns.stop > term.columns.start
    ]
    return features, own


class Standardised:
    """A design's columns, centred and of unit variance so that units cannot matter to their products."""

    def __init__(self, design: Design) -> None:
        self.design = design
        self.means = np.array([design.column(place).mean() for place in range(len(design.columns))])
        self.sds = np.where((sds := column_sds(design)) > 0, sds, 1)

    def product(self, *places: int) -> Floats:
        return reduce(np.multiply, ((self.design.column(i) - self.means[i]) / self.sds[i] for i in places))

    def block(self, rows: slice) -> Floats:
        """Columns x rows."""
        return ((self.design.matrix(rows) - self.means) / self.sds).T


def promising_products(
    columns: Standardised, root: Floats, residuals: Floats, rows: Mask | bool = True
) -> Floats:
    """The z-score of each square and product against these residuals, the model not projected out."""
    width, count = len(columns.means), len(root)
    pull, weights = root * residuals * rows, root**2 * rows
    scores, sizes = np.zeros((2, width, width))
    for block in row_blocks(count, width):
        part = columns.block(block)
        scores += (part * pull[block]) @ part.T
        squares = part**2 * np.sqrt(weights[block])
        sizes += squares @ squares.T
    return np.nan_to_num(np.abs(scores) / np.sqrt(sizes * np.mean(residuals**2)))
