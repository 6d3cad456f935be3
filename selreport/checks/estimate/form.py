"""Does the exposure's estimate hold when the model is made more flexible?"""

from selreport.checks import GRAVITY, Finding, Status, check, finding, not_assessed
from selreport.core import two_sided
from selreport.record.effects import Exposure
from selreport.study.options import CheckCode
from selreport.validation import CVResults

CAUTION, FAIL = 1, 2  # standard errors
BY_CHANCE = 0.05


@check("estimate-form", with_exposure="only")
def estimate_form(
    exposure: Exposure, results: CVResults, index: int, findings: dict[CheckCode, Finding]
) -> Finding:
    """A flexible model that fits no better also moves the estimate by its own noise, which is no finding."""
    benchmark = findings["challenger"].facts.get("benchmark")
    better = benchmark is not None and benchmark.versus_selected == "better"
    misfit, found, compared = better or findings["nonlinearity"].is_open, [], False
    # An ordinal model's one slope shows in the end classes. A middle one gains and loses, and nets a trifle.
    response = results.response
    middle = response.levels[1:-1] if results.entries[index].family.proportional_odds else ()
    for place, estimate in enumerate(exposure.estimates):
        own, flexible = estimate.candidates[results.name(index)], estimate.flexible
        if not (own and own.change and (error := own.change.std_error)):
            continue
        if own.of_class in middle and own.of_class != response.event:
            continue
        compared = True
        if not (flexible and flexible.change):
            continue
        moved = abs(flexible.change.estimate - own.change.estimate) / error
        # Hausman's test: if the model is right, the change has the variance that flexibility adds.
        added = max(((flexible.change.std_error or 0) / error) ** 2 - 1, 1e-6)
        real = moved >= FAIL and two_sided(moved / added**0.5) * len(exposure.estimates) < BY_CHANCE
        status: Status = "caution" if real or (misfit and moved >= CAUTION) else "pass"
        status = "fail" if better and moved >= FAIL else status
        found.append(finding(status, effect=moved, place=place, large=moved >= CAUTION))
    if not compared:
        return not_assessed("no interval")
    if not found:
        return not_assessed("no flexible model", needed=misfit)
    return min(found, key=lambda one: (GRAVITY.index(one.status), -(one.effect or 0)))
