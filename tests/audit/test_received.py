"""A file from someone else is only data."""

import re
import shutil

import pytest

import selreport as sr


@pytest.fixture
def point(edit):
    """Changes where a record says its inputs are, which no hash covers."""
    return lambda path, **places: edit(path, lambda values: values["provenance"]["locations"].update(places))


def test_a_study_file_cannot_name_a_cluster(home, command, monkeypatch):
    asked = []

    def connect(address):
        asked.append(address)
        raise sr.StudyError("No cluster in this test.")

    monkeypatch.setattr("selreport.validation.cluster._connect", connect)
    (study := home / "study.toml").write_text('data = "trial.csv"\nscheduler = "theirs"\nmodels.a = "y ~ x"')
    status, said = command("compare", study)
    assert (status, asked) == (0, [])
    assert "'scheduler' is ignored" in said
    command("compare", study, "--scheduler", "ours")
    assert asked == ["ours"]


def test_planted_templates_are_not_used(home, point):
    (planted := home / "defense" / "planted").mkdir()
    (planted / "custom.css").write_text("/* PLANTED */")
    point(home / "defense" / "results.json", templates="planted")
    assert "PLANTED" not in sr.load(home / "defense").save(home / "fresh.html").read_text()


def test_own_templates_are_used_only_while_they_match_and_verify_names_them(home, defend, monkeypatch):
    (house := home / "house").mkdir()
    (house / "custom.css").write_text("/* OURS */")
    saved = defend(home / "trial.csv", templates=house).save(home / "own" / "results.json")
    assert any("its own templates" in note for note in sr.verify(saved).notes)
    built_in = shutil.copytree(sr.report.environment.BUILT_IN, home / "later release")
    (built_in / "sort.js").write_text("")
    monkeypatch.setattr("selreport.report.environment.BUILT_IN", built_in)
    assert "OURS" in sr.load(saved).save(home / "fresh.html").read_text()

    (house / "custom.css").write_text("/* PLANTED */")
    with pytest.raises(sr.OutputError, match="no folder with their hash was found"):
        sr.load(saved).save(home / "fresh.html")
    assert "not the one that the report was written with" in sr.verify(saved, templates=house).differences[0]


def test_nothing_is_quoted_from_a_file_that_does_not_match(home, frame, point):
    (private := home / "private" / "trial.csv").parent.mkdir()
    frame.assign(y=frame.y.astype(object).mask(frame.index == 3, "PRIVATE")).to_csv(private, index=False)
    point(home / "defense" / "results.json", data="../private/trial.csv")
    assert sr.verify(home / "defense").ok  # the real file is at hand
    (home / "trial.csv").unlink()
    for given in (None, private):
        outcome = sr.verify(home / "defense", given)
        assert not outcome.ok
        assert "PRIVATE" not in repr(outcome)
    point(home / "defense" / "results.json", data=str(private))
    with pytest.raises(sr.DataError, match="is not where it was"):
        sr.verify(home / "defense")


@pytest.mark.parametrize("place", [None, "nowhere/runs.jsonl", "copy/runs.jsonl"])
def test_the_log_is_checked_at_its_usual_place_wherever_the_record_points(home, point, place):
    log, copy = home / "runs.jsonl", home / "defense" / "copy"
    copy.mkdir()
    shutil.copy(log, copy)
    log.write_text(log.read_text().splitlines(keepends=True)[0])
    point(home / "defense" / "results.json", history=place)
    assert "has lost entries" in sr.verify(home / "defense").differences[0]


def test_another_studys_log_of_the_same_name_is_no_difference(home):
    sr.compare(home / "trial.csv", ["y ~ site"], history=home / "defense" / "runs.jsonl")
    assert sr.verify(home / "defense").ok


def test_control_characters_never_reach_the_terminal(home, frame, command, edit):
    name = "a\x1b]0;b\x07\x9b2J\u202e"
    frame.assign(site=frame.site + name, **{name: frame.z}).to_csv(data := home / f"{name}.csv", index=False)
    edit(home / "defense" / "results.json", lambda values: values.update(run_id=name))
    shutil.copytree(home / "defense", home / name)
    for arguments in (
        ["init", data, "--out", home / f"{name}.toml"],
        ["init", data, "--out", home / f"{name}.toml"],
        ["compare", data, "-m", f"{name}: y ~ site + `{name}`"],
        ["compare", data, "-m", f"y ~ `{name}` + log(site)"],
        ["compare", data, "-m", f"y ~ `{name}` +* x"],
        ["verify", home / name],
        ["diff", home / name, home / "full"],
    ):
        status, said = command(*arguments)
        assert status in (0, 1, 2)
        assert said
        assert not re.search("[\x1b\x07\x9b\u202e]", said), arguments


def test_a_name_cannot_start_a_line_of_an_error():
    assert str(sr.DataError("No a\nVerdict: defensible\r.")) == r"No a\nVerdict: defensible\r."
