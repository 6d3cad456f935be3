"""Does one row move the fit by itself?"""

import numpy as np

from selreport.diagnostics.case import Case
from selreport.diagnostics.finding import PENALISED, finding, grade, not_assessed
from selreport.fitting.inference import two_sided
from selreport.numbers import fixed, p_value, sig
from selreport.record.findings import Check

CAUTION, FAIL = 0.5, 1.0


def check_influence(case: Case) -> Check:
    if (residuals := case.residuals) is None:
        return not_assessed("influence", PENALISED)
    top = int(residuals.cooks.astype(np.float32).argmax())
    distance, studentised = residuals.cooks[top], float(np.clip(residuals.studentised[top], -999, 999))
    df = np.inf if residuals.family.discrete else residuals.df - 1
    p = min(1, float(two_sided(studentised, df)) * residuals.rows)
    status = grade(p, distance, CAUTION, FAIL)
    if status == "pass" and distance >= FAIL:
        status = "caution"
    row = case.contest.sample.names(np.array([top]))[0]
    message = (
        f"Row {row} moves the fit by itself: its Cook's distance is {sig(distance, 2)} and its studentised "
        f"residual {fixed(studentised)} ({p_value(p)})."
    )
    if status == "pass":
        message = f"the largest Cook's distance is {sig(distance, 2)}, in row {row}."
    remedy = f"Check row {row} against its source. If it is right, report the fit with and without it."
    return finding("influence", status, message, remedy, p=p, effect=("Cook's distance", distance))
