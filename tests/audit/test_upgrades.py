"""What earlier releases wrote must load, predict, render and verify. See fixtures/freeze.py."""

import hashlib
import json
import re
import shutil
from pathlib import Path

import jsonschema
import numpy as np
import pandas as pd
import pytest

import selreport as sr
from selreport.api import rerun
from selreport.audit import provenance, revisions
from selreport.audit.provenance import amended
from selreport.audit.schema import results_schema
from selreport.record.model import Alias

FIXTURES = Path(__file__).with_name("fixtures")
# A release is frozen once. If one of these no longer holds, restore the files: users cannot rewrite theirs.
FROZEN = {"0.1.0": "c87826b049b95aebd941953be5cb61b967c71bc37e39cb76e7d17a7528809b5f"}
RECORDS = sorted(FIXTURES.glob("*.*.*/**/results.json"))
EVERY_RECORD = pytest.mark.parametrize("path", RECORDS, ids=lambda path: "-".join(path.parts[-4:-1]))


@pytest.fixture
def bare(tmp_path):
    """A record of 0.1.0 with its data, but no log or document that would give a forgery away."""

    def copy(name):
        for path in (FIXTURES / "0.1.0" / name).rglob("*"):
            if path.suffix in (".csv", ".json"):
                shutil.copy(path, tmp_path)
        return tmp_path / "results.json"

    return copy


@pytest.fixture
def revise(monkeypatch):
    """Alters what a rerun gives, as another method would."""

    def revise(change):
        run = rerun.run_study
        monkeypatch.setattr(rerun, "run_study", lambda *study, **how: [change(run(*study, **how)[0])])

    return revise


def test_every_earlier_release_is_frozen_and_untouched():
    released = re.findall(r"^## (\d+\.\d+\.\d+)", (FIXTURES.parents[2] / "CHANGELOG.md").read_text(), re.M)
    assert set(released) - {sr.__version__} <= FROZEN.keys()
    for release, digest in FROZEN.items():
        paths = sorted((FIXTURES / release).rglob("*.*"), key=Path.as_posix)
        assert hashlib.sha256(b"".join(map(Path.read_bytes, paths))).hexdigest() == digest
        for path in (FIXTURES / release).rglob("results.json"):
            assert sr.load(path).record.provenance.versions["selreport"] == release


@EVERY_RECORD
def test_it_verifies_with_its_log_and_documents(path):
    outcome = sr.verify(path.parent)
    assert outcome.differences == [], "a change of method needs a line in audit/revisions.py"
    confirmed = " ".join(outcome.confirmed)
    for words in ("The record matches its hash", "simulated.csv matches its hash", "holds this run"):
        assert words in confirmed
    for document in path.parent.glob("report.*"):
        assert (
            f"{document.name} matches its checksum" in confirmed or f"{document.name} is, byte" in confirmed
        )


@EVERY_RECORD
def test_it_migrates_renders_and_is_saved_with_its_own_hash(path, tmp_path):
    defense = sr.load(path, templates=next(path.parents[1].glob("house"), None))
    jsonschema.validate(defense.record.model_dump(mode="json"), results_schema())
    html = defense.save(tmp_path / "again.html").read_text()
    assert defense.run_id in html
    assert ("whose method differs" in html) == (defense.record.provenance.method < revisions.METHOD)
    before, after = (json.loads(one.read_bytes()) for one in (path, defense.save(tmp_path / "again.json")))
    del before["provenance"]["locations"], after["provenance"]["locations"]
    assert json.dumps(before) == json.dumps(after)


def test_it_predicts_from_the_pdf_alone(tmp_path):
    def loaded(name):
        folder = FIXTURES / "0.1.0" / name
        defense = sr.load(shutil.copy(folder / "defense" / "report.pdf", tmp_path))
        data = pd.read_csv(folder / "simulated.csv")
        return defense.predict(data), defense.coefficients.estimate, data

    predicted, beta, data = loaded("linear")
    by_hand = beta["Intercept"] + beta["x"] * data.x + beta["site[T.west]"] * (data.site == "west")
    np.testing.assert_allclose(predicted, by_hand)
    predicted, beta, data = loaded("binary")
    np.testing.assert_allclose(predicted, 1 / (1 + np.exp(-beta["Intercept"] - beta["x"] * data.x)))


def test_its_study_file_runs_on_and_its_log_remembers(tmp_path, command):
    home = shutil.copytree(FIXTURES / "0.1.0" / "linear", tmp_path / "linear")
    status, said = command("defend", home / "study.toml", "--out", home / "new", "--format", "json")
    assert (status, "The test set has been scored 1 time before" in said) == (0, True)
    assert sr.verify(home / "defense").ok
    assert "Revision of the method: 1 → " in command("diff", home / "defense", home / "new")[1]


def test_what_the_method_changed_is_neither_a_difference_nor_confirmed(bare, edit):
    edit(path := bare("linear"), lambda values: values.update(verdict="conditional"), rehash=True)
    outcome = sr.verify(path)
    assert outcome.ok
    assert "the checks and the verdict" in outcome.not_rechecked
    assert "Not rechecked, because the method has changed: the checks and the verdict." in outcome.notes
    assert "verdict" not in " ".join(outcome.confirmed)
    assert "is verified in part" in repr(outcome)


@pytest.mark.parametrize(
    ("name", "keys", "place"),
    [
        ("linear", ("evidence", 0, "cv_mean"), "evidence[line].cv_mean"),
        ("linear", ("evidence", 3, "bic"), "evidence[best[2]].bic"),
        ("linear", ("model", "coefficients", 1, "estimate"), "model.coefficients[x].estimate"),
        ("linear", ("statistics", "durbin_watson"), "statistics.durbin_watson"),
        ("binary", ("evidence", 0, "cv_mean"), "evidence[plain].cv_mean"),
        ("binary", ("evidence", 2, "loglik"), "evidence[wards].loglik"),
        ("binary", ("model", "coefficients", 1, "estimate"), "model.coefficients[x].estimate"),
    ],
)
def test_a_forged_number_still_fails(bare, edit, name, keys, place):
    def forge(values):
        for key in keys[:-1]:
            values = values[key]
        values[keys[-1]] *= 0.999

    edit(path := bare(name), forge, rehash=True)
    (difference,) = sr.verify(path).differences
    assert difference.startswith(f"{place} is ")


@pytest.mark.parametrize(
    "forge",
    [
        lambda values: values["evidence"].pop(1),
        lambda values: values["provenance"].update(table_sha256="0" * 64),
        lambda values: values["provenance"].update(test_sha256="0" * 64),
        lambda values: values["provenance"].update(folds_sha256="0" * 64),
    ],
)
def test_a_dropped_rival_or_a_forged_hash_still_fails(bare, edit, forge):
    edit(path := bare("linear"), forge, rehash=True)
    assert not sr.verify(path).ok


def test_the_recorded_model_is_rechecked_though_the_rule_now_picks_another(bare, monkeypatch):
    monkeypatch.setattr("selreport.validation.results.CVResults.pick", lambda *_: 1)
    outcome = sr.verify(bare("linear"))
    assert outcome.ok
    assert any("model, performance and statistics" in sentence for sentence in outcome.confirmed)


def test_a_candidate_that_failed_may_now_have_numbers(bare, revise):
    def revive(record):
        rows = [row.model_copy(update={"aic_rank": 9}) for row in record.evidence[:3]]
        revived = rows[0].model_copy(update={"name": "flagged"})
        return record.model_copy(update={"evidence": [*rows, revived]})

    revise(revive)
    outcome = sr.verify(bare("binary"))
    assert outcome.ok
    assert any("'flagged' (failed before)" in phrase for phrase in outcome.not_rechecked)


@pytest.mark.parametrize(("then", "excused"), [({"x": 2, "Intercept": 4e-9}, True), ({"x": 3}, False)])
def test_an_alias_may_have_lost_its_rounding_error(bare, edit, revise, then, excused):
    alias = {"term": "twin", "equals": then, "size": 1}
    edit(path := bare("linear"), lambda values: values["model"].update(aliases=[alias]), rehash=True)
    now = {"aliases": [Alias(**alias | {"equals": {"x": 2}})]}
    revise(lambda record: record.model_copy(update={"model": record.model.model_copy(update=now)}))
    outcome = sr.verify(path)
    assert outcome.ok == excused
    assert any("determine 'twin'" in phrase for phrase in outcome.not_rechecked) == excused


def test_a_search_that_ended_at_a_failure_may_now_go_on(bare, edit):
    def cut_short(values):
        values["evidence"][3].update(failure="it is separated", loglik=None)
        del values["evidence"][4], values["paths"][0]["rows"][-1]

    edit(path := bare("linear"), cut_short, rehash=True)
    outcome = sr.verify(path)
    assert outcome.differences == []
    assert any("'best' (failed before)" in phrase for phrase in outcome.not_rechecked)


@pytest.mark.parametrize(("factor", "excused"), [(1 + 1e-5, True), (0.999, False)])
def test_a_penalised_fit_may_differ_only_in_its_last_digits(bare, edit, factor, excused):
    def nudge(values):
        values["evidence"][-1]["cv_mean"] *= factor

    edit(path := bare("linear"), nudge, rehash=True)
    outcome = sr.verify(path)
    assert outcome.ok == excused
    assert any("beyond the fourth, since the solver for 'lasso'" in one for one in outcome.not_rechecked)


def refuse(record):
    raise sr.DataError("Most rows are lost.")


def other_rows(record):
    return amended(record, table_sha256="0" * 64, column_digests={"y": "other"})


@pytest.mark.parametrize("change", [refuse, other_rows])
@pytest.mark.parametrize("in_memory", [False, True])
def test_a_refusal_or_other_rows_are_excused_only_on_the_recorded_data(
    bare, edit, revise, defend, change, in_memory
):
    path = bare("linear")
    data = path.with_name("simulated.csv")
    frame = pd.read_csv(data)
    if in_memory:
        defend(data := frame).save(path)
        edit(path, lambda values: values["provenance"].update(method=1), rehash=True)
    revise(change)
    outcome = sr.verify(path, data)
    assert outcome.ok
    assert outcome.not_rechecked[0].startswith("every number, since this release")
    assert not any("rerun" in sentence or "analysed" in sentence for sentence in outcome.confirmed)
    assert not sr.verify(path, frame.assign(y=frame.y + 1)).ok


def test_a_later_release_extends_the_table_by_a_line(home, revise, monkeypatch):
    revise(lambda record: record.model_copy(update={"statistics": {}}))
    assert not sr.verify(home / "defense").ok
    change = revisions.Change(revisions.METHOD + 1, "the classical statistics", "statistics")
    monkeypatch.setattr(revisions, "CHANGES", [*revisions.CHANGES, change])
    for module in (rerun, provenance):
        monkeypatch.setattr(module, "METHOD", change.revision)
    outcome = sr.verify(home / "defense")
    assert (outcome.differences, outcome.not_rechecked) == ([], ["the classical statistics"])


def test_a_later_method_is_refused(home, edit):
    edit(home / "defense" / "results.json", lambda values: values["provenance"].update(method=99), True)
    with pytest.raises(sr.OutputError, match="later method"):
        sr.verify(home / "defense")


def test_a_record_of_format_1_learns_its_decimal_mark_from_how_it_was_read(bare, edit):
    path = bare("linear")
    edit(
        path,
        lambda values: values["data"]["source"]["reading"].update({"Decimal mark": "comma"}),
        rehash=True,
    )
    assert sr.load(path).record.data.source.decimal_marks == [","]


def test_todays_checks_may_take_other_shortcuts(bare, revise):
    def with_a_shortcut(record):
        validation = record.validation.model_copy(update={"approximations": ["Another shortcut."] * 9})
        return record.model_copy(update={"validation": validation})

    revise(with_a_shortcut)
    assert sr.verify(bare("linear")).ok
