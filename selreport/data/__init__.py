"""A file or a frame, as one clean table."""

from selreport.data.dates import Times
from selreport.data.table import Columns, Table, open_table
from selreport.data.text import Column

__all__ = ["Column", "Columns", "Table", "Times", "open_table"]
