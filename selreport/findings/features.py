"""A model's variables as main effects, from which curves and interactions can be tried."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from selreport.arrays import Floats, Ints, thinned
from selreport.findings.prepared import present, without_gaps
from selreport.formula import (
    Design,
    Designs,
    DesignTerm,
    Formula,
    Term,
    binning,
    factors,
    limits,
    parse_formula,
)
from selreport.formula.evaluation import Expression
from selreport.formula.values import Contrast
from selreport.validation import Validator


@dataclass(frozen=True)
class Feature:
    text: str  # as a formula spells it: "log(weight)", "factor(origin)"
    factor: Expression
    columns: Ints  # in the features' design
    distinct: int  # values that it takes; 0 for a factor
    written: tuple[DesignTerm, ...]  # the model's own main effects of this variable
    bins: int = 0  # into which it cuts a number

    @property
    def bends(self) -> bool:
        """Whether a freer curve can be tried."""
        return self.distinct > 2 or self.bins > 0

    @property
    def curve_df(self) -> int:
        """The degrees of freedom of a spline that is freer than the model's own term."""
        return 2 + max(1, sum(term.columns.stop - term.columns.start for term in self.written))

    @property
    def curve_kind(self) -> Literal["spline", "square", "factor", "bins"]:
        """The freest curve that its number of values can bear."""
        if self.bins:
            return "bins"
        return "spline" if self.distinct > 3 * self.curve_df else "square" if self.curve_df == 3 else "factor"

    @property
    def finer(self) -> int:
        return min(max(2 * self.bins, 10), limits.BASIS)

    @property
    def curve(self) -> str:
        if self.bins:  # whoever bins wants steps, so the rival is more of them
            call = self.factor.tallying[0]
            return f"{call.value}({call.args[0].key}, bins = {self.finer})"
        spellings = {"spline": f"ns({self.text}, {self.curve_df})", "square": f"I({self.text}^2)"}
        return spellings.get(self.curve_kind, f"factor({self.text})")


MainEffects = Callable[[Iterable[str]], tuple[list[Feature], Design]]


def main_effects(
    design: Design, rivals: Iterable[Design], validator: Validator, variables: Iterable[str]
) -> tuple[list[Feature], Design]:
    """Each variable as the model writes it or, where it has several columns or no main effect, as it is."""
    written: dict[str, list[DesignTerm]] = defaultdict(list)
    for term, parsed in zip(design.terms, design.formula.terms, strict=True):
        if len(parsed.factors) == 1:
            for variable in term.variables:
                written[variable].append(term)
    indicators = {term.name for term in design.formula.terms if term.factors[0].calls("is.na")}
    in_terms = {variable for term in design.terms for variable in term.variables}
    coded = {  # a number that a rival treats as a factor is one
        term.variables: term.name
        for rival in rivals
        for term, parsed in zip(rival.terms, rival.formula.terms, strict=True)
        if term.categorical and len(parsed.factors) == 1 and in_terms.isdisjoint(term.variables)
        if not parsed.factors[0].calls("is.na", "bin")
    }
    offsets, texts = set(design.formula.variables) - in_terms, []
    most_levels = min(validator.sample.copies.total / 2, limits.LEVELS)  # or no formula could hold it
    for variable in [name for name in variables if name not in offsets]:
        column = validator.sample.columns[variable]
        if shaped := [term for term in written[variable] if term.name not in indicators]:
            written[variable] = shaped
        terms = written[variable]
        width = terms[0].columns.stop - terms[0].columns.start if len(terms) == 1 else 0
        if width == 1 or (width and terms[0].categorical):
            texts.append(terms[0].name)
        elif isinstance(column, pd.Categorical):
            if len(column.unique()) <= most_levels:
                texts.append(without_gaps(variable, column))
        elif column.dtype.kind == "f":
            texts.append(coded.get((variable,)) or without_gaps(variable, column))
    text = f"{design.formula.response.typed} ~ {' + '.join(['1', *texts])}"
    candidates = validator.candidates
    own = validator.designs.build(parse_formula(text, candidates.table, (), candidates.options.functions))
    features = [
        Feature(
            term.name,
            parsed.factors[0],
            np.arange(term.columns.start, term.columns.stop),
            # A curve in weights of evidence would only bend what was already fitted to the outcome.
            0 if term.categorical else 2 if parsed.evidence else _distinct(own.column(term.columns.start)),
            tuple(written[term.variables[0]]),
            _bins(parsed.factors[0], own, validator),
        )
        for term, parsed in zip(own.terms, own.formula.terms, strict=True)
        if term.columns.stop > term.columns.start
    ]
    return features, own


def _bins(factor: Expression, design: Design, validator: Validator) -> int:
    """How many bins it starts from, if it is a binned number that has more values than that."""
    if not (calls := factor.tallying) or "cuts" not in (state := design.blueprint.learned[calls[0].key]):
        return 0
    gaps = bool(state["trials"][-1]) if "tried" in state else False
    count = int(state["tried"][0]) - gaps if "tried" in state else len(state["cuts"]) + 1
    values = max(len(pd.unique(present(validator.sample.columns[name]))) for name in factor.variables)
    return count if values > len(state["cuts"]) + 1 else 0


def _distinct(values: Floats) -> int:
    """The number of distinct values, counted on a few hundred rows unless those show few."""
    count = len(np.unique(values[thinned(len(values), 500)]))
    return count if count > 30 else len(pd.unique(values))


def levels_of(designs: Designs, formula: Formula, factor: Expression) -> pd.Categorical:
    """The level of a categorical factor in each row."""
    # Only under treatment contrasts does each level have a column of its own.
    key, treatment = f"C({factor.key}, contrast = Treatment)", factors.coded(Contrast("Treatment"))
    factor = replace(factor, key=key, kind="call", value="C", args=(factor,), operation=treatment)
    alone = replace(formula, intercept=False, offsets=(), second=None, random=()).with_terms(
        [Term(factor.name, factor.variables, (factor,))]
    )
    design = designs.build(alone)
    codes: Any = sum(code * design.column(code) for code in range(len(design.columns)))
    return pd.Categorical.from_codes(codes.astype(np.intp), design.blueprint.levels[factor.key])


def finer_bins(feature: Feature, designs: Designs, formula: Formula) -> Ints:
    """Each row's bin, if a binned number had as many as its `curve`."""
    call = feature.factor.tallying[0]
    key = f"bin({call.args[0].key}, bins = {feature.finer})"
    finer = replace(call, key=key, value="bin", operation=binning.binned(float(feature.finer)))
    return levels_of(designs, formula, finer).codes.astype(np.intp)
