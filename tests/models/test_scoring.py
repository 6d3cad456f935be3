"""A faulty row gets a reason, and the others get what `predict` gives them. The data are simulated."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import selreport as sr
from selreport.data import open_table
from selreport.errors import DataError
from selreport.models.scoring import score_rows


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(1)
    rows = pd.DataFrame({"x": rng.uniform(1, 9, 90), "g": list("abc") * 30, "h": list("uv") * 45})
    rows["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 300, 90), "D")
    rows["flag"], rows["k"] = rng.random(90) < 0.5, rng.integers(1, 4, 90)
    rows["y"] = np.log(rows.x) + rng.normal(size=90)
    return rows[(rows.g != "c") | (rows.h != "v")]


@pytest.fixture(scope="module")
def defense(rows):
    formula = "y ~ log(x) + g * h + as.numeric(day) + flag + factor(k, levels = c(1, 2, 3))"
    return sr.defend(rows, {"m": formula}, folds=3, repeats=1)


def score(defense, new):
    record = defense.record
    return score_rows(record, open_table(new, record.study.options, record.data.source))


FAULTS = [
    ({"x": ""}, "x is missing"),
    ({"x": "ten"}, "x is 'ten', which could not be read as a number"),
    ({"x": "5%"}, "x is '5%', which could not be read as a number"),
    ({"x": "1,5"}, "x is '1,5', which could not be read as a number"),
    ({"x": "-1"}, "log(x) is undefined"),
    ({"x": "0"}, "log(x) is infinite"),
    ({"x": "inf"}, "log(x) is infinite"),
    ({"g": "z"}, "g is 'z', a level that"),
    ({"g": "A"}, "g is 'A', which differs from a known level only in letter case"),
    ({"g": "c", "h": "v"}, "did not determine the effect of g[T.c]:h[T.v]"),
    ({"day": "2024-02-31"}, "day is '2024-02-31', which could not be read as a date"),
    ({"day": "soon"}, "day is 'soon', which could not be read as a date"),
    ({"flag": "maybe"}, "flag is 'maybe', which could not be read as true or false"),
    ({"k": "4"}, "does not list this value"),
]


def test_each_fault_costs_only_its_row(rows, defense):
    new = rows.astype(str).set_axis([7] * len(rows))
    for place, (cells, _) in enumerate(FAULTS):
        for name, cell in cells.items():
            new.iloc[place, new.columns.get_loc(name)] = cell
    scored, count = score(defense, new), len(FAULTS)
    for reason, (_, expected) in zip(scored.reasons, FAULTS, strict=False):
        assert expected in reason
    assert np.isnan(scored.predicted[:count]).all()
    assert not scored.refused[count:].any()
    assert_allclose(scored.predicted[count:], defense.predict(rows)[count:], rtol=1e-12)


def test_rows_outside_the_training_range_are_predicted_and_marked(rows, defense):
    new = rows.assign(x=[50, 50, *rows.x[2:]], day=[pd.Timestamp("2030-01-01"), *rows.day[1:]])
    scored = score(defense, new)
    assert scored.outside.tolist() == ["x, day", "x", *[None] * (len(rows) - 2)]
    assert_allclose(scored.predicted, defense.predict(new))


def test_a_fault_of_the_whole_table_is_one_error(rows, defense):
    with pytest.raises(DataError, match="'x', which is not a column"):
        score(defense, rows.drop(columns="x"))
    with pytest.raises(DataError, match=r"No row can be predicted.*x is 'high'"):
        score(defense, rows.assign(x="high"))


def test_the_range_is_known_beyond_the_variables_that_the_report_lists(rows, monkeypatch):
    monkeypatch.setattr("selreport.findings.limits.MOST_VARIABLES", 1)
    defense = sr.defend(rows, ["y ~ g + x + as.numeric(day)"], folds=3, repeats=1, subsamples=20)
    new = rows.assign(x=[50, *rows.x[1:]], day=[pd.Timestamp("2023-01-01"), *rows.day[1:]])
    assert score(defense, new).outside.tolist() == ["x, day", *[None] * (len(rows) - 1)]


def test_a_gap_is_filled_and_a_word_is_not(rows):
    gappy = rows.assign(x=rows.x.mask(rows.index % 9 == 0))
    defense = sr.defend(gappy, ["y ~ x + g"], impute=True, folds=3, repeats=1, subsamples=20)
    scored = score(defense, gappy.assign(x=["high", *gappy.x[1:]]))
    assert np.flatnonzero(scored.refused).tolist() == [0]
    assert_allclose(scored.predicted[1:], defense.predict(gappy)[1:])


@pytest.mark.parametrize(("letter_case", "refused"), [("refuse", [0]), ("merge", [])])
def test_a_level_in_capitals_is_not_lumped_with_the_rare_ones(rows, letter_case, refused):
    defense = sr.defend(rows, ["y ~ lump(g, 2)"], letter_case=letter_case, folds=3, repeats=1, subsamples=20)
    scored = score(defense, rows.assign(g=["A", *rows.g[1:]]))
    assert np.flatnonzero(scored.refused).tolist() == refused
    assert_allclose(scored.predicted[~scored.refused], defense.predict(rows)[~scored.refused])
