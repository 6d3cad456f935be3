import pandas as pd
import pytest

from selreport.data import open_table
from selreport.study import ReadingOptions


@pytest.fixture
def read(tmp_path):
    """Saves text or bytes as a file and opens it."""

    def read(content, name="table.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return open_table(path, ReadingOptions(**options))

    return read


@pytest.fixture
def column(read):
    """A table whose column x holds these cells, beside a column of whole numbers."""

    def column(cells, separator=";", **options):
        lines = [f"x{separator}n", *(f"{cell}{separator}{row % 3}" for row, cell in enumerate(cells))]
        return read("\n".join(lines), **options)

    return column


@pytest.fixture
def contents():
    """Every column of a table as a list, with None for a missing value."""

    def contents(table):
        columns = table.columns(table.names)
        return {
            name: [None if pd.isna(v) else v for v in values.tolist()] for name, values in columns.items()
        }

    return contents
