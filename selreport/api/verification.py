"""`verify`: the record against its hash, a rerun, the documents and the log."""

from pathlib import Path

from selreport.api.loading import Functions, Place, as_path, with_options
from selreport.api.output import require_templates
from selreport.api.proofreading import check_documents
from selreport.api.rerun import check_rerun
from selreport.audit.history import check_log
from selreport.audit.outcome import Verification
from selreport.audit.provenance import this_platform, versions
from selreport.audit.stored import open_record
from selreport.errors import DataError, StudyError, listing
from selreport.record.results import Record
from selreport.record.source import Source
from selreport.report.environment import templates_digest


def verify(
    path: Place,
    data: object = None,
    *,
    test_data: object = None,
    functions: Functions | None = None,
    templates: Place | None = None,
    history: Place | None = None,
    jobs: int | None = None,
) -> Verification:
    """Check a report's folder, or its PDF alone: the hashes, a rerun, the documents and the log.

    The data, test data, templates and log are looked for where they were when the report was written.
    Nothing is written. What makes the check impossible, such as missing data, raises `SelreportError`.
    """
    stored = open_record(path := as_path(path))
    record, found = stored.record, stored.inputs()
    provenance = record.provenance
    data = _given(data, found.get("data"), record.data.source, "data")
    if record.data.test_source:
        test_data = _given(test_data, found.get("test_data"), record.data.test_source, "test_data")
    elif test_data is not None:
        raise StudyError("This study had no separate test table. Drop 'test_data'.")
    if templates is not None and not provenance.own_templates:
        raise StudyError("This report was written with the built-in templates. Drop 'templates'.")
    record = with_options(
        record,
        test_data=test_data,
        functions=functions or {},
        templates=(templates or found.get("templates")) if provenance.own_templates else None,
        jobs=jobs,
    )
    require_templates(record)
    if absent := [name for name in provenance.functions if name not in record.study.options.functions]:
        raise StudyError(
            f"The study was run with functions of its own ({listing(absent)}), and a record holds no code. "
            "Verify it from Python: sr.verify(path, functions={...})."
        )

    outcome = Verification(record.run_id, provenance.record_sha256)
    outcome.settle(
        []
        if stored.intact
        else [f"The record in {stored.path.name} was edited: it does not match its hash."],
        f"The record matches its hash, {provenance.record_sha256}.",
    )
    _check_log(outcome, record, as_path(history) if history else found.get("history"))
    _note_software(outcome, record)
    same_templates = _check_templates(outcome, record)
    check_rerun(outcome, record, data, same_templates)
    check_documents(outcome, path, stored, record, same_templates)
    return outcome


def _given(given: object, found: Path | None, source: Source, key: str) -> object:
    if given is not None or found is not None:
        return found if given is None else given
    where = f"{source.name!r} is not where it was" if source.name else "the study read a table in memory"
    raise DataError(
        f"A record holds no data, and {where}. Give it with --{key.replace('_', '-')}, or {key}= in Python."
    )


def _check_log(outcome: Verification, record: Record, log: Path | None) -> None:
    history = record.provenance.history
    if log is not None:
        differences, notes = check_log(log, record)
        outcome.notes.extend(notes)
        outcome.settle(differences, f"The log {log.name} is unbroken{' and holds this run' * bool(history)}.")
    elif history:
        outcome.notes.append(
            f"The log {history.log} was not found, so the history was not checked. Give it with --history."
        )
    else:
        outcome.notes.append("No log was kept, so nothing is known of other runs on this data.")


def _note_software(outcome: Verification, record: Record) -> None:
    then = record.provenance.versions | {"platform": record.provenance.platform}
    now = versions() | {"platform": this_platform()}
    if other := [
        f"{name} {then[name]} (here {now[name]})" for name in now if then.get(name, now[name]) != now[name]
    ]:
        outcome.notes.append(f"The record was made with other versions: {', '.join(other)}.")


def _check_templates(outcome: Verification, record: Record) -> bool:
    """Whether this installation words the report as the original did."""
    provenance, folder = record.provenance, record.study.options.templates
    if templates_digest(None) != provenance.built_in_templates_sha256:
        outcome.notes.append(
            "The built-in templates have changed since, so the wording cannot be compared. To compare it, "
            f"verify with the selreport that wrote the record ({provenance.versions.get('selreport')})."
        )
        return False
    if templates_digest(folder) != provenance.templates_sha256:
        outcome.differences.append("The templates folder is not the one that the report was written with.")
        return False
    return True
