"""Running a search on many training sets, by the quickest route that suits each."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from selreport.arrays import Floats, Mask
from selreport.core import LeaveOneOut, Resamples
from selreport.errors import FitError
from selreport.models.search import exhaustive, stepwise
from selreport.models.search.canonical import MOST_COLUMNS, CanonicalLikelihood, is_canonical
from selreport.models.search.likelihood import Likelihood, Scorer, make_scorer
from selreport.models.search.plan import SearchPlan
from selreport.models.search.pool import TermPool
from selreport.models.search.squares import ScaledDesign, SumsOfSquares, TrainingRows

_MOST_AT_ONCE, _CELLS = 64, 2_000_000


@dataclass(frozen=True)
class Found:
    """A search's result on one training set, with whatever it has made that serves to fit the subsets."""

    training: TrainingRows
    subsets: Mask  # by size from none
    scorer: Scorer | None = None
    estimates: Floats | None = None  # by size; NaN where they are not known


def search_each(
    pool: TermPool, plan: SearchPlan, scaled: ScaledDesign, resamples: Resamples | LeaveOneOut, hints: Mask
) -> Iterator[list[Found | FitError]]:
    """A few training sets at a time. `hints` are subsets to try first, by size; they only save time."""
    columns, rows = scaled.values.shape
    shared = columns <= min(MOST_COLUMNS, rows // 2) and not len(scaled.design.relearned)
    canonical = shared and is_canonical(scaled.outcome.family)
    cells = max(rows, len(pool) * columns**2) if canonical else rows * columns
    for first in range(0, len(resamples), size := min(max(_CELLS // cells, 1), _MOST_AT_ONCE)):
        trains = resamples[first : first + size].train
        found: dict[int, Found | FitError] = {}
        ready = {}
        for number, train in enumerate(trains):
            try:
                if plan.route in ("backward", "bounds") and train.sum() <= columns:
                    raise FitError(
                        "the search starts from all the terms, and has too few training rows for them"
                    )
                ready[number] = scaled.training(train)
            except FitError as error:
                found[number] = error
        try:
            if canonical and ready:
                found |= _canonical(pool, plan, ready, hints)
            found |= _by_scorers(pool, plan, {n: one for n, one in ready.items() if n not in found}, hints)
        except FitError as error:
            found = dict.fromkeys(range(len(trains)), error)
        yield [found[number] for number in range(len(trains))]


def _canonical(
    pool: TermPool, plan: SearchPlan, trainings: dict[int, TrainingRows], hints: Mask
) -> dict[int, Found]:
    """On training sets that share their columns. Those of which it is unsure are left out."""
    first, trains = next(iter(trainings.values())), np.array([one.rows for one in trainings.values()])
    offset = first.scaled.design.offset_or_zeros
    likelihood = CanonicalLikelihood(pool, first.values, first.scaled.outcome, offset, trains)
    if plan.route == "forward":
        path = list(stepwise.moves(likelihood, plan.most, adding=True))
    elif plan.route == "backward":
        path = list(stepwise.moves(likelihood, len(pool), adding=False))[::-1]
    else:
        best = exhaustive.together(likelihood, plan.most, hints, bounded=plan.route == "bounds")
        path = [likelihood.fit(subsets) for subsets in best.swapaxes(0, 1)]
    subsets = np.stack([fits.subsets for fits in path], axis=1)
    estimates = np.stack([likelihood.estimates(fits) for fits in path], axis=1)
    return {
        number: Found(training, subsets[owner], estimates=estimates[owner])
        for owner, (number, training) in enumerate(trainings.items())
        if not likelihood.unsure[owner]
    }


def _by_scorers(
    pool: TermPool, plan: SearchPlan, trainings: dict[int, TrainingRows], hints: Mask
) -> dict[int, Found | FitError]:
    found: dict[int, Found | FitError] = {}
    linear: dict[int, SumsOfSquares] = {}  # their trees go down together
    for number, training in trainings.items():
        try:
            scorer = make_scorer(pool, training)
        except FitError as error:
            found[number] = error
            continue
        if plan.route == "forward":
            subsets = stepwise.forward(scorer, plan.most)
        elif plan.route == "backward":
            subsets = stepwise.backward(scorer)
        elif plan.route == "enumeration":
            subsets = exhaustive.by_enumeration(scorer, plan.most)
        elif isinstance(scorer, Likelihood):
            subsets = exhaustive.by_likelihood(scorer, plan.most, hints)
        else:
            linear[number] = scorer
            continue
        found[number] = Found(training, subsets, scorer)
    best = exhaustive.by_squares(list(linear.values()), plan.most, hints) if linear else ()
    for (number, squares), subsets in zip(linear.items(), best, strict=True):
        found[number] = Found(trainings[number], subsets, squares)
    return found
