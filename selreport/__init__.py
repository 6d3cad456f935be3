"""selreport."""
