"""The genomics example draws the conclusion that was planted."""

from functools import partial

import pytest

import selreport as sr
from examples import genomics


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
    genomics.main(tmp_path)
    assert "points to few large effects" in capsys.readouterr().out.splitlines()[0]
    assert {path.name for path in tmp_path.glob("*.html")} == {"sparse.html", "dense.html"}
