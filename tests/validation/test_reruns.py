"""Rerunning the rule on part of the rows, against a fresh comparison of those rows."""

import numpy as np
import pandas as pd
import pytest

import selreport as sr
from selreport.validation.reruns import rerun
from selreport.validation.workers import Workers, numerics

MODELS = {"a": "y ~ a", "ab": "y ~ a + b", "abc": "y ~ a + b + c"}


def borderline(rng, rows, binary):
    data = pd.DataFrame(rng.normal(size=(rows, 3)), columns=["a", "b", "c"])
    eta = data.a + (data.b + data.c) * (5.5 if binary else 2.8) / np.sqrt(rows)
    y = (rng.logistic(size=rows) < eta) * 1 if binary else eta + rng.normal(size=rows)
    return data.assign(y=y, fold=np.arange(rows) % 10)


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("rule", ["paired-one-se", "one-se", "min-cv", "bic", "aicc"])
def test_a_rerun_picks_what_a_fresh_comparison_picks(rule, binary, rng):
    data, options = borderline(rng, 100, binary), {"fold_column": "fold", "rule": rule}
    results = sr.compare(data, MODELS, **options).parts.results
    kept = results.splits.pools.draw(0.37, 12, rng)
    with numerics():
        picks = [results.name(pick) for pick in rerun(results, Workers(1), kept, "exact", "")]
    assert picks == [sr.compare(data[rows], MODELS, **options).selected for rows in kept]


@pytest.mark.parametrize("options", [{"goal": "explanation"}, {"nested": True}])
def test_the_expected_error_is_that_of_choosing_inside_each_fold(options, rng):
    data = borderline(rng, 80, False)
    options = {"fold_column": "fold", "subsamples": 20, **options}
    errors = []
    for fold in range(10):
        test = data[data.fold == fold]
        errors += list((test.y - sr.compare(data[data.fold != fold], MODELS, **options).predict(test)) ** 2)
    assert sr.defend(data, MODELS, **options).expected_error.estimate == pytest.approx(np.mean(errors))


def test_the_winner_among_many_useless_models_is_not_flattered(rng):
    data = pd.DataFrame(rng.normal(size=(50, 41))).add_prefix("x")
    defense = sr.defend(data, [f"x0 ~ x{j}" for j in range(1, 41)], subsamples=20, repeats=1)
    expected = defense.expected_error
    assert expected.estimate > 1.05 * defense.evidence.cv_mean[defense.selected]
    assert expected.low < 1 < expected.high
    assert defense.checks.status["baseline"] == "fail"
    assert defense.verdict == "not defensible"


def test_an_interval_on_few_rows_for_each_coefficient_is_called_rough(line):
    assert sr.defend(line(30), ["y ~ a + b + c"]).expected_error.rough
    assert not sr.defend(line(40), ["y ~ a + b + c"]).expected_error.rough


@pytest.mark.parametrize("role", ["time", "group"])
@pytest.mark.parametrize("rival", ["y ~ ns(a, 2)", "search(y ~ a + b)"])
def test_a_subsample_may_take_away_a_splits_whole_training_set(role, rival, rng):
    data = borderline(rng, 150, True).assign(period=np.arange(150) % 4)
    defense = sr.defend(data, ["y ~ a", rival], subsamples=20, repeats=1, **{role: "period"})
    assert defense.record.stability.subsamples >= 10
