"""The calendar goes by a column's own clock, and spans by the instant."""

import pickle

import numpy as np
import pandas as pd
import pytest

import selreport as sr
from selreport.data import clock, open_table
from selreport.data.starter import describe
from selreport.study import ReadingOptions
from tests.formula.building import build, columns_of

BERLIN = pd.Series(pd.to_datetime(["2020-01-01", "2020-03-29", "2020-07-01"])).dt.tz_localize("Europe/Berlin")
FORMS = {
    "pandas": BERLIN,
    "objects": BERLIN.astype(object),
    "text": BERLIN.astype(str),
    "text with a space": BERLIN.dt.strftime("%Y-%m-%d %H:%M:%S %z"),
    "compact text": BERLIN.dt.strftime("%Y-%m-%dT%H:%M%z"),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("year(t)", [2020, 2020, 2020]),
        ("month(t)", [1, 3, 7]),
        ('I(t >= "2020-07-01")', [0, 0, 1]),
        ('I(t == "2020-06-30T22:00Z")', [0, 0, 1]),
        ('I(t == "2020-01-01T08:00+09:00")', [1, 0, 0]),
        ('I(t - as.Date("2020-01-01"))', [0, 88, 182]),
        ("I(24 * (later - t))", [24, 24, 24]),  # the clocks change on 29 March
        ('I(plain == "2020-01-01T01:00+01:00")', [1, 0, 0]),
        ("I(t - plain)", [0, 0, 0]),
    ],
)
def test_dates_with_a_zone(form, term, expected):
    later = BERLIN.dt.tz_convert("America/New_York") + pd.Timedelta(hours=24)
    frame = pd.DataFrame({"y": 1.0, "t": FORMS[form], "later": later, "plain": BERLIN.dt.tz_localize(None)})
    np.testing.assert_allclose(build(f"y ~ {term}", frame).matrix()[:, 1], expected)


def test_an_offset_in_a_date_format():
    table = open_table(
        {"t": ["31/12/2019 23:30 -0330", "NA"]}, ReadingOptions(date_format="%d/%m/%Y %H:%M %z")
    )
    dates = table.columns(["t"])["t"]
    assert (str(dates[0])[:16], str(clock(dates)[0])[:16]) == ("2020-01-01T03:00", "2019-12-31T23:30")


def test_a_first_look_shows_local_days():
    assert describe(open_table({"t": BERLIN}, ReadingOptions()))[0].example == "2020-01-01 to 2020-07-01"


def test_the_clock_reaches_other_processes():
    dates = pickle.loads(pickle.dumps(columns_of(pd.DataFrame({"t": BERLIN}))["t"]))
    assert np.array_equal(clock(dates), BERLIN.dt.tz_localize(None))


def test_the_clock_reaches_the_test_set_and_predictions(rng):
    days = pd.date_range("2000-01-01", periods=120, freq="MS", tz="Asia/Tokyo")
    data = pd.DataFrame({"t": days, "y": 10 * (days.month == 12) + rng.normal(0, 0.1, 120)})
    defense = sr.defend(data[:96], ["y ~ I(month(t) == 12)"], test_data=data[96:], segments="t", repeats=1)
    assert defense.record.performance.test.loss.estimate < 0.1
    np.testing.assert_allclose(defense.predict(data), data.y, atol=0.5)
