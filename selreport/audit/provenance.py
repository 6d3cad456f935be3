"""Stamping results with who, when and with what."""

import hashlib
from datetime import UTC, datetime
from importlib.metadata import version

from selreport.record.provenance import Provenance
from selreport.record.results import Record, Results


def make_record(results: Results, paragraphs: list[str]) -> Record:
    provenance = Provenance(
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        versions={name: version(name) for name in ("selreport", "numpy", "pandas", "patsy", "statsmodels")},
    )
    identity = results.study.model_dump_json() + results.data.model_dump_json()
    run_id = hashlib.sha256(identity.encode()).hexdigest()[:12]
    return Record(**dict(results), run_id=run_id, provenance=provenance, paragraphs=paragraphs)
