"""Benchmarks: predictors that the defended model is measured against, and that are never chosen."""

import re
from typing import Any, Literal

from pydantic import Field

from selreport.errors import StudyError
from selreport.study.schema import Schema

_LONGEST_DESCRIPTION = 400


class _Benchmark(Schema):
    rationale: str | None = Field(None, description="What it is and why it is here, in your words.")


class Boosting(_Benchmark):
    """Gradient-boosted trees on the formula's columns, tuned within each training fold."""

    kind: Literal["boosting"] = "boosting"
    formula: str = Field(kw_only=False, description="The formula, such as 'y ~ .'.")
    depth: int | None = Field(
        None, ge=1, le=16, description="Each tree's depth; several are tried unless set."
    )
    learning_rate: float = Field(0.1, ge=0.01, le=1, description="The share of each tree that is added.")

    def __init__(self, formula: str | None = None, **values: Any) -> None:
        super().__init__(**values, **({} if formula is None else {"formula": formula}))


class Estimator(_Benchmark):
    """A scikit-learn estimator, fitted afresh to the formula's columns in each training fold."""

    kind: Literal["estimator"] = "estimator"
    estimator: Any = Field(None, kw_only=False, exclude=True, description="A record never holds it.")
    formula: str = Field(kw_only=False, description="The formula, such as 'y ~ .'.")
    description: str = Field("", description="How the estimator prints itself; filled in for you.")

    def __init__(self, estimator: Any = None, formula: str | None = None, **values: Any) -> None:
        if estimator is not None or not values.get("description"):  # or else it is read from a record
            values["description"] = _describe(estimator)
        values["estimator"] = estimator
        super().__init__(**values, **({} if formula is None else {"formula": formula}))


class Scores(_Benchmark):
    """A column of predictions that were made elsewhere, such as by the model in use."""

    kind: Literal["scores"] = "scores"
    column: str = Field(kw_only=False, description="The column of predicted means or probabilities.")

    def __init__(self, column: str | None = None, **values: Any) -> None:
        super().__init__(**values, **({} if column is None else {"column": column}))


AnyBenchmark = Boosting | Estimator | Scores


def _describe(estimator: Any) -> str:
    if isinstance(estimator, type) or not all(hasattr(estimator, name) for name in ("fit", "get_params")):
        raise StudyError(
            f"{estimator!r:.60} is not a scikit-learn estimator. Give one and then its formula, as in "
            "sr.Estimator(RandomForestRegressor(), 'y ~ .')."
        )
    # An address in memory would give every run another id.
    return " ".join(re.sub(r" at 0x[0-9a-fA-F]+", "", repr(estimator)).split())[:_LONGEST_DESCRIPTION]
