"""Benchmarks, on simulated data: their numbers, what they must not touch, and what is refused."""

import builtins
import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import (
    GammaRegressor,
    LinearRegression,
    LogisticRegression,
    PoissonRegressor,
    TweedieRegressor,
)
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import selreport as sr
from benchmarks.prose import faults
from selreport.core import Sample
from selreport.data import Times
from selreport.validation.benchmarks import stopping_rows

QUICK = {"folds": 3, "repeats": 1}
EXACT = {"solver": "newton-cholesky", "tol": 1e-10}


def trees(formula):
    return sr.Boosting(formula, depth=2, learning_rate=0.5)


@pytest.fixture
def data(line, rng):
    data = line(240)
    data["e"], data["w"] = rng.uniform(0.2, 5, 240), rng.uniform(0.5, 2, 240)
    data["g"], data["t"] = np.arange(240) % 24, np.arange(240) // 4
    chance, rate = 1 / (1 + np.exp(-data.a)), data.e * np.exp(data.a / 2)
    data["event"], data["won"] = np.where(rng.random(240) < chance, "yes", "no"), rng.binomial(6, chance)
    data["claims"], data["cost"] = rng.poisson(rate), rng.gamma(3, rate / 3)
    return data.assign(lost=6 - data.won, paid=data.claims * data.w, old=1.5 * data.a, chance=chance)


@pytest.mark.parametrize(
    ("formula", "estimator", "options"),
    [
        ("y ~ ns(a, 3) + scale(b) + factor(g > 5)", LinearRegression(), {"group": "g", "repeats": 2}),
        ("log(cost) ~ a + offset(log(e))", make_pipeline(LinearRegression()), {"weights": "w", "time": "t"}),
        ("y ~ a", GridSearchCV(LinearRegression(), {"copy_X": [True]}, cv=2), {"sampling_weights": "w"}),
        ("y ~ a", LinearRegression(), {"frequency": "claims"}),
        ("event ~ a", LogisticRegression(C=1e12, **EXACT), {"event": "no"}),
        ("cbind(won, lost) ~ a", LogisticRegression(C=1e12, **EXACT), {}),
        ("claims ~ a + offset(log(e))", PoissonRegressor(alpha=0, **EXACT), {"family": "poisson"}),
        ("cost ~ a + offset(log(e))", GammaRegressor(alpha=0, **EXACT), {"family": "gamma"}),
        (
            "paid ~ a + offset(log(e))",
            TweedieRegressor(power=1.4, alpha=0, **EXACT),
            {"family": "tweedie", "power": 1.4},
        ),
    ],
)
def test_the_same_model_from_scikit_learn_has_the_same_error(data, formula, estimator, options):
    evidence = sr.compare(data, [formula, sr.Estimator(estimator, formula)], **QUICK | options).evidence
    columns = ["n", "cv_mean", "cv_sd", "auc", "brier"]
    assert_allclose(*evidence[columns].to_numpy(), rtol=1e-5)  # each solver has its own tolerance
    assert evidence.loc["m2", ["k", "loglik", "aic", "bic_rank", "cv_rank"]].isna().all()
    assert evidence.standing["m2"] == "benchmark"


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("y ~ a + b", None),
        ("event ~ a", None),
        ("cbind(won, lost) ~ a", None),
        ("claims ~ a + offset(log(e))", "negbin"),
        ("cost ~ a + offset(log(e))", "gamma"),
        ("paid ~ a + offset(log(e))", "tweedie"),
    ],
)
def test_trees_come_near_a_correct_model(data, formula, family):
    options = QUICK | ({"power": 1.4} if family == "tweedie" else {})
    null = formula.replace("~ a + b", "~ a").replace("~ a", "~ 1")
    own, none, boosted = sr.compare(
        data, [formula, null, trees(formula)], family=family, **options
    ).evidence.cv_mean
    assert own < boosted < own + 0.6 * (none - own)


def test_trees_heed_weights_and_not_units_or_threads(data, monkeypatch):
    monkeypatch.setattr("selreport.validation.workers._gains_from_threads", lambda tasks: True)
    data["w"] = np.where(data.g % 2, 1, 1e-9)
    data["y"] += np.where(data.g % 2, 0, 50)
    one, other = (
        sr.compare(rows, ["y ~ a + b", trees("y ~ a + b")], weights="w", jobs=jobs, **QUICK).evidence.cv_mean[
            "m2"
        ]
        for rows, jobs in ((data, 1), (data.assign(y=data.y / 2**20, w=data.w * 64), 2))
    )
    assert one == other * 2**40 < 4


def test_trees_lose_no_digits_to_a_far_origin(data):
    near, far = (
        sr.compare(rows, ["y ~ a + b", trees("y ~ a + b")], **QUICK).evidence.cv_mean["m2"]
        for rows in (data, data.assign(y=data.y + 1e9))
    )
    assert far == pytest.approx(near, rel=1e-3)


def test_trees_find_the_rate_of_rows_with_little_exposure(data, rng):
    small = data.index % 2
    data = data.assign(small=small, e=np.where(small, 10.0, 10_000.0))
    data["claims"] = rng.poisson(data.e * np.where(small, 3, 1))
    formula = "claims ~ small + offset(log(e))"
    losses = sr.compare(data, [formula, trees(formula)], family="poisson", **QUICK).evidence.cv_mean
    assert losses["m2"] < 1.1 * losses["m1"]


def test_trees_take_a_first_gap_as_a_middling_value(data):
    data = data.assign(y=data.a, own=(data.a + 100).mask(data.index == 0))
    run = sr.compare(data, ["y ~ b", trees("y ~ own")], **QUICK).parts.benchmark_runs[0]
    assert abs(run.predicted[0, 0] - data.a.median()) < 0.3


def test_without_openmp_trees_say_what_to_install(data, monkeypatch):
    def without_openmp(module, *arguments, real=builtins.__import__, **keywords):
        if module == "lightgbm":
            raise OSError("libgomp.so.1: cannot open shared object file")
        return real(module, *arguments, **keywords)

    monkeypatch.setattr(builtins, "__import__", without_openmp)
    with pytest.raises(sr.FitError, match=r"'m2'.*brew install libomp"):
        sr.compare(data, ["y ~ a", trees("y ~ a")], **QUICK)


def test_nothing_is_learned_from_held_out_rows(data):
    class Centre(BaseEstimator):
        def fit(self, x, y):
            assert_allclose([x.mean(), x.std(ddof=1)], [0, 1], atol=1e-9)
            return self

        def predict(self, x):
            return x[:, 0]

    def first_fold(rows):
        models = [
            "y ~ a",
            sr.Boosting("y ~ a + b", learning_rate=0.5),
            sr.Estimator(Centre(), "y ~ scale(a)"),
        ]
        runs = sr.compare(rows, models, fold_column="half").parts.benchmark_runs
        return [run.predicted[0, rows.half == 0] for run in runs]

    data["half"] = data.g % 2
    assert np.array_equal(first_fold(data), first_fold(data.assign(y=np.where(data.half, data.y, -data.y))))


@pytest.mark.parametrize(("grouped", "timed"), [(True, False), (False, True), (True, True)])
def test_stopping_respects_groups_and_time(data, grouped, timed):
    groups = pd.Categorical(data.g) if grouped else None
    times = Times(data.t.to_numpy(float), str, numeric=True) if timed else None
    train = (data.t < 45).to_numpy()
    sample = Sample({}, data.index, np.arange(240), groups=groups, times=times)
    grow, stop = stopping_rows(sample, np.zeros(240), train, 1)
    assert grow.sum() > stop.sum() > 0
    assert train[grow | stop].all()
    assert not grouped or set(data.g[grow]).isdisjoint(data.g[stop])
    assert not timed or data.t[grow].max() < data.t[stop].min()


def test_scores_are_paired_on_the_rows_that_have_one(data):
    data.loc[:39, "old"] = np.nan
    comparison = sr.compare(data, {"line": "y ~ a + b", "old": sr.Scores("old")}, **QUICK)
    own = comparison.predictions.set_index("row").predicted
    its, ours = ((data.y - predicted)[40:] ** 2 for predicted in (data.old, own))
    row, ratio = comparison.evidence.loc["old"], comparison.parts.benchmarks[0].held_out.ratio
    assert list(comparison.evidence.n) == [240, 200]
    assert_allclose([row.cv_mean, row.gap, row.gap_se], [its.mean(), (its - ours).mean(), (its - ours).sem()])
    drawn = np.random.default_rng(0).integers(200, size=(2_000, 200))
    ratios = np.sqrt(its.to_numpy()[drawn].mean(axis=1) / ours.to_numpy()[drawn].mean(axis=1))
    assert_allclose([ratio.low, ratio.high], np.quantile(ratios, [0.025, 0.975]), rtol=0.02)
    assert "40 held-out rows" in comparison._repr_html_()


def test_a_dot_leaves_the_scores_out(data):
    models = ["y ~ .", trees("y ~ ."), sr.Scores("old")]
    comparison = sr.compare(data[["y", "a", "b", "old"]], models, **QUICK)
    assert list(comparison.coefficients.index) == ["Intercept", "a", "b"]
    assert comparison.parts.benchmark_runs[0].formula.variables == ("a", "b")


def test_benchmarks_change_nothing_else_and_the_record_verifies(data, tmp_path):
    data = data[["y", "a", "b", "c"]].assign(y=data.y + 3 * np.sign(data.c), old=data.old)
    data.loc[::10, "c"] = np.nan
    forest = make_pipeline(SimpleImputer(), ExtraTreesRegressor(3, max_depth=2))
    candidates = {"short": "y ~ a", "line": "y ~ a + b"}
    benchmarks = {
        "<trees>": trees("y ~ ."),
        "forest": sr.Estimator(forest, "y ~ a + c"),
        "old": sr.Scores("old"),
        "same": sr.Estimator(LinearRegression(), "y ~ a + b"),
    }
    options = QUICK | {"test_size": 60, "subsamples": 20}
    plain, full = (sr.defend(data, models, **options) for models in (candidates, benchmarks | candidates))
    own = {"study", "run_id", "provenance", "benchmarks", "checks", "verdict", "grounds", "paragraphs"}
    assert plain.record.model_dump(exclude=own) == full.record.model_dump(exclude=own)
    assert plain.record.checks == [one for one in full.record.checks if one.code != "benchmark"]
    assert (full.checks.status["benchmark"], full.verdict, full.record.grounds[0]) == (
        "fail",
        "conditional",
        "benchmark",
    )
    assert "it also has c" in full.checks.remedy["benchmark"]

    _, _, old, same = full.record.benchmarks
    tested = data.loc[full.test_predictions.row]
    assert_allclose(old.test.loss, ((tested.y - tested.old) ** 2).mean())
    assert_allclose([same.test.loss, same.test.model_loss], full.record.performance.test.loss.estimate)
    assert list(faults(full.record)) == []
    assert full.record.provenance.versions.keys() - plain.record.provenance.versions.keys() == {
        "lightgbm",
        "scikit-learn",
    }

    path = full.save(tmp_path / "results.json")
    pd.testing.assert_frame_equal(sr.load(path).evidence, full.evidence)
    with pytest.raises(sr.StudyError, match="estimators="):
        sr.verify(path, data)
    assert sr.verify(path, data, estimators={"forest": forest, "same": LinearRegression()}).differences == []
    other = sr.verify(path, data, estimators={"forest": forest, "same": KNeighborsRegressor()})
    assert "record has LinearRegression()" in other.differences[0]


@pytest.mark.parametrize(
    ("scores", "status", "words"),
    [
        ("2 * a - b", "fail", "The model is behind"),
        ("y + 0", "fail", "over 99.9% lower"),
        ("1.2 * a - 0.01", "pass", "The model is ahead"),
        ("a + 100", "pass", "A weak benchmark"),
    ],
)
def test_outside_scores_on_page_one(data, scores, status, words):
    from selreport.report.documents import _write_html

    data = data[["y", "a", "b"]].assign(old=data.eval(scores))
    defense = sr.defend(data, ["y ~ a", "old: scores(old)"], subsamples=20, **QUICK)
    summary = " ".join(_write_html(defense.record, {}).partition('id="summary-end"')[0].split())
    assert defense.checks.status["benchmark"] == status
    assert words in summary
    assert "may have seen these rows" in summary


def test_a_separate_test_table(data):
    rows, test = data[["y", "a", "event"]][:160], data[["y", "a", "event"]][160:]
    test = test.assign(event=test.event.replace("no", "never"), y=test.y + 100)
    models = ["y ~ a", sr.Estimator(LinearRegression(), "y ~ a + event")]
    one, other = (
        sr.defend(rows, models, test_data=table, subsamples=20, **QUICK).record
        for table in (test, test.assign(event="yes"))
    )
    assert one.run_id != other.run_id
    assert "event" in one.provenance.column_digests
    tested = one.benchmarks[0].test
    fit = LinearRegression().fit(np.c_[rows.a, rows.event == "yes"], rows.y)
    assert_allclose(tested.predicted, fit.predict(np.c_[test.a, test.event == "yes"]).mean())
    with pytest.raises(sr.DataError, match=r"on the test set.*'event'"):
        sr.defend(rows, models, test_data=test.drop(columns="event"), subsamples=20, **QUICK)


def test_a_study_file_and_the_command_line(data, tmp_path, command):
    data.to_csv(tmp_path / "rows.csv", index=False)
    head = 'data = "rows.csv"\nresponse = "y"\nfolds = 2\nrepeats = 1\n[models]\nline = "~ a"\n'
    (study := tmp_path / "study.toml").write_text(
        head
        + 'old = { kind = "scores", column = "old" }\n'
        + 'trees = { kind = "boosting", formula = "~ a", depth = 1 }'
    )
    status, out, _ = command("compare", study, "-m", "new: scores(`chance`)", "--json", "--no-history")
    assert (status, [one["name"] for one in json.loads(out)["benchmarks"]]) == (0, ["old", "trees", "new"])
    study.write_text(head + 'own = { kind = "estimator", estimator = "sklearn.svm.SVR", formula = "~ a" }')
    status, _, err = command("compare", study, "--no-history")
    assert status == 2
    assert "never names" in err


@pytest.mark.parametrize(
    ("models", "options", "words"),
    [
        (["boosting(y ~ a)"], {}, "only benchmarks"),
        (["y ~ a", "scores(old)"], {"choose": "m2", "reason": "It is in use."}, "a benchmark"),
        (["y ~ a", LinearRegression()], {}, "needs a formula"),
        (["y ~ a", "scores(olde)"], {}, "not a column"),
        (["y ~ a", "scores(y)"], {}, "is the response"),
        (["y ~ a", "scores(event)"], {}, "holds categories"),
        (["event ~ a", "scores(old)"], {}, "no probability"),
        (["event ~ a", "scores(chance)"], {"event": "no"}, "fall as the outcome rises"),
        (["claims ~ a", "scores(old)"], {"family": "poisson"}, "no Poisson deviance"),
        (["cost ~ a", "boosting(log(cost) ~ a)"], {}, "scored on cost"),
        (["event ~ a", "boosting(event ~ a + offset(b))"], {}, "offset under the logit link"),
        (["y ~ a", "boosting(y ~ 1)"], {}, "no predictors"),
        (["y ~ a", "boosting(y ~ a)"], {"folds": 10, "repeats": 101}, "1,010 times"),
        (["y ~ a", sr.Estimator(KNeighborsRegressor(), "y ~ a")], {"weights": "w"}, "no sample_weight"),
        (["y ~ a", sr.Estimator(LinearRegression(), "y ~ log(b)")], {}, r"gaps in log\(b\)"),
        (["y ~ a", sr.Estimator(LogisticRegression(), "y ~ a")], {}, "is a classifier"),
        (["event ~ a", sr.Estimator(LinearSVC(), "event ~ a")], {}, "no probabilities"),
        (["y ~ a", sr.Estimator(KNeighborsRegressor(500), "y ~ a")], {}, "raised ValueError"),
    ],
)
def test_refusals(data, models, options, words):
    with pytest.raises(sr.SelreportError, match=words):
        sr.compare(data, models, **QUICK | options)


def test_prepared_columns_are_those_of_a_candidate(data):
    data = data.assign(b=data.b.mask(data.index % 7 == 0))
    formula = "y ~ bin(a) + ifelse(is.na(b), 0, b) + is.na(b)"
    evidence = sr.compare(data, [formula, sr.Estimator(LinearRegression(), formula)], **QUICK).evidence
    assert list(evidence.n) == [240, 240]
    assert evidence.cv_mean.iloc[1] == pytest.approx(evidence.cv_mean.iloc[0])
    with pytest.raises(sr.SelreportError, match="cannot learn woe"):
        sr.compare(data, ["event ~ a", trees("event ~ woe(a)")], **QUICK)
