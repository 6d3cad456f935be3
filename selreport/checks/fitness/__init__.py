"""Checks of whether the model is good enough to use, and its error to be believed."""
