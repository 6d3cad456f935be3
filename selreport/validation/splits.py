"""Cross-validation splits, drawn once and given to every candidate."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from selreport.arrays import Floats, Ints, Mask, stream, sums_by
from selreport.core import LeaveOneOut, Resamples, Response, Sample
from selreport.core.resamples import FEWEST_TRAINING_ROWS, ROWS_PER_CELL
from selreport.errors import DataError, StudyError
from selreport.numbers import counted
from selreport.study import Options
from selreport.validation.grouping import require_known, way_to_known
from selreport.validation.units import MOST_POOLS, Units, make_units

Scheme = Literal["k-fold", "leave-one-out", "holdout", "own-folds", "rolling-origin"]

FEWEST_ROWS = 8
HOLDOUT_SHARE = 0.25
FIRST_WINDOW = 1 / 3  # of the rows, which a rolling origin only ever trains on
POOLED_FROM = ROWS_PER_CELL * MOST_POOLS  # units
MOST_CELLS = 1_000_000_000  # splits x rows


@dataclass(frozen=True)
class Splits:
    scheme: Scheme
    folds: Ints  # repeats x rows: the fold in which each row is held out, or -1 if it never is
    units: Units
    times: Floats | None = None
    stratified: bool = False

    @property
    def repeats(self) -> int:
        return len(self.folds)

    @cached_property
    def count(self) -> int:
        """Folds in each repeat."""
        return int(self.folds.max()) + 1

    @cached_property
    def scored(self) -> Mask:
        return self.folds[0] >= 0

    @property
    def rows_scored(self) -> int:
        return self.units.copies.count(self.scored)

    @cached_property
    def pools(self) -> Units:
        return self.units.pooled()

    @property
    def single_rows(self) -> bool:
        return self.scheme == "leave-one-out" and self.units.kind == "row"

    def release(self) -> None:
        """Let go of the masks and of what they have cached, which on a large table rival the data."""
        vars(self).pop("resamples", None)

    @cached_property
    def resamples(self) -> Resamples | LeaveOneOut:
        """One for each fold, repeat by repeat."""
        rows = self.folds.shape[1]
        if self.single_rows:
            return LeaveOneOut(rows)
        self.require_size()
        test = (self.folds[:, None, :] == np.arange(self.count)[:, None]).reshape(-1, rows)
        if self.times is None:
            return Resamples(~test, test)
        train = np.array([self.times < self.times[held_out].min() for held_out in test])
        if self.units.kind == "group":
            for past, held_out in zip(train, test, strict=True):
                past &= ~np.isin(self.units.of, self.units.of[held_out])
        if train.sum(axis=1).min() < FEWEST_TRAINING_ROWS:
            raise DataError(
                f"The first period to be tested has fewer than {FEWEST_TRAINING_ROWS} earlier rows to train "
                "on (of other groups, if there are groups). Use a finer 'time' column, or add earlier rows."
            )
        return Resamples(train, test)

    def require_size(self) -> None:
        if self.count * self.folds.size > MOST_CELLS:
            raise StudyError(
                f"{self.repeats * self.count:,} splits of {self.folds.shape[1]:,} rows are past the limit of "
                f"{MOST_CELLS:,} splits times rows. Use fewer folds or repeats, such as folds = 10."
            )

    def totals(self, values: Floats) -> Floats:
        """From repeats x rows to the sum over each split's held-out rows."""
        return np.concatenate(
            [sums_by(folds + 1, own)[1:] for folds, own in zip(self.folds, values, strict=True)]
        )

    def first_repeat(self) -> "Splits":
        return replace(self, folds=self.folds[:1])

    def take(self, rows: Mask) -> "Splits":
        """The same fold labels on fewer rows."""
        folds = np.array([_renumber(labels[rows]) for labels in self.folds])
        times = None if self.times is None else self.times[rows]
        return replace(self, folds=folds, units=self.units.take(rows), times=times)


def make_splits(sample: Sample, response: Response, options: Options, purpose: str = "folds") -> Splits:
    if len(sample) < FEWEST_ROWS:
        raise DataError(
            f"Only {counted(len(sample), 'complete row')} can be used, and cross-validation needs at least "
            f"{FEWEST_ROWS}. Add rows, or drop the predictors that have gaps."
        )
    units = make_units(sample)
    if units.kind == "group" and units.count < 3:
        raise DataError(
            f"Column {options.group!r} has {counted(units.count, 'group')}, and at least 3 are needed. "
            "With so few, enter it as a predictor instead."
        )
    if response.is_binary and response.events() < 2:
        raise DataError(
            f"One value of {response.name} occurs only once, so no fold can both learn and test it. Add rows."
        )
    if response.levels and response.events() < 2:
        rare = response.levels[response.copies.sum(response.y).argmin()]
        raise DataError(
            f"{response.name} is {rare!r} in one row only, so no fold can both learn and test that class. "
            "Correct it, merge it with another, or leave the row out."
        )
    rng = stream(options.seed, purpose)
    times = None if sample.times is None else sample.times.values
    if sample.folds is not None:
        return _own_folds(_renumber(sample.folds.codes.astype(np.intp)), units, times, options, sample)
    if times is not None:
        return _rolling_origin(times, units, options, rng)
    if options.folds == "loo":
        return Splits("leave-one-out", units.of[None], units)

    dealt_units = units if units.pools is None else units.pooled()
    strata = dealt_units.totals(response.copies.times(response.strata))
    stratified = bool(strata.any())
    if options.folds == "holdout":
        held_out = hold_out(strata, max(2, round(HOLDOUT_SHARE * dealt_units.count)), rng)
        labels = _known(held_out[None, dealt_units.of].astype(np.intp) - 1, sample, 1)
        return Splits("holdout", labels, units, None, stratified)
    folds = options.folds
    if folds > units.count and (units.kind == "row" or folds != Options.model_fields["folds"].default):
        raise DataError(
            f"There are too few {units.kind}s for {folds} folds: only {units.count} can be used. "
            f"Add {units.kind}s, or set folds to {units.count} or fewer."
        )
    if folds >= units.count:  # every repeat would be the same
        return Splits("leave-one-out", units.of[None], units)
    if (
        units.count >= POOLED_FROM
        and 10 * folds <= MOST_POOLS
        and (not stratified or response.events() >= 20 * folds)
    ):
        # Dealing random pools is as random as dealing rows, and lets one pass over the rows serve every fold.
        dealt_units = units.pooled()
        strata = dealt_units.totals(response.copies.times(response.strata))
    dealt = np.array([_deal(strata, folds, rng)[dealt_units.of] for _ in range(options.repeats)])
    return Splits("k-fold", _known(dealt, sample, folds), units, None, stratified)


def other_splits(sample: Sample, response: Response, options: Options, folds: int, repeats: int) -> Splits:
    """This many folds and repeats, whatever the study's own are."""
    options = options.model_copy(update={"folds": folds, "repeats": repeats})
    return make_splits(replace(sample, folds=None), response, options)


def hold_out(strata: Floats, size: int, rng: np.random.Generator) -> Mask:
    """This many units at random, spread evenly over the strata."""
    held_out = np.zeros(len(strata), dtype=bool)
    places = (np.arange(size) + rng.random()) * len(strata) / size
    held_out[_shuffled_within(strata, rng)[places.astype(np.intp)]] = True
    return held_out


def _shuffled_within(strata: Floats, rng: np.random.Generator) -> Ints:
    order = rng.permutation(len(strata))
    return order[np.argsort(strata[order], kind="stable")] if strata.any() else order


def _deal(strata: Floats, folds: int, rng: np.random.Generator) -> Ints:
    """Deal the units round the folds like cards, stratum by stratum, so that rare events reach every fold."""
    dealt = np.empty(len(strata), dtype=np.intp)
    dealt[_shuffled_within(strata, rng)] = np.arange(len(strata)) % folds
    return dealt


def _known(dealt: Ints, sample: Sample, folds: int) -> Ints:
    """Moves one row of any group that fell whole into one fold, if the groups are meant to be known."""
    for groups in sample.groupings if sample.groups is None else ():
        _, first, sizes = np.unique(groups.codes, return_index=True, return_counts=True)
        for labels in dealt:
            whole = np.bincount(groups.codes, labels != labels[first][groups.codes]) == 0
            moved = first[whole & (sizes > 1) & (labels[first] >= 0)]
            other = labels.copy()
            other[moved] = (labels[moved] + 1) % folds if folds > 1 else -1
            if np.isin(labels, other).all():  # no fold is emptied
                labels[:] = other
    return dealt


def _renumber(folds: Ints) -> Ints:
    """0, 1, 2, ... without holes; -1 stays."""
    return np.unique(np.append(folds, -1), return_inverse=True)[1][:-1] - 1


def _own_folds(folds: Ints, units: Units, times: Floats | None, options: Options, sample: Sample) -> Splits:
    column = options.fold_column
    if folds.max() < 1:
        raise DataError(
            f"Column {column!r} holds one fold only. Give it at least two, or drop 'fold_column'."
        )
    if units.kind == "group" and len(np.unique(units.of * (folds.max() + 1) + folds)) > units.count:
        raise DataError(
            f"The folds in {column!r} split groups of {options.group!r}, which would let a model see the "
            "groups it is tested on. Drop 'fold_column' to have whole groups dealt into folds."
            + way_to_known(sample)
        )
    require_known(sample, folds, f"The folds in {column!r}")
    if times is None:
        return Splits("own-folds", folds[None], units)
    spans = pd.Series(times).groupby(folds).agg(["min", "max"]).to_numpy()
    order = np.argsort(spans[:, 0])
    if (spans[order[1:], 0] <= spans[order[:-1], 1]).any():
        raise DataError(
            f"The folds in {column!r} overlap in {options.time!r}, so a model would train on the future. "
            "Make each fold one period, or drop 'fold_column' to have the periods cut for you."
        )
    return Splits("rolling-origin", np.argsort(order)[None, folds] - 1, units, times)


def _rolling_origin(times: Floats, units: Units, options: Options, rng: np.random.Generator) -> Splits:
    """Consecutive periods, each predicted from all before it. Equal times always share a period."""
    moment, rows = np.unique(times, return_inverse=True)[1], units.copies.total
    sizes = units.copies.tally(moment)
    if len(sizes) < 3:
        raise DataError(
            f"Column {options.time!r} has {counted(len(sizes), 'distinct time')}, and training on the past "
            "needs at least 3. Drop 'time', or use a finer column."
        )
    before = np.cumsum(sizes) - sizes
    window = min(
        round(rows * (1 - HOLDOUT_SHARE if options.folds == "holdout" else FIRST_WINDOW)), before[-2]
    )
    if options.folds == "loo":
        periods = np.arange(len(sizes))
    else:
        wanted = 1 if options.folds == "holdout" else options.folds
        periods = (before - window) * wanted // (rows - window)
    folds = _renumber(np.where(before < window, -1, periods))[moment]
    if units.kind == "group":
        # A fold is one period of some groups, predicted from the past of all other groups.
        parts = min(5, units.count)
        folds = _renumber(
            np.where(folds < 0, -1, folds * parts + _deal(np.zeros(units.count), parts, rng)[units.of])
        )
    return Splits("rolling-origin", folds[None], units, times)
