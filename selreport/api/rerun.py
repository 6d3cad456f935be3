"""Checking a record against its data, by running the study again."""

import hashlib
import os

import pandas as pd

from selreport.api.analysis import run_study
from selreport.audit.diff import changed_columns, changed_results
from selreport.audit.outcome import Verification
from selreport.audit.provenance import versions
from selreport.audit.values import is_wording, pairs
from selreport.data import open_table
from selreport.data.files import locate
from selreport.errors import DataError, SelreportError, listing
from selreport.numbers import counted
from selreport.record.results import Record
from selreport.record.source import Source


def check_rerun(outcome: Verification, record: Record, data: object, same_templates: bool) -> None:
    options, then = record.study.options, record.provenance
    _check_file(outcome, record.data.source, data, "data")
    if record.data.test_source:
        _check_file(outcome, record.data.test_source, options.test_data, "test data")
    try:
        table = open_table(data, options)
    except DataError as error:
        if outcome.ok:
            raise
        outcome.differences.append(f"The study cannot be rerun. {error}")
        return
    if then.first_row is not None:  # a file counts its rows from 1, and a frame of the same rows from 0
        table.rows = pd.RangeIndex(then.first_row, then.first_row + len(table.rows))
    try:
        rerun = run_study(table, record.study.candidates, options)[0]
    except SelreportError as error:
        outcome.differences.append(f"The study cannot be rerun on these data. {error}")
        return

    if differences := _other_data(record, rerun):
        outcome.differences.extend(differences)
        outcome.notes.append(
            f"On these data the study selects {rerun.selected!r} ({rerun.verdict}); the record has "
            f"{record.selected!r} ({record.verdict}). Their numbers were not compared."
        )
        return
    outcome.confirmed.append("The analysed values are those of the record.")
    if rerun.run_id != record.run_id:
        outcome.differences.append(f"The study in the record has run id {rerun.run_id}, not {record.run_id}.")
    if rerun.provenance.folds_sha256 != then.folds_sha256:
        numpy = then.versions.get("numpy")
        advice = f" numpy may have changed its random numbers: try numpy {numpy}."
        outcome.differences.append(f"The rerun drew other folds.{advice * (numpy != versions()['numpy'])}")
    _check_results(outcome, record, rerun, same_templates)
    if then.first_row is None and rerun.data.source.name and not outcome.ok:
        outcome.notes.append("The record names rows by a frame's index, which a file lacks. Give the frame.")


def _check_results(outcome: Verification, record: Record, rerun: Record, same_templates: bool) -> None:
    compared, changed = changed_results(record, rerun)
    for key in ("source", "test_source"):
        then, now = getattr(record.data, key), getattr(rerun.data, key)
        if then and then.sha256 and now and then.sha256 == now.sha256:  # so it must be read the same way
            ones, others = (one.model_dump(exclude={"name"}) for one in (then, now))
            both = pairs(ones, others, f"data.{key}", key)
            changed += [pair for pair in both if pair.first != pair.second]
    if not same_templates:
        changed = [pair for pair in changed if pair.field != "paragraphs"]
    reworded = sum(map(is_wording, changed))
    if reworded and record.provenance.versions.get("selreport") != versions()["selreport"]:
        outcome.notes.append(f"This version of selreport words {counted(reworded, 'sentence')} differently.")
        changed = [pair for pair in changed if not is_wording(pair)]
    numbers = counted(sum(pair.numeric for pair in compared), "number")
    outcome.settle(
        [pair.told("in the record", "in the rerun") for pair in changed],
        f"A rerun gives the same choice, verdict and {numbers}.",
    )


def _check_file(outcome: Verification, source: Source, given: object, what: str) -> None:
    if source.sha256 is None:
        return
    if not isinstance(given, str | os.PathLike):
        outcome.notes.append(f"The {what} came from {source.name}. Give that file to have its hash checked.")
        return
    path = locate(os.fspath(given))
    try:
        with path.open("rb") as file:
            sha256 = hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise DataError(f"Cannot open {path.name!r}: {error.strerror}. Check the path.") from None
    fault = (
        f"The {what} file {path.name} differs: its SHA-256 is {sha256}, and the record has {source.sha256}."
    )
    outcome.settle([fault] * (sha256 != source.sha256), f"The {what} file {path.name} matches its hash.")


def _other_data(record: Record, rerun: Record) -> list[str]:
    then, now, differences = record.provenance, rerun.provenance, []
    rows = record.data.source.rows, rerun.data.source.rows
    if rows[0] != rows[1]:
        differences.append(f"The data have {counted(rows[1], 'row')}, and the record has {rows[0]:,}.")
    elif then.table_sha256 != now.table_sha256:
        columns = changed_columns(record, rerun) or sorted(then.column_digests.keys() ^ now.column_digests)
        place = f" in column{'s' * (len(columns) > 1)} {listing([*map(repr, columns)], 10)}" * bool(columns)
        if rerun.data.excluded != record.data.excluded:
            place = ": other rows are left out as incomplete"
        differences.append(f"The data differ from those analysed{place}.")
    elif then.frame_sha256 and now.frame_sha256 and then.frame_sha256 != now.frame_sha256:
        differences.append("The data differ from the recorded table, outside the values that were analysed.")
    if then.test_sha256 != now.test_sha256 and (record.data.test_source or not differences):
        differences.append("The test data differ from those that were scored.")
    return differences
