"""Least squares and generalised linear models, refitted in batches."""
