import numpy as np
import pandas as pd
import pytest

import selreport as sr


def test_the_test_table_plays_no_part_and_is_scored_by_the_final_fit(line):
    data, test = line(120), line(80)
    models = ["y ~ a", "y ~ ns(a, 3) + b"]
    defense = sr.defend(data, models, test_data=test, subsamples=20)
    pd.testing.assert_frame_equal(defense.evidence, sr.compare(data, models).evidence)
    scored = defense.record.performance.test
    assert scored.rows == 80
    assert scored.loss.estimate == pytest.approx(np.mean((test.y - defense.predict(test)) ** 2))
    assert scored.baseline == pytest.approx(np.mean((test.y - data.y.mean()) ** 2))
    assert scored.loss.low < 1 < scored.loss.high


def test_a_penalised_model_is_scored_at_its_chosen_penalty(line):
    data, test = line(80), line(40)
    defense = sr.defend(data, {"l": sr.Lasso("y ~ .")}, test_data=test, subsamples=20, repeats=1)
    expected = np.mean((test.y - defense.predict(test)) ** 2)
    assert defense.record.performance.test.loss.estimate == pytest.approx(expected, rel=1e-5)


def test_a_level_seen_only_in_the_test_set_does_not_stop_the_report(line):
    data, test = line(60).assign(g=["u", "v"] * 30), line(20).assign(g=["new", "u", "v", "u"] * 5)
    defense = sr.defend(data, ["y ~ a + b + g"], test_data=test)
    found = defense.record.performance.test
    assert found.loss.estimate < 3
    assert (found.new_levels, found.new_level_rows) == ({"g": ["new"]}, 5)
    assert "g: new" in defense.checks.message["test-set"]


@pytest.mark.parametrize("roles", [{}, {"group": "unit"}, {"time": "day"}, {"group": "unit", "time": "day"}])
def test_a_sealed_share_respects_groups_and_time(roles, line):
    data = line(600).assign(unit=np.arange(600) % 40, day=np.arange(600) // 40)
    parts = sr.compare(data, ["y ~ a"], test_size=0.2, **roles).parts
    fitted, sealed = data.loc[parts.validator.sample.rows], data.loc[parts.sealed.sample.rows]
    assert not set(fitted.index) & set(sealed.index)
    assert len(fitted) + len(sealed) + sum(len(entry.rows) for entry in parts.data.excluded) == 600
    assert len(sealed) == (120 if len(roles) < 2 else 30)
    if "group" in roles:
        assert not set(fitted.unit) & set(sealed.unit)
    if "time" in roles:
        assert fitted.day.max() < sealed.day.min()


@pytest.mark.parametrize(
    ("options", "change", "words"),
    [
        ({"group": "unit"}, {}, "does not test new groups"),
        ({"time": "unit"}, {}, "must come after"),
        ({}, {"a": "text"}, "holds numbers in the data but categories"),
        ({}, {"y": np.nan}, "In test_data"),
    ],
)
def test_a_test_table_that_is_not_new_or_not_alike_is_refused(options, change, words, line):
    data = line(60).assign(unit=np.arange(60) // 3)
    with pytest.raises(sr.SelreportError, match=words):
        sr.compare(data, ["y ~ a"], test_data=data.assign(**change), **options)


def test_one_test_row_of_a_new_level_does_not_separate_a_binary_model(line):
    data, test = (line(rows).assign(y=lambda d: d.y > 0, g=np.resize(["u", "v"], rows)) for rows in (200, 60))
    test.loc[0, "g"] = "new"
    assert sr.defend(data, ["y ~ a + g"], test_data=test, repeats=1).record.performance.test.auc > 0.7


def test_a_test_table_that_copies_the_data_is_refused(line):
    data = line(100)
    with pytest.raises(sr.SelreportError, match="20 of the 50 rows of test_data are also in the data"):
        sr.compare(data, ["y ~ a"], test_data=pd.concat([data[:20], line(30)]))
    assert sr.compare(data.round(), ["y ~ a"], test_data=line(50).round()).selected == "m1"


def test_a_test_set_that_leaves_too_few_groups_says_so(line):
    with pytest.raises(sr.SelreportError, match="leaves fewer than 3 groups"):
        sr.compare(line(60).assign(unit=np.arange(60) % 4), ["y ~ a"], group="unit", test_size=0.2)
