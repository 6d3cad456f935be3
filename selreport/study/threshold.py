"""The option `threshold`: a cut-off on a probability, or the costs of the two errors."""

from typing import Annotated, Literal

from pydantic import BeforeValidator

ErrorCosts = dict[Literal["false_positive", "false_negative"], float]


def cut_off(threshold: float | ErrorCosts) -> float:
    """With costs, the probability above which flagging a row is expected to cost less than passing it."""
    if isinstance(threshold, dict):
        return threshold["false_positive"] / (threshold["false_positive"] + threshold["false_negative"])
    return threshold


def _read(value: object) -> object:
    """A flag gives the costs as one text: `false_positive=1,false_negative=4`."""
    if isinstance(value, str) and "=" in value:
        value = {key.strip(): cost for key, _, cost in (part.partition("=") for part in value.split(","))}
    if not isinstance(value, dict):
        if not 0 < _number(value) < 1:
            raise ValueError("a cut-off is a probability above 0 and below 1, such as 0.2")
        return value
    if set(value) != {"false_positive", "false_negative"}:
        raise ValueError("it needs exactly two costs, false_positive and false_negative")
    costs = {key: _number(value[key]) for key in sorted(value)}
    if not (all(cost > 0 for cost in costs.values()) and 0 < cut_off(costs) < 1):
        raise ValueError("both costs must be numbers above 0, and neither negligible beside the other")
    return costs


def _number(value: object) -> float:
    try:
        return float(str(value))
    except ValueError:
        return float("nan")


ThresholdOption = Annotated[float | ErrorCosts, BeforeValidator(_read)]
