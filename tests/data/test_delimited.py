import csv
import io

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from selreport.errors import DataError, SelreportError, StudyError
from selreport.study import ReadingOptions

CLEAN = "site,dose,y\nZürich,0.5,12\nNA,1.25,-3\nNone,,7\nCafé,2,40\n"
READ = {"site": ["Zürich", "NA", "None", "Café"], "dose": [0.5, 1.25, None, 2], "y": [12, -3, 7, 40]}
HEADER, *ROWS = CLEAN.splitlines()
BODY = "\n".join(ROWS) + "\n"
GERMAN = CLEAN.replace(",", ";").replace(".", ",")

SAME = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "aligned": "site    dose   y \n Zürich 0.5   12\nNA     1.25   -3\nNone     NA    7\nCafé      2   40 \n",
    "decimal comma": GERMAN,
    "quoted decimal comma": CLEAN.replace("0.5", '"0,5"').replace("1.25", '"1,25"'),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "cp1252": CLEAN.encode("cp1252"),
    "decomposed accents": CLEAN.replace("ü", "u\u0308"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "empty rows": f"\n{HEADER}\n\n{ROWS[0]}\n,,\n   \n" + "\n".join(ROWS[1:]) + "\n,,\n\n",
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "named empty column": f"{HEADER},spare\n" + BODY.replace("\n", ",NA\n"),
    "trailing comma on data rows": f"{HEADER}\n" + BODY.replace("\n", ",\n"),
    "trailing comma on the header": f"{HEADER},\n{BODY}",
    "title": "Trial results of 2020\n" + CLEAN,
    "padded title": "Trial results,,\n,,\n" + CLEAN,
    "title with commas": "Results, 2020\n" + GERMAN,
    "export details": "Exported,2020-01-01\nBy,the registry\n\n" + CLEAN,
    "comments": "# one, two, three\n# four\n" + CLEAN,
    "many comments": "# a remark\n\n" * 300 + CLEAN,
    "group names": "Where,What,\n" + CLEAN,
    "sep line": "sep=;\r\n" + GERMAN,
    "units": f"{HEADER}\n,mg,kg\n{BODY}",
    "total": CLEAN + "Total,3.75,56\n",
    "total and mean": GERMAN + ";;\nSumme;3,75;56\nMean;1,25;14\nSource: simulated;;\n",
    "footnote": CLEAN + "\nSource: simulated, 2020\n",
    "spaces": CLEAN.replace(",", " , ").replace("\n", " \n"),
    "space before a quote": 'y, site, dose\n12, "Zürich", 0.5\n-3, "NA", 1.25\n7, "None",\n40, "Café", 2\n',
    "all quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "row names": f",{HEADER}\n" + "".join(f"{n},{row}\n" for n, row in enumerate(ROWS)),
    "row names saved twice": f"Unnamed: 0,{HEADER}\n" + "".join(f"{n},{row}\n" for n, row in enumerate(ROWS)),
}


@pytest.mark.parametrize("variant", SAME)
def test_variant_reads_as_the_clean_file(read, contents, variant):
    table = read(SAME[variant])
    assert contents(table) == READ
    assert list(table.rows) == [1, 2, 3, 4]


def test_source_says_how_the_file_was_read(read, contents):
    table = read(("Title\n" + GERMAN).encode("cp1252"))
    contents(table)
    assert table.source.reading == {
        "Encoding": "Windows-1252",
        "Separator": "semicolon",
        "Decimal mark": "comma",
    }
    assert table.source.notes[0] == "Skipped 1 row above the header: 'Title'."
    assert "'NA' and 'None' counted as a category" in table.source.notes[1]


@pytest.mark.parametrize(
    "text",
    [
        '"","region","y"\n"1","NA",1.5\n"2",NA,NA\n"3","EU",3\n',  # write.csv
        '"";"region";"y"\n"1";"NA";1,5\n"2";NA;NA\n"3";"EU";3\n',  # write.csv2
        '"region","y"\n"NA",1.5\nNA,NA\n"EU",3\n',  # row.names = FALSE
        '"region" "y"\n"1" "NA" 1.5\n"2" NA NA\n"3" "EU" 3\n',  # write.table
    ],
)
def test_r_output_is_read_as_r_means_it(read, contents, text):
    assert contents(read(text)) == {"region": ["NA", None, "EU"], "y": [1.5, None, 3]}


def test_quoted_header_alone_does_not_make_na_missing(read, contents):
    assert contents(read('"region","y"\nNA,1\nEU,2\n'))["region"] == ["NA", "EU"]


def test_one_column_is_not_split(read, contents):
    assert contents(read("amount\n1.5\n2\n")) == {"amount": [1.5, 2]}
    assert contents(read("country\nPeru\nCuba\n")) == {"country": ["Peru", "Cuba"]}


def test_no_row_is_lost_and_no_late_decimal_is_rounded(read, contents):
    values = contents(read("x,y\n#N/A,1\n" + "2,2\n" * 30_000 + "2.6,3\n"))["x"]
    assert (len(values), values[0], values[-1]) == (30_002, None, 2.6)


def test_names_that_look_like_something_else(read):
    assert read("land,2019,2020\nPeru,1,2\nCuba,3,4\n").names == ("land", "2019", "2020")
    assert read("0,1\n0.5,2\n3,4\n").names == ("0", "1")
    assert read("# of visits,g\n5,a\n3,b\n").names == ("# of visits", "g")
    assert read("T1,e2\n1,2\n").names == ("T1", "e2")
    assert read("Exported,today\nNa,K,y\n1,2,3\n4,5,6\n").names == ("Na", "K", "y")


def test_line_breaks_inside_quotes_are_text(read, contents):
    table = read('note,y\n"first, second\nthird, fourth",1\nplain,2\n')
    assert contents(table)["note"] == ["first, second\nthird, fourth", "plain"]


def test_a_level_called_total_is_data(read):
    assert len(read("sex,y\nMale,1\nTotal,3\nMale,2\nTotal,5\n").rows) == 4


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b,c\n1,2,3\n\n4,5\n6,7,8\n", "Line 4 has 2 fields where the header has 3: '4,5'"),
        ("a,b,c\n1,2,3\n4,5,6\n7,8", "Line 4 has 2 fields"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "Line 3 has 3 fields"),
        ("a,b\n1,2,3\n4,5,6\n", "Line 2 has 3 fields"),
        ("a,b\n" + "1,2,\n" * 300 + "1,2,3\n", "row 301.*no name"),
        ("a,b\n" + "1,2\n" * 10 + "1,2,3\n" * 40, "Line 12 has 3 fields"),
        ('a,b\n1,x\n2,"y\n3,z\n4,w\n', "quote in row 2 is not closed"),
        ('a,b,c\n1,",2\n3,",4\n5,x,6\n', "quote in row 1 is not closed"),
        ("1.5,2\n3,4\n", "no column names.*header_row=1"),
        ("a,b\n", "no data rows"),
        ("\n \n", "is empty"),
        ("g,y\na,1\nb,2\nTotal,99\n", "Row 3 is labelled 'Total'.*footer_rows=1"),
        (bytes(range(256)) * 4, "cannot be read as text"),
    ],
)
def test_broken_files_are_refused(read, text, message):
    with pytest.raises(DataError, match=message):
        read(text)


def test_options_settle_the_layout(read, contents):
    assert len(read("g,y\na,1\nb,2\nTotal,99\n", footer_rows=1).rows) == 2
    assert len(read("g,y\na,1\nb,2\nTotal,3\n", footer_rows=0).rows) == 3
    assert read("p,q\n\nx,y\n1,2\n", header_row=3).names == ("x", "y")
    assert read("x:y\n1:2\n", separator=":").names == ("x", "y")
    assert contents(read("x,y\nŁódź,1\n".encode("cp1250"), encoding="cp1250"))["x"] == ["Łódź"]
    with pytest.raises(DataError, match="no encoding 'klingon'"):
        read(CLEAN, encoding="klingon")
    with pytest.raises(StudyError, match="'separator' cannot be"):
        ReadingOptions(separator=";;")


QUICK = settings(derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])


@settings(QUICK, max_examples=60)
@given(
    rows=st.lists(
        st.tuples(st.floats(allow_nan=False), st.text('ab,;" ', max_size=5).map("w{}w".format)), min_size=1
    ),
    separator=st.sampled_from(",;\t"),
)
def test_what_is_written_is_read_back_exactly(read, contents, rows, separator):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("x", "word"), *rows])
    read_back = contents(read(text.getvalue(), decimal="."))
    assert list(zip(read_back["x"], read_back["word"], strict=True)) == rows


PIECES = [
    *',,,;\t"\n\n\n\r .-1250aé',
    "NA",
    "Total",
    "03/04/2020",
    "2020-01-01",
    "1e999",
    "TRUE",
    "$",
    "# ",
    "Q1",
]


@settings(QUICK, max_examples=200)
@given(header=st.sampled_from(["", "a,b\n", "a\n", '"a";"b"\n']), pieces=st.lists(st.sampled_from(PIECES)))
def test_any_text_ends_in_columns_or_a_refusal(read, header, pieces):
    try:
        table = read(header + "".join(pieces))
        for name in table.names:
            assert len(table.columns([name])[name]) == len(table.labels(name)) == len(table.rows)
            assert len(table.times(name).values) == len(table.rows)
    except SelreportError as error:
        assert error.__cause__ is None  # a refusal of ours, not a library's error passed on
