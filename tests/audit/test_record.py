import json
from pathlib import Path

import jsonschema
import numpy as np
import pandas as pd
import pytest

import selreport as sr
from selreport.audit.schema import results_schema

SCHEMA = json.loads((Path(__file__).parents[2] / "docs" / "results.schema.json").read_text())


def test_the_published_schema_is_current():
    assert results_schema() == SCHEMA, "python -m selreport.audit.schema > docs/results.schema.json"


def test_records_meet_the_schema(original):
    validator = jsonschema.Draft202012Validator(SCHEMA)
    validator.validate(values := json.loads((original / "defense" / "results.json").read_text()))
    assert not validator.is_valid(values | {"verdict": "fine"})


def test_the_record_holds_the_study_and_no_absolute_path(original):
    text = (original / "defense" / "results.json").read_text()
    values = json.loads(text)
    assert str(original.parent) not in text
    assert values["study"]["options"]["goal"] == "prediction"
    assert values["data"]["excluded"] == [{"reason": "x is missing", "rows": [5]}]
    assert values["provenance"]["locations"]["data"] == "../trial.csv"


def test_the_run_id_follows_the_study_and_the_values(original, frame, defend):
    saved, again = sr.load(original / "defense"), defend(frame)
    assert again.record.provenance.table_sha256 == saved.record.provenance.table_sha256
    assert again.run_id == saved.run_id
    assert defend(frame, seed=2).run_id != saved.run_id
    frame.loc[7, "y"] += 0.01
    assert defend(frame).run_id != saved.run_id


def test_a_fixed_clock_gives_the_same_bytes_whatever_the_workers(home, defend, monkeypatch):
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "1700000000")
    first, second = (
        defend(home / "trial.csv", history=home / "runs.jsonl", test_size=12, jobs=jobs)
        .save(home / f"out{jobs}" / "results.json")
        .read_bytes()
        for jobs in (1, 2)
    )
    # The documents follow from these bytes: see the byte-for-byte check in test_documents.py.
    assert first == second
    assert json.loads(first)["provenance"]["created"] == "2023-11-14T22:13:20+00:00"
    assert len((home / "runs.jsonl").read_text().splitlines()) == 4
    assert sr.verify(home / "out2").ok


def test_a_clock_that_is_no_number_is_refused(frame, defend, monkeypatch):
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "today")
    with pytest.raises(sr.StudyError, match="SOURCE_DATE_EPOCH cannot be 'today'"):
        defend(frame)


def test_odd_unused_columns_do_not_stop_a_frame_being_hashed(frame, defend):
    odd = frame.assign(wait=pd.to_timedelta(frame.index, "D"), tags=[[1]] * 60, case=["A", "a"] * 30)
    assert defend(odd).record.provenance.frame_sha256


@pytest.mark.parametrize("place", ["full", "full/results.json", "full/report.pdf"])
def test_a_saved_record_loads_from_any_form(home, place):
    loaded = sr.load(home / place)
    assert loaded.save(home / "again" / "a.json").read_bytes() == (home / "full/results.json").read_bytes()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda values: values.update(format_version=3), "format 3.*Upgrade"),
        (lambda values: values.update(format_version=1), "damaged .a part is missing"),
        (lambda values: values.pop("format_version"), "not a results record"),
        (lambda values: values.pop("evidence"), "damaged .evidence"),
        (lambda values: values.update(study=[]), "damaged .it has no study"),
        (lambda values: values["study"]["options"].update(folds=0), "damaged .Option 'folds'"),
        (lambda values: values["study"]["options"].update(history="a.jsonl"), "cannot set 'history'"),
        (lambda values: values["provenance"].update(created="soon"), "damaged .provenance.created"),
        (lambda values: values["evidence"][0].update(aic=1.0), "changed after it was written"),
    ],
)
def test_a_newer_or_damaged_record_is_refused(home, edit, change, message):
    edit(home / "defense" / "results.json", change)
    with pytest.raises(sr.OutputError, match=message):
        sr.load(home / "defense")


@pytest.mark.parametrize(
    "content", [b"", b'{"format_version": 1, "sel', b"[" * 100_000, b"%PDF-1.7\n1 0"], ids=len
)
def test_a_file_that_is_no_record_is_refused_quietly(tmp_path, content, capsys):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(sr.OutputError, match=r"not a results record|no results\.json attached"):
        sr.load(tmp_path / "file")
    assert capsys.readouterr() == ("", "")


def test_the_first_record_of_format_1_loads_and_predicts():
    folder = Path(__file__).with_name("fixtures") / "version-1"
    data = pd.read_csv(folder / "simulated.csv")
    assert (sr.load(folder).predict(data) - data.y).std() < 1.5


def test_the_run_id_covers_unused_columns_rows_left_out_and_own_functions(frame):
    def run_id(data, power=1):
        functions = {"bend": lambda x: x * np.abs(x) ** power}
        return sr.defend(data, ["y ~ bend(x)"], functions=functions, repeats=1).run_id

    frame.loc[0, "x"] = np.nan
    left_out = frame.assign(y=frame.y.mask(frame.index == 0, 99))
    assert run_id(frame) == run_id(frame.copy())
    assert len({run_id(frame), run_id(frame.assign(z=-frame.z)), run_id(left_out), run_id(frame, 0.5)}) == 4
