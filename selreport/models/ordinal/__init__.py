"""Proportional odds."""
