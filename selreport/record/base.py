"""The base of every part of the results record."""

from pydantic import BaseModel, ConfigDict


class Part(BaseModel):
    """Plain, finite values only, so that a record survives JSON unchanged. What is undefined is None."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)
