"""Best subset, forward and backward searches over a formula's terms."""

from selreport.fitting.search.learner import SubsetSearch

__all__ = ["SubsetSearch"]
