"""What it takes to fill a gap in a new row."""

from selreport.record.base import Part
from selreport.record.blueprint import Kind


class FillColumn(Part):
    """A number gives one score, (value - centre) / scale. Levels give one each: 2 if held, else 0."""

    name: str
    kind: Kind
    filled: bool  # False for a column that is read but never filled, such as a group or an offset's
    levels: tuple[str | bool | float, ...] = ()  # the commonest first; empty for a number
    log: bool = False  # the value is its logarithm
    centre: float = 0
    scale: float = 1
    low: float = 0  # a number is kept within the range observed
    high: float = 0
    whole: bool = False  # and is rounded if all were whole


class Filling(Part):
    """A row's unknown scores are predicted from its known ones, by the linear regression that these imply."""

    columns: list[FillColumn]
    means: list[float]
    covariance: list[list[float]]
