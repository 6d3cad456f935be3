"""What the report says of the effects on classes: which of them speaks for a comparison, and which move."""

from collections.abc import Callable
from itertools import groupby
from typing import Any

from selreport.record.effects import Effect, Effects
from selreport.record.results import Results

MOST_CLASSES = 4  # in the table, for one comparison
CLEAR = 0.05  # the p-value of a variable's effect on all classes together


def leading_effects(
    results: Results, contrasts: list[Effect], clarity: Callable[[Effect], float]
) -> list[Effect]:
    """One for each comparison: on the `event` if it was named or tops an order, else the clearest."""
    response = results.response
    if not response.classes:
        return contrasts
    if results.study.options.event is not None or results.model.family == "ordinal":
        return [one for one in contrasts if one.of_class == response.event]
    return [max(own, key=clarity) for _, own in groupby(contrasts, lambda one: (one.variable, one.end))]


def class_case(
    results: Results, effects: Effects, lead: Effect, shown: Callable[[Effect], dict[str, Any]]
) -> dict[str, Any]:
    """The comparison's effects on the other classes: those to list, and the clear ones to put in words."""
    each = [shown(one) for one in effects.contrasts if (one.variable, one.end) == (lead.variable, lead.end)]
    by_size = sorted(each, key=lambda one: one["shown"][0] if one["shown"] else 0)
    ends = [each[0], each[-1]] if results.model.family == "ordinal" else [*by_size[:2], *by_size[-2:]]
    named = [one for one in each if one["of_class"] == lead.of_class]
    # Among many classes, one interval will often exclude zero by chance, so the test of all must agree.
    p_values = [test.p_value for test in effects.tests if lead.variable in test.variables]
    real = not p_values or any(p is not None and p < CLEAR for p in p_values)
    moved = [one for one in (by_size[-1], by_size[0]) if real and one["direction"] in ("higher", "lower")]
    if real and results.study.options.event is not None:
        moved = [*named, *(one for one in moved if one not in named)][:2]
    elif real and not moved:
        moved = [one for one in named if one["direction"] in ("higher", "lower")]
    ratio = lead.ratio
    return {
        "classes": [one for one in each if len(each) <= MOST_CLASSES or one in ends + named],
        "moved": moved,
        "clear_ratio": bool(ratio and not (ratio.low and ratio.high and ratio.low <= 1 <= ratio.high)),
    }
