"""Checks of the residuals and the design."""
