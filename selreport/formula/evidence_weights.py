"""Weights of evidence: each bin or level replaced by its log odds, relative to those of all rows."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from selreport.arrays import Floats, Ints
from selreport.formula import limits, options
from selreport.formula.binning import FEWEST_ROWS, OTHER, bins_of, cuts_before, equal_parts
from selreport.formula.values import BadInput, Distinct, Operation, State, Tally

BINS = 10
EMPTY_CELL = 0.5  # of a row of the rarer outcome


def woe(bins: object = None, *, monotone: object = False, min: object = float(FEWEST_ROWS)) -> Operation:
    """The state has an entry for each bin or kept level, then for the other levels, and last for gaps."""
    count = BINS if bins is None else options.whole("bins", bins, 2, limits.BASIS)
    ordered, fewest = options.flag("monotone", monotone), options.whole("min", min, 1, 10**9)

    def learn(x: Distinct, tally: Tally) -> State:
        assert tally.outcomes is not None
        trials, state = tally.outcomes[0], State()
        if x.levels is None:
            seen = np.flatnonzero(trials[:-1])
            starts = _large_enough(equal_parts(trials[seen], count), trials[seen], fewest)
            firsts = np.array([0, *seen[starts], len(trials) - 1])
            cells = np.add.reduceat(tally.outcomes, firsts, axis=1)
            cells[:, :-1] *= len(seen) > 0  # reduceat gives an empty run the next entry
        else:
            kept = np.array([*(trials[:-1] >= fewest) & [name != OTHER for name in x.levels]], dtype=bool)
            state["levels"] = [x.levels[code] for code in np.flatnonzero(kept)]
            levels = tally.outcomes[:, :-1]
            cells = np.column_stack([levels[:, kept], levels[:, ~kept].sum(axis=1), tally.outcomes[:, -1]])
        weigh = partial(_weight, cells.sum(axis=1).tolist(), fewest)
        # Merging bins looks at the outcome, so those that it starts from are the ones to count.
        state["tried"] = [float(np.count_nonzero(cells[0]))]
        if x.levels is None:
            if ordered:
                runs = max(
                    (_monotone(cells[:, :-1], weigh, way) for way in (1, -1)), key=partial(_fit, cells)
                )
                starts, cells = starts[runs[1:] - 1], np.add.reduceat(cells, [*runs, len(starts) + 1], axis=1)
            state["cuts"] = cuts_before(x.values[seen], starts)
        state |= zip(("trials", "events", "with", "without"), cells.tolist(), strict=True)
        return state | {"weights": [weigh(cell) for cell in cells.T.tolist()]}

    def apply(state: State, x: Distinct) -> Floats:
        return np.array(state["weights"])[places_of(state, x)][x.codes]

    def check(x: Distinct) -> None:
        if x.levels is not None and (ordered or bins is not None):
            raise BadInput(
                f"{'monotone' if ordered else 'bins'} is for numbers, and this is a factor. If its levels "
                'have an order, write as.numeric(factor(g, levels = c("low", "high"))) in its place.'
            )

    return Operation(apply, learn, check, takes_gaps=True, tallies=True, reads_outcome=True)


def places_of(state: State, x: Distinct) -> Ints:
    """The entry of each distinct value, and last that of a gap."""
    if "cuts" in state:
        return bins_of(x, state["cuts"])
    places = {level: place for place, level in enumerate(state["levels"])}
    return np.array([*(places.get(name, len(places)) for name in x.names), len(places) + 1])


def _weight(totals: list[float], fewest: int, cell: list[float]) -> float:
    """The log of a bin's share of the events over its share of the non-events."""
    (all_trials, all_events, all_with, all_without), (trials, _, with_event, without) = totals, cell
    if trials < fewest or not (all_with and all_without):
        return 0.0
    # Half a row added to each count would make a small bin without events look risky where events are rare.
    extra = 0 if with_event and without else EMPTY_CELL / max(1, min(all_events, all_trials - all_events))
    return math.log((with_event / all_with + extra) / (without / all_without + extra))


def _large_enough(starts: Ints, sizes: Floats, fewest: int) -> Ints:
    """Merges each bin that is too small into the next, or the last into the one before."""
    below, kept, last = sizes.cumsum(), [], 0.0
    for start in starts.tolist():
        if below[start - 1] - last >= fewest and below[-1] - below[start - 1] >= fewest:
            kept.append(start)
            last = below[start - 1]
    return np.array(kept, dtype=np.intp)


def _monotone(cells: Floats, weigh: Callable[[list[float]], float], way: int) -> Ints:
    """The first bin of each run, after pooling neighbours whose weights do not rise (1) or fall (-1)."""
    runs: list[tuple[int, list[float], float]] = []
    for first, cell in enumerate(cells.T.tolist()):
        weight = way * weigh(cell)
        while runs and runs[-1][2] >= weight - 1e-12:
            first, before, _ = runs.pop()
            cell = [one + other for one, other in zip(before, cell, strict=True)]
            weight = way * weigh(cell)
        runs.append((first, cell, weight))
    return np.array([first for first, _, _ in runs])


def _fit(cells: Floats, runs: Ints) -> float:
    """The log-likelihood of a rate for each run, relative to all the weight and rid of rounding error."""
    counts = np.add.reduceat(cells[2:, :-1], runs, axis=1)
    rates = np.where(counts > 0, counts / np.maximum(counts.sum(axis=0), 1e-300), 1)
    return round(float(np.sum(counts * np.log(rates)) / max(counts.sum(), 1e-300)), 12)
