"""Lasso, ridge and elastic-net paths for linear, logistic and Poisson models."""

from selreport.models.penalty.learner import PenaltyPath

__all__ = ["PenaltyPath"]
