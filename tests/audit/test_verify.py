import shutil

import numpy as np
import pytest

import selreport as sr
from selreport.audit.values import beyond_tolerance, pairs


def test_an_untouched_study_verifies_after_a_move_and_nothing_is_written(home):
    before = {path: path.read_bytes() for path in home.rglob("*") if path.is_file()}
    outcome = sr.verify(home / "defense")
    assert (outcome.ok, outcome.not_rechecked) == (True, [])
    assert "The log runs.jsonl is unbroken and holds this run." in outcome.confirmed
    assert {path: path.read_bytes() for path in home.rglob("*") if path.is_file()} == before


def test_one_changed_cell_is_found_and_its_column_named(home, frame):
    frame.loc[10, "x"] += 0.01
    frame.to_csv(home / "trial.csv", index=False)
    assert "trial.csv differs from its hash" in sr.verify(home / "defense").differences[0]
    file, values = sr.verify(home / "defense", home / "trial.csv").differences
    assert file.startswith("The data file trial.csv differs")
    assert values == "The data differ from those analysed in column 'x'."


def test_a_changed_cell_that_no_candidate_uses_is_found_in_a_file_and_in_a_frame(home, frame, defend):
    saved = defend(frame).save(home / "frame.json")
    frame.loc[10, "z"] += 0.01
    frame.to_csv(home / "trial.csv", index=False)
    outcome = sr.verify(home / "defense", home / "trial.csv")
    assert [sentence[:13] for sentence in outcome.differences] == [
        "The data file",
        "run_id is '" + outcome.run_id[:2],
    ]
    assert "The analysed values are those of the record." in outcome.confirmed
    assert "outside the values that were analysed" in sr.verify(saved, frame).differences[0]


def test_a_file_and_a_frame_of_the_same_values_stand_in_for_each_other(home, frame, defend):
    assert sr.verify(home / "defense", frame).ok
    assert sr.verify(defend(frame).save(home / "frame.json"), home / "trial.csv").ok


def test_other_data_are_a_difference_and_absent_data_a_refusal(home, frame):
    assert "cannot be rerun" in sr.verify(home / "defense", frame.drop(columns="x")).differences[0]
    assert sr.verify(home / "defense", frame[1:]).differences == [
        "The data have 59 rows, and the record has 60."
    ]
    (home / "trial.csv").unlink()
    with pytest.raises(sr.DataError, match=r"'trial\.csv' is not where it was\. Give it with --data"):
        sr.verify(home / "defense")


@pytest.mark.parametrize("rehash", [False, True])
def test_one_edited_number_is_named(home, edit, rehash):
    def improve(values):
        values["evidence"][0]["cv_mean"] *= 0.9999

    edit(home / "defense" / "results.json", improve, rehash)
    first, number = sr.verify(home / "defense").differences
    assert ("does not hold this record" if rehash else "does not match its hash") in first
    assert number.startswith("evidence[line].cv_mean is ")


def test_an_edited_date_is_found_but_reformatting_is_no_edit(home, edit):
    edit(home / "defense" / "results.json", lambda values: None)
    assert sr.verify(home / "defense").ok
    edit(home / "defense" / "results.json", lambda values: values["provenance"].update(created="2001-01-01"))
    assert not sr.verify(home / "defense").ok


def test_one_removed_log_entry_fails(home):
    log = home / "runs.jsonl"
    log.write_text(log.read_text().splitlines(keepends=True)[0])
    assert sr.verify(home / "defense").differences == [
        "The log runs.jsonl has lost entries: it has 1 line, and this run was entry 2."
    ]


def test_a_study_with_its_own_parts_needs_them_again(tmp_path, frame, defend):
    (templates := tmp_path / "house").mkdir()
    (templates / "custom.css").write_text("h1 { color: navy }")
    own = {"functions": {"soft": lambda x: np.tanh(x / 9)}, "test_data": frame[45:], "templates": templates}
    defense = defend(frame[:45], ["y ~ soft(x)"], **own)
    saved = defense.save(tmp_path / "out" / "results.json")
    own["templates"] = shutil.move(templates, tmp_path / "moved")
    for key in own:
        with pytest.raises(sr.SelreportError, match=f"{key}="):
            sr.verify(saved, frame[:45], **{name: value for name, value in own.items() if name != key})
    assert sr.verify(saved, frame[:45], **own).ok
    assert sr.load(saved, functions=own["functions"]).predict(frame).equals(defense.predict(frame))

    (own["templates"] / "custom.css").write_text("h1 { display: none }")
    assert sr.verify(saved, frame[:45], **own | {"test_data": frame[46:]}).differences == [
        "The templates folder is not the one that the report was written with.",
        "The test data differ from those that were scored.",
    ]


@pytest.mark.parametrize(
    ("first", "second", "sd", "agree"),
    [
        ({"aic": 100.0}, {"aic": 100.00005}, 1, True),
        ({"aic": 100.0}, {"aic": 100.0002}, 1, False),
        ({"cv_mean": 1e-12}, {"cv_mean": 2e-12}, 1e-6, False),  # small units earn no slack
        ({"cv_diff": 0.0}, {"cv_diff": 1e-5}, 1e5, True),  # rounding error in a loss of 1e10
        ({"n": 10_000_000}, {"n": 10_000_001}, 1, False),
        ({"aic": None}, {"aic": 0.0}, 1, False),
        ({"x": 0.125, "message": "r = 0.12"}, {"x": 0.125 + 1e-15, "message": "r = 0.13"}, 1, True),
        ({"x": 0.125, "message": "r = 0.12"}, {"x": 0.125, "message": "r = 0.13"}, 1, False),
        ({"rows": [{"name": "a"}, {"name": "b"}]}, {"rows": [{"name": "b"}, {"name": "a"}]}, 1, False),
    ],
)
def test_tolerances(first, second, sd, agree):
    assert (not beyond_tolerance(list(pairs(first, second)), sd**2, sd)) == agree
