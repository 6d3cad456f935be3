"""Does one group, unlike the rest, move a coefficient by itself?"""

import numpy as np

from selreport.checks import Finding, check, finding, grade, not_assessed
from selreport.checks.grading import GRAVITY
from selreport.core import FittedModel
from selreport.findings.group_influence import leading_groups
from selreport.findings.groups import mention
from selreport.validation import Validator

CAUTION, FAIL = 1.0, 2.0  # the shift, in the standard errors of the fit without the group


@check("influential-groups", follows=("influence", "dispersion"), only_with="random_effects")
def influential_groups(model: FittedModel, validator: Validator) -> Finding:
    graded = [(grade(one.deletion.p, one.size, CAUTION, FAIL), one) for one in leading_groups(model)]
    if not graded:
        return not_assessed("no refit")
    status, worst = min(graded, key=lambda pair: (GRAVITY.index(pair[0]), -np.float32(pair[1].size)))
    place = int(np.abs(worst.deletion.shifts).astype(np.float32).argmax())
    return finding(
        status,
        p=worst.deletion.p,
        effect=worst.size,
        group=mention(worst.groups, worst.group, validator),
        column=model.design.columns[place],
        estimates=(np.asarray(model.coefficients)[place], worst.deletion.coefficients[place]),
    )
