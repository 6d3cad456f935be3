"""What new rows are held against when the model is monitored. It holds no rows and no group labels."""

from pydantic import Field

from selreport.record.base import Part


class Distribution(Part):
    """An input or a score, in a few bins."""

    name: str
    cuts: list[float]  # of a number, or of a date in days from 1970: the upper end of each bin but the last
    levels: list[str] | None  # of a factor: those with a bin of their own; all others share the last
    shares: list[float]  # of the rows that have a value
    rows: float  # those rows, by Kish's rule if they were sampled
    dependence: float  # how many times groups or time multiply the variance of the shares
    complete: bool = False  # `levels` are all that were seen
    singles: int = 0  # levels seen in one row only, which says how often a new one is to be expected
    gaps: float = 0  # the share of all rows that had no value


class HazardCourse(Part):
    """The share of a stratum's cumulative hazard at the horizon that had come by each time."""

    times: list[float]
    shares: list[float]
    steps: bool  # it jumps at those times, as when follow-up is in whole months; else it runs straight


class Reference(Part):
    inputs: list[Distribution]
    scores: list[Distribution]  # one for each class; of a mixed model, its fixed part
    outcomes: list[str]  # how a yes-or-no outcome, or a status, was spelt: without the event, then with it
    shape: float  # of the family
    dispersion: float  # of the held-out outcomes around their predictions, over the family's variance
    dependence: float  # how many times groups or time multiply the variance of their mean error
    hazards: dict[str, HazardCourse] = Field({})  # of a Cox model, by stratum
