"""Does one row move the fit by itself?"""

import numpy as np

from selreport.arrays import Floats, Mask
from selreport.checks import SIGNIFICANT, Finding, check, finding, grade
from selreport.core import Residuals, Sample, two_sided
from selreport.core.sample import row_keys
from selreport.findings.features import levels_of
from selreport.formula import Designs

CAUTION, FAIL = 0.5, 1.0
DOMINANT = 0.5  # of the deviance
RARE_LEVEL = 10  # rows
_WORTH_SAYING = 1.2  # overdispersion


@check("influence", "contenders", requires=("residuals",), follows=("few-rows",))
def influence(residuals: Residuals, sample: Sample, designs: Designs) -> Finding:
    # Where counts vary more than the family allows, every row looks extreme by the family's own scale.
    cooks = residuals.cooks / residuals.overdispersion / residuals.design_effect
    top, studentised, p = _largest(residuals, cooks)
    gross = p < SIGNIFICANT and residuals.family.least_squares  # a GLM's residual overshoots at such leverage
    spared = None
    if cooks[top] >= CAUTION and not gross and (rare := _in_rare_levels(residuals, designs))[top]:
        # Any row of a rare level moves that level's coefficient, and nothing else.
        cooks, spared = cooks * ~rare, RARE_LEVEL
        top, studentised, p = _largest(residuals, cooks)
    distance = cooks[top]
    status = "caution" if distance >= FAIL and not p < SIGNIFICANT else grade(p, distance, CAUTION, FAIL)
    # A code such as 999 barely moves a fit to many rows, yet every error in the report is then its doing.
    shares, share = residuals.copies.each(residuals.deviances) / residuals.deviances.sum(), None
    if (
        status == "pass"
        and shares.max() >= DOMINANT
        and (worst := _largest(residuals, shares))[2] < SIGNIFICANT
    ):
        status, share, (top, studentised, p) = "caution", shares.max(), worst
    return finding(
        status,
        p=p,
        effect=distance,
        row=sample.names(np.array([top]))[0],
        studentised=studentised,
        share=share,
        spared=spared,
        overdispersed=residuals.overdispersion >= _WORTH_SAYING,
    )


def _largest(residuals: Residuals, sizes: Floats) -> tuple[int, float, float]:
    """The row with the largest size, its studentised residual, and that one's p-value among all rows."""
    top, inflation = int(sizes.astype(np.float32).argmax()), residuals.overdispersion
    share = residuals.copies.each(residuals.outcome.shares)[top]
    studentised = residuals.studentised[top] / np.sqrt(inflation * share)
    studentised = float(np.clip(studentised, -999, 999))
    df = np.inf if residuals.family.fixed_dispersion and inflation == 1 else residuals.df - 1
    return top, studentised, min(1, float(two_sided(studentised, df)) * residuals.copies.total)


def _in_rare_levels(residuals: Residuals, designs: Designs) -> Mask:
    design, rare = residuals.design, np.zeros(residuals.rows, dtype=bool)
    for side in filter(None, (design, design.second)):
        for term in side.formula.terms:
            if factors := [one for one in term.factors if one.key in side.blueprint.levels]:
                cells = row_keys((levels_of(designs, design.formula, one) for one in factors), len(rare))
                rare |= residuals.copies.tally(cells)[cells] < RARE_LEVEL
    return rare
