"""Times to an event, with proportional hazards. What is predicted is the risk by a horizon."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from selreport.arrays import Floats
from selreport.core.families.binomial import Binomial
from selreport.core.links import Link
from selreport.study import Options


@dataclass(frozen=True)
class Cox(Binomial):
    """Row by row it is the binomial of an event by the horizon, with the cloglog link."""

    horizon: float | None = None

    name = "cox"
    joint = "cox"
    title = "Cox"
    links = ("cloglog",)
    canonical = None
    ratios = {"cloglog": "hazard ratio"}  # noqa: RUF012
    response_kind = "survival"
    default_loss = "brier"

    @classmethod
    def for_study(cls, link: Link, options: Options) -> Self:
        return cls(link, horizon=options.horizon)

    def combine(self, etas: Sequence[Floats]) -> Floats:
        """From the log relative hazard, and the log of the baseline's cumulative hazard."""
        return self.link.mean(etas[0] + etas[1])

    def on_link(self, etas: Sequence[Floats]) -> Floats:
        return etas[0] + etas[1]


FAMILY = Cox
