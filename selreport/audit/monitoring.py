"""A monitoring run's record: its provenance, and reading it back."""

import json
from pathlib import Path

from pydantic import ValidationError

from selreport.audit.hashes import record_digest
from selreport.audit.stored import FILES, Stored, attachment, parse_record, read_bytes
from selreport.errors import OutputError
from selreport.record.monitoring import MonitoringRecord


def with_digest(record: MonitoringRecord) -> MonitoringRecord:
    digest = record_digest(record.model_dump(mode="json"))
    return record.model_copy(
        update={"provenance": record.provenance.model_copy(update={"record_sha256": digest})}
    )


def read_monitoring(path: Path) -> MonitoringRecord | None:
    """The record in a JSON file or a PDF; None if it holds none of this kind."""
    try:
        content = read_bytes(path)
        content = attachment(path, content) if content.startswith(b"%PDF") else content
        values = json.loads(content) if b'"monitoring"' in content else None
    except (OutputError, ValueError, RecursionError):
        return None
    if not isinstance(values, dict) or values.get("kind") != "monitoring":
        return None
    try:
        record = MonitoringRecord.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        raise OutputError(
            f"The monitoring record in {path} is damaged, or of a later release "
            f"({'.'.join(map(str, first['loc'])):.200}: {first['msg']}). Use an untouched copy, or upgrade."
        ) from None
    record._as_written = values
    return record


def defense_of(record: MonitoringRecord) -> Stored:
    return parse_record(Path(FILES["json"]), json.dumps(record.defense).encode())
