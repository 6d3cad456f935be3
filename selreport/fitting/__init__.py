"""Fitting: families, least squares and GLMs, searches and penalties, and inference."""
