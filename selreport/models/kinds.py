"""From what the analyst wrote to the learner that fits it."""

from selreport.core.learner import Learner
from selreport.core.outcome import Outcome
from selreport.formula import Design, Designs
from selreport.models.glm.regression import Regression
from selreport.study import Candidate, Model, Search


def make_learner(spec: Candidate, designs: Designs, design: Design, outcome: Outcome) -> Learner:
    if isinstance(spec, Model):
        return Regression(design, outcome)
    if isinstance(spec, Search):
        from selreport.models.search import SubsetSearch

        return SubsetSearch(designs, design, outcome, spec)
    from selreport.models.penalty import PenaltyPath

    return PenaltyPath(design, outcome, spec)
