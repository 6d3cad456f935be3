"""What a search or a penalty did along its path, and how often it keeps each variable."""

from functools import partial

import numpy as np

from selreport.arrays import Mask
from selreport.core import PathLearner
from selreport.core.basis import column_sds
from selreport.findings.perturbation import SUBSAMPLE, draw_without
from selreport.record.selection import Path, Trace
from selreport.study import Options
from selreport.validation import CVResults, affordable
from selreport.validation.choice import path_picks
from selreport.validation.crossvalidation import RefitInputs, on_subsets
from selreport.validation.workers import Workers

MOST_TRACES = 25
MOST_VARIABLES = 25


def describe_paths(results: CVResults, options: Options, workers: Workers) -> list[Path]:
    paths, running = [], results.paths
    for name, learner in results.learners.items():
        if not isinstance(learner, PathLearner):
            continue
        best, choice = path_picks(results, running[name]) if name in running else (None, None)
        effects = np.nan_to_num(learner.coefficient_path()) * column_sds(learner.design)
        # The columns that lead where the choice is made, then those that grow largest.
        anchor = np.abs(effects[-1 if best is None else results.entries[best].step])
        largest = np.lexsort((-np.abs(effects).max(axis=0), -anchor))[:MOST_TRACES]
        paths.append(
            Path(
                name=name,
                kind=learner.kind,
                rows=[entry.name for entry in results.entries if entry.candidate == name],
                lowest=None if best is None else results.name(best),
                one_se=None if choice is None else results.name(choice),
                available=learner.available,
                models_tried=learner.models_tried,
                criteria_withheld=learner.criteria_withheld,
                changes=list(learner.brought_in),
                traces=[
                    Trace(column=learner.design.columns[c], values=effects[:, c].tolist())
                    for c in largest
                    if effects[:, c].any()
                ],
                inclusion=_inclusion(results, choice, options, workers)
                if learner.selects and choice is not None
                else {},
            )
        )
    return paths


def _inclusion(results: CVResults, index: int, options: Options, workers: Workers) -> dict[str, float]:
    entry, learner = results.entries[index], results.learner(index)
    draws = affordable(learner.size, 20, options.subsamples)
    kept = draw_without(results, SUBSAMPLE, draws, options.seed)
    select, sizes = partial(_selected, entry.step), {entry.candidate: learner.size}
    (selected,) = on_subsets(select, kept, sizes, results.inputs, workers, "Selecting on subsamples").values()
    terms = [term for term in learner.design.terms if term.columns.stop > term.columns.start]
    shares = np.logical_or.reduceat(selected[0], [term.columns.start for term in terms], 1).mean(axis=0)
    return {
        terms[place].name: shares[place]
        for place in np.argsort(-shares, kind="stable")[:MOST_VARIABLES]
        if shares[place]
    }


def _selected(step: int, inputs: RefitInputs, name: str, kept: Mask) -> np.ndarray:
    learner = inputs.learners[name]
    assert isinstance(learner, PathLearner)
    return learner.columns_kept(step, kept)[None]
