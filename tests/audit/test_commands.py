import json
import os

import pytest

from selreport.audit.diff import explain

STUDY = 'data = "trial.csv"\nfolds = 3\nrepeats = 1\nsubsamples = 20\n[models]\nline = "y ~ x + site"\n'
QUICK = ("--folds", 3, "--repeats", 1, "--subsamples", 20, "--format", "json")


def test_verify_exits_with_0_1_or_2(home, command, frame):
    status, said = command("verify", home / "defense")
    assert (status, said.endswith("is verified.\n")) == (0, True)
    frame[1:].to_csv(home / "other.csv", index=False)
    status, said = command("verify", home / "defense", "--data", home / "other.csv", "--json")
    assert (status, json.loads(said)["ok"]) == (1, False)
    status, said = command("verify", home)
    assert (status, "holds no results.json" in said) == (2, True)


def test_the_demo_verifies_from_its_folder(tmp_path, command):
    assert command("demo", "--out", tmp_path / "demo", "--format", "json")[0] == 0
    assert command("verify", (tmp_path / "demo").rename(tmp_path / "sent"))[0] == 0


def test_a_study_file_has_its_log_beside_it_and_diff_explains_two_runs(home, command):
    (home / "study.toml").write_text(STUDY)
    assert command("compare", home / "study.toml", "-m", "tried: y ~ z")[0] == 0
    status, said = command(
        "defend", home / "study.toml", "--out", home / "a" / "b", "--format", "json", "--seed", 2
    )
    assert status == 0
    assert "run before with 1 other candidate." in said
    assert len((home / "study.history.jsonl").read_text().splitlines()) == 2

    status, said = command("diff", home / "defense", home / "a" / "b")
    assert status == 0
    for line in ("Removed short: y ~ x", "seed: 1 → 2", "The folds differ", "Selected: line, in both"):
        assert line in said
    assert "Software" not in said
    assert "the results are the same" in command("diff", home / "defense", home / "full" / "report.pdf")[1]


def test_diff_tells_other_columns_from_other_data(frame, defend):
    first = defend(frame, test_size=12).record
    wider = explain(first, defend(frame, {"line": "y ~ x + z + site"}, test_size=12).record)
    assert "Data" not in wider
    assert wider["Candidates"][0] == "Changed line: y ~ x + site → y ~ x + z + site"
    assert explain(first, defend(frame.assign(y=frame.y + 1), test_size=12).record)["Data"] == [
        "The analysed values differ in y.",
        "The sealed test set differs.",
    ]


def test_without_a_study_file_the_log_goes_beside_the_output_and_never_the_data(home, tmp_path, command):
    before = set(home.iterdir())
    for out, extra in (("a", []), ("b", ["--no-history"])):
        assert (
            command("defend", home / "trial.csv", "-m", "y ~ x", "-o", tmp_path / out, *QUICK, *extra)[0] == 0
        )
    assert len((tmp_path / "trial.history.jsonl").read_text().splitlines()) == 1
    assert set(home.iterdir()) == before


@pytest.mark.parametrize("out", ["trial.csv", "trial.csv/below", "locked", "locked/below"])
def test_an_unwritable_folder_is_refused_before_the_work(home, command, out, monkeypatch):
    (home / "locked").mkdir(0o500)
    if "locked" in out and os.access(home / "locked", os.W_OK):
        pytest.skip("this user can write anywhere")
    monkeypatch.setattr("selreport.defend", lambda *_, **__: pytest.fail("the work began"))
    before = set(home.rglob("*"))
    status, said = command("defend", home / "trial.csv", "-m", "y ~ x", "--out", home / out)
    assert (status, "Choose another" in said) == (2, True)
    assert set(home.rglob("*")) == before
