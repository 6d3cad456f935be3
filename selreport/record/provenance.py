"""Who ran the study, when, and with what."""

from selreport.record.base import Part


class Provenance(Part):
    created: str  # ISO 8601, UTC
    versions: dict[str, str]
