"""The results record: plain values that the analysis writes and the report and the audit read."""
