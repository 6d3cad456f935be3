"""Which effects page one states, and what each may be said to show. Templates see them as `says`."""

from typing import Any

from selreport.formula.syntax import Node, parse_sides
from selreport.numbers import decimals
from selreport.record.effects import Effect, Effects, EffectSize
from selreport.record.results import Results

MOST_HEADLINES = 3
MOST_TABLE_ROWS, MOST_LEVELS = 30, 6
MOST_COMPARED = 12  # with their complete-case results


def effect_cases(results: Results) -> dict[str, Any] | None:
    if (effects := results.effects) is None:
        return None
    # A rate over an offset has no natural unit per row, and a log response is meant in percent.
    in_percent = effects.of_log or (effects.ratio == "rate ratio" and bool(results.model.blueprint.offsets))
    if results.exposure:  # every candidate's estimate must be in one unit
        in_percent &= all(one.ratio for one in results.exposure.candidates.values() if one and one.change)
    probability = results.response.kind in ("binary", "proportion")
    unit = "percent" if in_percent else "points" if probability else "outcome"

    def case(contrast: Effect | None) -> dict[str, Any] | None:
        return _case(contrast, effects, unit) if contrast else None

    by_variable: dict[str, list[Effect]] = {name: [] for name in effects.importance}
    for contrast in effects.contrasts:
        by_variable[contrast.variable].append(contrast)
    if results.exposure:  # the others are adjusted for, and their own effects may well be confounded
        by_variable = {results.exposure.variable: by_variable.get(results.exposure.variable, [])}
    clearest = {name: sorted(own, key=lambda one: -_clarity(one)) for name, own in by_variable.items() if own}
    table = [one for name, own in clearest.items() for one in by_variable[name] if one in own[:MOST_LEVELS]]
    headlines = [own[0] for own in clearest.values() if own[0].change][:MOST_HEADLINES]
    says: dict[str, Any] = {
        "unit": unit,
        "with_ratio": bool(effects.ratio) and not (effects.of_log and in_percent),
        "dot": list(effects.importance) if _has_dot(results.model.formula) else [],
        "headlines": list(map(case, headlines)),
        "table": list(map(case, table[:MOST_TABLE_ROWS])),
        "complete_case": [],
        "contrasts": sum(map(len, by_variable.values())),
        "tests": [dict(test) for test in effects.tests if by_variable.keys() & test.variables],
        "curves": [curve.variable for curve in effects.curves if curve.variable in by_variable],
    }
    if results.gaps and (complete := results.gaps.complete_case):
        beside = dict(zip(map(id, effects.contrasts), complete, strict=True))
        says["complete_case"] = [(case(one), case(beside[id(one)])) for one in table[:MOST_COMPARED]]
    if exposure := results.exposure:
        own = exposure.candidates[results.selected]
        others = [
            one
            for name, one in exposure.candidates.items()
            if one and one.change and name != results.selected
        ]
        says |= {
            "headlines": list(map(case, by_variable[exposure.variable][:MOST_HEADLINES])),
            "estimate": case(own),
            "candidates": {name: case(one) for name, one in exposure.candidates.items()},
            "flexible": case(exposure.flexible),
            "shift": _shift(exposure.shift, own, case(own)),
            "rivals": len(others),
            "same_conclusion": len({_case(one, effects, unit)["direction"] for one in (own, *others) if one})
            == 1,
        }
    return says


def _shift(shift: float | None, effect: Effect | None, case: dict[str, Any] | None) -> float | None:
    """Its size in the unit of the sentences, which changes about as the interval's width does."""
    if shift is None or not (effect and effect.change and case and case["bounded"]):
        return None
    _, low, high = case["shown"]
    return float(abs(shift) * (high - low) / ((effect.change.high or 0) - (effect.change.low or 0)))


def _has_dot(formula: str) -> bool:
    def holds(node: Node) -> bool:
        return node.kind == "dot" or any(map(holds, node.args))

    return holds(parse_sides(formula)[1])


def _case(contrast: Effect, effects: Effects, unit: str) -> dict[str, Any]:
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
        "levels": 1 + sum(one.variable == contrast.variable for one in effects.contrasts),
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


def _clarity(contrast: Effect) -> float:
    """In standard errors, so that a rare level's wild estimate does not lead."""
    return abs(contrast.change.estimate) / (contrast.change.std_error or 1) if contrast.change else -1
