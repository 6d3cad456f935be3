import json

import pytest

import selreport as sr
from selreport.audit.hashes import json_digest
from selreport.audit.history import check_log


def test_the_record_names_candidates_tried_before(original):
    history = sr.load(original / "defense").record.provenance.history
    assert (history.entry, history.runs, history.other_studies) == (2, 1, 1)
    assert history.other_candidates == ["y ~ z"]


def test_the_log_knows_the_data_and_the_test_set_again(tmp_path, frame, defend):
    def history(data, formula, **options):
        return defend(data, [formula], history=tmp_path / "log.jsonl", **options).record.provenance.history

    assert history(frame, "y ~ x", test_size=12).test_scorings == 0
    again = history(frame.assign(w=frame.z * 2), "y~x + w", test_size=12)
    assert (again.runs, again.other_candidates, again.test_scorings, again.test_other_studies) == (
        1,
        ["y ~ x"],
        1,
        1,
    )
    other = history(frame[:45], "y ~ x", test_data=frame[45:])
    assert (other.entry, other.runs, other.test_scorings) == (3, 0, 0)
    assert history(frame[:40], "y ~ z", test_data=frame[45:]).test_scorings == 1


def test_the_library_writes_nothing_unless_asked(home, defend, monkeypatch):
    monkeypatch.chdir(home)
    before = set(home.rglob("*"))
    assert defend(home / "trial.csv").record.provenance.history is None
    assert set(home.rglob("*")) == before


def test_a_python_caller_who_rescores_a_test_set_is_told_so(tmp_path, frame, defend):
    assert defend(frame, ["y ~ x"], test_size=12).record.provenance.history is None
    second = defend(frame, test_size=12)
    text = " ".join(second.save(tmp_path / "second.html").read_text().split())
    assert "scored once before, under 1 different study" in text
    assert "the same Python process had scored this test set once before" in text
    assert sr.verify(second.save(tmp_path / "second.json"), frame).ok  # which is no scoring
    assert defend(frame, test_size=12, seed=2).record.provenance.history is None
    for earlier in (2, 3):  # each counts once, in the log or not
        history = defend(frame, test_size=12, history=tmp_path / "log.jsonl").record.provenance.history
        assert history.test_scorings == earlier


def rewritten(lines):
    """A chain that is sound in itself, without its first entry."""
    entry = json.loads(lines[1]) | {"entry": 1, "previous": None}
    del entry["sha256"]
    return [json.dumps(entry | {"sha256": json_digest(entry)})]


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        (lambda lines: lines[1:], "line 1 holds entry 2, where entry 1 belongs"),
        (lambda lines: lines[:1], "has lost entries"),
        (lambda lines: [], "has lost entries"),
        (lambda lines: lines[::-1], "line 1 holds entry 2"),
        (lambda lines: [lines[0].replace("y ~ z", "y ~ x"), lines[1]], "line 1 was edited"),
        (lambda lines: [*lines, lines[1][:40]], "line 3 is not an entry"),
        (lambda lines: [*rewritten(lines), lines[1]], "line 2 does not follow"),
        (rewritten, "has lost entries"),
    ],
)
def test_a_changed_log_is_found(home, change, fault):
    log = home / "runs.jsonl"
    log.write_text("\n".join(change(log.read_text().splitlines())))
    (difference,), _ = check_log(log, sr.load(home / "defense").record)
    assert fault in difference


def test_later_runs_only_add_lines_and_are_noted(home):
    log = home / "runs.jsonl"
    before = log.read_bytes()
    sr.compare(home / "trial.csv", ["y ~ site"], history=log)
    assert log.read_bytes().startswith(before)
    notes = ["The log holds 1 later run of other studies on this data."]
    assert check_log(log, sr.load(home / "defense").record) == ([], notes)


def test_a_broken_log_or_another_file_is_never_added_to(home, defend):
    (home / "runs.jsonl").write_text("notes\n")
    with pytest.raises(sr.OutputError, match="is broken: line 1 is not an entry"):
        defend(home / "trial.csv", history=home / "runs.jsonl")
    with pytest.raises(sr.OutputError, match=r"ends in \.jsonl"):
        defend(home / "trial.csv", history=home / "trial.csv")
    assert (home / "runs.jsonl").read_text() == "notes\n"
