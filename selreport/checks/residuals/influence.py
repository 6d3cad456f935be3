"""Does one row move the fit by itself?"""

import numpy as np

from selreport.arrays import Floats, Mask
from selreport.checks.features import levels_of
from selreport.checks.finding import PENALISED, SIGNIFICANT, finding, grade, not_assessed
from selreport.checks.inputs import Case
from selreport.core.inference import two_sided
from selreport.core.residuals import Residuals
from selreport.core.sample import row_keys
from selreport.numbers import fixed, p_value, percent, sig
from selreport.record.findings import Check

CAUTION, FAIL = 0.5, 1.0
DOMINANT = 0.5  # of the deviance
RARE_LEVEL = 10  # rows


def check_influence(case: Case) -> Check:
    if (residuals := case.residuals) is None:
        return not_assessed("influence", PENALISED)
    # Where counts vary more than the family allows, every row looks extreme by the family's own scale.
    cooks = residuals.cooks / residuals.overdispersion / residuals.design_effect
    top, studentised, p = _largest(residuals, cooks)
    scope = ", allowing for overdispersion," if residuals.overdispersion >= 1.2 else ""
    gross = p < SIGNIFICANT and residuals.family.linear  # a GLM's residual overshoots at such leverage
    if cooks[top] >= CAUTION and not gross and (rare := _in_rare_levels(case))[top]:
        # Any row of a rare level moves that level's coefficient, and nothing else.
        cooks, scope = cooks * ~rare, f" outside levels of under {RARE_LEVEL} rows{scope}"
        top, studentised, p = _largest(residuals, cooks)
    distance = cooks[top]
    status = "caution" if distance >= FAIL and not p < SIGNIFICANT else grade(p, distance, CAUTION, FAIL)
    row = case.contest.sample.names(np.array([top]))[0]
    message = (
        f"Row {row} moves the fit by itself: its Cook's distance is {sig(distance, 2)} and its studentised "
        f"residual {fixed(studentised)} ({p_value(p)})."
    )
    # A code such as 999 barely moves a fit to many rows, yet every error in the report is then its doing.
    shares = residuals.deviances / residuals.deviances.sum()
    if status == "pass" and shares.max() >= DOMINANT:
        top, studentised, alone = _largest(residuals, shares)
        if alone < SIGNIFICANT:
            status, p, row = "caution", alone, case.contest.sample.names(np.array([top]))[0]
            message = (
                f"Row {row} holds {percent(shares[top])} of the model's whole misfit: its studentised "
                f"residual is {fixed(studentised)} ({p_value(p)})."
            )
    if status == "pass":
        message = f"the largest Cook's distance{scope} is {sig(distance, 2)}, in row {row}."
    remedy = f"Check row {row} against its source. If it is right, report the fit with and without it."
    return finding("influence", status, message, remedy, p=p, effect=("Cook's distance", distance))


def _largest(residuals: Residuals, sizes: Floats) -> tuple[int, float, float]:
    """The row with the largest size, its studentised residual, and that one's p-value among all rows."""
    top, inflation = int(sizes.astype(np.float32).argmax()), residuals.overdispersion
    studentised = residuals.studentised[top] / np.sqrt(inflation * residuals.outcome.shares[top])
    studentised = float(np.clip(studentised, -999, 999))
    df = np.inf if residuals.family.discrete and inflation == 1 else residuals.df - 1
    return top, studentised, min(1, float(two_sided(studentised, df)) * residuals.rows)


def _in_rare_levels(case: Case) -> Mask:
    design = case.fit.design
    rare = np.zeros(design.n_rows, dtype=bool)
    for term in design.formula.terms:
        if factors := [one for one in term.factors if one.key in design.blueprint.levels]:
            cells = row_keys(
                (levels_of(case.contest.designs, design.formula, one) for one in factors), len(rare)
            )
            rare |= np.bincount(cells)[cells] < RARE_LEVEL
    return rare
