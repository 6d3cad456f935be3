"""Does one row or group decide the exposure's estimate?"""

from selreport.checks import Finding, check, finding, not_assessed
from selreport.record.effects import Exposure
from selreport.validation import CVResults

# In standard errors. A robust one is never less than the shift of one unit, so this is near the most.
CAUTION = 0.75


@check("estimate-rows", follows=("influence",), with_exposure="only")
def estimate_rows(exposure: Exposure, results: CVResults, index: int) -> Finding:
    moves = {
        place: abs(one.shift) / own.change.std_error
        for place, one in enumerate(exposure.estimates)
        if (own := one.candidates[results.name(index)]) and own.change and own.change.std_error
        if one.shift is not None
    }
    if not moves:
        return not_assessed("no interval")
    place = max(moves, key=moves.__getitem__)
    return finding("caution" if moves[place] >= CAUTION else "pass", effect=moves[place], place=place)
