"""From what the analyst wrote to the learner that fits it."""

from selreport.fitting.learner import Learner
from selreport.fitting.outcome import Outcome
from selreport.fitting.regression import Regression
from selreport.formula import Design, Designs
from selreport.study import Candidate, Model, Search


def make_learner(spec: Candidate, designs: Designs, design: Design, outcome: Outcome) -> Learner:
    if isinstance(spec, Model):
        return Regression(design, outcome)
    if isinstance(spec, Search):
        from selreport.fitting.search import SubsetSearch

        return SubsetSearch(designs, design, outcome, spec)
    from selreport.fitting.penalty import PenaltyPath

    return PenaltyPath(design, outcome, spec)
