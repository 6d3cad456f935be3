"""Prose, figures and documents, made from the results record. Nothing here fits a model."""
