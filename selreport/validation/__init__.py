"""Splits, workers, the evidence matrix, the rule and the expected error."""
