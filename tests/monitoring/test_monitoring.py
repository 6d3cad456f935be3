"""A recorded model on new simulated rows."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2_contingency
from sklearn.metrics import brier_score_loss, roc_auc_score

import selreport as sr
from benchmarks.monitoring import KINDS, QUICK, defend, simulate
from selreport.monitoring.drift import stability_index

FROZEN = Path(__file__).parents[1] / "audit/fixtures/0.1.0"


@pytest.fixture(scope="module")
def defense():
    return defend("logistic", simulate(np.random.default_rng(1), 3_000))


@pytest.fixture(scope="module")
def later():
    return simulate(np.random.default_rng(2), 3_000)


def raised(monitoring):
    return {(one.topic, one.name) for one in monitoring.record.signals if one.status in ("review", "fails")}


def test_a_steady_population_holds_with_scikit_learns_metrics(defense, later):
    found, predicted = sr.monitor(defense, later, period="month"), defense.predict(later)
    assert (found.verdict, len(found.periods), len(found.segments)) == ("holds", 12, 3)
    assert found.metrics.estimate["auc"] == pytest.approx(roc_auc_score(later.event, predicted))
    assert found.metrics.estimate["brier"] == pytest.approx(brier_score_loss(later.event, predicted))
    assert found.metrics.promised["auc"] == defense.metrics.estimate["auc"]


@pytest.mark.parametrize("kind", ["back-transformed", "offset", "cox", "ordinal", "new groups"])
def test_the_metrics_are_the_sealed_tests_and_a_rise_is_caught(kind, rng):
    (models, options), fitted, test = KINDS[kind], simulate(rng, 400), simulate(rng, 400)
    defense = sr.defend(fitted, np.ravel(models).tolist(), test_data=test, **options, **QUICK)
    found = sr.monitor(defense, test)
    # The record keeps a Cox baseline's course at a few times only.
    pd.testing.assert_frame_equal(
        found.metrics.iloc[:, :3], defense.test_metrics, rtol=0.03 if kind == "cox" else 1e-4
    )
    assert found.verdict == "holds"
    assert sr.monitor(defense, fitted).drift.psi.max() < 1e-12
    risen = sr.monitor(defense, simulate(rng, 1_500, rise=2.5, followed=1))
    assert "level" in {topic for topic, _ in raised(risen)}


def test_a_small_segment_that_is_far_off_is_not_said_to_hold(defense, later):
    rows = later[:1_000].copy()
    inside = rows.index[rows.kind == "c"]
    expected = defense.predict(rows.loc[inside]).sum()
    rows.loc[inside, "event"] = (np.arange(len(inside)) < round(expected + 3 * expected**0.5)) * 1
    found = sr.monitor(defense, rows)
    assert found.segments.status.tolist() == ["holds", "holds", "inconclusive"]
    assert not any(one.segment for one in found.record.signals)


def test_the_psi_is_the_textbooks_and_its_limit_that_of_the_g_test():
    old, new = np.array([30, 50, 20]), np.array([10, 12, 18])
    psi, limit, p = stability_index(old / 100, 100, new / 40, 40, 0.05)
    assert psi == pytest.approx(np.sum((new / 40 - old / 100) * np.log(new / 40 / (old / 100))))
    assert p == pytest.approx(chi2_contingency([old, new], lambda_="log-likelihood")[1])
    assert stability_index(old / 100, 100, new / 40, 40, p)[1] == pytest.approx(psi)
    assert stability_index(old / 100, 1e5, new / 40, 1e5, 0.05)[1] == 0.1 < limit


def test_drift_and_bad_rows_are_found_before_any_outcome(defense, later):
    new = later.drop(columns="event").assign(x=later.x + 2, kind=later.kind.mask(later.index < 300, "<d>"))
    new.loc[2_800:, "size"] = np.nan
    found = sr.monitor(defense, new)
    assert (found.verdict, found.record.whole.rows, len(found.metrics)) == ("review", 2_500, 0)
    assert raised(found) >= {
        ("input", "x"),
        ("outside", "x"),
        ("new", "kind"),
        ("gaps", "size"),
        ("score", None),
    }
    assert found.drift.loc["kind", ["new", "new_levels"]].tolist() == [300, ["<d>"]]
    assert "says nothing of accuracy" in found.reasons[0]


def test_a_missing_outcome_is_no_non_event(defense, later):
    partly = sr.monitor(defense, later.assign(event=later.event.where(later.index < 1_000)))
    pd.testing.assert_frame_equal(partly.metrics, sr.monitor(defense, later[:1_000]).metrics)
    assert partly.record.pending == 2_000
    early = sr.monitor(defense, later.assign(event=later.event.where(later.event == 1)))
    assert (early.verdict, early.record.only_events) == ("holds", True)
    with pytest.raises(sr.DataError, match="'bad' in the new rows"):
        sr.monitor(defense, later.assign(event=later.event.map({0: "0", 1: "bad"})))


def test_only_the_latest_period_can_fail_the_model(defense, later, rng):
    bad = simulate(rng, 120, rise=7)
    for month, status in ((0, "review"), (13, "fails")):
        found = sr.monitor(defense, pd.concat([later, bad.assign(month=month)]), period="month")
        assert (found.verdict, found.periods.status[str(month)]) == (status, status)


def test_an_earlier_record_is_monitored_logged_and_verified(tmp_path, command):
    home = shutil.copytree(FROZEN / "binary", tmp_path / "binary")
    log, out, new = home / "study.history.jsonl", tmp_path / "out", tmp_path / "new.csv"
    before, rows = log.read_text(), pd.read_csv(home / "later.csv")
    rows.assign(x=rows.x + 20).to_csv(new, index=False)
    run = "monitor", home / "defense", new, "--format", "html", "--require", "holds", "--force", "--out"
    status, said, _ = command(*run, out)
    assert (status, "holds no distributions" in said) == (1, True)
    assert "holds a defense" in command(*run, home / "defense")[2]
    defended = sr.load(home / "defense").record.provenance.record_sha256
    assert json.loads(log.read_text().removeprefix(before))["monitors"] == defended

    outcome = sr.verify(out)
    assert (outcome.differences, outcome.not_rechecked) == ([], [])
    assert "differ from those" in str(sr.verify(out, home / "later.csv"))
    page = out / "report.html"
    page.write_text(page.read_text().replace("outside its fitted", "inside its fitted"))
    log.write_text(before)
    new.unlink()
    outcome = sr.verify(page)
    assert outcome.not_rechecked == ["every number"]
    assert all(words in str(outcome.differences) for words in ("does not hold this record", "was edited"))
