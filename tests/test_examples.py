"""Each example runs, draws the conclusion that its data hold, and verifies."""

from functools import partial
from pathlib import Path

import pandas as pd
import pytest

import selreport as sr
from examples import credit_risk, genomics, survival
from selreport.api import demo
from selreport.study.file import load_study

pytestmark = pytest.mark.usefixtures("fewer_reruns")

EXAMPLES = Path(__file__).parents[1] / "examples"


def test_in_the_demo_bic_and_cross_validation_disagree_whatever_the_folds():
    trial = demo.simulated_trial()
    pd.testing.assert_frame_equal(pd.read_csv(EXAMPLES / "trial.csv"), trial.reset_index(drop=True))
    for seed in range(1, 6):
        picks = sr.compare(trial, demo.MODELS, seed=seed).parts.choice.by_rule
        assert (picks["bic"], picks["min-cv"]) == ("lean", "clinical")


def test_the_trial_portfolio(tmp_path):
    study = load_study(EXAMPLES / "trial.toml")
    defense = sr.defend(study.data, study.models, **study.options)
    assert (defense.selected, defense.verdict) == ("lean", "defensible")
    assert "Phase 2" in defense.save(tmp_path / "report.html").read_text()
    defense.save(tmp_path / "results.json")
    assert sr.verify(tmp_path).differences == []


def test_the_credit_risk_validation(tmp_path, monkeypatch):
    for kind in (sr.Defense, sr.Monitoring):  # the regulated walk-through writes and signs such PDFs
        monkeypatch.setattr(
            kind, "save", lambda self, path, save=kind.save: save(self, path.with_suffix(".json"))
        )
    defense, loans = credit_risk.main(tmp_path)
    assert (defense.selected, defense.verdict) == ("scorecard", "defensible")
    assert defense.record.choice.rule_pick == "curved"
    assert defense.record.performance.test.drawn == "from the latest period"
    incumbent, boosted = defense.record.benchmarks
    assert incumbent.held_out.versus_selected == "worse"
    assert boosted.held_out.versus_selected == "indistinguishable"
    assert sr.verify(tmp_path / "credit-risk.json", loans).differences == []

    verdicts, year = credit_risk.monitor_year(tmp_path / "credit-risk.json")
    assert verdicts == ["holds", "holds", "review", "fails"]
    outcome = sr.verify(tmp_path / "credit-risk-monitoring.json", year)
    assert (outcome.differences, outcome.not_rechecked) == ([], [])


def test_the_survival_trial(tmp_path, monkeypatch):
    monkeypatch.setattr(sr.Defense, "save", lambda _, path: path)  # other tests render a survival report
    defense, _ = survival.main(tmp_path)
    ratio = defense.record.exposure.estimates[0].candidates["adjusted"].ratio
    assert (defense.selected, defense.verdict) == ("adjusted", "defensible")
    assert ratio.low < 0.65 < ratio.high < 1
    assert [curve.group.level for curve in defense.record.follow_up.curves] == ["control", "treated"]


@pytest.mark.parametrize(
    ("study", "winner", "loser"), [("sparse", "lasso", "ridge"), ("dense", "ridge", "lasso")]
)
def test_the_right_penalty_wins_clearly(study, winner, loser):
    comparison = sr.compare(genomics.simulate(study), genomics.MODELS, repeats=1, jobs=1)
    evidence = comparison.evidence
    rival = evidence[evidence.index.str.startswith(loser)].sort_values("cv_mean").iloc[0]
    assert comparison.selected.startswith(winner)
    assert rival["cv_diff"] > 2 * rival["cv_diff_se"]
    if study == "sparse":
        assert set(comparison.coefficients["estimate"].abs().nlargest(3).index) == set(genomics.DRIVERS)


def test_the_script_writes_both_reports(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(genomics, "PATIENTS", 40)
    monkeypatch.setattr(genomics, "GENES", 60)
    monkeypatch.setattr(genomics, "DRIVERS", {"gene_00007": 1.0})
    monkeypatch.setattr(sr, "defend", partial(sr.defend, folds=3, repeats=1, subsamples=20, jobs=1))
    dense, genes = genomics.main(tmp_path)
    assert "points to few large effects" in capsys.readouterr().out.splitlines()[0]
    assert {path.name for path in tmp_path.glob("*.html")} == {"sparse.html", "dense.html"}
    assert sr.verify(dense.save(tmp_path / "dense.json"), genes).differences == []
