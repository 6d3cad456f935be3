"""Best subset, forward and backward searches over a formula's terms."""

from selreport.models.search.learner import SubsetSearch

__all__ = ["SubsetSearch"]
