"""How large and how sure a difference from the defense must be to count."""

import numpy as np

from selreport.checks import SUSPICIOUS
from selreport.record.monitoring import SignalStatus

# The chance of a false alarm that each set of tests may use. Together they make 4%, whatever their number.
LEVEL, OTHER_ACCURACY, PERIODS, SEGMENTS, DRIFT, PERIOD_DRIFT = 0.02, 0.005, 0.007, 0.004, 0.002, 0.002

# The sizes from which a difference calls for review, and from which the model fails.
RATIO = 1.1, 1.5  # observed over expected, either way
SEGMENT_RATIO = 1.25, RATIO[1]
BIAS = 0.25, 1.0  # in RMSEs
ERROR = 1.1, 2.0  # times the promised loss
WILD = 10  # times its upper end: a few rows that are so far off make a test blind, and need none
RANKING = 0.1, 0.5  # the share that is lost of the promised lead over chance
SLOPE = 1.25, 2.0  # either way, though only a slope that is too low fails
PSI = 0.1
SHARE = 0.02  # more of the rows than in the defense: left out, missing, new or out of range
MOST_LEFT_OUT = 0.5  # more of them without a prediction, from which it fails

FEWEST_ROWS = 10  # with an outcome, for any test of accuracy
FEWEST_EVENTS = 10  # for a test of the ranking or the slope
SEVERITY: tuple[SignalStatus, ...] = ("fails", "review", "inconclusive", "holds")


def rate(p: float, allowed: float, size: float, sizes: tuple[float, float]) -> SignalStatus:
    """Large batches make trifles significant and small ones make noise large, so an alarm needs both."""
    if not p < allowed:
        return "inconclusive" if size >= sizes[1] and p < SUSPICIOUS else "holds"
    return "fails" if size >= sizes[1] else "review" if size >= sizes[0] else "holds"


def fold(value: float, other: float) -> float:
    """How many times one is of the other, whichever is larger."""
    return max(value, other) / min(value, other) if min(value, other) > 0 else np.inf
