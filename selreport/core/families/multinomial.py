"""Three or more classes. Each has its own log odds against the first."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from selreport.arrays import Floats
from selreport.core.families.binomial import Binomial
from selreport.core.family import Family
from selreport.study.options import FamilyName


class Multinomial(Binomial):
    """Row by row it is the binomial of each class against the rest."""

    name: ClassVar[FamilyName] = "multinomial"
    joint = "multinomial"
    title = "multinomial"
    links = ("logit",)
    canonical = None
    response_kind = "classes"

    @property
    def scoring_family(self) -> Family:
        return Multinomial(self.link)

    def combine(self, etas: Sequence[Floats]) -> Floats:
        return np.moveaxis(softmax(etas), 0, -1)

    def on_link(self, etas: Sequence[Floats]) -> Floats:
        """The log odds of each class against the rest."""
        logs = self._logs(etas)
        none = np.full_like(logs[:1], -np.inf)
        before, after = (np.logaddexp.accumulate(np.vstack([none, own[:-1]])) for own in (logs, logs[::-1]))
        return (logs - np.logaddexp(before, after[::-1])).T

    def _logs(self, etas: Sequence[Floats]) -> Floats:
        """Classes x rows: the log probabilities, but for a constant in each row."""
        return np.array(np.broadcast_arrays(0.0, *etas))

    def ratio_scale(self, etas: Sequence[Floats], place: int) -> tuple[Floats, list[Floats]]:
        """The log odds of this class against the first."""
        slopes: list[Floats] = [
            np.full(len(eta), float(own == place)) for own, eta in enumerate(etas, start=1)
        ]
        return etas[place - 1] * (place > 0), slopes


def softmax(etas: Sequence[Floats]) -> Floats:
    """Classes x ...: the probabilities that these log odds against the first class give."""
    odds = np.array(np.broadcast_arrays(0.0, *etas))
    odds -= odds.max(axis=0)
    np.exp(odds, out=odds)
    odds /= odds.sum(axis=0)
    return odds


FAMILY = Multinomial
