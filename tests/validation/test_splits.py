import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import selreport as sr


def splits_of(data, formula="y ~ a", **options):
    return sr.compare(data, [formula], **options).parts.results.splits


def test_every_row_is_held_out_once_in_each_repeat_and_sorted_rows_are_shuffled(line):
    data = line(103).sort_values("y")
    found = sr.compare(data, ["y ~ a"]).predictions
    assert (found.groupby(["repeat", "row"]).size() == 1).all()
    assert found.groupby(["repeat", "fold"]).size().agg(["size", "min", "max"]).tolist() == [50, 10, 11]
    assert abs(found.fold.corr(found.observed)) < 0.2


def test_the_seed_fixes_the_folds(line):
    data = line(50)
    first, again, other = (splits_of(data, seed=seed).folds for seed in (3, 3, 4))
    assert (first == again).all()
    assert (first != other).any()


def test_rare_events_reach_every_fold(line):
    data = line(400).assign(y=lambda d: (np.arange(400) < 10) * 1)
    found = sr.compare(data, ["y ~ a"]).predictions
    assert (found.groupby(["repeat", "fold"])["observed"].sum() == 1).all()


@settings(max_examples=40)
@given(
    st.integers(0, 10**6),
    st.sampled_from([3, 10, "loo", "holdout"]),
    st.sampled_from(["group", "time", "both"]),
)
def test_groups_stay_whole_and_training_precedes_testing(seed, folds, design):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        {"y": rng.normal(size=200), "group": rng.integers(15, size=200), "time": rng.integers(9, size=200)}
    )
    roles = {role: role for role in ("group", "time") if design in (role, "both")}
    resamples = splits_of(data, "y ~ 1", folds=folds, repeats=1, **roles).resamples
    assert resamples.test.sum(axis=0).max() == 1
    for train, test in zip(resamples.train, resamples.test, strict=True):
        assert train.any()
        assert test.any()
        if "group" in roles:
            assert not set(data.group[train]) & set(data.group[test])
        if "time" in roles:
            assert data.time[train].max() < data.time[test].min()


def test_a_rolling_origin_predicts_from_all_of_the_past(line):
    data = line(90).assign(day=pd.date_range("2020-01-01", periods=90)).sample(frac=1, random_state=0)
    found = sr.compare(data, ["y ~ 1"], time="day", folds=6).predictions.set_index("row").sort_index()
    expected = [data.y.sort_index()[: row // 10 * 10].mean() for row in range(30, 90)]
    np.testing.assert_allclose(found.predicted, expected)


def test_own_folds_that_are_periods_are_used_in_time_order(line):
    data = line(90).assign(day=range(90), period=np.repeat(["z", "m", "a"], 30))
    found = sr.compare(data, ["y ~ 1"], time="day", fold_column="period").predictions
    assert found.groupby("fold").predicted.first().to_dict() == pytest.approx(
        {"m": data.y[:30].mean(), "a": data.y[:60].mean()}
    )


def test_the_standard_error_of_a_gap_counts_groups_not_rows(line):
    data = line(40).assign(unit=range(40))
    models, options = ["y ~ a", "y ~ a + b"], {"group": "unit", "seed": 5}
    once, copied = (sr.compare(rows, models, **options) for rows in (data, pd.concat([data] * 9)))
    assert copied.evidence.cv_diff_se.iloc[0] == pytest.approx(once.evidence.cv_diff_se.iloc[0])
    assert copied.parts.validation.units == 40
    assert copied.parts.validation.effective_rows == pytest.approx(40, rel=0.05)


def test_a_holdout_has_no_spread(line):
    found = sr.compare(line(100), ["y ~ a"], folds="holdout")
    assert len(found.predictions) == 25
    assert np.isnan(found.evidence.cv_sd.iloc[0])


@pytest.mark.parametrize(
    ("rows", "options", "words"),
    [
        (5, {}, "Only 5 complete rows"),
        (9, {}, "too few rows for 10 folds"),
        (60, {"group": "six", "folds": 8}, "too few groups for 8 folds"),
        (60, {"group": "two"}, "at least 3"),
        (60, {"time": "two"}, "at least 3"),
        (60, {"group": "six", "fold_column": "two"}, "split groups"),
        (60, {"time": "six", "fold_column": "two"}, "train on the future"),
        (60, {"fold_column": "one"}, "one fold only"),
        (60, {"group": "sixx"}, "Did you mean 'six'"),
    ],
)
def test_a_design_that_cannot_be_split_is_refused(rows, options, words, line):
    data = line(rows).assign(one=1, two=np.arange(rows) % 2, six=np.arange(rows) // 10)
    with pytest.raises(sr.SelreportError, match=words):
        splits_of(data, **options)


def test_leaving_out_each_of_very_many_rows_is_refused_unless_it_has_a_closed_form(line):
    data = line(40_000)
    assert splits_of(data, folds="loo").count == 40_000
    with pytest.raises(sr.SelreportError, match="past the limit"):
        splits_of(data, "y ~ ns(a, 3)", folds="loo")


def test_a_dot_leaves_out_the_columns_with_another_role(line):
    data = line(60).assign(unit=np.arange(60) // 3, w=2.0)
    assert list(sr.compare(data, ["y ~ ."], group="unit", weights="w").coefficients.index) == [
        "Intercept",
        "a",
        "b",
        "c",
    ]
