"""A fitted multinomial model."""

from selreport.models.joint.fitted import JointFit


class MultinomialFit(JointFit):
    label = "{predictor}:{column}"


FIT = MultinomialFit
