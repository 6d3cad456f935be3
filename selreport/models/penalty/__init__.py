"""Lasso, ridge and elastic-net paths for linear, logistic and Poisson models."""
