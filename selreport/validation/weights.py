"""Each variable's share of the evidence: the summed weights of the candidates that use it."""

from collections import defaultdict

import numpy as np

from selreport.record.selection import VariableWeight
from selreport.validation.results import CVResults
from selreport.validation.rules import CRITERIA, model_weights


def variable_weights(results: CVResults) -> list[VariableWeight]:
    """By the criterion that decides, or by AIC where cross-validation does; the heaviest first."""
    criterion = results.rule if results.rule in CRITERIA else "aic"
    # A penalty's rows are one model by degrees, and their sum would grow with the number of strengths tried.
    rivals = all(results.learner(index).steps_are_rivals for index in results.fitted)
    if not (rivals and results.judges_all(criterion)):
        return []
    weights, users = model_weights(results.criterion(criterion)), defaultdict(list)
    for index in np.flatnonzero(np.isfinite(weights)).tolist():
        for name in results.predictors(index):
            users[name].append(index)
    summed = [
        VariableWeight(variable=name, weight=min(1, weights[own].sum()), candidates=len(own))
        for name, own in users.items()
    ]
    return sorted(summed, key=lambda one: (-round(one.weight, 6), one.variable))
