"""Are out-of-fold probabilities as extreme as the outcomes bear out?"""

import numpy as np

from selreport.diagnostics.case import Case
from selreport.diagnostics.finding import finding, grade, not_assessed
from selreport.errors import FitError
from selreport.fitting.basis import gram
from selreport.fitting.families import make_family
from selreport.fitting.inference import two_sided
from selreport.fitting.newton import maximise
from selreport.fitting.outcome import Outcome
from selreport.numbers import fixed, p_value
from selreport.record.findings import Check

CAUTION = 1.25  # a slope outside 1 / 1.25 to 1.25


def check_calibration(case: Case) -> Check:
    target, scored = case.contest.target, case.contest.splits.scored
    if not target.binomial:
        return not_assessed("calibration", "It applies to predicted probabilities only.")
    if not case.variables:
        return not_assessed("calibration", "Without predictors every row gets the same probability.")
    logistic = make_family("binomial")
    outcome = Outcome(logistic, target.y[scored], target.weights[scored])
    odds = logistic.link.apply(case.held_out[scored].clip(1e-12, 1 - 1e-12))
    matrix = np.column_stack([np.ones_like(odds), odds - odds.mean()])
    try:
        solution = maximise(matrix, outcome, np.zeros_like(odds))
        covariance = np.linalg.inv(gram(matrix, outcome.weights * logistic.information(solution.eta, 0)))
    except (FitError, np.linalg.LinAlgError):
        return not_assessed(
            "calibration",
            "The held-out predictions are all equal or separate the outcomes, so they have no slope.",
        )
    slope = solution.coordinates[1]
    pull = matrix @ covariance[1] * outcome.weights * logistic.score(outcome.y, solution.eta, 0)
    p = float(two_sided((slope - 1) / np.sqrt(covariance[1, 1])))
    p = case.allowing_for_dependence(p, pull + (slope - 1) / len(pull), case.units.take(scored))
    status = grade(p, max(slope, 1 / max(slope, 1e-9)), CAUTION)
    message = f"the out-of-fold calibration slope is {fixed(slope, 2)}, where 1 is ideal ({p_value(p)})."
    if status != "pass":
        message = f"The predicted probabilities are too {'extreme' if slope < 1 else 'timid'}: {message}"
    remedy = (
        "Use fewer terms or a Ridge penalty" if slope < 1 else "Weaken the penalty or add the missing terms"
    )
    remedy += ", or recalibrate before the probabilities are used."
    return finding("calibration", status, message, remedy, p=p, effect=("calibration slope", slope))
