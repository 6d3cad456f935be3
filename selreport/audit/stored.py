"""A record on disk: in results.json, or attached to the PDF."""

import io
import json
import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import to_json

from selreport.audit.atomic import workspace_of
from selreport.audit.hashes import record_digest
from selreport.audit.migration import FORMAT_VERSION, migrated
from selreport.errors import OutputError, StudyError
from selreport.record.monitoring import MonitoringRecord
from selreport.record.provenance import Locations
from selreport.record.results import Record
from selreport.record.setting import Study
from selreport.study import Options, name_candidates

AnyRecord = Record | MonitoringRecord

FILES = {"html": "report.html", "pdf": "report.pdf", "docx": "report.docx", "json": "results.json"}
MOST_BYTES = 500_000_000
_GIVE_A_RECORD = "Give a report's folder, results.json or PDF."


@dataclass(frozen=True)
class Stored:
    path: Path
    content: bytes  # the JSON
    values: dict[str, Any]
    record: Record

    @property
    def intact(self) -> bool:
        return record_digest(self.values) == self.record.provenance.record_sha256


def serialise(record: AnyRecord, inputs: Mapping[str, Path], folder: Path) -> bytes:
    """The record as it is saved in `folder`."""
    places = {}
    for key, path in inputs.items():
        with suppress(ValueError):  # there is no relative path to another drive, and no JSON for raw bytes
            places[key] = Path(os.path.relpath(path, folder.resolve())).as_posix().encode().decode()
    values = record._as_written or record.model_dump(mode="json")
    return to_json(values | {"provenance": values["provenance"] | {"locations": Locations(**places)}})


def open_record(path: Path) -> Stored:
    """From a folder, a .json file or a PDF."""
    if os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises for a name that is too long)
        path = _record_in(path)
    content = read_bytes(path)
    return parse_record(path, attachment(path, content) if content.startswith(b"%PDF") else content)


def read_bytes(path: Path, most: int = MOST_BYTES, advice: str = _GIVE_A_RECORD) -> bytes:
    try:
        if not path.is_file():
            raise OutputError(f"There is no file {str(path)!r}. {advice}")
        if path.stat().st_size > most:
            raise OutputError(f"{path} is over the limit of {most / 1e6:g} MB. {advice}")
        return path.read_bytes()
    except OSError as error:
        raise OutputError(f"Cannot read {path!s:.200}: {error.strerror}. Check the path.") from None


def attachment(path: Path, pdf: bytes) -> bytes:
    try:
        with open_pdf(pdf) as reader:
            return reader.attachments[FILES["json"]][-1]
    except Exception:  # pypdf has many errors for a damaged file
        raise OutputError(
            f"{path} is damaged or has no results.json attached; printing a PDF or saving it from another "
            "program can drop that. Use the original."
        ) from None


@contextmanager
def open_pdf(content: bytes) -> Iterator[Any]:
    import pypdf

    # Without any handler, logging would print pypdf's complaints about a damaged file.
    logger, silence = logging.getLogger("pypdf"), logging.NullHandler()
    logger.addHandler(silence)
    try:
        yield pypdf.PdfReader(io.BytesIO(content))
    finally:
        logger.removeHandler(silence)


def parse_record(path: Path, content: bytes) -> Stored:
    try:
        values = json.loads(content)
    except (ValueError, RecursionError):
        values = None
    if not isinstance(values, dict) or type(values.get("format_version")) is not int:
        raise OutputError(f"{path} is not a results record, or is cut short. {_GIVE_A_RECORD}")
    if values.get("kind") == "monitoring":
        raise OutputError(f"{path} is a monitoring report. Give the defense that it monitors.")
    if (version := values["format_version"]) > FORMAT_VERSION:
        raise OutputError(
            f"{path} is a record of format {version}, and this selreport reads up to format "
            f"{FORMAT_VERSION}. Upgrade it: pip install --upgrade selreport"
        )
    try:
        current = migrated(values)
        record = Record.model_validate(current | {"study": _study(current)})
        record._as_written = values
        return Stored(path, content, values, record)
    except ValidationError as error:
        first = error.errors()[0]
        fault = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    except (KeyError, TypeError, RecursionError):
        fault = "a part is missing"
    except StudyError as error:
        fault = str(error).rstrip(".")
    raise OutputError(f"The record in {path} is damaged ({fault:.300}). Use an untouched copy.")


def _study(values: dict[str, Any]) -> Study:
    match values.get("study"):
        case {"candidates": dict(candidates), "options": dict(options)}:
            # A record from elsewhere must not name a scheduler to connect to, or a log to write.
            if local := [
                key for key, field in Options.model_fields.items() if field.exclude and key in options
            ]:
                raise StudyError(f"a record cannot set {local[0]!r}")
            benchmarks = values["study"].get("benchmarks", {})
            return Study(
                candidates=name_candidates(candidates), options=Options(**options), benchmarks=benchmarks
            )
    raise StudyError("it has no study")


def _record_in(folder: Path) -> Path:
    if os.path.isdir(earlier := workspace_of(folder / FILES["json"]) / "earlier"):  # noqa: PTH112
        raise OutputError(
            f"A run is replacing the report in {folder}, or was killed doing so. Nothing is lost: the next "
            f"'selreport defend' into that folder puts back the files in {earlier}."
        )
    for kind in ("json", "pdf"):
        if os.path.lexists(folder / FILES[kind]):
            return folder / FILES[kind]
    raise OutputError(f"{folder} holds no results.json and no report.pdf. Give the folder of a report.")
