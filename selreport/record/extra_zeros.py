"""What a zero-inflated model says of its extra zeros."""

from selreport.record.base import Part
from selreport.record.effects import Effect, EffectSize


class ExtraZeros(Part):
    observed: float  # the share of the rows that are zero
    share: EffectSize  # of the rows that are extra zeros, by the model
    contrasts: list[Effect]  # on that share, of each variable after the bar; their ratios are odds ratios
