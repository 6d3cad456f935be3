"""Leakage, impossible predictions, weak segments and the limits of use."""

import numpy as np
import pandas as pd
import pytest


def test_a_copy_of_the_response_is_named(line, rng, defend):
    data = line().eval("c = y + c / 50")
    check = defend(data, ["y ~ a + c"]).checks.loc["leakage"]
    assert (check.status, check.message[:13]) == ("fail", "By itself, c ")
    assert check.effect == pytest.approx(data.y.corr(data.c) ** 2)
    data["y"] = (data.y > 0) * 1
    data["c"] = np.where(data.groupby("y").cumcount() < 2, 1 - data.y, data.y).astype(str)
    assert defend(data, ["y ~ c"]).checks.status["leakage"] == "caution"


def test_copied_rows_are_found_unless_grouped_counted_or_coarse(line, defend):
    data = line(200).assign(unit=range(200), times=2)
    doubled = pd.concat([data, data[:40]], ignore_index=True)
    assert "40 rows (17%) repeat" in defend(doubled).checks.message["leakage"]
    assert defend(doubled, group="unit").checks.status["leakage"] == "pass"
    assert defend(data, frequency="times").checks.status["leakage"] == "pass"
    assert defend(line(200).round(0)[["y", "a", "b"]]).checks.status["leakage"] == "pass"


@pytest.mark.parametrize(
    ("name", "shared", "status"),
    [
        ("ward", 1, "caution"),
        ("ward", 0, "pass"),
        ("patient_id", 0, "pass"),
        ("patient_id", 1, "caution"),
        ("patient_age", 0, "pass"),
    ],
)
def test_an_undeclared_repeated_id_matters_when_its_rows_share_their_errors(
    name, shared, status, line, rng, defend
):
    data = line().assign(**{name: np.arange(300) // 5})
    data["y"] += shared * rng.normal(size=60).repeat(5)
    assert defend(data).checks.status["leakage"] == status
    assert defend(data, ["y ~ ."]).checks.status["leakage"] == ("pass" if name == "ward" else status)
    assert defend(data, group=name).checks.status["leakage"] == "pass"


@pytest.mark.parametrize("drift", ["y + t / 100", "y + a * t / 150"])
def test_an_undeclared_date_matters_when_the_future_differs(drift, line, defend):
    data = line().assign(seen=pd.date_range("2021-01-01", periods=300).strftime("%Y-%m-%d"))
    assert defend(data).checks.status["leakage"] == "pass"
    data["y"] = data.assign(t=range(300)).eval(drift)
    assert "time = 'seen'" in defend(data).checks.remedy["leakage"]
    assert defend(data, time="seen").checks.status["leakage"] == "pass"


def test_negative_predictions_of_a_quantity_that_is_never_negative_are_counted(line, defend):
    data = line().assign(y=lambda d: d.y.clip(0))
    defense = defend(data)
    check = defense.checks.loc["impossible-predictions"]
    assert check.status == "fail"
    assert f"Of the 300 fitted values, {(defense.predict(data) < 0).sum()} (" in check.message


def test_a_weak_segment_is_found_and_measured(line, rng, defend):
    data = line(600).assign(site=np.resize(["east", "west", "north", None], 600))
    assert defend(data, segments="site").checks.status["weak-segments"] == "pass"
    data["y"] += (data.site == "west") * 3 * rng.normal(size=600)
    defense = defend(data, segments="site")
    worst, found = defense.record.limits.segments[0], defense.predictions
    assert defense.checks.status["weak-segments"] == "fail"
    assert (worst.column, worst.level, worst.rows) == ("site", "west", 150)
    assert worst.loss == pytest.approx(((found.observed - found.predicted)[found.row % 4 == 1] ** 2).mean())
    assert "missing" in [segment.level for segment in defense.record.limits.segments]


def test_limits_give_the_ranges_and_costs(line, defend):
    data = line(2_000)
    defense = defend(data, costs={"a": 3, "c": 50})
    limits = defense.record.limits
    assert [(one.name, one.low, one.high) for one in limits.variables] == [
        (v, data[v].min(), data[v].max()) for v in "ab"
    ]
    assert (limits.cost, limits.per_parameter, limits.collect_next) == (3, 2_000 / 3, "predictors")


def test_variance_and_the_learning_curve_follow_least_squares_theory(rng, defend):
    data = pd.DataFrame(rng.normal(size=(400, 21))).add_prefix("x").eval("y = x0 + x1").drop(columns="x0")
    performance = defend(data, ["y ~ ."]).record.performance
    noise = performance.expected.estimate * (1 - 21 / 400)
    assert performance.variance[0].variance == pytest.approx(noise * 21 / 400, rel=0.25)
    assert performance.optimism == pytest.approx(noise * 2 * 21 / 400, rel=0.25)
    assert performance.doubling_gain == pytest.approx(21 / 800, rel=0.35)
    for point in performance.learning_curve:
        assert point.test_loss == pytest.approx(noise * (1 + 21 / (point.rows - 22)), rel=0.15)
        assert point.train_loss == pytest.approx(noise * (1 - 21 / point.rows), rel=0.15)


def test_a_negative_log_is_no_impossible_prediction(line, defend):
    data = line().assign(y=lambda d: np.exp(d.y.clip(0)))
    assert defend(data, ["log(y) ~ a + b"]).checks.status["impossible-predictions"] == "not assessed"
