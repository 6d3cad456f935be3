"""The analyst's display names and units."""

import re
from collections.abc import Mapping
from typing import Any

from pydantic import Field

from selreport.study.schema import Schema


class Label(Schema):
    """How the report names one column."""

    name: str | None = Field(None, description="The name to display.")
    unit: str | None = Field(None, description="The unit of measurement.")


def as_label(value: Any) -> Any:
    """A label may be typed as a name alone, or as a name and a unit."""
    if isinstance(value, list | tuple):
        return dict(zip(("name", "unit"), value, strict=True))
    return {"name": value} if isinstance(value, str) else value


class Labels:
    def __init__(self, labels: Mapping[str, Label]) -> None:
        self._labels = labels
        named = sorted((column for column, label in labels.items() if label.name), key=len, reverse=True)
        columns = "".join(rf"|(?<![\w.]){re.escape(column)}(?![\w.(])" for column in named)
        self._term_parts = re.compile(rf"\[T\.(.*?)\](?=:|$){columns}")

    def label(self, column: str) -> str:
        return (column in self._labels and self._labels[column].name) or column

    def unit_of(self, column: str) -> str | None:
        return self._labels[column].unit if column in self._labels else None

    def term(self, term: str) -> str:
        """A design column in the user's words: `arm[T.high]` becomes `Treatment arm = high`."""
        term = re.sub(r"(?<![\w.])(?:factor|C)\(([\w.]+)\)", r"\1", term)
        return self._term_parts.sub(lambda part: f" = {part[1]}" if part[1] else self.label(part[0]), term)
