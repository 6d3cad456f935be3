"""Each shortcut against the exact answer, and the sizes that choose them."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import selreport as sr
from selreport.api import demo
from selreport.checks.fitness import challenger
from selreport.checks.residuals import unequal_variance
from selreport.findings import learning, perturbation
from selreport.validation import shortcuts, workers
from selreport.validation.reruns import rerun
from tests.validation.test_reruns import MODELS, borderline

MANUAL = (Path(__file__).parents[2] / "docs/methods.md").read_text().partition("## Shortcuts")[2]


def test_the_manual_states_every_size():
    given = {float(digits.replace(",", "")) for digits in re.findall(r"\d[\d,]*\d", MANUAL)}
    sizes = {
        shortcuts.SMALL,
        shortcuts.FRESH_FOLDS,
        shortcuts.RERUNS,
        shortcuts.CURVES,
        shortcuts.ROWS_PER_COLUMN,
    }
    assert sizes | {challenger._ALL_REPEATS, challenger._LARGEST, unequal_variance._MOST_ROWS} <= given


@pytest.mark.parametrize(
    ("rows", "model", "size"),
    [
        (100, "y ~ a + b", 1),
        (1_000, "y ~ a + b", 4),
        (1_000, "I(y > 0) ~ a", 12),
        (100, "y ~ ns(a, 3)", 11),
        (500, "y ~ C(level, Sum)", 2 * 4),
        (500, "y ~ factor(level)", 2 * (50 / 30) ** 2),
        (100, "forward(y ~ a + b + c)", 30),
        (100, "search(y ~ a + b + c)", 30 + 1.25**3),
        (100, "lasso(I(y > 0) ~ a + b)", 300),
    ],
)
def test_a_size_is_as_the_manual_counts_it(rows, model, size, line):
    results = sr.compare(
        line(rows).assign(level=np.arange(rows) % 60), [model], folds=5, repeats=1
    ).parts.results
    assert results.size == pytest.approx(5 * size)


@pytest.mark.parametrize("response", ["reduction", "I(reduction > 9)"])
def test_a_study_as_small_as_the_demo_takes_none(response):
    models = [model.formula.replace("reduction", response) for model in demo.MODELS.values()]
    record = sr.defend(demo.simulated_trial(), models).record
    assert record.validation.approximations == []
    assert (record.stability.seeds, [one.runs for one in record.stability.perturbations]) == (
        20,
        [40, 20, 20, 20, 100],
    )


def test_fewer_subsamples_of_a_lone_penalty_path_change_no_check(line, monkeypatch):
    data, lasso = line(), {"lasso": sr.Lasso("y ~ a + b + c", penalties=[0.3, 0.1, 0.03])}
    full = sr.defend(data, lasso, folds=5, repeats=1).record
    monkeypatch.setattr(perturbation, "CURVES", 1)
    fewer = sr.defend(data, lasso, folds=5, repeats=1).record
    assert (full.stability.subsamples, fewer.stability.subsamples) == (100, 20)
    assert [(one.status, one.effect) for one in fewer.checks] == [
        (one.status, one.effect) for one in full.checks
    ]
    for step, share in full.stability.subsample_shares.items():  # two standard errors of 20 draws
        assert fewer.stability.subsample_shares.get(step, 0) == pytest.approx(share, abs=0.22)


def test_tuning_the_tasks_changes_no_result(rng, monkeypatch):
    data = borderline(rng, 3_000, True)
    first = sr.defend(data, MODELS, jobs=1)
    monkeypatch.setattr(workers, "_TASK_SIZE", 300)
    second = sr.defend(data, MODELS, jobs=1)
    assert first.record.validation.approximations != []
    assert (first.record.validation, first.record.stability.subsample_shares) == (
        second.record.validation,
        second.record.stability.subsample_shares,
    )


@pytest.mark.parametrize(
    ("method", "rows", "removed", "agreement"),
    [("one refit", 1_200, 0.01, 0.9), ("one refit", 1_200, 0.37, 0.85), ("one repeat", 100, 0.37, 0.8)],
)
@pytest.mark.parametrize("binary", [False, True])
def test_a_quick_rerun_picks_as_the_exact_one(method, rows, removed, agreement, binary, rng):
    same, picked = [], set()
    for _ in range(4):
        results = sr.compare(borderline(rng, rows, binary), MODELS, repeats=3).parts.results
        kept = results.splits.pools.draw(removed, 20, rng)
        with workers.numerics():
            exact, quick = (rerun(results, workers.Workers(1), kept, way, "") for way in ("exact", method))
        same.append(np.mean(exact == quick))
        picked |= set(exact)
    assert len(picked) > 1  # the candidates are close, so agreement is not for free
    assert np.mean(same) >= agreement


def test_the_studys_own_repeats_stand_in_for_fresh_folds(rng, monkeypatch):
    shares = []
    for _ in range(8):
        summary = sr.compare(borderline(rng, 300, False), MODELS).parts
        for limit in (np.inf, 0):
            monkeypatch.setattr(perturbation, "FRESH_FOLDS", limit)
            with workers.numerics():
                picks = perturbation.picks_over_seeds(summary.results, summary.validator, taken := {})
            assert bool(taken) == (limit == 0)
            shares.append(picks.share(summary.index))
    exact, quick = np.reshape(shares, (-1, 2)).T
    assert np.abs(exact - quick).mean() < 0.15


@pytest.mark.parametrize(
    ("bend", "limit"), [(0, "_ALL_REPEATS"), (0.15, "_ALL_REPEATS"), (0.15, "_LARGEST"), (0.5, "_LARGEST")]
)
def test_the_challenger_on_one_repeat_agrees_with_all(bend, limit, line, monkeypatch):
    data = line(2_000).eval(f"y = y + {bend} * a * a")
    exact = sr.defend(data, ["y ~ a + b"])
    monkeypatch.setattr(challenger, limit, 1_000)
    quick = sr.defend(data, ["y ~ a + b"])
    assert [len(one.record.validation.approximations) for one in (exact, quick)] == [0, 1]
    assert quick.checks.status["challenger"] == exact.checks.status["challenger"]
    assert_allclose(*(one.record.performance.challenger.cv_mean for one in (quick, exact)), rtol=3e-3)


@pytest.mark.parametrize("widening", [0, 0.25, 0.5])
def test_spaced_rows_find_the_same_unequal_variance(widening, rng, monkeypatch):
    x = rng.normal(size=12_000)
    data = pd.DataFrame({"x": x, "y": x + rng.normal(size=len(x)) * np.exp(widening * x)})
    exact = sr.defend(data, ["y ~ x"], repeats=1).checks.loc["unequal-variance"]
    monkeypatch.setattr(unequal_variance, "_MOST_ROWS", 4_000)
    quick = sr.defend(data, ["y ~ x"], repeats=1).checks.loc["unequal-variance"]
    assert (quick.status, quick.effect) == (exact.status, pytest.approx(exact.effect, rel=0.08))


def test_fewer_refits_give_nearly_the_same_curves(line, monkeypatch):
    data = line(2_000)
    exact = sr.defend(data, MODELS).record.performance
    monkeypatch.setattr(learning, "CURVES", 0)
    quick = sr.defend(data, MODELS).record.performance
    assert_allclose(*([point.test_loss for point in one.learning_curve] for one in (quick, exact)), rtol=0.01)
    assert_allclose(*([point.remainder for point in one.variance] for one in (quick, exact)), rtol=0.01)
    assert quick.variance != exact.variance
