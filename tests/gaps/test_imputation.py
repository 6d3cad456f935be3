"""The option `impute`, on simulated rows."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import selreport as sr
from selreport.core import Resamples, Uncertainty
from selreport.core.pooling import Pooled
from selreport.formula.filling import Filler
from selreport.validation.workers import numerics

REFERENCE = Path(__file__).parents[1] / "reference"
QUICK = {"impute": True, "folds": 3, "repeats": 1, "subsamples": 20, "jobs": 1}
TERMS = "z + x + skewed + g"


@pytest.fixture(scope="module")
def data():
    """x, skewed and g have gaps; see reference/gaps.R."""
    return pd.read_csv(REFERENCE / "gaps.csv")


@pytest.fixture(scope="module")
def mice():
    return pd.read_csv(REFERENCE / "gaps_mice.csv", comment="#")


@pytest.fixture(scope="module")
def defense(data):
    return sr.defend(data, {"own": "y ~ z * x + log(skewed) + g"}, test_size=40, **QUICK)


@pytest.mark.parametrize("outcome", ["y", "event"])
def test_coefficients_agree_with_mice(outcome, data, mice):
    found = sr.compare(data, [f"{outcome} ~ {TERMS}"], **QUICK)
    ours, theirs = found.coefficients, mice[mice.outcome == outcome]
    assert found.evidence.n.iloc[0] == len(data)
    # Both sides draw at random, from different models of the gaps.
    assert (np.abs(ours.estimate.to_numpy() - theirs.estimate) < 0.4 * theirs["std.error"]).all()
    assert_allclose(ours.std_error, theirs["std.error"], rtol=0.15)


@pytest.mark.parametrize("rows", [20, np.inf])
def test_rubins_rules_equal_those_of_mice(rows, mice):
    one, draws = np.eye(1), np.array([1.1, 0.7, 1.4, 0.9, 1.3])
    errors = [
        Uncertainty("classical", rows - 1, np.arange(1), one, one * v) for v in (0.2, 0.25, 0.22, 0.18, 0.21)
    ]
    pooled = Pooled.of_fits(errors[0], list(zip(draws[:, None], errors, strict=True)), iter)
    theirs = mice[mice.outcome == "rules"].iloc[int(rows > 20)]
    expected = [theirs["std.error"], theirs.df]
    assert_allclose(pooled.estimates, theirs.estimate)
    assert_allclose([pooled.of(one)[0], pooled.df_of(one)[0]], expected)
    assert_allclose(pooled.of_estimate(np.ones(1), draws), expected)


def test_an_interaction_survives_gaps_that_follow_the_outcome(rng):
    x, z = rng.normal(size=(2, 2_000))
    y = x + z + x * z + rng.normal(size=2_000)
    table = pd.DataFrame({"y": y, "z": z, "x": np.where(rng.random(2_000) < 0.1 + 0.6 * (y > 0), np.nan, x)})
    found = sr.compare(table, ["y ~ x * z"], **QUICK).coefficients
    assert (np.abs(found.estimate - [0, 1, 1, 1]) < 2.5 * found.std_error).all()
    assert found.predicts_with["x:z"] < found.low["x:z"]  # one best guess does flatten it


@pytest.mark.parametrize(
    "candidate",
    [
        sr.Model("y ~ ns(x, 3) * g + log(skewed) + scale(z):x + ns(z, 2)"),
        sr.Model("event ~ poly(x, 2) + C(g, Sum) + I(skewed > 1) + offset(z / 2)"),
        sr.Search(f"y ~ {TERMS}"),
        sr.Lasso(f"y ~ {TERMS}", penalties=[0.1]),
    ],
    ids=["splines", "binary", "search", "lasso"],
)
def test_fast_refits_equal_fresh_fits(candidate, data, rng):
    learner = sr.compare(data, [candidate], **QUICK).parts.results.learner(0)
    train = rng.random(len(data)) < 0.7
    with numerics():
        (refit,) = learner.refit(Resamples(train[None], ~train[None]))
    # A step that leaves variables out, where there is one: its gaps are still filled from them all.
    step = min(2, len(learner.steps) - 1)
    name = sr.compare(data[train], [candidate], **QUICK).evidence.index[step]
    fresh = sr.compare(data[train], [candidate], choose=name, reason="To test.", **QUICK)
    assert_allclose(refit.predicted[step], fresh.predict(data[~train]), rtol=1e-4, atol=1e-5)


def test_a_held_out_row_teaches_its_fold_nothing(data):
    table = data.assign(fold=np.arange(len(data)) % 3)
    changed = table.copy()
    changed.loc[table.fold == 0, "y"] *= -3
    changed.loc[0, ["x", "z", "skewed"]] = 40
    before, after = (
        sr.compare(one, [f"y ~ {TERMS}"], impute=True, fold_column="fold").predictions.query(
            "fold == 0 and row > 0"
        )
        for one in (table, changed)
    )
    assert_allclose(after.predicted, before.predicted, atol=1e-9)


def test_fills_are_values_that_the_column_could_hold(rng):
    z = rng.normal(size=400)
    whole = {
        "z": z,
        "share": (0.5 + z).clip(0, 1),
        "amount": np.exp(2 * z),
        "flag": (z > 0.5) * 1.0,
        "count": rng.poisson(np.exp(z)) * 1.0,
        "code": np.array([10.0, 30, 20])[np.digitize(z, [-0.5, 0.5])],
    }
    gaps = {name: (rng.random(400) < 0.2) & (name != "z") for name in whole}
    observed = {name: np.where(gaps[name], np.nan, one) for name, one in whole.items()}
    filled = Filler(observed, {"code"}, {"amount"}, ()).filled
    for name, column in observed.items():
        assert np.nanmin(column) <= filled[name].min() and filled[name].max() <= np.nanmax(column)
        assert_array_equal(filled[name][~gaps[name]], column[~gaps[name]])
    assert set(filled["flag"]) == {0, 1} and set(filled["code"]) == {10, 20, 30}
    assert not (filled["count"] % 1).any()
    assert np.corrcoef(np.log(filled["amount"]), z)[0, 1] > 0.99


def test_a_fill_is_the_regression_on_the_other_columns(rng):
    a, b = rng.normal(size=(2, 3_000))
    x = np.where(a > 1, np.nan, 2 * a - b + rng.normal(size=3_000))
    filled = Filler({"a": a, "b": b, "x": x}, (), (), ()).filled["x"]
    assert np.abs(filled - (2 * a - b).clip(np.nanmin(x), np.nanmax(x)))[a > 1].mean() < 0.2


def test_the_outcome_and_what_steers_the_study_are_never_filled(data):
    table = data.assign(w=1.0, e=2.0, site=np.arange(len(data)) // 5, positive=data.skewed)
    for row, name in enumerate(["y", "w", "e", "site"]):
        table.loc[row, name] = np.nan
    table.loc[4, ["x", "positive"]] = np.nan, -1
    found = sr.compare(table, ["y ~ x + log(positive) + offset(e)"], weights="w", group="site", **QUICK)
    assert sorted(found.excluded.row) == [0, 1, 2, 3, 4]
    assert list(np.flatnonzero(found.predict(table).isna())) == [2, 4]


def test_without_gaps_it_changes_nothing_and_still_fills_new_rows(data):
    whole = data.dropna()
    with_it, without = (
        sr.compare(whole, [f"y ~ {TERMS}"], **QUICK | {"impute": one}) for one in (True, False)
    )
    pd.testing.assert_frame_equal(with_it.coefficients, without.coefficients)
    pd.testing.assert_frame_equal(with_it.evidence, without.evidence)
    assert with_it.predict(data).notna().all() and without.predict(data).isna().any()


def test_a_saved_record_fills_the_test_set_alike_and_verifies(defense, data, tmp_path):
    loaded, tested = sr.load(defense.save(tmp_path / "results.json")), defense.test_predictions
    assert defense.record.gaps.test_rows == data.loc[tested.row].isna().any(axis=1).sum() > 0
    assert_allclose(loaded.predict(data.loc[tested.row]), tested.predicted, rtol=1e-8)
    outcome = sr.verify(tmp_path / "results.json", data)
    assert (outcome.differences, outcome.not_rechecked) == ([], [])


def test_predict_uses_the_equation_and_inference_the_pooled_estimates(defense, data):
    table, rows = defense.coefficients, data.dropna()
    columns = [
        1 + 0 * rows.z,
        rows.z,
        rows.x,
        np.log(rows.skewed),
        rows.g == "b",
        rows.g == "c",
        rows.z * rows.x,
    ]
    assert_allclose(defense.predict(rows), np.column_stack(columns).astype(float) @ table.predicts_with)
    effect = defense.effects.set_index("contrast").loc["b vs a"]
    for name in ("estimate", "std_error", "low", "high"):
        assert effect[name] == pytest.approx(table[name]["g[T.b]"])
    tests = {test.term: test.p_value for test in defense.record.effects.tests}
    assert tests["z:x"] == pytest.approx(table.p_value["z:x"])
    with pytest.raises(sr.SelreportError, match="pooled over imputations"):
        defense.to_statsmodels()


def test_intervals_say_what_a_gap_does_to_them(defense, data):
    with pytest.warns(UserWarning, match="no confidence interval for"):
        ends = defense.predict(data, interval="confidence")
    assert_array_equal(ends.low.isna(), data.isna().any(axis=1))
    assert ends.dropna().eval("low <= predicted <= high").all()
    with pytest.warns(UserWarning, match="A gap was filled"):
        ends = defense.predict(data, interval="prediction")
    assert 0.92 < data.y.between(ends.low, ends.high).mean() < 0.99


def test_the_report_describes_what_was_observed(defense, data, tmp_path):
    record, rows = defense.record, data.drop(defense.test_predictions.row)
    assert record.gaps.counts == rows[["x", "skewed", "g"]].isna().sum().to_dict()
    assert sum(one.rows for one in record.gaps.patterns) <= record.gaps.rows == rows.isna().any(axis=1).sum()
    described = {one.name: one for one in record.description.variables}
    assert_allclose(described["x"].lines[0].cells[0], [rows.x.mean(), rows.x.std()], atol=0.051)
    assert [line.cells[0][0] for line in described["g"].lines] == rows.g.value_counts().sort_index().tolist()

    alone = sr.compare(rows.dropna(), [record.model.formula], folds=3, repeats=1).coefficients.loc["g[T.b]"]
    complete = next(one.change for one in record.gaps.complete_case if one.end == "b")
    assert_allclose([complete.estimate, complete.low], [alone.estimate, alone.low])

    page = defense.save(tmp_path / "report.html").read_text()
    assert all(
        words in page for words in ("Complete cases", "does not claim it", "Equation’s weight", "k does not")
    )
    assert "missing at random" in defense.paragraphs[2]


def test_filled_values_raise_no_alarm_in_the_residuals(rng):
    x, z = rng.normal(size=(2, 600))
    table = pd.DataFrame({"y": 3 * x + z + rng.normal(size=600), "z": z, "x": np.where(z > 0.5, np.nan, x)})
    found = sr.defend(table, ["y ~ x + z"], exposure="x", **QUICK)
    assert (found.checks.status[["unequal-variance", "normality", "influence"]] == "pass").all()
    assert found.record.description.strata[-1].rows == table.x.isna().sum()
    width = np.ptp(table.x.quantile([0.25, 0.75]))
    assert_allclose(
        found.exposure.iloc[0][["low", "high"]].astype(float),
        found.coefficients.loc["x", ["low", "high"]] * width,
    )


def test_the_check_of_lost_rows_points_to_the_option_and_doubts_a_mostly_filled_variable(data):
    dropped = sr.defend(data, [f"y ~ {TERMS}"], **QUICK | {"impute": False}).checks.loc["excluded-rows"]
    assert f"Set impute to keep {data.isna().any(axis=1).sum()} such rows" in dropped.remedy
    thin = sr.defend(data.assign(z=data.z[:120]), ["y ~ z"], **QUICK).checks.loc["excluded-rows"]
    assert (thin.status, thin.message[:38]) == ("caution", "60% of the values of z are imputed, so")


def test_gaps_that_foretell_the_outcome_get_their_own_remedy(data, rng):
    table = data.assign(z=data.z.mask(rng.random(len(data)) < 0.05 + 0.5 * data.event))
    found = sr.defend(table, ["event ~ z + x"], **QUICK).checks.loc["calibration"]
    assert "where z is missing" in found.message and "marks its gaps" in found.remedy


def test_what_cannot_be_filled_is_refused(data):
    with pytest.raises(sr.SelreportError, match="'z' has a value in 4 of 300 rows"):
        sr.compare(data.assign(z=data.z[:4]), [f"y ~ {TERMS}"], **QUICK)
    found = sr.compare(
        data, {"few": "y ~ x", "all": f"y ~ {TERMS}"}, choose="few", reason="To test.", **QUICK
    )
    assert found.predict(data[["x"]].dropna()).notna().all()
    with pytest.raises(sr.SelreportError, match="also reads g, skewed and z"):
        found.predict(data[["x"]])
    with pytest.raises(sr.SelreportError, match="'z' held numbers"):
        found.predict(data.assign(z="high"))
    blank = found.predict(pd.DataFrame({name: [None] for name in ("x", "z", "g", "skewed")}))
    assert blank[0] == pytest.approx(data.y.mean(), abs=0.05)


@pytest.mark.parametrize(("bend", "status"), [(0, "caution"), (1, "fail")])
def test_the_challenger_fails_a_wrong_form_but_not_gaps_that_betray_the_outcome(bend, status, rng):
    x = rng.normal(size=500)
    y = x + bend * x**2 + rng.normal(size=500)
    chance = 0.3 if bend else 0.8 * (y > np.quantile(y, 0.6))
    table = pd.DataFrame({"y": y, "x": np.where(rng.random(500) < chance, np.nan, x)})
    found = sr.defend(table, ["y ~ x"], **QUICK).checks.loc["challenger"]
    assert (found.status, "imputed values alone" in found.message) == (status, not bend)
