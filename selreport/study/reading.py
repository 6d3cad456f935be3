"""Options that settle how a file is read."""

from pydantic import Field

from selreport.study.schema import Schema


class Reading(Schema):
    sheet: str | None = Field(None, description="The worksheet to read from a workbook.")
