"""A table with `frequency` as a sample: its rows repeated or, if that would be large, in bundles.

A large study deals its rows at random into pools, which every fold and subsample keeps whole. The copies of
one table row that fall into one pool are then never told apart, so one row with their count stands for them.
"""

from dataclasses import replace

import numpy as np

from selreport.arrays import Floats, Ints, stream
from selreport.core.sample import Sample
from selreport.errors import DataError

BUNDLED_BEYOND = 100_000  # individuals
POOLS = 100  # so that one is the 1% that a check removes
MOST_HELD_ROWS = 10_000_000  # copies or bundles
TOO_MANY = 10**9  # individuals, for numpy to draw a test set from


def counted_out(sample: Sample, frequency: Floats, name: str, obstacle: str | None) -> Sample:
    """`obstacle` is the part of the study, if any, that needs a row for each individual."""
    total, bundles = frequency.sum(), np.minimum(frequency, POOLS).sum()
    bundled = obstacle is None and worth_bundling(total, bundles)
    counts = f"Column {name!r} counts {total:,.0f} rows"
    if total >= TOO_MANY:
        raise DataError(
            f"{counts}, and the limit is below {TOO_MANY:,}. If they are the weights of a survey, give "
            f"sampling_weights = {name!r}."
        )
    if (bundles if bundled else total) > MOST_HELD_ROWS:
        if obstacle:
            raise DataError(
                f"{counts}. With {obstacle} each must be held in memory, where the limit is "
                f"{MOST_HELD_ROWS:,}. Leave that out, or study a sample of them."
            )
        raise DataError(
            f"{counts}. Up to {POOLS} are held in memory for each of the table's {len(sample):,}, where the "
            f"limit is {MOST_HELD_ROWS:,}. Sum the counts over the columns that no candidate "
            "uses or, for a binary outcome, write cbind(successes, failures)."
        )
    if not bundled:
        return sample.take(np.arange(len(sample)).repeat(frequency.astype(np.intp)))
    rows, pools, sizes = _deal(frequency)
    return replace(sample.take(rows), counts=sizes, pools=pools)


def worth_bundling(individuals: float, bundles: float) -> bool:
    return individuals > max(BUNDLED_BEYOND, 2 * bundles)


def _deal(frequency: Floats) -> tuple[Ints, Ints, Floats]:
    """Each bundle's row, pool and size, in the rows' order. Every individual draws its pool independently."""
    rng, left, dealt = stream(0, "bundles"), frequency.astype(np.int64), []
    for pool in range(POOLS):
        sizes = rng.binomial(left, 1 / (POOLS - pool))
        left, rows = left - sizes, np.flatnonzero(sizes)
        dealt.append(np.array([rows, np.full(len(rows), pool), sizes[rows]]))
    bundles = np.hstack(dealt)
    rows, pools, sizes = bundles[:, np.argsort(bundles[0], kind="stable")]
    return rows, pools, sizes.astype(float)
