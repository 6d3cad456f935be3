"""Functions that give a missing value a meaning: is.na and addNA."""

from dataclasses import replace

import numpy as np

from selreport.formula.values import Categories, Operation, Value, categories, logical, missing

GAP = "(missing)"  # the level of a missing value


def _is_na(x: Value) -> Categories:
    gaps = missing(x)
    return logical(gaps, np.zeros_like(gaps))


def _add_na(x: Value) -> Categories:
    found = categories(x)
    levels = tuple(dict.fromkeys([*found.levels, GAP]))
    codes = np.where(found.codes < 0, np.intp(levels.index(GAP)), found.codes)
    return replace(found, codes=codes, levels=levels, origin="listed" if found.origin == "listed" else "data")


IS_NA = Operation(_is_na, takes_gaps=True)
ADD_NA = Operation(_add_na, takes_gaps=True)
