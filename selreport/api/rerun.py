"""Checking a record against its data, by running the study again."""

import hashlib
import os
from pathlib import Path

import pandas as pd

from selreport.api.analysis import run_study
from selreport.api.loading import with_options
from selreport.audit.diff import changed_columns, differing, result_pairs
from selreport.audit.fingerprint import whole_digest
from selreport.audit.outcome import Verification
from selreport.audit.provenance import amended, versions
from selreport.audit.revisions import METHOD, changed_since, chooses_otherwise
from selreport.audit.values import ABSENT, Pair, is_templated, is_wording, pairs
from selreport.data import open_table
from selreport.data.files import locate
from selreport.errors import DataError, SelreportError, listing
from selreport.numbers import counted
from selreport.record.results import Record
from selreport.record.source import Source


def check_rerun(outcome: Verification, record: Record, data: object, same_templates: bool) -> None:
    then, earlier = record.provenance, record.provenance.method < METHOD
    if chooses_otherwise(record):  # it is the recorded model that is to be rechecked
        record = with_options(record, choose=record.selected, reason="It is the recorded choice.")
    options, test_source = record.study.options, record.data.test_source
    same_data = check_file(outcome, record.data.source, data, "data")
    same_test = True  # so far: a test table in memory has no hash but that of its scored values
    if test_source and test_source.sha256:
        same_test = check_file(outcome, test_source, options.test_data, "test data")
    table, refusal = None, None
    try:
        table = open_table(data, options)
        if then.first_row is not None:  # a file counts its rows from 1, and a frame of the same rows from 0
            table.rows = pd.RangeIndex(then.first_row, then.first_row + len(table.rows))
        rerun = run_study(table, record.study.entrants, options, fixed=True)[0]
    except SelreportError as error:
        if table is None and outcome.ok and not (earlier and same_data):
            raise
        refusal = error
    if table and then.frame_sha256 and (earlier or refusal):
        same_data = whole_digest(table) == then.frame_sha256
    known = same_data and same_test
    # Where the data are known to be the recorded ones, only the method can have made them come out otherwise.
    excused = earlier and known

    if refusal and excused:
        outcome.skip(f"every number, since this release refuses the study ({str(refusal).rstrip('.')})")
    elif refusal:  # its message may quote a cell, which must not come from a stranger's file
        outcome.differences.append(
            f"The study cannot be rerun on these data.{f' {refusal}' if known else ''}"
        )
    elif _check_values(outcome, record, rerun, excused):
        _check_results(outcome, record, rerun, same_templates)
    if earlier:
        release = then.versions.get("selreport")
        outcome.notes.append(f"To recheck every result, verify with the selreport that wrote it ({release}).")


def file_digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise DataError(f"Cannot open {path.name!r}: {error.strerror}. Check the path.") from None


def _check_values(outcome: Verification, record: Record, rerun: Record, excused: bool) -> bool:
    """Whether the rerun analysed what the record did, so that their numbers can be compared."""
    then, now = record.provenance, rerun.provenance
    if excused and then.table_sha256 != now.table_sha256:
        if changed_columns(record, rerun):
            rows = f" ({counted(rerun.data.rows, 'row')}, where the record has {record.data.rows:,})"
            outcome.skip(
                "every number, since this release analyses other rows or values of the same data"
                + (rows if rerun.data.rows != record.data.rows else "")
            )
            return False
        if then.column_digests.keys() != now.column_digests.keys():
            outcome.skip("the hashes of the analysed values, since this release uses other columns")
            return True
    test_file = record.data.test_source and record.data.test_source.sha256
    if excused and test_file and then.test_sha256 != now.test_sha256:
        outcome.skip("the hash of the test set's values, since this release reads its file otherwise")
        rerun = amended(rerun, test_sha256=then.test_sha256)
    differences = _other_data(record, rerun)
    outcome.settle(differences, "The analysed values are those of the record.")
    if differences and then.method == METHOD:
        outcome.notes.append(
            f"On these data the study selects {rerun.selected!r} ({rerun.verdict}); the record has "
            f"{record.selected!r} ({record.verdict}). Their numbers were not compared."
        )
    return not differences


def _check_results(outcome: Verification, record: Record, rerun: Record, same_templates: bool) -> None:
    then, earlier = record.provenance, record.provenance.method < METHOD
    if rerun.provenance.folds_sha256 != then.folds_sha256:
        numpy = then.versions.get("numpy")
        advice = f" numpy may have changed its random numbers: try numpy {numpy}."
        outcome.differences.append(f"The rerun drew other folds.{advice * (numpy != versions()['numpy'])}")
    phrases, revised, rough = changed_since(record, rerun)
    for phrase in phrases:
        outcome.skip(phrase)
    compared = [
        pair
        for pair in (*_input_pairs(record, rerun), *result_pairs(record, rerun))
        if not (revised(pair) or (earlier and _added(pair)))
    ]
    changed = [pair for pair in differing(compared, rerun, rough) if same_templates or not is_templated(pair)]
    reworded = sum(map(is_wording, changed))
    if reworded and (earlier or then.versions.get("selreport") != versions()["selreport"]):
        outcome.notes.append(f"This version of selreport words {counted(reworded, 'sentence')} differently.")
        changed = [pair for pair in changed if not is_wording(pair)]
    numeric = [pair.field.partition(".")[0] for pair in compared if pair.numeric]
    numbers, parts = counted(len(numeric), "number"), list(dict.fromkeys(numeric))
    outcome.settle(
        [pair.told("in the record", "in the rerun") for pair in changed],
        f"A rerun with the recorded model gives the same {numbers}, under {listing(parts, 20)}."
        if earlier
        else f"A rerun gives the same choice, verdict and {numbers}.",
    )
    if then.first_row is None and rerun.data.source.name and not outcome.ok:
        outcome.notes.append("The record names rows by a frame's index, which a file lacks. Give the frame.")


def _input_pairs(record: Record, rerun: Record) -> list[Pair]:
    found = [Pair("run_id", "run_id", record.run_id, rerun.run_id)]
    for key in ("source", "test_source"):
        then, now = getattr(record.data, key), getattr(rerun.data, key)
        if then and then.sha256 and now and then.sha256 == now.sha256:  # so it must be read the same way
            ones, others = (one.model_dump(exclude={"name"}) for one in (then, now))
            found += pairs(ones, others, f"data.{key}", key)
    return found


def _added(pair: Pair) -> bool:
    """A field that the record's release did not have, as opposed to a missing row."""
    return pair.first is ABSENT and not pair.place.endswith("]")


def check_file(outcome: Verification, source: Source, given: object, what: str) -> bool:
    """Whether it is known to be the recorded file."""
    if source.sha256 is None:
        return False
    if not isinstance(given, str | os.PathLike):
        outcome.notes.append(f"The {what} came from {source.name}. Give that file to have its hash checked.")
        return False
    sha256 = file_digest(path := locate(os.fspath(given)))
    fault = (
        f"The {what} file {path.name} differs: its SHA-256 is {sha256}, and the record has {source.sha256}."
    )
    outcome.settle([fault] * (sha256 != source.sha256), f"The {what} file {path.name} matches its hash.")
    return sha256 == source.sha256


def _other_data(record: Record, rerun: Record) -> list[str]:
    then, now, differences = record.provenance, rerun.provenance, []
    rows = record.data.source.rows, rerun.data.source.rows
    if rows[0] != rows[1]:
        differences.append(f"The data have {counted(rows[1], 'row')}, and the record has {rows[0]:,}.")
    elif then.table_sha256 != now.table_sha256:
        columns = changed_columns(record, rerun) or sorted(then.column_digests.keys() - now.column_digests)
        place = f" in column{'s' * (len(columns) > 1)} {listing([*map(repr, columns)], 10)}" * bool(columns)
        if rerun.data.excluded != record.data.excluded:
            place = ": other rows are left out as incomplete"
        differences.append(f"The data differ from those analysed{place}.")
    elif then.frame_sha256 and now.frame_sha256 and then.frame_sha256 != now.frame_sha256:
        differences.append("The data differ from the recorded table, outside the values that were analysed.")
    if then.test_sha256 != now.test_sha256 and (record.data.test_source or not differences):
        differences.append("The test data differ from those that were scored.")
    return differences
