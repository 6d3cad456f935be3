"""What a survival study adds: its follow-up, its curves, and whether its hazards are proportional."""

from selreport.record.base import Part
from selreport.record.charts import Band
from selreport.record.description import Stratum
from selreport.record.effects import Effect


class SurvivalCurve(Part):
    """Kaplan and Meier's, in one group of rows."""

    group: Stratum  # a range is one of the exposure, or of the out-of-fold risk in percent
    events: int
    median: float | None  # None if the curve stays above one half
    survival: list[float]  # at even steps from 0, for as long as the group has five rows at risk
    at_risk: list[int]  # at each tick


class HazardTest(Part):
    """A line of R's cox.zph."""

    term: str | None  # None for all terms together
    statistic: float
    df: int
    p_value: float  # with groups, time or weights, the larger of R's and a robust one


class HazardDrift(Part):
    """One comparison's hazard ratio, fitted to the events up to `split` and to those after it."""

    term: str
    split: float
    early: Effect
    late: Effect
    overall: float
    course: Band | None  # by time: its log, from the scaled Schoenfeld residuals in bins of events


class FollowUp(Part):
    time: str  # the column, or expression, that holds it
    events: int
    events_by_horizon: int
    censored_early: int  # before the horizon
    median_follow_up: float | None  # by the reverse Kaplan-Meier curve
    longest: float  # to two digits
    median_survival: float | None
    usual_horizon: bool  # the horizon is the default for these rows
    censoring_by: list[str]  # the columns by which the curve of censoring was split
    curves_by: str | None  # the exposure; None for the out-of-fold risk
    step: float  # of the curves
    ticks: list[float]
    curves: list[SurvivalCurve]
    hazard_tests: list[HazardTest]
    drift: HazardDrift | None  # of the term that the check speaks of
