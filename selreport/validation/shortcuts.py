"""The sizes at which a study takes a shortcut. They are part of the method: changing one changes results."""

from typing import Literal

from selreport.validation.results import CVResults
from selreport.validation.rules import CRITERIA

# Sizes, as `fit_size` counts them, of one cross-validation of all candidates.
SMALL = 1_500  # up to here, every rerun of the rule is exact
FRESH_FOLDS = 10_000  # up to here, the folds are drawn afresh for each seed
# Of all the refits behind one result. Beyond these, fewer are made.
RERUNS = 1_200_000
CURVES = 150_000

ROWS_PER_COLUMN = 10
SLIGHT_REMOVAL = 0.01

# How held-out losses on a subset are had: by every split, by the first repeat's, or from a single refit.
Method = Literal["exact", "one repeat", "one refit"]
Shortcuts = dict[str, dict[str, int]]  # those taken, by name, with the numbers that their sentences quote


def affordable(size: float, fewest: int, most: int, budget: float = RERUNS) -> int:
    """How many times work of this size is done."""
    return max(fewest, min(most, int(budget / size)))


def rerun_method(results: CVResults, removed: float) -> Method:
    """How to rerun the rule without this share of the data."""
    if results.rule in CRITERIA:
        return "exact"
    if results.splits.single_rows:
        return "one refit"
    if results.size <= SMALL:
        return "exact"
    widest = max(len(learner.design.columns) for learner in results.learners.values())
    if removed <= SLIGHT_REMOVAL or len(results.response.y) >= ROWS_PER_COLUMN * widest:
        return "one refit"
    return "one repeat" if results.splits.repeats > 1 else "exact"
