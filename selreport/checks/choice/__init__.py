"""Checks of how firm the choice and the coefficients are."""
