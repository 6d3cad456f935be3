"""Categories that are learned from the training rows: bin and lump.

Neither reads the outcome. Fewer rows never give more levels, so a design has room for those of any refit.
"""

import math
from dataclasses import replace
from itertools import pairwise

import numpy as np

from selreport.arrays import Floats, Ints
from selreport.formula import limits, options
from selreport.formula.gaps import GAP
from selreport.formula.values import BadInput, Categories, Distinct, Operation, State, Tally, label

OTHER = "(other)"
BINS = 5
FEWEST_ROWS = 20  # of a level that is kept


def binned(bins: object = float(BINS)) -> Operation:
    """`bin()`: bins of about equal size, and one for gaps."""
    count = options.whole("bins", bins, 2, limits.BASIS)

    def learn(x: Distinct, tally: Tally) -> State:
        values, sizes = x.seen(tally.rows)
        return {"cuts": cuts_before(values, _completed(equal_parts(sizes, count), sizes, count))}

    def apply(state: State, x: Distinct) -> Categories:
        return Categories(bins_of(x, state["cuts"])[x.codes], (*bin_names(state["cuts"]), GAP))

    def check(x: Distinct) -> None:
        if x.levels is not None:
            raise BadInput("bin() needs numbers, but gets categories. To merge rare levels, use lump().")

    return Operation(apply, learn, check, takes_gaps=True, tallies=True)


def lump(n: object = None, *, min: object = None) -> Operation:
    """Keeps the `n` commonest levels, or those with `min` rows. The rest, and any new one, are merged."""
    most = limits.LEVELS if n is None else options.whole("n", n, 1, limits.LEVELS)
    fewest = (FEWEST_ROWS if n is None else 1) if min is None else options.whole("min", min, 1, 10**9)

    def learn(x: Distinct, tally: Tally) -> State:
        names, sizes = x.names, tally.rows[:-1]
        common = [code for code in np.flatnonzero(sizes >= fewest).tolist() if names[code] != OTHER]
        kept = sorted(common, key=lambda code: (-sizes[code], names[code]))[:most]
        merged = not kept or sizes[kept].sum() < sizes.sum()
        return {
            "levels": [names[code] for code in sorted(kept)],
            "others": [OTHER if merged else names[kept[0]]],
        }

    def apply(state: State, x: Distinct) -> Categories:
        levels = tuple(dict.fromkeys([*state["levels"], *state["others"]]))
        places = {level: place for place, level in enumerate(levels)}
        others = places[state["others"][0]]
        return Categories(np.array([*(places.get(name, others) for name in x.names), -1])[x.codes], levels)

    return Operation(apply, learn, tallies=True)


def equal_parts(sizes: Floats, count: int) -> Ints:
    """Where each part but the first starts, among values that occur this often. Ties may leave fewer."""
    if len(sizes) <= count:
        return np.arange(1, len(sizes))
    ends = sizes.cumsum()
    return np.unique(_nearest(ends[:-1], np.arange(1, count) * ends[-1] / count)) + 1


def _nearest(ascending: Floats, targets: Floats) -> Ints:
    above = np.minimum(np.searchsorted(ascending, targets), len(ascending) - 1)
    below = np.maximum(above - 1, 0)
    return np.where(targets - ascending[below] < ascending[above] - targets, below, above)


def _completed(starts: Ints, sizes: Floats, count: int) -> Ints:
    """Halves the largest part that holds several values, until there are as many as were asked for."""
    while len(starts) + 1 < min(count, len(sizes)):
        parts = [slice(*ends) for ends in pairwise([0, *starts, len(sizes)]) if ends[1] > ends[0] + 1]
        part = max(parts, key=lambda one: sizes[one].sum())
        starts = np.union1d(starts, part.start + equal_parts(sizes[part], 2))
    return starts


def cuts_before(values: Floats, starts: Ints) -> list[float]:
    """A cut below each start: the roundest number that parts the same values, so that it prints exactly."""
    return list(map(_roundest, values[starts - 1].tolist(), values[starts].tolist()))


def _roundest(low: float, high: float) -> float:
    """From `low` up to just short of `high`."""
    if math.isinf(low):
        return math.floor(min(high, 0) - 1) * 2.0
    for digits in range(14):
        for near in (low, (low + high) / 2):
            if low <= (cut := float(f"{near:z.{digits}e}")) < high:
                return cut
    return low


def bins_of(x: Distinct, cuts: list[float]) -> Ints:
    """The bin of each distinct value, and last that of a gap. A value on a cut is in the bin below."""
    return np.append(np.searchsorted(cuts, x.values), len(cuts) + 1)


def bin_names(cuts: list[float]) -> list[str]:
    ends = ["-Inf", *(label(cut) if float(label(cut)) == cut else repr(cut) for cut in cuts), "Inf"]
    return [f"({low},{high}{')' if high == 'Inf' else ']'}" for low, high in pairwise(ends)]


def in_places_of(fitted: Categories, relearned: Categories) -> Categories:
    """Another training set's levels under the design's own. Those with new names take the free places."""
    used, places = relearned.used(), {level: place for place, level in enumerate(fitted.levels)}
    free = iter(sorted(places[level] for level in places.keys() - set(used)))
    taken = {level: places[level] if level in places else next(free) for level in used}
    return replace(
        fitted, codes=np.array([taken.get(level, 0) for level in relearned.levels])[relearned.codes]
    )
