"""Checks of an exposure's estimate."""
