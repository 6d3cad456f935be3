"""Options that settle how a file is read."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, field_validator

from selreport.study.schema import ColumnNames, Schema

SEPARATORS = {"tab": "\t", "semicolon": ";", "pipe": "|", "comma": ",", "space": " "}
DateOrder = Literal["dmy", "mdy", "ymd"]


def _word(value: Any) -> Any:
    """A sheet called 2020 and a missing-value code of -999 are naturally written without quotes."""
    return str(value) if type(value) in (int, float) else value


def _words(value: Any) -> Any:
    return [_word(word) for word in (value if isinstance(value, list | tuple | set) else [value])]


class ReadingOptions(Schema):
    sheet: Annotated[str | None, BeforeValidator(_word)] = Field(
        None, description="The worksheet to read from a workbook, by name or by place from 1."
    )
    encoding: str | None = Field(None, description="The encoding of a text file, such as cp1250.")
    separator: str | None = Field(
        None, description="What separates fields: one character, or comma, semicolon, tab, pipe or space."
    )
    header_row: int | None = Field(
        None,
        ge=0,
        le=10_000,
        description="The line or sheet row that holds the column names, from 1; 0 if there is none.",
    )
    footer_rows: int | None = Field(
        None, ge=0, le=10_000, description="How many rows at the end are totals or notes, not data."
    )
    duplicates: Literal["refuse", "number"] = Field(
        "refuse", description="Whether columns that share a name are refused, or numbered x, x_2, x_3."
    )
    decimal: Literal[".", ","] | None = Field(None, description="The decimal mark of numbers held as text.")
    date_order: DateOrder | None = Field(
        None, description="The order of day, month and year in dates such as 03/04/2020."
    )
    date_format: str | None = Field(None, description="The spelling of unusual dates, such as %d%m%Y.")
    missing: Annotated[tuple[str, ...], BeforeValidator(_words)] = Field(
        (), description="More words or codes that mean a missing value, in every column."
    )
    categories: ColumnNames = Field((), description="Columns to take as categories, whatever they hold.")
    numbers: ColumnNames = Field(
        (), description="Columns to take as numbers despite leading zeros, units or value labels."
    )
    letter_case: Literal["refuse", "merge", "keep"] = Field(
        "refuse", description="Whether levels such as Male and male are refused, merged or kept apart."
    )

    @field_validator("separator")
    @classmethod
    def _one_character(cls, value: str | None) -> str | None:
        if value is None:
            return None
        character = "\t" if value == r"\t" else SEPARATORS.get(value.lower(), value)
        if len(character) != 1 or not character.isascii() or character.isalnum() or character in '"\r\n\0':
            raise ValueError("it should be one punctuation mark or the name of one")
        return character


def decode(raw: bytes, encoding: str | None = None) -> tuple[str, str]:
    """A file's text and the name of its encoding. Raises UnicodeError, or LookupError for an unknown name."""
    import chardet

    # An unrestricted guess takes short Western files for Hebrew or Central European ones.
    likely = ["utf-8", "utf-8-sig", "utf-16", "cp1252"]
    encoding = encoding or chardet.detect(raw, include_encodings=likely, max_bytes=len(raw) or 1)["encoding"]
    if encoding is None:
        raise UnicodeError("it holds bytes that are not text")
    return raw.decode(encoding).removeprefix("\ufeff"), encoding
