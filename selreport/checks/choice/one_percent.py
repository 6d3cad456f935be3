"""Does the choice change with 1% of the data?"""

from selreport.checks import Finding, check, finding, not_assessed
from selreport.findings.perturbation import Picks, why_untested
from selreport.findings.yardstick import Likeness
from selreport.validation import CVResults

CAUTION = 0.1  # of the runs; never a failure, since any near-tie on few rows does this


@check("one-percent", "pick", follows=("few-rows", "baseline", "selection-stability"), with_exposure="never")
def one_percent(results: CVResults, index: int, one_percent: Picks | None, likeness: Likeness) -> Finding:
    if one_percent is None:
        return not_assessed(why_untested(results))
    different = one_percent.different(index, likeness)
    return finding(
        "pass" if different < CAUTION else "caution",
        effect=different,
        changed=1 - one_percent.share(index),
        removed=one_percent.removed,
        runs=len(one_percent.picks),
    )
