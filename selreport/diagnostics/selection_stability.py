"""How often would the rule choose this model from a subsample?"""

from selreport.diagnostics.case import Case
from selreport.diagnostics.finding import finding, not_assessed
from selreport.diagnostics.perturbation import Picks
from selreport.numbers import counted, percent
from selreport.record.findings import Check

CAUTION = 0.5  # of the subsamples


def no_choice(case: Case) -> str:
    if len(case.contest.fitted) < 2:
        return "With one candidate there is no choice to overturn."
    return "Too few rows are left in a subsample to fit the candidates."


def check_selection_stability(case: Case, subsamples: Picks | None) -> Check:
    if subsamples is None:
        return not_assessed("selection-stability", no_choice(case))
    share, alike = subsamples.share(case), 1 - subsamples.different(case)
    # To explain, the model itself must recur; to predict, one with the same predictions will do.
    support = share if case.contest.options.goal == "explanation" else alike
    steady = support >= CAUTION
    chosen = case.called()
    if len(case.same_choice) > 1:
        chosen = f"“{case.contest.entries[case.index].candidate}”, at one penalty or another,"
    runs = counted(len(subsamples.picks), "subsample")
    message = (
        f"{'the' if steady else 'The'} rule chose {chosen} in "
        f"{'' if steady else 'only '}{percent(share)} of {runs}"
    )
    if alike >= share + 0.01:
        message += f", and it or a model with nearly the same predictions in {percent(alike)}"
    remedy = (
        "Present the leading candidates as alternatives that these data cannot separate, or collect more "
        "rows."
    )
    effect = "share of subsamples", share
    return finding(
        "selection-stability", "pass" if steady else "caution", f"{message}.", remedy, effect=effect
    )
