"""The model behind each rerun's pick. A search may win at the same size with other terms."""

import numpy as np

from selreport.arrays import Bits, Ints, Mask
from selreport.core import Step
from selreport.validation import CVResults
from selreport.validation.crossvalidation import RefitInputs
from selreport.validation.workers import Task, Workers, pieces


def other_terms(results: CVResults, workers: Workers, kept: Mask, picks: Ints) -> dict[int, Step]:
    """By run, the model that was picked, where its terms are not those of its entry."""
    tasks, owners = [], []
    for index in np.unique(picks).tolist():
        entry, learner, runs = results.entries[index], results.learner(index), np.flatnonzero(picks == index)
        if not learner.searches:
            continue
        for piece in pieces(len(runs), learner.size):
            arguments = entry.candidate, entry.step, np.packbits(kept[runs[piece]], axis=1)
            tasks.append(Task(_chosen_again, arguments, learner.size * len(runs[piece])))
            owners += runs[piece].tolist()
    parts = workers.run("Reading the terms picked", results.inputs, tasks) if tasks else []
    steps = (step for part in parts for step in part)
    return {run: step for run, step in zip(owners, steps, strict=True) if step}


def _chosen_again(inputs: RefitInputs, name: str, step: int, packed: Bits) -> list[Step | None]:
    return inputs.learners[name].other_terms(step, inputs.unpack(packed))
