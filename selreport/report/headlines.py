"""Which effects page one states, and what each may be said to show. Templates see them as `says`."""

from collections.abc import Callable
from functools import partial
from typing import Any

from selreport.numbers import decimals
from selreport.record.effects import Effect, Effects, EffectSize, ExposureEstimate
from selreport.record.results import Results
from selreport.report.classes import class_case, leading_effects

MOST_HEADLINES = 3
MOST_TABLE_ROWS, MOST_LEVELS = 30, 6
MOST_COMPARED = 12  # with their complete-case results


def effect_cases(results: Results) -> dict[str, Any] | None:
    if (effects := results.effects) is None:
        return None
    # A rate over an offset has no natural unit per row, and a log response is meant in percent.
    in_percent = effects.of_log or (effects.ratio == "rate ratio" and bool(results.model.blueprint.offsets))
    by_variable: dict[str, list[Effect]] = {name: [] for name in effects.importance}
    for contrast in leading_effects(results, effects.contrasts, _clarity):
        by_variable[contrast.variable].append(contrast)
    if exposure := results.exposure:
        # Every candidate's estimate must be in one unit.
        compared = (one for estimate in exposure.estimates for one in estimate.candidates.values())
        in_percent &= all(one.ratio for one in compared if one and one.change)
        # The other variables are adjusted for, and their own effects may well be confounded.
        by_variable = {exposure.variable: by_variable.get(exposure.variable, [])}
    probability = results.response.kind in ("binary", "proportion", "classes", "survival")
    unit = "percent" if in_percent else "points" if probability else "outcome"
    case = partial(_case, results=results, effects=effects, unit=unit)

    clearest = {name: sorted(own, key=lambda one: -_clarity(one)) for name, own in by_variable.items() if own}
    levels = len(effects.contrasts) if exposure else MOST_LEVELS
    table = [one for name, own in clearest.items() for one in by_variable[name] if one in own[:levels]]
    rows = MOST_TABLE_ROWS // (2 if results.response.classes else 1)  # each then takes several lines
    unproven = _unproven(results.model.weighed, effects)
    leading = (own[0] for name, own in clearest.items() if name not in unproven)
    headlines = [one for one in leading if one.change][:MOST_HEADLINES]
    complete = results.gaps.complete_case if results.gaps else None
    alone = dict(zip(map(id, effects.contrasts), complete or [], strict=False))
    says: dict[str, Any] = {
        "unit": unit,
        "with_ratio": bool(effects.ratio) and not (effects.of_log and in_percent),
        "headlines": list(map(case, headlines)),
        "table": list(map(case, table[:rows])),
        "complete_case": [(case(one), case(alone[id(one)])) for one in table[:MOST_COMPARED] if alone],
        "contrasts": sum(map(len, by_variable.values())),
        "tests": [dict(test) for test in effects.tests if by_variable.keys() & test.variables],
        "curves": [curve.variable for curve in effects.curves if curve.variable in by_variable],
    }
    if exposure is None:
        return says
    estimates = [_estimate(one, results.selected, case) for one in exposure.estimates]
    own = [one.candidates[results.selected] for one in exposure.estimates]
    stated = leading_effects(results, [one for one in own if one], _clarity)
    ranked = sorted(map(own.index, stated), key=lambda place: -_clarity(own[place])) or [0]
    return says | {
        "headlines": [estimates[place]["own"] for place in sorted(ranked[:MOST_HEADLINES])],
        "estimates": estimates,
        "lead": estimates[ranked[0]],
        "same_conclusion": all(one["same_conclusion"] for one in estimates),
        "joint": next(
            (test.p_value for test in effects.tests if test.variables == [exposure.variable]), None
        ),
    }


def _estimate(
    estimate: ExposureEstimate, selected: str, case: Callable[[Effect], dict[str, Any]]
) -> dict[str, Any]:
    candidates = {name: case(one) if one else None for name, one in estimate.candidates.items()}
    given = [one for one in candidates.values() if one and one["shown"]]
    return {
        "own": candidates[selected],
        "candidates": candidates,
        "flexible": estimate.flexible and case(estimate.flexible),
        "shift": _shift(estimate.shift, estimate.candidates[selected], candidates[selected]),
        "sizes": [one["shown"][0] for one in given],
        "same_conclusion": len({one["direction"] for one in given}) <= 1,
    }


def _shift(shift: float | None, effect: Effect | None, case: dict[str, Any] | None) -> float | None:
    """Its size in the unit of the sentences, which changes about as the interval's width does."""
    if shift is None or not (effect and effect.change and case and case["bounded"]):
        return None
    _, low, high = case["shown"]
    return float(abs(shift) * (high - low) / ((effect.change.high or 0) - (effect.change.low or 0)))


def _case(contrast: Effect, results: Results, effects: Effects, unit: str) -> dict[str, Any]:
    """`range` spans the subgroups' effects, if any lies outside the interval of their average."""
    case, within = _shown(contrast, unit), (one for one in effects.subgroups if _alike(one.effect, contrast))
    subgroups = [_shown(one.effect, unit) | {"by": one.by, "at": one.at} for one in within]
    sizes = [one["shown"][0] for one in subgroups if one["shown"]]
    apart = case["bounded"] and any(not case["shown"][1] <= size <= case["shown"][2] for size in sizes)
    if contrast.of_class is not None:
        case |= class_case(results, effects, contrast, partial(_shown, unit=unit))
    alike = contrast.variable, contrast.of_class
    comparisons = sum((one.variable, one.of_class) == alike for one in effects.contrasts)
    return case | {
        "levels": 1 + comparisons,
        # The clearest of so many is flattered by chance, which its interval does not allow for.
        "picked": comparisons > MOST_LEVELS and not results.exposure,
        "subgroups": subgroups,
        "range": (min(sizes), max(sizes)) if apart and len(sizes) > 1 else None,
    }


def _alike(one: Effect, other: Effect) -> bool:
    return (one.variable, one.end, one.of_class) == (other.variable, other.end, other.of_class)


def _shown(contrast: Effect, unit: str) -> dict[str, Any]:
    """With `shown`, the estimate and its interval in the unit of the sentences."""
    source = contrast.ratio if unit == "percent" else contrast.original or contrast.change
    values = [source.estimate, source.low, source.high] if source else []
    origin, factor = (1, 100) if unit == "percent" else (0, 100 if unit == "points" else 1)
    shown = values and [None if value is None else (value - origin) * factor for value in values]
    width = shown[2] - shown[1] if shown and shown[1] is not None and shown[2] is not None else 0
    if shown and abs(shown[0] or 0) < 1e-6 * width:  # rounding error
        shown[0] = 0
    return contrast.model_dump(mode="json") | {
        "shown": shown,
        "bounded": width > 0,
        # Enough to tell a ratio from 1.
        "ratio_digits": contrast.ratio and min(8, max(3, decimals(contrast.ratio.estimate - 1 or 1, 2))),
        "direction": _direction(source, origin),
        "ratio_direction": _direction(contrast.ratio, 1),
    }


def _direction(estimate: EffectSize | None, origin: float = 0) -> str:
    if estimate is None:
        return "undetermined"
    if (
        estimate.low is not None
        and estimate.low <= origin
        and (estimate.high is None or origin <= estimate.high)
    ):
        return "unclear"
    return "higher" if estimate.estimate > origin else "lower"


def _unproven(weighed: tuple[str, ...], effects: Effects) -> set[str]:
    """A weight of evidence has no interval to say that it may be chance, so its test must speak for it."""
    clear = (test for test in effects.tests if test.p_value is not None and test.p_value < 0.05)
    return set(weighed).difference(*(test.variables for test in clear)) if effects.tests else set()


def _clarity(contrast: Effect | None) -> float:
    """In standard errors, so that a rare level's wild estimate does not lead."""
    return (
        abs(contrast.change.estimate) / (contrast.change.std_error or 1)
        if contrast and contrast.change
        else -1
    )
