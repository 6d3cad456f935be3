"""Do AIC and BIC want models of very different size?"""

from selreport.checks import EXPLANATION, Finding, check, finding, not_assessed
from selreport.checks.remedies import shrinking
from selreport.core import FittedModel
from selreport.validation import CVResults

RATIO, DIFFERENCE, PREFERENCE = 2, 5, 4


@check("criteria-conflict", bears_on=EXPLANATION, with_exposure="never")
def criteria_conflict(model: FittedModel, results: CVResults) -> Finding:
    if len(results.fitted) < 2:
        return not_assessed("one candidate")
    if not results.judges_all("bic"):
        return not_assessed("no criteria")
    by_aic, by_bic = results.pick("aic"), results.pick("bic")
    aic, bic = results.criterion("aic"), results.criterion("bic")
    large, small = map(results.coefficient_count, (by_aic, by_bic))
    apart = large >= RATIO * small and large - small >= DIFFERENCE
    apart &= min(aic[by_bic] - aic[by_aic], bic[by_aic] - bic[by_bic]) >= PREFERENCE
    return finding(
        "caution" if apart else "pass",
        effect=large - small,
        by_aic=results.name(by_aic),
        by_bic=results.name(by_bic),
        try_ridge=shrinking(model) == "ridge" and all(entry.kind != "ridge" for entry in results.entries),
    )
