"""Functions that make categories: factor, C, relevel and cut."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from selreport.formula import options
from selreport.formula.values import (
    BadInput,
    Categories,
    Contrast,
    Operation,
    Value,
    categories,
    label,
    numbers,
    require_level,
)


def factor(levels: object = None, labels: object = None, ordered: object = False) -> Operation:
    return _factor(levels, labels, Contrast("Poly") if options.flag("ordered", ordered) else None)


def ordered(levels: object = None, labels: object = None) -> Operation:
    return factor(levels, labels, True)


def coded(contrast: object = None, levels: object = None) -> Operation:
    """`C()`: a factor with the given contrast."""
    if not isinstance(contrast, Contrast | None):
        raise BadInput("The contrast must be Treatment, Sum, Poly, Helmert or Diff.")
    return _factor(levels, None, contrast)


def _factor(levels: object, labels: object, contrast: Contrast | None) -> Operation:
    if labels is not None and levels is None:
        raise BadInput("labels needs levels, to say which value gets which label.")
    listed = None if levels is None else _distinct("levels", levels)
    names = listed if labels is None else _distinct("labels", labels, len(listed or ()))

    def apply(x: Value) -> Categories:
        found = categories(x)
        if listed is not None and names is not None:
            codes = found.recoded(listed).codes
            if (unlisted := (codes < 0) & (found.codes >= 0)).any():
                level = found.levels[found.codes[unlisted.argmax()]]
                raise BadInput(f"The value {level!r} is not among the levels listed.", unlisted)
            found = Categories(codes, names, "listed")
        found = replace(found, contrast=contrast or found.contrast)
        return found if found.origin == "listed" else replace(found, origin="data")

    return Operation(apply)


def relevel(ref: object) -> Operation:
    def baseline(found: Categories) -> str:
        levels = found.levels if found.origin == "listed" else found.used()
        # As in R, a number is a position counted from 1.
        if isinstance(ref, float) and ref.is_integer() and 1 <= ref <= len(levels):
            return levels[int(ref) - 1]
        return label(ref)

    def apply(x: Value) -> Categories:
        first = baseline(found := categories(x))
        moved = found.recoded(sorted(found.levels, key=lambda level: level != first))
        return moved if found.origin == "listed" else replace(moved, origin="data")

    def check(x: Value) -> None:
        require_level(baseline(found := categories(x)), found.used())

    return Operation(apply, check=check)


def cut(
    breaks: object, labels: object = None, include_lowest: object = False, right: object = True
) -> Operation:
    given = options.several(breaks)
    edges = sorted({edge for edge in given if isinstance(edge, float) and not np.isnan(edge)})
    if len(edges) < max(len(given), 2):
        raise BadInput("breaks must list two or more different numbers, as in cut(age, c(0, 18, 65, Inf)).")
    closed, lowest = options.flag("right", right), options.flag("include.lowest", include_lowest)
    names = [("({},{}]" if closed else "[{},{})").format(*map(label, pair)) for pair in pairwise(edges)]
    end = 0 if closed else len(names) - 1  # the interval that include.lowest closes
    if lowest:
        names[end] = f"[{names[end][1:-1]}]"
    levels = _distinct("labels", tuple(names) if labels is None or labels is False else labels, len(names))

    def apply(x: Value) -> Value:
        x = numbers(x)
        codes = np.searchsorted(edges, x, side="left" if closed else "right") - 1
        codes[codes == len(levels)] = -1
        if lowest:
            codes[x == edges[0 if closed else -1]] = end
        if labels is False:
            return np.where(codes < 0, np.nan, codes + 1.0)
        return Categories(codes, levels, "listed")

    return Operation(apply)


def _distinct(name: str, option: object, count: int | None = None) -> tuple[str, ...]:
    levels = tuple(map(label, options.several(option)))
    if len(set(levels)) < len(levels):
        raise BadInput(f"{name} lists a value twice.")
    if count not in (None, len(levels)):
        raise BadInput(f"{name} lists {len(levels)} values for {count} levels.")
    return levels
