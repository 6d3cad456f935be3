"""The same table gives the same model, whatever carries it."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet
import pyreadstat
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import selreport as sr
from selreport.data import open_table
from selreport.errors import FormulaError
from selreport.study import ReadingOptions

QUICK = {"folds": 2, "repeats": 1}
ZONES = ["Europe/Berlin", "America/St_Johns", "Pacific/Auckland", "UTC"]
TERMS = "x + answer + factor(dose) + factor(code) + word + as.numeric(day) + factor(month(seen))"


def as_text(frame):
    """For the formats that have neither 64-bit integers nor time zones."""
    return frame.assign(code=frame.code.astype(str), seen=frame.seen.map(pd.Timestamp.isoformat))


def dictionaries(frame):
    columns = {name: pa.array(frame[name]) for name in frame}
    return pa.table(columns | {name: columns[name].dictionary_encode() for name in ("word", "event")})


WRITERS = {
    "t.csv": lambda frame, path: frame.to_csv(path, index=False),
    "t.tsv.gz": lambda frame, path: frame.to_csv(path, sep="\t", na_rep="#N/A"),
    "german.csv": lambda frame, path: frame.to_csv(path, sep=";", decimal=",", encoding="utf-16"),
    "t.parquet": pd.DataFrame.to_parquet,
    "t.feather": pd.DataFrame.to_feather,
    "arrow.parquet": lambda frame, path: pyarrow.parquet.write_table(dictionaries(frame), path),
    "arrow.feather": lambda frame, path: pyarrow.feather.write_feather(dictionaries(frame), path),
    "polars.parquet": lambda frame, path: pl.from_arrow(dictionaries(frame)).write_parquet(path),
    "t.xlsx": lambda frame, path: as_text(frame).to_excel(path, index=False, engine="openpyxl"),
    "t.dta": lambda frame, path: pyreadstat.write_dta(as_text(frame), path),
    "t.sav": lambda frame, path: pyreadstat.write_sav(as_text(frame), path),
    "t.xpt": lambda frame, path: pyreadstat.write_xport(as_text(frame), path),
}


@st.composite
def tables(draw):
    rng, rows = np.random.default_rng(draw(st.integers(0, 1000))), draw(st.integers(100, 130))
    words = draw(
        st.lists(st.text('abzé ,;"', max_size=3).map("w{}w".format), min_size=2, max_size=3, unique=True)
    )
    months = pd.date_range("2019-11-01", periods=3, freq="4MS", tz=draw(st.sampled_from(ZONES)))
    x = rng.normal(size=rows).round(draw(st.integers(1, 12))) * 10.0 ** draw(st.integers(-3, 6))
    return pd.DataFrame(
        {
            "y": rng.normal(size=rows),
            "event": rng.choice(["relapse", "cured"], rows),
            "x": np.where(rng.random(rows) < 0.05, np.nan, x),
            "answer": rng.choice([1, 2, 3, -9], rows, p=[0.3, 0.3, 0.3, 0.1]),
            "dose": rng.choice([0.1, 0.3, 0.1 + 0.2], rows),
            "code": draw(st.sampled_from([7, 4 * 10**15, 9 * 10**17])) + rng.integers(0, 3, rows),
            "word": np.where(rng.random(rows) < 0.05, None, rng.choice(words, rows)),
            "day": np.datetime64("1955-01-01", "us") + rng.integers(0, 30_000, rows).astype("m8[D]"),
            "seen": months[rng.integers(0, 3, rows)],
        }
    )


@settings(max_examples=10, phases=[Phase.generate])
@given(frame=tables(), response=st.sampled_from(["y", "event"]))
def test_every_format_gives_the_same_fit(frame, response):
    def fit(data):
        return sr.compare(data, [f"{response} ~ {TERMS}"], missing=[-9], **QUICK)

    expected = fit(frame)
    with tempfile.TemporaryDirectory() as folder:
        carriers = {
            "arrow": dictionaries(frame),
            "polars": pl.from_pandas(frame),
            "dict": frame.to_dict("list"),
        }
        for name, write in WRITERS.items():
            carriers[name] = Path(folder, name)
            write(frame, carriers[name])
        for name, data in carriers.items():
            found = fit(data)
            assert found.event == expected.event, name
            # A workbook keeps 16 digits.
            pd.testing.assert_frame_equal(found.coefficients, expected.coefficients, rtol=1e-7, obj=name)
            np.testing.assert_allclose(found.evidence.cv_mean, expected.evidence.cv_mean, 1e-7, err_msg=name)
            np.testing.assert_allclose(expected.predict(data), expected.predict(frame), 1e-7, err_msg=name)


@pytest.mark.parametrize("name", ["t.parquet", "t.feather"])
@pytest.mark.parametrize(
    "levels", [[3, 10], [0.5, 2.5], ["b", "a"], pd.to_datetime(["2020-01-01", "2021-01-01"])]
)
def test_categoricals_survive_a_file(tmp_path, name, levels):
    frame = pd.DataFrame({"g": pd.Categorical.from_codes([1, -1, 0], levels)})
    WRITERS[name](frame, tmp_path / name)
    found, expected = (
        open_table(data, ReadingOptions()).columns(["g"])["g"] for data in (tmp_path / name, frame)
    )
    pd.testing.assert_extension_array_equal(found, expected)


@pytest.mark.parametrize("write", [pyarrow.parquet.write_table, pyarrow.feather.write_feather])
@pytest.mark.parametrize(
    ("values", "event"), [(["relapse", "cured"], "relapse"), ([2, 1], "1"), ([3, 2], "3")]
)
def test_the_first_row_does_not_decide_the_event(tmp_path, line, write, values, event):
    table = pa.Table.from_pandas(line(40).assign(y=values * 20))
    path = tmp_path / ("t.parquet" if write is pyarrow.parquet.write_table else "t.feather")
    write(table := table.set_column(3, "y", table["y"].dictionary_encode()), path)
    carriers = (table, path, table.to_pandas(types_mapper=pd.ArrowDtype))
    assert {sr.compare(data, ["y ~ a"], **QUICK).event for data in carriers} == {event}


@pytest.mark.parametrize(
    ("metadata", "levels"), [({"r": "..."}, ["control", "case"]), ({}, ["case", "control"])]
)
def test_levels_keep_the_order_that_r_gave_them_or_are_sorted_with_a_note(tmp_path, metadata, levels):
    factor = pa.array(["control", "case"]).dictionary_encode()
    pyarrow.parquet.write_table(pa.table({"y": factor}, metadata=metadata), tmp_path / "t.parquet")
    table = open_table(tmp_path / "t.parquet", ReadingOptions())
    assert list(table.columns(["y"])["y"].categories) == levels
    assert len(table.source.notes) == (not metadata)


@pytest.mark.parametrize("first", [4_111_111_111_111_110, 900_100_200_300_400_500, 2**64 - 5])
def test_long_codes_stay_exact_in_factor(line, first):
    data = line(60).assign(code=np.array([first, first + 1, first + 2] * 20, np.uint64))
    fit = sr.defend(data, [f'y ~ relevel(code, "{first + 1}")'], **QUICK)
    assert [term.split(".")[-1] for term in fit.coefficients.index[1:]] == [f"{first}]", f"{first + 2}]"]
    with pytest.raises(sr.SelreportError, match="not fitted on"):
        fit.predict({"code": np.array([first + 3], np.uint64)})


def test_long_numbers_outside_factor_stay_numbers_and_are_not_compared(line):
    data = line(60).assign(code=9 * 10**17 + 10**15 * (np.arange(60) % 3))
    assert list(sr.compare(data, ["y ~ code + I(code == 0)"], **QUICK).coefficients.index) == [
        "Intercept",
        "code",
    ]
    for term in ("I(code == 900000000000000001)", "I(code %in% c(900000000000000001))"):
        with pytest.raises(FormulaError, match="lose their last digits"):
            sr.compare(data, [f"y ~ {term}"], **QUICK)


@pytest.mark.parametrize(("term", "categories"), [("factor(dose)", []), ("dose", ["dose"])])
def test_values_equal_but_for_rounding_are_one_level(tmp_path, line, term, categories):
    data = line(60).assign(dose=[0.1, 0.3, 0.1 + 0.2] * 20)
    data.to_csv(tmp_path / "t.csv")
    for source in (data, tmp_path / "t.csv"):
        fit = sr.defend(source, [f"y ~ {term}"], categories=categories, **QUICK)
        assert list(fit.coefficients.index) == ["Intercept", f"{term}[T.0.3]"]


@pytest.mark.parametrize("first", [0, 2**63 - 30, 2**64 - 61])
def test_a_uint64_index_names_the_rows_and_verifies(tmp_path, line, first):
    data = line(60).set_axis(np.arange(60, dtype=np.uint64) + np.uint64(first))
    data.iloc[59, 0] = np.nan
    defense = sr.defend(data, ["y ~ a"], **QUICK)
    assert defense.excluded.row.tolist() == [first + 59]
    assert defense.predict(data).index.equals(data.index)
    assert sr.verify(defense.save(tmp_path / "results.json"), data).ok
