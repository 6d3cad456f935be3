"""What it takes to build a fitted model's design matrix again, for new rows."""

from typing import Literal

from selreport.record.base import Part

Kind = Literal["numbers", "categories", "true/false values", "dates"]


class Blueprint(Part):
    """Expressions are in the formula language, with exact column names and without an enclosing `I()`."""

    formula: str  # as typed; for people, since the fields below say what it came to
    variables: list[str]  # the columns that new rows must have
    kinds: dict[str, Kind]  # of the variables that do not hold numbers
    functions: list[str]  # the caller's own, which must be passed again
    width: int  # columns of the matrix
    intercept: bool
    terms: list[list[str]]  # each term's expressions, in the order of the matrix
    offsets: list[str]
    levels: dict[str, list[str]]  # by categorical expression, in the order in which they were coded
    # {"ns(x, df = 2)": {"knots": [4.5], "boundary": [1, 9]}}; only the names of levels are text
    learned: dict[str, dict[str, list[float] | list[str]]]
