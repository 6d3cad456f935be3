"""The audit trail: the record's provenance, its hashes and the log."""
