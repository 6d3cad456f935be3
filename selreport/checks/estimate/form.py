"""Does the exposure's estimate hold when the adjustment is made more flexible?"""

from selreport.checks import Finding, check, finding, not_assessed
from selreport.record.effects import Exposure
from selreport.study.options import CheckCode
from selreport.validation import CVResults

CAUTION, FAIL = 1, 2  # standard errors


@check("estimate-form", with_exposure="only")
def estimate_form(
    exposure: Exposure, results: CVResults, index: int, findings: dict[CheckCode, Finding]
) -> Finding:
    """A flexible model that fits no better moves the estimate by its own noise, which is no finding."""
    own, flexible = exposure.candidates[results.name(index)], exposure.flexible
    if not (own and own.change and own.change.std_error):
        return not_assessed("no interval")
    if not (flexible and flexible.change):
        return not_assessed("no flexible model", needed=findings["nonlinearity"].is_open)
    moved = abs(flexible.change.estimate - own.change.estimate) / own.change.std_error
    better = findings["challenger"].facts["benchmark"].versus_selected == "better"
    misfit = better or findings["nonlinearity"].is_open
    return finding(
        "pass" if moved < CAUTION or not misfit else "fail" if moved >= FAIL and better else "caution",
        effect=moved,
        misfit=misfit,
    )
