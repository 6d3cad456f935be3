"""Ordered classes with proportional odds: a variable multiplies the odds of passing every cut-point alike."""

from collections.abc import Sequence

import numpy as np
import scipy

from selreport.arrays import Floats
from selreport.core.families.multinomial import Multinomial
from selreport.core.family import Family


class Ordinal(Multinomial):
    name = "ordinal"
    joint = "ordinal"
    title = "ordinal"
    proportional_odds = True

    ratio_scale = Family.ratio_scale

    def combine(self, etas: Sequence[Floats]) -> Floats:
        """From the linear predictor and then the cut-points."""
        up_to = scipy.special.expit(np.stack([cut - etas[0] for cut in etas[1:]], axis=-1))
        return np.diff(up_to, prepend=0, append=1)

    def _logs(self, etas: Sequence[Floats]) -> Floats:
        cuts = np.array(np.broadcast_arrays(-np.inf, *etas[1:], np.inf))
        ends = scipy.special.log_expit(cuts[1:] - etas[0]) + scipy.special.log_expit(etas[0] - cuts[:-1])
        return ends + np.log(-np.expm1(cuts[:-1] - cuts[1:]))


FAMILY = Ordinal
