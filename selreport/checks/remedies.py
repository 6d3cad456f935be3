"""Ways out that several checks offer, each only where it applies."""

from typing import Literal

from selreport.core import FittedModel


def shrinking(model: FittedModel) -> Literal["stronger penalty", "ridge"] | None:
    if model.penalised:
        return "stronger penalty"
    return "ridge" if model.family.link.name == model.family.canonical and not model.formula.random else None


def skewed_scale(model: FittedModel) -> dict[str, str] | None:
    """How to model a right-skewed outcome that is fitted as it stands."""
    left, y = model.formula.response, model.outcome.y
    as_it_stands = left.scale is not None and left.scale.function == "identity"
    if not (model.family.normal_errors and as_it_stands) or y.min() < 0:
        return None
    return {"way": "log" if y.min() > 0 else "sqrt" if (y % 1).any() else "counts", "response": left.typed}
