"""Harrell's concordance, with each row's influence on it, in time that grows as n log n."""

import numpy as np

from selreport.arrays import Floats, Ints, sums_by


def concordance(follow_up: Floats, risks: Floats, weights: Floats, folds: Ints) -> tuple[float, Floats]:
    """Over the pairs within a fold whose order is known: one had its event while the other was followed.

    As in R, events at the same time are no pair, and equal risks count a half. NaN if there is no pair.
    """
    times, status = follow_up.T
    ends = 2 * np.unique(times, return_inverse=True)[1] + (status == 0)
    ranks, events = np.unique(risks, return_inverse=True)[1], weights * status
    turned, down = ends.max() - ends, ranks.max() - ranks
    # Each row as the one that had its event first, then as the one that outlasted another.
    pairs = events * _later(ends, weights, folds) + weights * _later(turned, events, folds)
    lead = events * (
        _later_and_lower(ends, ranks, weights, folds) - _later_and_lower(ends, down, weights, folds)
    )
    lead += weights * (
        _later_and_lower(turned, down, events, folds) - _later_and_lower(turned, ranks, events, folds)
    )
    if not (total := pairs.sum()) > 1e-9 * weights.min() ** 2:
        return np.nan, 0 * weights
    somers = lead.sum() / total
    return float(np.clip((1 + somers) / 2, 0, 1)), (lead - somers * pairs) / total


def _later(ends: Ints, weights: Floats, folds: Ints) -> Floats:
    """For each row, the weight of those in its fold that end later."""
    places = np.unique(folds * (ends.max() + 1) + ends, return_inverse=True)[1]
    return sums_by(folds, weights).cumsum()[folds] - sums_by(places, weights).cumsum()[places]


def _later_and_lower(ends: Ints, ranks: Ints, weights: Floats, folds: Ints) -> Floats:
    """The same, of those that also rank lower. A pair is counted at the first bit where its ranks differ."""
    bits = int(ranks.max()).bit_length()
    keys, order = (folds << bits) | ranks, np.lexsort([-ranks, -ends, folds])
    found, places = np.zeros(len(keys)), np.arange(len(keys))
    for bit in reversed(range(bits)):
        own = keys[order] >> bit
        high = (own & 1) == 1
        starts = np.maximum.accumulate(places * (np.diff(own >> 1, prepend=-1) != 0))
        before = np.append(0, np.cumsum(weights[order] * ~high))
        found[order] += high * (before[:-1] - before[starts])
        order = np.append(order[~high], order[high])  # rows that agree so far stay together, and in order
    return found
