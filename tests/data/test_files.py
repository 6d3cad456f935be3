import bz2
import gzip
import hashlib
import io
import lzma
import re
import sys
import zipfile
from datetime import datetime

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pyreadstat
import pytest
from openpyxl.worksheet.formula import ArrayFormula

import selreport as sr
from selreport.data import files, open_table
from selreport.errors import DataError
from selreport.study import ReadingOptions

TEXT = b"g,y\na,1.125\nNA,\n"
READ = {"g": ["a", "NA"], "y": [1.125, None]}


def zipped(**members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def workbook(**sheets):
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, cells in sheets.items():
        sheet = book.create_sheet(name)
        for row in cells if isinstance(cells, list) else ():
            sheet.append(row)
        for address in cells if isinstance(cells, dict) else ():
            sheet[address] = cells[address]
    book.save(buffer)
    return buffer.getvalue()


PACKERS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda raw: pa.compress(raw, "zstd", asbytes=True),
    "zip": lambda raw: zipped(**{"t.csv": raw, "__MACOSX/._t.csv": b"x"}),
}


@pytest.mark.parametrize("suffix", PACKERS)
def test_compressed_files_and_their_limit(read, contents, monkeypatch, suffix):
    packed = PACKERS[suffix](TEXT)
    table = read(packed, f"t.csv.{suffix}")
    assert contents(table) == READ
    assert table.source.sha256 == hashlib.sha256(packed).hexdigest()
    monkeypatch.setattr(files, "MOST_UNPACKED_BYTES", len(TEXT) - 1)
    with pytest.raises(DataError, match="unpacks to more than the limit"):
        read(packed, f"t.csv.{suffix}")


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("t.parquet", pd.DataFrame.to_parquet),
        ("t.feather", pd.DataFrame.to_feather),
        ("t.XLSX", lambda frame, path: frame.to_excel(path, engine="openpyxl")),
        ("t.dta", pyreadstat.write_dta),
        ("t.sav", pyreadstat.write_sav),
        ("t.xpt", pyreadstat.write_xport),
    ],
)
def test_typed_formats(tmp_path, contents, name, write):
    expected = READ | {"day": [datetime(2020, 3, 4), None]}
    write(pd.DataFrame(expected), tmp_path / name.lower())
    table = open_table((tmp_path / name.lower()).rename(tmp_path / name), ReadingOptions())
    assert contents(table) == expected
    assert list(table.rows) == [1, 2]


def test_parquet_keeps_level_order_and_a_named_index(tmp_path):
    frame = pd.DataFrame({"g": pd.Categorical(["a", "b"], ["b", "a"])}, pd.Index([7, 8], name="id"))
    frame.to_parquet(tmp_path / "t.parquet")
    table = open_table(tmp_path / "t.parquet", ReadingOptions())
    assert list(table.columns(["g"])["g"].categories) == ["b", "a"]
    assert list(table.labels("id")) == ["7", "8"]


def test_value_labels_and_declared_missing_values(tmp_path, contents):
    pyreadstat.write_sav(
        pd.DataFrame({"arm": [2.0, 1, 9], "pain": [0.0, 4, 10]}),
        path := tmp_path / "t.sav",
        variable_value_labels={"arm": {1: "placebo", 2: "drug", 9: "unknown"}, "pain": {10: "worst"}},
        missing_ranges={"arm": [9]},
    )
    table = open_table(path, ReadingOptions())
    assert contents(table) == {"arm": ["drug", "placebo", None], "pain": [0, 4, 10]}
    assert list(table.columns(["arm"])["arm"].categories) == ["placebo", "drug"]
    assert "'worst'" in table.source.notes[0]
    assert contents(open_table(path, ReadingOptions(numbers="arm")))["arm"] == [2, 1, None]


def test_sheets(read):
    book = workbook(Notes=[["Simulated"], ["data"]], First=[["a", "b"], [1, 2]], **{"2020": [["c"], [3]]})
    table = read(book, "t.xlsx")
    assert (table.names, table.source.reading) == (("a", "b"), {"Sheet": "First"})
    assert table.source.notes == ["Only sheet 'First' was read, not 'Notes' and '2020'."]
    assert read(book, "t.xlsx", sheet=2020).names == read(book, "t.xlsx", sheet="3").names == ("c",)
    with pytest.raises(DataError, match=r"no sheet 'Frist'. Did you mean 'First'"):
        read(book, "t.xlsx", sheet="Frist")


def test_an_untidy_sheet(read, contents):
    rows = [["Results"], [], ["g", 2020, "z"], ["a", 1.125, "#DIV/0!"], [], ["b", "2,5", "=1+1"], ["c", 3, 4]]
    book = workbook(Data=[[None, *row] for row in [[], *rows, ["Total", 6.625]]])
    expected = {"g": ["a", "b", "c"], "2020": [1.125, 2.5, 3], "z": [None, None, 4]}
    table = read(book, "t.xlsx")
    assert contents(table) == expected == contents(read(book, "t.xlsx", header_row=4, footer_rows=1))
    assert "Column 'z' has 1 cell of '#DIV/0!', read as missing." in table.source.notes
    assert any("1 formula" in note and "never calculated" in note for note in table.source.notes)


def test_limits_on_workbooks_and_parquet(read, monkeypatch):
    with pytest.raises(DataError, match="1,048,576 rows by 16,384 columns"):
        read(workbook(Data={"A1": "x", "A2": 1, "XFD1048576": "stray"}), "t.xlsx")
    monkeypatch.setattr(files, "MOST_UNPACKED_BYTES", 1000)
    with pytest.raises(DataError, match="unpacks to more"):
        read(workbook(Data=[["x"], [1]]), "t.xlsx")
    buffer, nothing = io.BytesIO(), pa.nulls(1_000_000)
    pyarrow.parquet.write_table(pa.table({str(n): nothing for n in range(251)}), buffer)
    with pytest.raises(DataError, match="limit of 250,000,000 cells"):
        read(buffer.getvalue(), "t.parquet")


@pytest.mark.parametrize(
    "suffix", ["xlsx", "xls", "parquet", "feather", "dta", "sav", "sas7bdat", "gz", "zip", "rds"]
)
def test_a_damaged_or_foreign_file_is_refused(read, suffix):
    with pytest.raises(DataError, match=f"Cannot read 't.{suffix}'"):
        read(b"not what the extension promises" * 40, f"t.{suffix}")


def test_a_missing_extra_gives_its_install_line(read, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(DataError, match="pip install pyreadstat"):
        read(b"x", "t.dta")


def test_paths_that_lead_to_no_file(tmp_path, read):
    read(TEXT, "trial.csv")
    for path, message in [
        (tmp_path / "trail.csv", "Did you mean 'trial.csv'"),
        (tmp_path, "is a folder"),
        ((tmp_path / "trial.csv").as_uri(), "nothing is fetched"),
    ]:
        with pytest.raises(DataError, match=message):
            open_table(path, ReadingOptions())
    with pytest.raises(DataError, match="not one CSV file"):
        read(zipped(a=TEXT, b=TEXT), "t.zip")


def edited(book, old, new):
    archive = zipfile.ZipFile(io.BytesIO(book))
    return zipped(**{name: re.sub(old, new, archive.read(name)) for name in archive.namelist()})


@pytest.mark.parametrize("error", ["#BUSY!", "#FIELD!", "#BLOCKED!", "#PYTHON!", "#GETTING_DATA"])
def test_newer_spreadsheet_errors_are_missing(read, contents, error):
    book = edited(workbook(Data=[["g", "x"], ["a", 1], ["#N/A", "#N/A"]]), b"#N/A", error.encode())
    expected = {"g": ["a", None], "x": [1, None]}
    assert contents(read(book, "t.xlsx")) == contents(read(f"g,x\na,1\n{error},{error}\n")) == expected


def test_formulas_never_calculated_are_not_zeros(read, contents):
    rows = [
        ["typed", "pending", "known", "array"],
        [0, "=1", "=0", ArrayFormula("D2:D3", "=A2:A3")],
        [1, "=2", "=5", 0],
    ]
    book = edited(workbook(Other=[], Data=rows), rb"<f>5</f><v ?/?>(</v>)?", b"<f>5</f><v>5</v>")
    book = edited(book, rb"<v ?/>|<v></v>", b"<v>0</v>")  # as XlsxWriter stores them
    table = read(book, "t.xlsx")
    assert contents(table) == {"typed": [0, 1], "known": [0, 5]}
    assert "The sheet has 3 formulas never calculated, read as missing." in table.source.notes
    saved_by_excel = edited(book, b' fullCalcOnLoad="1"', b"")
    assert contents(read(saved_by_excel, "t.xlsx"))["pending"] == [0, 0]


@pytest.mark.parametrize(
    ("formula", "options"), [("y ~ x", {}), ("fields ~ meaning", {}), ("field ~ meaning", {"group": "id"})]
)
def test_an_unknown_column_names_the_sheet_read_and_the_others(tmp_path, formula, options):
    book = workbook(About=[["field", "meaning"], ["x", "dose"]], Rows=[["x", "y"], [1, 2]], Old=[])
    (tmp_path / "t.xlsx").write_bytes(book)
    with pytest.raises(sr.SelreportError, match=r"not a column.*Sheet 'About' was read.*'Rows' and 'Old'"):
        sr.compare(tmp_path / "t.xlsx", [formula], **options)


def test_a_sheet_without_a_header(read, contents):
    book = workbook(Data=[[], [None, "a", 1.5], [None, "b", 2]])
    with pytest.raises(DataError, match=r"no column names.*Sheet 'Data' was read"):
        read(book, "t.xlsx")
    assert contents(read(book, "t.xlsx", header_row=0)) == {"V1": ["a", "b"], "V2": [1.5, 2]}
