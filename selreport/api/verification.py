"""`verify`: the record against its hash, a rerun, the documents and the log."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from selreport.api.document_checks import check_documents, open_report
from selreport.api.estimators import with_estimators
from selreport.api.loading import Functions, Place, with_options
from selreport.api.locating import find_files, find_templates
from selreport.api.monitoring_checks import verify_monitoring
from selreport.api.output import as_path, require_templates
from selreport.api.rerun import check_rerun, file_digest
from selreport.api.signature_checks import check_signatures, note_other_copies
from selreport.audit.history import check_logs
from selreport.audit.outcome import Verification
from selreport.audit.provenance import this_platform, versions
from selreport.audit.revisions import METHOD
from selreport.errors import DataError, OutputError, StudyError, listing
from selreport.record.results import Record
from selreport.record.source import Source
from selreport.report.environment import own_templates_digest, templates_digest


def verify(
    path: Place,
    data: object = None,
    *,
    test_data: object = None,
    functions: Functions | None = None,
    estimators: Mapping[str, Any] | None = None,
    templates: Place | None = None,
    history: Place | None = None,
    trust: Place | Sequence[Place] | None = None,
    jobs: int | None = None,
) -> Verification:
    """Check a report's folder, or one of its files: the hashes, a rerun, the documents and the log.

    The data, test data, templates and log are looked for where they were when the report was written.
    With `trust`, files of certificates, there must be a signature, and each must lead to one of them.
    Nothing is written. What makes the check impossible, such as missing data, raises `SelreportError`.
    """
    roots = () if trust is None else trust
    if (
        monitored := verify_monitoring(as_path(path), data, functions, templates, history, roots)
    ) is not None:
        return monitored
    stored, documents = open_report(as_path(path))
    record, provenance = stored.record, stored.record.provenance
    if provenance.method > METHOD:
        raise OutputError(
            f"{stored.path} was made by a later method than this selreport knows. "
            "Upgrade it: pip install --upgrade selreport"
        )
    if test_data is not None and not record.data.test_source:
        raise StudyError("This study had no separate test table. Drop 'test_data'.")
    if templates is not None and not provenance.own_templates:
        raise StudyError("This report was written with the built-in templates. Drop 'templates'.")
    record = with_options(
        record, functions=functions or {}, templates=templates or find_templates(stored), jobs=jobs
    )
    if absent := [name for name in provenance.functions if name not in record.study.options.functions]:
        raise StudyError(
            f"The study was run with functions of its own ({listing(absent)}), and a record holds no code. "
            "Verify it from Python: sr.verify(path, functions={...})."
        )

    outcome = Verification(record.run_id, provenance.record_sha256)
    check_signatures(outcome, documents, roots)
    if as_path(path).is_dir():
        note_other_copies(outcome, stored, documents)
    runnable = with_estimators(outcome, record.study, estimators or {})
    if stored.intact:
        outcome.confirmed.append(f"The record matches its hash, {provenance.record_sha256}.")
    else:
        outcome.differences.append(
            f"The record in {stored.path.name} was edited: it does not match its hash."
        )
    same_templates = _check_templates(outcome, record)
    if not same_templates:
        record = with_options(record, templates=None)
    found = find_files(stored)
    inputs = {
        key: _input(outcome, key, source, given, found[key])
        for key, source, given in (
            ("data", record.data.source, data),
            ("test_data", record.data.test_source, test_data),
        )
        if source
    }
    logs = find_files(stored, [path.parent for path in found["data"]])["history"]
    _check_log(outcome, record, [as_path(history)] if history else logs)
    _note_software(outcome, record)
    if all(table is not None for table in inputs.values()):
        tested = with_options(record, test_data=inputs.get("test_data"))
        tested = tested.model_copy(update={"study": tested.study.model_copy(update={"benchmarks": runnable})})
        check_rerun(outcome, tested, inputs["data"], same_templates)
    check_documents(outcome, documents, stored, record, same_templates)
    return outcome


def _input(outcome: Verification, key: str, source: Source, given: object, found: list[Path]) -> object:
    """What to rerun on. A file that the caller did not name is read only if it matches its hash."""
    if given is not None:
        return given
    what, how = key.replace("_", " "), f"with --{key.replace('_', '-')}, or {key}= in Python"
    if not found:
        where = f"{source.name!r} is not where it was" if source.name else "the study read a table in memory"
        raise DataError(f"A record holds no data, and {where}. Give it {how}.")
    if (match := next((path for path in found if file_digest(path) == source.sha256), None)) is None:
        outcome.differences.append(
            f"The {what} file {found[0].name} differs from its hash, so it was not read and nothing was "
            f"rerun. To see what changed, give it {how}."
        )
    return match


def _check_log(outcome: Verification, record: Record, logs: list[Path]) -> None:
    name = record.provenance.history and record.provenance.history.log
    if logs:
        differences, notes = check_logs(logs, record)
        outcome.notes.extend(notes)
        holds = " and holds this run" if name else ""
        outcome.settle(differences, f"The log {logs[0].name} is unbroken{holds}.")
    elif name:
        outcome.notes.append(
            f"The log {name} was not found, so the history was not checked. Give it with --history."
        )
    else:
        outcome.notes.append("No log was kept, so nothing is known of other runs on this data.")


def _note_software(outcome: Verification, record: Record) -> None:
    then = record.provenance.versions | {"platform": record.provenance.platform}
    now = versions(record.study) | {"platform": this_platform()}
    if other := [
        f"{name} {then[name]} (here {now[name]})" for name in now if then.get(name, now[name]) != now[name]
    ]:
        outcome.notes.append(f"The record was made with other versions: {', '.join(other)}.")


def _check_templates(outcome: Verification, record: Record) -> bool:
    """Whether this installation words the report as the original did."""
    provenance, folder = record.provenance, record.study.options.templates
    same = templates_digest(None) == provenance.built_in_templates_sha256
    if provenance.own_templates:
        outcome.notes.append(
            "The report was written with its own templates, which decide what its pages say. Read them too."
        )
    if same:
        require_templates(record)
    else:
        outcome.notes.append(
            "The built-in templates have changed since, so the wording cannot be compared. To compare it, "
            f"verify with the selreport that wrote the record ({provenance.versions.get('selreport')})."
        )
    if (same and templates_digest(folder) != provenance.templates_sha256) or (
        folder and provenance.own_templates_sha256 not in (None, own_templates_digest(folder))
    ):
        outcome.differences.append("The templates folder is not the one that the report was written with.")
        return False
    return same
