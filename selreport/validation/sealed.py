"""Setting a test set aside before anything is fitted."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from selreport.arrays import Floats, Mask, stream
from selreport.core import Response, Sample
from selreport.core.exclusions import ExclusionLog, TableRows
from selreport.core.sample import row_keys
from selreport.data import Column, Table
from selreport.errors import DataError, StudyError, listing
from selreport.formula import kind_of
from selreport.study import Options
from selreport.validation.candidates import CandidateSet
from selreport.validation.grouping import require_known_in_test, way_to_known
from selreport.validation.splits import hold_out
from selreport.validation.units import make_units

FEWEST_TEST_UNITS = 2


@dataclass(frozen=True)
class SealedRows:
    sample: Sample
    drawn: Literal["at random", "by group", "from the latest period", "from a separate table"]
    table: Table | None = None  # `test_data`
    rows: TableRows | None = None  # all of its rows
    dropped: int = 0  # those that are incomplete


def seal(
    sample: Sample, exclusions: ExclusionLog, response: Response, options: Options
) -> tuple[Sample, SealedRows]:
    """Split off `test_size`: the latest rows if there is a time, whole groups if there are groups."""
    size, rows = options.test_size or 0, sample.copies.total
    share = size if size < 1 else size / rows
    if not 2 <= share * rows <= rows - 2:
        raise StudyError(
            f"test_size={size:g} leaves too few of the {rows:,} rows to test on or to fit on. "
            "Give a share such as 0.2."
        )
    units, rng = make_units(sample), stream(options.seed, "test set")
    if sample.times is None:
        strata = units.totals(response.strata)
        count = max(FEWEST_TEST_UNITS, round(share * units.count))
        _require_rest(units.count - count, f"{units.kind}s", size)
        if (counts := sample.counts) is not None:
            held_out = _from_bundles(counts, strata, count, rng)
            rest, part = (replace(sample, counts=one).take(one > 0) for one in (counts - held_out, held_out))
            return rest, SealedRows(part, "at random")
        test = hold_out(strata, count, rng)[units.of]
        drawn: Literal["by group", "at random"] = "by group" if units.kind == "group" else "at random"
        return sample.take(~test), SealedRows(sample.take(test), drawn)

    times = sample.times.values
    test = late = times >= np.sort(times)[-round(share * len(times))]
    _require_rest(len(np.unique(times[~late])), f"values of {options.time!r}", size)
    unusable = np.zeros(len(sample), dtype=bool)
    if units.kind == "group":
        # A tested group's past must go too. In a panel that would be everything, so only some are tested.
        groups = rng.permutation(np.unique(units.of[late]))
        past = np.cumsum(units.totals(~late * 1.0)[groups])
        tested: Mask = np.isin(units.of, groups[: max(FEWEST_TEST_UNITS, (past <= (~late).sum() / 4).sum())])
        test, unusable = late & tested, late != tested
    reason = "it shares a group or a period with the sealed test set"
    rest = exclusions.drop(sample.take(~test), {reason: unusable[~test]})
    return rest, SealedRows(sample.take(test), "from the latest period")


def _from_bundles(counts: Floats, strata: Floats, size: int, rng: np.random.Generator) -> Floats:
    """How many of each bundle's individuals `hold_out` would take."""
    places, held_out = np.unique(strata, return_inverse=True)[1], np.zeros(len(counts))
    ends = np.ceil(np.bincount(places, counts).cumsum() / counts.sum() * size - rng.random())
    for place, wanted in enumerate(np.diff(ends, prepend=0).astype(np.intp).tolist()):
        inside = places == place
        held_out[inside] = rng.multivariate_hypergeometric(counts[inside].astype(np.int64), wanted)
    return held_out


def _require_rest(left: int, what: str, size: float) -> None:
    if left < 3:
        raise StudyError(
            f"test_size={size:g} leaves fewer than 3 {what} to cross-validate on. Make it smaller, or drop "
            "it."
        )


def seal_table(table: Table, sample: Sample, candidates: CandidateSet) -> SealedRows:
    """Take `test_data`, provided that it is new: other groups, and a later time."""
    formulas, options = candidates.remaining.values(), candidates.options
    texts = [name for name, column in sample.columns.items() if kind_of(column) == "categories"]
    try:
        rows = TableRows(table, formulas, options.model_copy(update={"fold_column": None}), texts)
        test = rows.shared(formulas, candidates.obstacle_to_bundles)[0]
    except DataError as error:
        raise DataError(f"In test_data: {error}") from None
    if len(test) < FEWEST_TEST_UNITS:
        raise DataError("test_data has one complete row, which is too few to test on. Add rows.")
    for name, column in test.columns.items():
        if kind_of(column) != kind_of(sample.columns[name]):
            raise DataError(
                f"Column {name!r} holds {kind_of(sample.columns[name])} in the data but {kind_of(column)} in "
                "test_data. Store it the same way in both."
            )
    seen, tested = (
        set() if groups is None else set(groups.unique()) for groups in (sample.groups, test.groups)
    )
    if shared := sorted(seen & tested):
        raise DataError(
            f"test_data shares values of {options.group!r} with the data ({listing(shared)}), so it does "
            "not test new groups. Remove them from one of the two." + way_to_known(sample)
        )
    require_known_in_test(sample, test)
    if sample.times and test.times and test.times.values.min() <= sample.times.values.max():
        raise DataError(
            f"test_data starts at {test.times.show(test.times.values.min())}, and the data run to "
            f"{sample.times.show(sample.times.values.max())}. A test set in time must come after the data."
        )
    _refuse_copies(sample, test)
    dropped = int(((rows.counts > 0) & ~rows.usable(formulas)).sum())
    return SealedRows(test, "from a separate table", table, rows, dropped)


def _refuse_copies(sample: Sample, test: Sample) -> None:
    """Refuses test rows that copy fitted ones far more often than the fitted rows copy each other."""
    keys = row_keys(join(sample, test).columns.values(), len(sample) + len(test))
    own, tested = keys[: len(sample)], keys[len(sample) :]
    repeats = 1 - len(np.unique(own)) / len(np.unique(sample.origins))
    count, rows = test.copies.count(known := np.isin(tested, own)), test.copies.total
    if count / rows > max(0.1, 5 * repeats) and count > 2:
        raise DataError(
            f"{count:,} of the {rows:,} rows of test_data are also in the data, starting with "
            f"row {test.names(known)[0]}, so they test nothing new. Remove them from one of the two."
        )


def join(sample: Sample, test: Sample) -> Sample:
    """The fitting rows, then the test rows, with only what a fit needs."""
    columns: dict[str, Column] = {}
    observed = sample.observed
    for name, column in test.columns.items():
        pair = [observed[name], column]
        categorical = isinstance(column, pd.Categorical)
        columns[name] = union_categoricals(pair, ignore_order=True) if categorical else np.concatenate(pair)
        if getattr(pair[0], "ordered", False):
            columns[name] = pd.Categorical(columns[name], ordered=True)
    weights, sampling = (
        None if own is None or other is None else np.append(own, other)
        for own, other in ((sample.weights, test.weights), (sample.sampling, test.sampling))
    )
    origins, counts = np.append(sample.origins, test.origins), None
    if sample.counts is not None or test.counts is not None:
        counts = np.concatenate([one.copies.times(np.ones(len(one))) for one in (sample, test)])
    return Sample(columns, sample.rows.append(test.rows), origins, weights, sampling=sampling, counts=counts)
