from datetime import datetime

import pandas as pd
import pyreadstat
import pytest

from selreport.data import open_table
from selreport.study import ReadingOptions

APRIL = datetime(2020, 4, 1)
DAYS = (APRIL - datetime(1960, 1, 1)).days
SPSS = (APRIL - datetime(1582, 10, 14)).total_seconds()
WRITERS = {"dta": pyreadstat.write_dta, "sav": pyreadstat.write_sav, "xpt": pyreadstat.write_xport}


@pytest.mark.parametrize(
    ("suffix", "display", "count", "expected"),
    [
        ("dta", "%tm", 723, APRIL),
        ("dta", "%-tmMon_CCYY", -1, datetime(1959, 12, 1)),
        ("dta", "%tq", 241, APRIL),
        ("dta", "%th", 121, datetime(2020, 7, 1)),
        ("dta", "%tw", 60 * 52 + 13, APRIL),
        ("dta", "%tdDD/NN/CCYY", DAYS, APRIL),
        ("dta", "%dD_m_Y", DAYS, APRIL),
        ("dta", "%tcHH:MM_DDmonCCYY", DAYS * 86_400_000, APRIL),
        ("dta", "%tcHH:MM", 36_000_000, "10:00:00"),
        ("dta", "%ty", 2020, 2020),
        ("dta", "%9.0g", 723, 723),
        ("xpt", "MONYY7.", DAYS, APRIL),
        ("xpt", "YYQ6.", DAYS, APRIL),
        ("xpt", "WORDDATE18.", DAYS, APRIL),
        ("xpt", "DTDATE9.", DAYS * 86_400, APRIL),
        ("xpt", "DOLLAR8.2", DAYS, DAYS),
        ("sav", "MOYR8", SPSS, APRIL),
        ("sav", "QYR8", SPSS, APRIL),
        ("sav", "WKYR10", SPSS, APRIL),
        ("sav", "MONTH3", 4, 4),
    ],
)
def test_date_formats_are_dates(tmp_path, contents, suffix, display, count, expected):
    path = tmp_path / f"t.{suffix}"
    WRITERS[suffix](pd.DataFrame({"t": [count, -999, None], "n": 1}), path, variable_format={"t": display})
    assert contents(open_table(path, ReadingOptions(missing=-999)))["t"] == [expected, None, None]


@pytest.mark.parametrize("suffix", ["dta", "sav"])
@pytest.mark.parametrize("missing", [[9, -1], ["9.0", -1], ["refused", -1]])
def test_missing_applies_before_value_labels(tmp_path, contents, suffix, missing):
    WRITERS[suffix](
        pd.DataFrame({"answer": [1, 2, 9, -1], "age": [30, 9, 40, 50]}),
        path := tmp_path / f"t.{suffix}",
        variable_value_labels={"answer": {1: "low", 2: "high", 9: "refused"}, "age": {9: "refused"}},
    )
    table = open_table(path, ReadingOptions(missing=missing))
    assert contents(table) == {"answer": ["low", "high", None, None], "age": [30, None, 40, 50]}
    assert table.source.notes[0] == "Column 'answer' has 2 cells that option 'missing' made missing."
