"""Does one row move the fit by itself?"""

import numpy as np

from selreport.diagnostics.case import Case
from selreport.diagnostics.finding import PENALISED, SIGNIFICANT, finding, grade, not_assessed
from selreport.fitting.inference import two_sided
from selreport.numbers import fixed, p_value, sig
from selreport.record.findings import Check

CAUTION, FAIL = 0.5, 1.0


def check_influence(case: Case) -> Check:
    if (residuals := case.residuals) is None:
        return not_assessed("influence", PENALISED)
    # Where counts vary more than the family allows, every row looks extreme by the family's own scale.
    inflation = residuals.overdispersion
    cooks = residuals.cooks / inflation / residuals.design_effect
    top = int(cooks.astype(np.float32).argmax())
    if inflation > 1:  # the row's own part in that is left out, or it would excuse itself
        inflation = max(1, (inflation * residuals.df - residuals.pearson[top] ** 2) / (residuals.df - 1))
    studentised = residuals.studentised[top] / np.sqrt(inflation * residuals.outcome.shares[top])
    distance, studentised = cooks[top], float(np.clip(studentised, -999, 999))
    df = np.inf if residuals.family.discrete and inflation == 1 else residuals.df - 1
    p = min(1, float(two_sided(studentised, df)) * residuals.rows)
    status = "caution" if distance >= FAIL and not p < SIGNIFICANT else grade(p, distance, CAUTION, FAIL)
    row = case.contest.sample.names(np.array([top]))[0]
    message = (
        f"Row {row} moves the fit by itself: its Cook's distance is {sig(distance, 2)} and its studentised "
        f"residual {fixed(studentised)} ({p_value(p)})."
    )
    if status == "pass":
        allowing = ", allowing for overdispersion," if residuals.overdispersion >= 1.2 else ""
        message = f"the largest Cook's distance{allowing} is {sig(distance, 2)}, in row {row}."
    remedy = f"Check row {row} against its source. If it is right, report the fit with and without it."
    return finding("influence", status, message, remedy, p=p, effect=("Cook's distance", distance))
