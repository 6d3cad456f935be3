"""A file or a frame, as one clean table."""

from selreport.data.table import Column, Columns, Table, Times, open_table

__all__ = ["Column", "Columns", "Table", "Times", "open_table"]
