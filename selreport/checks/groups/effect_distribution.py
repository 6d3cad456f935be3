"""Could the groups' effects be normal? Never a failure: the coefficients hardly depend on it."""

from typing import Any

import numpy as np
import scipy

from selreport.checks import NEITHER, Finding, check, finding, grade, not_assessed
from selreport.core import FittedModel
from selreport.findings.groups import term_effects, variances

SKEW, HEAVY, LIGHT = 1.0, 3.0, 1.2  # the last two are excess kurtosis, above and below 0
RELIABILITY = 0.5  # the share of an effect's variance that its group's rows must resolve
FEWEST_GROUPS = 10
NEARLY_ALL = 0.9  # of the groups, where reliability depends on the outcome
_MOST_FOR_SHAPIRO = 5_000


@check("effect-distribution", bears_on=NEITHER, follows=("influential-groups",), only_with="random_effects")
def effect_distribution(model: FittedModel) -> Finding:
    """Each estimate is divided by its own SD, which is smaller in a small group because it is shrunk more."""
    tests = []
    for one in term_effects(model):
        own = variances(one, model)
        for place in np.flatnonzero(own):
            resolved = own[place] - one.errors[:, place] ** 2
            clear = resolved >= RELIABILITY * own[place]
            if clear.sum() < FEWEST_GROUPS or not (model.family.normal_errors or clear.mean() >= NEARLY_ALL):
                continue
            values = one.estimates[clear, place] / np.sqrt(resolved[clear])
            test = scipy.stats.shapiro if len(values) <= _MOST_FOR_SHAPIRO else scipy.stats.normaltest
            skew, excess = scipy.stats.skew(values), scipy.stats.kurtosis(values)
            sizes = {"skewed": abs(skew) / SKEW, "heavy": excess / HEAVY, "light": -excess / LIGHT}
            shape = max(sizes, key=sizes.__getitem__)
            facts: dict[str, Any] = {
                "grouping": one.groups.name,
                "column": one.columns[place],
                "count": len(values),
            }
            facts |= {"shape": shape, "skewness": skew, "kurtosis": excess}
            tests.append((test(values).pvalue, sizes[shape], facts))
    if not tests:
        return not_assessed("little to see")
    graded = [(grade(p * len(tests), size, 1, large=2), p * len(tests), facts) for p, size, facts in tests]
    status, p, facts = min(graded, key=lambda one: (one[0] != "caution", one[0] == "pass", one[1]))
    return finding(
        status, p=p, effect=facts["skewness" if facts["shape"] == "skewed" else "kurtosis"], **facts
    )
