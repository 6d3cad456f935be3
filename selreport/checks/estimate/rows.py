"""Does one row or group decide the exposure's estimate?"""

from selreport.checks import Finding, check, finding, not_assessed
from selreport.record.effects import Exposure
from selreport.validation import CVResults

# In standard errors. A robust one is never less than the shift of one unit, so this is near the most.
CAUTION = 0.75


@check("estimate-rows", follows=("influence",), with_exposure="only")
def estimate_rows(exposure: Exposure, results: CVResults, index: int) -> Finding:
    own = exposure.candidates[results.name(index)]
    if not (own and own.change and own.change.std_error) or exposure.shift is None:
        return not_assessed("no interval")
    moved = abs(exposure.shift) / own.change.std_error
    return finding("caution" if moved >= CAUTION else "pass", effect=moved)
