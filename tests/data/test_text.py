from datetime import datetime

import numpy as np
import pytest

from selreport.errors import DataError, StudyError


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["0,5", "1.250", "12"], [0.5, 1250, 12]),
        (["0.5", "1,250", "1,234,567.5"], [0.5, 1250, 1234567.5]),
        (["1 234,5", "1\xa0234,5", "7"], [1234.5, 1234.5, 7]),
        (["1'234.5", "12,34,567"], [1234.5, 1234567]),
        (["−1.5", "(2.5)", "3.5-", "+4", "１２"], [-1.5, -2.5, -3.5, 4, 12]),
        (["$1,200.50", "-$3", "($4)"], [1200.5, -3, -4]),
        (["12%", "0.5 %"], [12, 0.5]),
        (["1", "NA", "None", "n/a", ".", "#DIV/0!", "", "NaN"], [1, *[None] * 7]),
        (["1e3", "-Inf", " 2 "], [1000, -np.inf, 2]),
        (["0.1000000000000000055511151231257827", "9007199254740993"], [0.1, 9007199254740992]),
        (["TRUE", "false", "NA"], [True, False, None]),
        (["01000", "20095"], ["01000", "20095"]),
        (["10 mg", "20 mg"], ["10 mg", "20 mg"]),
        (["10-19", "20-29", "30+"], ["10-19", "20-29", "30+"]),
        (["1.2.10", "1.14.20", "2.30.11"], ["1.2.10", "1.14.20", "2.30.11"]),
        (["a", "#N/A", "NA", "b"], ["a", None, "NA", "b"]),
        (["31/01/2020", "NA"], [datetime(2020, 1, 31), None]),
    ],
)
def test_meaning_of_cells(column, contents, cells, expected):
    assert contents(column(cells))["x"] == expected


@pytest.mark.parametrize(
    ("cells", "message", "option", "expected"),
    [
        (
            ["7", "1.250"],
            r"'1\.250' in row 2.*decimal='\.' to read it as 1\.25,",
            {"decimal": ","},
            [7, 1250],
        ),
        (["1,250", "2,500"], "'1,250' in row 1.*decimal", {"decimal": ","}, [1.25, 2.5]),
        (["1", "2", "n.d."], "'n.d.' in row 3.*missing='n.d.'", {"missing": "n.d."}, [1, 2, None]),
        (["1", "-", "2"], "'-' in row 2", {"missing": "-"}, [1, None, 2]),
        (["1", "2", "3+"], r"'3\+' in row 3.*categories='x'", {"categories": "x"}, ["1", "2", "3+"]),
        (["<1"] * 5 + ["2", "3", "4"], "'<1' in row 1", {"missing": "<1"}, [None] * 5 + [2, 3, 4]),
        (["0.5", "1,5", "2.5"], "'1,5' in row 2.*decimal mark", {"categories": "X"}, ["0.5", "1,5", "2.5"]),
        (["5%", "0.5"], "'0.5' in row 2.*in %", {"categories": "x"}, ["5%", "0.5"]),
        (["Male", "male", "F"], "'male' in row 2.*'Male'", {"letter_case": "merge"}, ["Male", "Male", "F"]),
        (["AA", "Aa"], "letter_case='keep'", {"letter_case": "keep"}, ["AA", "Aa"]),
        ([f"{n} kg" for n in range(20)], "'0 kg' in row 1.*numbers='x'", {"numbers": "x"}, list(range(20))),
        (["03/04/2020"], "'03/04/2020' in row 1.*date_order", {"date_order": "mdy"}, [datetime(2020, 3, 4)]),
    ],
)
def test_ambiguity_is_refused_until_an_option_settles_it(column, contents, cells, message, option, expected):
    table = column(cells)
    assert len(table.columns(["n"])["n"]) == len(cells)  # the other column is usable
    with pytest.raises(DataError, match=f"Column 'x' has .*{message}"):
        table.columns(["x"])
    assert contents(column(cells, **option))["x"] == expected


def test_the_rest_of_the_file_settles_the_decimal_mark(read, contents):
    assert contents(read("a;b\n1.250;0,5\n2.500;1\n"))["a"] == [1250, 2500]
    assert contents(read("a;b\n1.250;0.5\n2.500;1\n"))["a"] == [1.25, 2.5]
    assert contents(read("a,b\n1.250,1\n2.500,1\n"))["a"] == [1.25, 2.5]
    with pytest.raises(DataError, match="other columns have a decimal point"):
        contents(read('answers,b\n"1,2",0.5\n"2,3",1\n'))


def test_missing_codes_and_forced_numbers(column, contents):
    table = column(["007", "-999", "-999.0"], missing=-999, numbers="x")
    assert contents(table)["x"] == [7, None, None]
    assert "2 cells" in table.source.notes[0]
    with pytest.raises(DataError, match="Option 'categories' names 'xx'"):
        column(["1"], categories="xx")


def test_missing_words_are_reported(column, contents):
    table = column(["1.5", "None", "None"])
    contents(table)
    assert table.source.notes == ["Column 'x' has 2 cells of 'None', read as missing."]


def test_levels_sort_as_in_r(column):
    # As R sorts them after icuSetCollate(locale = "en_US").
    levels = ["_z", "<25", ">35", "25-29", "a b", "ab", "b", "B", "École", "Ecuador", "Zoo"]
    assert list(column(levels[::-1], letter_case="keep").columns(["x"])["x"].categories) == levels


@pytest.mark.parametrize(
    ("cells", "levels"),
    [
        (["10", "9", "01", "1", "NA"], ["01", "1", "9", "10"]),
        (["3.0", "3", "2.5"], ["2.5", "3"]),
        (["9007199254740993", "9007199254740992"], ["9007199254740992", "9007199254740993"]),
        (["1", "2", "x"], ["1", "2", "x"]),
    ],
)
def test_labels_keep_identifiers_exact(column, cells, levels):
    assert list(column(cells).labels("x").categories) == levels


@pytest.mark.parametrize(
    "cells",
    [
        ["2020-03-04", "2019-12-31"],
        ["2020/3/4", "2019/12/31"],
        ["04/03/2020", "31/12/2019"],
        ["3/4/2020", "12/31/2019"],
        ["4.3.2020", "31.12.2019"],
        ["04/03/20", "31/12/19"],
        ["4 Mar 2020", "31 December 2019"],
        ["04-Mar-20", "31-Dec-19"],
        ["04MAR2020", "31DEC2019"],
        ["Wednesday, March 4th, 2020", "Dec 31, 2019"],
        ["3/4/2020 12:00:00 AM", "12/31/2019"],
        ["2020-03-04T01:00:00+01:00", "2019-12-31T00:00:00Z"],
    ],
)
def test_spellings_of_dates(column, cells):
    times = column(cells).times("x")
    assert [times.show(value) for value in times.values] == ["2020-03-04", "2019-12-31"]


@pytest.mark.parametrize(
    ("cells", "shown"),
    [
        (["2020", "1999"], "2020"),
        (["2020-03", "2019-12"], "2020-03"),
        (["2020M03", "2019M12"], "2020-03"),
        (["Mar 2020", "December 2019"], "2020-03"),
        (["03.2020", "12.2019"], "2020-03"),
        (["3/2020", "12/2019"], "2020-03"),
        (["2020.10", "2020.9"], "2020-10"),
        (["2020.25", "2020.1"], "2020.25"),
        (["2020Q1", "2019Q4"], "2020Q1"),
        (["Q1 2020", "Q4 2019"], "2020Q1"),
        (["2020-W10", "2020-W09"], "2020-W10"),
        (["13/4/2020 13:05", "13/4/2020 9:30"], "2020-04-13 13:05:00"),
    ],
)
def test_times_keep_their_order(column, cells, shown):
    times = column([*cells, "NA"]).times("x")
    assert times.values[0] > times.values[1]
    assert times.show(times.values[0]) == shown
    assert np.isnan(times.values[-1])


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["2020-01-31", "2020-02-30"], "'2020-02-30' in row 2"),
        (["13/01/2020", "01/13/2020"], "in row 2"),
        (["2020Q1", "2020Q5"], "'2020Q5' in row 2"),
        (["21/03/04", "20/12/31", "21/01/15"], "date_order='dmy' .* or 'ymd'"),
        (["31/12/65", "31/12/95"], "century"),
        (["04032020", "31122019"], "date_format"),
        (["10032020", "31122019"], "date_format"),
        (["spring", "autumn"], "neither a number nor a known date"),
        (["1", "inf"], "infinite in row 2"),
    ],
)
def test_doubtful_times_are_refused(column, cells, message):
    with pytest.raises(DataError, match=message):
        column(cells).times("x")


def test_date_format(column):
    times = column(["04032020", "31122019"], date_format="%d%m%Y").times("x")
    assert times.show(times.values[0]) == "2020-03-04"
    with pytest.raises(StudyError, match="date_format"):
        column(["a"], date_format="%Q").times("x")
