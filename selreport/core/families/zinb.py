"""Negative binomial counts, and further zeros from rows that could have had no other count."""

from selreport.core.families.zip import InflatedPoisson


class InflatedNegativeBinomial(InflatedPoisson):
    name = "zinb"
    inflated_form = "zinb"
    title = "zero-inflated negative binomial"
    extra_parameters = 1
    overdispersed_form = None


FAMILY = InflatedNegativeBinomial
