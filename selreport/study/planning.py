"""How large a test set must be to measure an error to a given precision."""

import math
from statistics import NormalDist

from pydantic import Field

from selreport.errors import StudyError
from selreport.study.schema import Schema


class Precision(Schema):
    margin: float = Field(gt=1e-9, description="The half-width of the interval that you want.")
    confidence: float = Field(gt=0, lt=1, description="The interval's coverage, such as 0.95.")
    rate: float = Field(gt=0, lt=1, description="The error rate that you expect; 0.5 is the worst case.")
    sd: float | None = Field(gt=0, lt=1e100, description="The SD of the loss from row to row.")


def plan(
    margin: float = 0.05, *, confidence: float = 0.95, rate: float = 0.5, sd: float | None = None
) -> dict[str, int]:
    """The independent units needed to know a mean loss to within `margin`, by method.

    `wilson` is for a rate. `hoeffding` holds for any loss between 0 and 1, and assumes nothing else.
    With `sd`, for an unbounded loss such as squared error, the answer is `normal`.
    """
    wanted = Precision(margin=margin, confidence=confidence, rate=rate, sd=sd)
    z, margin = NormalDist().inv_cdf((1 + wanted.confidence) / 2), wanted.margin
    if wanted.sd is not None:
        return {"normal": math.ceil((z * wanted.sd / margin) ** 2)}
    if margin >= 0.5:
        raise StudyError(
            f"A margin of {margin:g} says nothing about a rate. Give one such as 0.05, or give 'sd'."
        )
    # Wilson's half-width, z sqrt(n p q + z² / 4) / (n + z²), set equal to the margin and solved for n.
    variance = wanted.rate * (1 - wanted.rate)
    root = math.sqrt(variance**2 + margin**2 * (1 - 4 * variance))
    return {
        "wilson": math.ceil(z**2 * ((variance + root) / (2 * margin**2) - 1)),
        "hoeffding": math.ceil(math.log(2 / (1 - wanted.confidence)) / (2 * margin**2)),
    }
