"""Gaps in the predictors: how they are filled, where they lie, and what the complete rows say alone."""

from selreport.record.base import Part
from selreport.record.effects import Effect


class GapPattern(Part):
    columns: list[str]  # those that are missing together
    rows: int


class Gaps(Part):
    """Of the analysed rows. A row counts as filled if it lacks a variable of the defended model."""

    counts: dict[str, int]  # by predictor of any candidate; the most first
    patterns: list[GapPattern]  # the commonest
    rows: int  # with a gap in any of those columns
    filled_rows: int
    test_rows: int  # of the sealed test set, with a gap in a variable of the model
    helpers: list[str]  # read to fill a gap, though the model does not use them
    outcomes: tuple[float, float] | None  # the mean outcome in the complete rows, and in the filled ones
    losses: tuple[float, float] | None  # likewise, the cross-validated loss
    imputations: int  # pooled; 0 if the model has no standard errors, or no variable with gaps
    lost_information: float | None  # the largest share of a coefficient's variance that is due to gaps
    complete_case: list[Effect] | None  # as `effects.contrasts`; None if those rows cannot fit the model
