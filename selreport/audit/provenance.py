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
from selreport.audit.revisions import METHOD
from selreport.errors import StudyError
from selreport.record.provenance import Provenance
from selreport.record.results import Record, Results
from selreport.record.setting import Study
from selreport.version import __version__

COMPUTING = ("numpy", "scipy", "pandas", "pyarrow", "patsy", "statsmodels")
DRAWING = ("jinja2", "matplotlib", "weasyprint")


def make_record(
    results: Results, paragraphs: list[str], data: Fingerprint, folds: Ints, templates: dict[str, Any]
) -> Record:
    """`templates` holds the provenance's three digests of the templates."""
    options = results.study.options
    provenance = Provenance(
        created=now(),
        clock_fixed=fixed_clock() is not None,
        user=user(),
        platform=this_platform(),
        versions=versions(results.study),
        method=METHOD,
        table_sha256=data.table,
        column_digests=data.columns,
        frame_sha256=data.frame,
        first_row=data.first_row,
        test_sha256=data.test,
        folds_sha256=folds_digest(folds),
        **templates,
        own_templates=options.templates is not None,
        functions=sorted(options.functions),
        history=None,
        record_sha256="0" * 64,
    )
    identity = run_id(results.study, data)
    return rehashed(Record(**dict(results), run_id=identity, provenance=provenance, paragraphs=paragraphs))


def run_id(study: Study, data: Fingerprint) -> str:
    """Defaults are left out, so that a release that adds an option leaves the id of a study as it was."""
    candidates = {
        name: [one.kind, one.model_dump(mode="json", exclude_defaults=True)]
        for name, one in study.entrants.items()
    }
    options = study.options.model_dump(mode="json", exclude_defaults=True)
    return json_digest([candidates, options, data.table, data.test, data.context])[:12]


def amended(record: Record, **provenance: Any) -> Record:
    return record.model_copy(update={"provenance": record.provenance.model_copy(update=provenance)})


def rehashed(record: Record) -> Record:
    return amended(record, record_sha256=record_digest(record.model_dump(mode="json")))


def now() -> str:
    return (fixed_clock() or datetime.now(UTC)).isoformat(timespec="seconds")


def fixed_clock() -> datetime | None:
    if not (seconds := os.environ.get("SOURCE_DATE_EPOCH")):
        return None
    if not (seconds.isascii() and seconds.isdigit() and len(seconds) <= 11):
        raise StudyError(f"SOURCE_DATE_EPOCH cannot be {seconds!r:.40}. Give whole seconds since 1970.")
    return datetime.fromtimestamp(int(seconds), UTC)


def versions(study: Study | None = None) -> dict[str, str]:
    """A benchmark's library is among them if the study uses it."""
    kinds = {one.kind for one in study.benchmarks.values()} if study else set()
    libraries = {"boosting": "lightgbm", "estimator": "scikit-learn"}
    return _versions() | {name: version(name) for kind, name in libraries.items() if kind in kinds}


@cache
def _versions() -> dict[str, str]:
    own = {"selreport": __version__, "Python": platform.python_version()}
    return own | {name: version(name) for name in (*COMPUTING, *DRAWING)}


def this_platform() -> str:
    return f"{platform.system()} {platform.machine()}"


def user() -> str | None:
    try:
        return getpass.getuser()
    except (OSError, KeyError):  # a container's user may have no name
        return None
