"""The random effects of a mixed model."""

import json
from collections.abc import Sequence
from hashlib import sha256

from selreport.record.base import Part
from selreport.record.blueprint import Blueprint


class RandomEffects(Part):
    """One bracket of the formula, for one grouping. All is on the scale of the linear predictor."""

    grouping: list[str]  # the columns that tell the groups apart
    texts: list[str]  # those of them that held categories
    columns: list[str]  # whose coefficients vary
    blueprint: Blueprint
    covariance: list[list[float]]
    singular: bool  # a variance is 0, or a correlation ±1
    effects: dict[str, list[float]]  # by `group_key`


def group_key(labels: Sequence[str | None]) -> str:
    """What stands for a group in the record, so that it lists no names. Whoever has a name can find it."""
    return sha256(json.dumps(list(labels)).encode()).hexdigest()[:16]
