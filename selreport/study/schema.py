"""The base of everything that a user writes: strict about names, and refusing in plain words."""

from typing import Annotated, Any, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError
from pydantic_core import ErrorDetails

from selreport.errors import StudyError, did_you_mean

ColumnNames = Annotated[
    tuple[str, ...], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
]


class Schema(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    def __init__(self, /, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            raise StudyError(self._explain(error.errors()[0])) from None

    @classmethod
    def _explain(cls, fault: ErrorDetails) -> str:
        key, value = str(fault["loc"][0]), fault["input"]
        if fault["type"] == "extra_forbidden":
            hint = did_you_mean(key, cls.model_fields) or f" The options are {', '.join(cls.model_fields)}."
            return f"There is no option {key!r}.{hint}"
        if fault["type"] == "missing":
            return f"{key!r} is missing. {cls.model_fields[key].description}"
        field = cls.model_fields[key]
        hint = did_you_mean(str(value), choices(field.annotation))
        expected = fault["msg"].removeprefix("Value error, ").replace("Input should", "it should")
        return f"Option {key!r} cannot be {value!r}: {expected}.{hint or ' ' + (field.description or '')}"


def choices(annotation: Any) -> list[str]:
    """The literal words that a type admits."""
    if isinstance(annotation, str):
        return [annotation]
    return [word for part in get_args(annotation) for word in choices(part)]
