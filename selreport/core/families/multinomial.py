"""Three or more classes. Each has its own log odds against the first."""

from collections.abc import Sequence

import numpy as np

from selreport.arrays import Floats
from selreport.core.families.binomial import Binomial
from selreport.core.family import Family


class Multinomial(Binomial):
    """Row by row it is the binomial of each class against the rest."""

    name = joint = "multinomial"
    title = "multinomial"
    links = ("logit",)
    canonical = None
    response_kind = "classes"

    @property
    def scoring_family(self) -> Family:
        return Multinomial(self.link)

    def combine(self, etas: Sequence[Floats]) -> Floats:
        return np.moveaxis(softmax(etas), 0, -1)


def softmax(etas: Sequence[Floats]) -> Floats:
    """Classes x ...: the probabilities that these log odds against the first class give."""
    odds = np.array(np.broadcast_arrays(0.0, *etas))
    odds -= odds.max(axis=0)
    np.exp(odds, out=odds)
    odds /= odds.sum(axis=0)
    return odds


FAMILY = Multinomial
