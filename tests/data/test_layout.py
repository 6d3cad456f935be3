"""No row that could be data is dropped by a guess, and those that are skipped are listed."""

import numpy as np
import pandas as pd
import pytest

import selreport as sr
from selreport.errors import DataError

ROWS = "".join(f"{'ab'[n % 2]},{n},{n * n}\n" for n in range(1, 7))


def test_each_skipped_row_is_listed(read):
    table = read(
        "Trial results\nSecond draft,,\ng,x,y\n,mg/dL,(kg)\na,1,2\n,,\nb,3,4\nc,5,6\n"
        "Total,9,12\nMean,3,4\nNote: simulated,,\n\nExported by the registry\n"
    )
    assert len(table.rows) == 3
    assert table.source.notes == [
        "Skipped 2 rows above the header: 'Trial results' and 'Second draft'.",
        "Skipped 1 row of units below the header: 'mg/dL, (kg)'.",
        "Skipped 1 empty row, after data row 1.",
        "Skipped 3 rows at the end: 'Total, 9, 12', 'Mean, 3, 4' and 'Note: simulated'.",
        "Skipped 1 row at the end: 'Exported by the registry'.",
    ]


@pytest.mark.parametrize("row", ["a,ND,BDL", ",ND,BDL", ",ND,", ",m,s", ",(D),(X)", "a,trace,high"])
def test_a_first_row_of_words_is_data_unless_they_are_units(read, row):
    table = read(f"g,x,y\n{row}\n{ROWS}")
    assert len(table.rows) == 7
    with pytest.raises(DataError, match="in row 1, which is not a number"):
        table.columns(["x"])


@pytest.mark.parametrize(
    "row", ["Democratic Republic of the Congo,,", "Note 7,,", "#12,,", "Alien: Romulus,,"]
)
def test_a_last_row_with_only_a_name_is_data(read, row):
    assert len(read(f"g,x,y\n{ROWS}{row}\n").rows) == 7
    assert len(read(f"x,y\n1,2\n3,4\n{row[:-1]}\n").rows) == 2  # below figures it is a note


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("b", "Line 8 has 1 field"),
        ("Democratic Republic of the Congo,7", "Line 8 has 2 fields"),
        ("Average,3.5,40", "Row 7 is labelled 'Average'"),
        ("Average,1,1\nTotal,21,91", "Row 7 is labelled 'Average'"),
        (",21,91", "Row 7 has no label.*footer_rows=1.*footer_rows=0"),
    ],
)
def test_a_doubtful_last_row_is_refused_until_footer_rows_settles_it(read, row, message):
    with pytest.raises(DataError, match=message):
        read(f"g,x,y\n{ROWS}{row}\n")
    assert len(read(f"g,x,y\n{ROWS}{row}\n", footer_rows=len(row.splitlines())).rows) == 6


@pytest.mark.parametrize("gap", ["", '""'])
def test_in_one_column_an_empty_line_is_a_missing_value(read, contents, gap):
    assert contents(read(f"x\n1\n{gap}\n3\n\n")) == {"x": [1, None, 3]}


@pytest.mark.parametrize(
    "text",
    [
        ROWS,
        "P1,0.5\nP2,1.5\n",
        "Ann,0\nBo,1\nCy,0\n",
        "0,1\n1,1\n0,0\n",
        "Peru,2019\nCuba,2020\n",
        "2020-01-01,up\n2020-01-02,down\n",
        "a,ND,1.5\nb,2,2.5\na,3,3.5\n",
        "Ann,north,yes\nBo,south,no\nCy,north,yes\n",
    ],
)
def test_a_file_without_a_header_is_refused_until_header_row_is_0(read, text):
    with pytest.raises(DataError, match=r"no column names.*header_row=0"):
        read(text)
    table = read(text, header_row=0)
    assert (table.names[:2], len(table.rows)) == (("V1", "V2"), text.count("\n"))


@pytest.mark.parametrize(
    "text", ["smoker,ill\nsmoker,yes\nnever,no\n", "y,400,402\n1,2,3\n", "land,31.12.2020\nPeru,1\n"]
)
def test_odd_names_are_still_a_header(read, text):
    assert read(text).names == tuple(text.splitlines()[0].split(","))


def test_new_rows_without_a_header_need_the_same_columns(tmp_path, line):
    data = line(40)[["y", "a", "b"]]
    for name, frame in {"all": data, "same": data.assign(y=np.nan), "fewer": data[["a", "b"]]}.items():
        frame.to_csv(tmp_path / f"{name}.csv", index=False, header=False)
    fit = sr.compare(tmp_path / "all.csv", ["V1 ~ V2"], header_row=0, repeats=1)
    assert fit.predict(tmp_path / "same.csv").tolist() == fit.predict(pd.DataFrame({"V2": data.a})).tolist()
    with pytest.raises(DataError, match="has 2 columns, and the model's data had 3"):
        fit.predict(tmp_path / "fewer.csv")
