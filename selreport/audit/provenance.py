"""Stamping results with who, when, with what and on which data."""

import getpass
import os
import platform
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from typing import Any

from selreport.arrays import Ints
from selreport.audit.fingerprint import Fingerprint
from selreport.audit.hashes import folds_digest, json_digest, record_digest
from selreport.errors import StudyError
from selreport.record.provenance import Provenance
from selreport.record.results import Record, Results

COMPUTING = ("numpy", "scipy", "pandas", "pyarrow", "patsy", "statsmodels", "scikit-learn")
DRAWING = ("jinja2", "matplotlib", "weasyprint")


def make_record(
    results: Results, paragraphs: list[str], data: Fingerprint, folds: Ints, templates_sha256: str
) -> Record:
    options, fixed = results.study.options, fixed_clock()
    provenance = Provenance(
        created=(fixed or datetime.now(UTC)).isoformat(timespec="seconds"),
        clock_fixed=fixed is not None,
        user=_user(),
        platform=this_platform(),
        versions=versions(),
        table_sha256=data.table,
        column_digests=data.columns,
        first_row=data.first_row,
        test_sha256=data.test,
        folds_sha256=folds_digest(folds),
        templates_sha256=templates_sha256,
        own_templates=options.templates is not None,
        functions=sorted(options.functions),
        history=None,
        record_sha256="0" * 64,
    )
    identity = run_id(results.study.model_dump(mode="json"), data.table, data.test)
    return sealed(Record(**dict(results), run_id=identity, provenance=provenance, paragraphs=paragraphs))


def run_id(study: dict[str, Any], table_sha256: str, test_sha256: str | None) -> str:
    return json_digest([study, table_sha256, test_sha256])[:12]


def amended(record: Record, **provenance: Any) -> Record:
    return record.model_copy(update={"provenance": record.provenance.model_copy(update=provenance)})


def sealed(record: Record) -> Record:
    return amended(record, record_sha256=record_digest(record.model_dump(mode="json")))


def fixed_clock() -> datetime | None:
    if not (seconds := os.environ.get("SOURCE_DATE_EPOCH")):
        return None
    if not (seconds.isascii() and seconds.isdigit() and len(seconds) <= 11):
        raise StudyError(f"SOURCE_DATE_EPOCH cannot be {seconds!r:.40}. Give whole seconds since 1970.")
    return datetime.fromtimestamp(int(seconds), UTC)


@cache
def versions() -> dict[str, str]:
    own = {"selreport": version("selreport"), "Python": platform.python_version()}
    return own | {name: version(name) for name in (*COMPUTING, *DRAWING)}


def this_platform() -> str:
    return f"{platform.system()} {platform.machine()}"


def _user() -> str | None:
    try:
        return getpass.getuser()
    except (OSError, KeyError):  # a container's user may have no name
        return None
