from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from selreport.data import open_table
from selreport.errors import DataError
from selreport.study import ReadingOptions

DAY = datetime(2020, 3, 4)


def opened(data, **options):
    return open_table(data, ReadingOptions(**options))


def arrow(values, kind):
    return pd.Series(pd.arrays.ArrowExtensionArray(pa.array(values, kind)))


DTYPES = [
    *(
        (pd.Series([1, None], dtype=dtype), 1.0)
        for dtype in (
            "Int64",
            "UInt8",
            "Float64",
            "float16",
            "float32",
            "int64[pyarrow]",
            "Sparse[float]",
            object,
        )
    ),
    *(
        (pd.Series(["a", None], dtype=dtype), "a")
        for dtype in ("str", "string", "string[python]", "category", object)
    ),
    *(
        (pd.Series([True, None], dtype=dtype), True)
        for dtype in ("boolean", "bool[pyarrow]", "category", object)
    ),
    (arrow(["a", None], pa.string()), "a"),
    (arrow(["a", None], pa.string_view()), "a"),
    (arrow(["a", None], pa.dictionary(pa.int8(), pa.string())), "a"),
    (arrow([Decimal("1.125"), None], pa.decimal128(5, 3)), 1.125),
    (arrow([DAY.date(), None], pa.date32()), DAY),
    (arrow([DAY, None], pa.timestamp("ms", "Asia/Tokyo")), DAY),
    (pd.Series([Decimal("1.125"), Decimal("NaN")]), 1.125),
    (pd.Series([Decimal("1E+30"), None]), 1e30),
    (pd.Series(["1.5", "NA"]), 1.5),
    (pd.Series([1.125, "NA"]), 1.125),
    (pd.Series([b"a", None]), "a"),
    (pd.Series([3, None], dtype="category"), "3"),
    (pd.Series([DAY, None], dtype="M8[s]"), DAY),
    (pd.Series([DAY, None]).dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"), DAY),
    (pd.Series([DAY.date(), None]), DAY),
    (pd.Series([pd.Period("2020-03-04"), None]), DAY),
    (pd.Series([pd.Interval(0, 1), None]), "(0.0, 1.0]"),
]


@pytest.mark.parametrize(("series", "first"), DTYPES, ids=[str(series.dtype) for series, _ in DTYPES])
def test_every_dtype_becomes_a_plain_column(contents, series, first):
    table = opened(pd.DataFrame({"x": series}))
    values = contents(table)["x"]
    assert values == [first, None]
    assert type(values[0]) is type(first)
    assert list(table.labels("x").codes) == [0, -1]


def test_integers_become_floats_before_they_can_overflow():
    assert opened({"v": np.array([50_000], np.int32)}).columns(["v"])["v"] ** 2 == 2.5e9


def test_a_categorical_keeps_its_order_and_loses_unused_levels():
    dose = pd.Categorical(["low", "high", "?"], ["none", "low", "high", "?"])
    assert list(opened({"dose": dose}, missing="?").columns(["dose"])["dose"].categories) == ["low", "high"]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (pd.to_timedelta([1, 2], "D"), "durations"),
        ([[1], [2]], "type list"),
        ([1j, 2j], "type complex"),
        (pd.Series([1.5, "oops", 2], ["p", "q", "r"]), "'oops' in row q"),
        (pd.Series(["\ud800"], dtype=object), "cannot be read"),
    ],
)
def test_only_a_column_in_use_is_refused(values, message):
    table = opened(pd.DataFrame({"x": values, "fine": 1}))
    assert table.columns(["fine"])["fine"][0] == 1
    with pytest.raises(DataError, match=message):
        table.columns(["x"])


def test_polars_arrow_and_dicts_agree(contents):
    data = {"x": [1.5, None], "g": ["b", "a"], "id": [2**60 + 1, None], "day": [date(2020, 3, 4), None]}
    polars = pl.DataFrame(data).with_columns(pl.col("g").cast(pl.Categorical))
    for table in map(opened, (polars, pa.table(data))):
        assert contents(table) == contents(opened(data))
        assert list(table.labels("id").categories) == [str(2**60 + 1)]
        assert list(table.columns(["g"])["g"].categories) == ["a", "b"]
    ranked = pl.DataFrame({"g": pl.Series(["a", "b"], dtype=pl.Enum(["b", "a"]))})
    assert list(opened(ranked).columns(["g"])["g"].categories) == ["b", "a"]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (None, "type NoneType"),
        (np.ones((2, 2)), "type ndarray"),
        (pl.LazyFrame({"x": [1]}), r"collect\(\)"),
        ({"x": [1], "y": [1, 2]}, "equally long"),
        (pd.DataFrame({"x": []}), "no rows"),
        (pd.DataFrame(), "no columns"),
    ],
)
def test_what_is_no_table_is_refused(data, message):
    with pytest.raises(DataError, match=message):
        opened(data)


@pytest.mark.parametrize("width", [3, 500])
def test_floats_are_views_and_the_frame_is_untouched(width):
    values = np.random.default_rng(1).normal(size=(5, width))
    frame = pd.DataFrame(values, copy=False)
    frame["word"] = list("abcab")
    before = frame.copy()
    columns = opened(frame).columns([*map(str, range(width)), "word"])
    assert np.shares_memory(columns["2"], values) == (int(pd.__version__.split(".")[0]) >= 3)
    assert np.array_equal(columns["2"], values[:, 2])
    assert np.isnan(opened(frame, missing=repr(float(values[0, 2]))).columns(["2"])["2"][0])
    pd.testing.assert_frame_equal(frame, before)


@pytest.mark.parametrize("carry", [lambda frame: frame, dict])
def test_later_edits_of_the_frame_do_not_reach_the_table(carry, contents):
    frame = pd.DataFrame({"x": [1.5, 2.5], "g": pd.Categorical(["a", "b"]), "word": ["c", "d"]})
    table = opened(carry(frame))
    frame.iloc[0] = frame.iloc[1]
    assert contents(table) == {"x": [1.5, 2.5], "g": ["a", "b"], "word": ["c", "d"]}


@pytest.mark.parametrize("unit", ["ms", "us", "ns"])
def test_dates_have_one_unit_unless_it_would_round_them(unit):
    stamps = np.array(["2020-03-04T05:06:07.891", "NaT"], f"M8[{unit}]")
    table = opened({"day": stamps, "fine": stamps + np.timedelta64(1, "ns"), "far": [date.max, None]})
    day, fine, far = table.columns(table.names).values()
    assert (day.dtype, day[0]) == ("M8[us]", stamps[0])
    assert fine[0] - stamps[0] == np.timedelta64(1, "ns")
    assert far[0] == np.datetime64("9999-12-31")


def test_finding_names():
    table = opened({" Body Mass ": [1], "age": [1], "Age": [2], 2020: [3]})
    assert [table.find(name) for name in ("body mass", "Age", "AGE", "2020")] == [
        " Body Mass ",
        "Age",
        None,
        "2020",
    ]
    with pytest.raises(DataError, match="could be 'age' and 'Age'"):
        table.require("AGE", "Option 'group'")
    with pytest.raises(
        DataError, match=r"Option 'group' names '2021', which is not a column. Did you mean '2020'"
    ):
        table.require("2021", "Option 'group'")


def test_empty_columns_and_the_index_are_known_but_not_offered():
    days = pd.date_range("2020-03-04", periods=2, name="day")
    table = opened(pd.DataFrame({"Unnamed: 0": [1, 2], "x": [None, 2.0], "void": np.nan}, days))
    assert table.names == ("x",)
    assert table.rows.equals(days)
    assert np.isnan(table.columns(["void"])["void"]).all()
    assert table.times("day").show(table.times("day").values[1]) == "2020-03-05"


def test_duplicate_names(read, contents):
    text = "x,x,y,y,x_2\n1,2,5,5,0\n3,4,6,6,0\n"
    assert read(text).columns(["y"])["y"].tolist() == [5, 6]
    with pytest.raises(DataError, match=r"Columns 1 and 2 are both called 'x'.*duplicates='number'"):
        read(text).columns(["x"])
    numbered = contents(read(text, duplicates="number"))
    assert (numbered["x"], numbered["x_2"], numbered["x_3"]) == ([1, 3], [0, 0], [2, 4])


def test_new_rows_need_not_have_every_column_named_in_the_options():
    training = opened({"zone": [3], "outcome": [1]}, categories=("zone", "outcome"))
    table = training.open_new_rows({"zone": [3.0]})
    assert list(table.columns(["zone"])["zone"]) == ["3"]


@pytest.mark.parametrize(
    ("values", "shown"),
    [
        ([2020, 1999], "2020"),
        (pd.PeriodIndex(["2020Q1", "2019Q4"], freq="Q"), "2020Q1"),
        (pd.Categorical(["autumn", "spring"], ["spring", "autumn"], ordered=True), "autumn"),
        (pd.Categorical(["Apr 2020", "Mar 2020"]), "2020-04"),
        (pd.to_timedelta([2, 1], "D"), "2 days 00:00:00"),
        (np.array(["2262-01-01", "1700-01-01"], "M8[ns]"), "2262-01-01"),
    ],
)
def test_times_of_typed_columns(values, shown):
    times = opened({"t": values}).times("t")
    assert times.values[0] > times.values[1]
    assert times.show(times.values[0]) == shown


CELLS = st.one_of(
    st.none(), st.booleans(), st.integers(), st.floats(), st.decimals(allow_nan=False),
    st.datetimes(), st.timedeltas(), st.text("1.,-/aA NÉ$", max_size=6), st.binary(max_size=2),
)  # fmt: skip


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(CELLS, min_size=1, max_size=4))
def test_any_objects_end_in_a_column_or_a_refusal(cells):
    frame = pd.DataFrame({"x": pd.Series(cells, dtype=object), "y": 1})
    for ask in (lambda t: t.columns(["x"])["x"], lambda t: t.labels("x"), lambda t: t.times("x").values):
        try:
            assert len(ask(opened(frame))) == len(cells)
        except DataError as error:
            assert "'x'" in str(error)
