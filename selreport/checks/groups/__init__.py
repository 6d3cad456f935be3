"""Checks of a mixed model's random effects."""
