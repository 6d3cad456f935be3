"""What the findings need to know of a variable that has gaps, or that the model bins or merges."""

import numpy as np
import pandas as pd

from selreport.core.response import spell
from selreport.data import Column
from selreport.formula import Design, quote
from selreport.formula.evaluation import Expression
from selreport.formula.gaps import GAP


def present(column: Column) -> Column:
    """The values that are not missing."""
    return column[~gaps] if (gaps := pd.isna(column)).any() else column


def with_gap_level(column: pd.Categorical) -> pd.Categorical:
    if not (column.codes < 0).any():
        return column
    column = column.rename_categories(spell)
    return (column if GAP in column.categories else column.add_categories(GAP)).fillna(GAP)


def without_gaps(name: str, column: Column) -> str:
    """The variable as a term that has a value in every row."""
    text = quote(name)
    if not pd.isna(column).any():
        return text
    if isinstance(column, pd.Categorical):
        return f"addNA({text})"
    middle = float(f"{np.median(np.asarray(present(column), float)):.3g}") if len(present(column)) else 0.0
    return f"ifelse(is.na({text}), {spell(middle)}, {text})"


def factors_of(design: Design, name: str) -> list[Expression]:
    """The factors through which a variable enters, apart from is.na()."""
    factors = (one for term in design.formula.terms for one in term.factors if name in one.variables)
    return [one for one in dict.fromkeys(factors) if not one.calls("is.na")]


def side_with(design: Design, name: str) -> Design:
    """The design itself, or the terms after its bar for a variable that enters only there."""
    second = design.second if design.formula.has_bar else None
    return second if second and factors_of(second, name) and not factors_of(design, name) else design


def sole_call(design: Design, name: str) -> Expression | None:
    """The bin(), lump() or woe() of this variable alone, if it enters through nothing else."""
    factors = factors_of(design, name)
    calls = {call for one in factors for call in one.tallying if call.variables == (name,)}
    alone = all(one.tallying and one.variables == (name,) for one in factors)
    return calls.pop() if len(calls) == 1 and alone else None


def as_merged(design: Design, name: str, column: Column) -> Column:
    """A factor with the levels that the model merges as one; any other column as it is."""
    if not (isinstance(column, pd.Categorical) and (call := sole_call(design, name))):
        return column
    source = call.args[0].args[0] if call.args[0].calls("addNA", "factor") else call.args[0]
    if source.kind != "column" or (kept := design.blueprint.learned[call.key].get("levels")) is None:
        return column
    codes = np.append(
        np.where(column.categories.map(spell).isin(kept), np.arange(len(column.categories)) + 1, 0), -1
    )
    return pd.Categorical.from_codes(codes[column.codes], pd.RangeIndex(len(codes)))
