"""How often would the rule choose this model from a subsample?"""

import numpy as np

from selreport.checks import Finding, check, finding, not_assessed
from selreport.findings.perturbation import Picks, has_rivals, why_untested
from selreport.findings.yardstick import Likeness
from selreport.study import Options
from selreport.validation import CVResults
from selreport.validation.rules import CRITERIA

CAUTION = 0.5  # of the subsamples
CLEAR_LEAD = 2  # points of a criterion


@check("selection-stability", "contenders", follows=("baseline",), with_exposure="never")
def selection_stability(
    results: CVResults, index: int, subsamples: Picks | None, likeness: Likeness, options: Options
) -> Finding:
    if subsamples is None or not has_rivals(results):  # a lone path has subsamples, for its chart
        return not_assessed(why_untested(results))
    share, same = subsamples.share(index), results.same_choice(index)
    alike = 1 - subsamples.different(index, likeness)
    # To explain, the model itself must recur; to predict, one with the same predictions will do.
    support = share if options.goal == "explanation" else alike
    # Fewer rows support fewer terms, so a smaller model that all the rows rule out is no sign of a toss-up.
    others = np.setdiff1d(subsamples.picks, same).tolist()
    ruled_out = [other for other in others if _is_ruled_out(results, other, index)]
    steady = max(support, share + np.isin(subsamples.picks, ruled_out).mean()) >= CAUTION
    favourite = int(np.bincount(subsamples.picks[subsamples.own_terms], minlength=1).argmax())
    return finding(
        "pass" if steady else "caution",
        effect=share,
        runs=len(subsamples.picks),
        path=results.entries[index].candidate if same[1:] else None,
        favourite=None if favourite in same or not subsamples.own_terms.any() else results.name(favourite),
        alike=alike if alike >= share + 0.01 else None,
        smaller_picks=steady and support < CAUTION,
        overridden=results.pick() not in same,
    )


def _is_ruled_out(results: CVResults, other: int, index: int) -> bool:
    if results.k[other] >= results.k[index]:
        return False
    if results.rule in CRITERIA:
        return results.scores[other] - results.scores[index] >= CLEAR_LEAD
    return results.versus(other, index) == "worse"
