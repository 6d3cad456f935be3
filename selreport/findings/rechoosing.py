"""The model behind each rerun's pick. A search may win at the same size with other terms."""

from functools import partial

import numpy as np

from selreport.arrays import Ints, Mask
from selreport.core import Step
from selreport.validation import CVResults
from selreport.validation.crossvalidation import RefitInputs, on_subsets
from selreport.validation.workers import Workers


def other_terms(results: CVResults, workers: Workers, kept: Mask, picks: Ints) -> dict[int, Step]:
    """By run, the model that was picked, where its terms are not those of its entry."""
    found: dict[int, Step] = {}
    for index in np.unique(picks).tolist():
        entry, learner, runs = results.entries[index], results.learner(index), np.flatnonzero(picks == index)
        if learner.searches:
            again, sizes = partial(_chosen_again, entry.step), {entry.candidate: learner.size}
            steps = on_subsets(again, kept[runs], sizes, results.inputs, workers, "Reading the terms picked")
            found |= {run: step for run, step in zip(runs.tolist(), steps[entry.candidate][0], strict=True) if step}
    return found


def _chosen_again(step: int, inputs: RefitInputs, name: str, kept: Mask) -> np.ndarray:
    return np.fromiter(inputs.learners[name].other_terms(step, kept), dtype=object)[None]
