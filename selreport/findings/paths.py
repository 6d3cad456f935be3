"""What a search or a penalty did along its path, and how often it keeps each variable."""

import numpy as np

from selreport.arrays import Bits, Floats
from selreport.core.learner import PathLearner, Resamples
from selreport.findings.perturbation import SUBSAMPLE
from selreport.models.glm.fitted import column_sds
from selreport.record.selection import Path, Trace
from selreport.validation.choice import path_members, path_picks
from selreport.validation.crossvalidation import Bench
from selreport.validation.results import Contest
from selreport.validation.units import stream
from selreport.validation.workers import Task, pieces

MOST_TRACES = 25
MOST_VARIABLES = 25
_SECONDS = 3.0


def describe_paths(contest: Contest) -> list[Path]:
    paths, running = [], path_members(contest)
    for name, learner in contest.bench.learners.items():
        if not isinstance(learner, PathLearner):
            continue
        best, choice = path_picks(contest, running[name]) if name in running else (None, None)
        effects = np.nan_to_num(learner.coefficient_path()) * column_sds(learner.design)
        # The columns that lead where the choice is made, then those that grow largest.
        anchor = np.abs(effects[-1 if best is None else contest.entries[best].step])
        largest = np.lexsort((-np.abs(effects).max(axis=0), -anchor))[:MOST_TRACES]
        selects = choice is not None and learner.kind != "ridge"
        paths.append(
            Path(
                name=name,
                kind=learner.kind,
                rows=[entry.name for entry in contest.entries if entry.candidate == name],
                lowest=None if best is None else contest.name(best),
                one_se=None if choice is None else contest.name(choice),
                available=learner.available,
                models_tried=learner.models_tried,
                criteria_withheld=learner.criteria_withheld,
                traces=[
                    Trace(column=learner.design.columns[c], values=effects[:, c].tolist())
                    for c in largest
                    if effects[:, c].any()
                ],
                inclusion=_inclusion(contest, choice) if selects and choice is not None else {},
            )
        )
    return paths


def _inclusion(contest: Contest, index: int) -> dict[str, float]:
    entry, learner = contest.entries[index], contest.learner(index)
    draws = int(np.clip(_SECONDS / learner.work, 20, contest.options.subsamples))
    kept = np.packbits(
        contest.splits.pools.draw(SUBSAMPLE, draws, stream(contest.options.seed, "inclusion")), axis=1
    )
    tasks = [
        Task(_selected, (entry.candidate, entry.step, kept[piece]), learner.work * (piece.stop - piece.start))
        for piece in pieces(draws, learner.work)
    ]
    selected = np.vstack(contest.workers.run("Selecting on subsamples", contest.bench, tasks))
    terms = [term for term in learner.design.terms if term.columns.stop > term.columns.start]
    shares = np.logical_or.reduceat(selected, [term.columns.start for term in terms], axis=1).mean(axis=0)
    return {
        terms[place].name: shares[place]
        for place in np.argsort(-shares, kind="stable")[:MOST_VARIABLES]
        if shares[place]
    }


def _selected(bench: Bench, name: str, step: int, packed: Bits) -> Floats:
    kept = bench.unpack(packed)
    runs = bench.learners[name].refit(Resamples.to_fit(kept), coefficients_of=step)
    return np.vstack([np.nan_to_num(np.asarray(run.coefficients)) != 0 for run in runs])
