"""New rows with the recorded model's predictions, their weights and groups, and any outcomes."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from selreport.arrays import Floats, Ints, Mask
from selreport.core import Copies, Family
from selreport.core.bundles import MOST_HELD_ROWS, TOO_MANY, worth_bundling
from selreport.core.family import make_family
from selreport.core.sample import LARGEST, read_variables
from selreport.data import Columns, Table
from selreport.data.tolerant import Expected
from selreport.errors import DataError
from selreport.formula import LeftSide
from selreport.formula.groups import Groups
from selreport.models.prediction import new_rows, predict, predictor_columns
from selreport.models.scoring import Scorer
from selreport.monitoring.outcomes import NewOutcomes, left_side, read_outcomes
from selreport.record.mixed import group_key
from selreport.record.monitoring import Lack
from selreport.record.results import Record
from selreport.study import Options
from selreport.validation import Units

FEWEST_GROUPS = 5  # whose scatter can stand for that of others like them


@dataclass(frozen=True)
class NewSample:
    """Arrays have one entry for each row of the table. A part of it is an array of places in them."""

    record: Record
    options: Options
    family: Family
    left: LeftSide
    places: Ints  # all the rows that count, each as often as its frequency says, unless that is in `counts`
    counts: Floats | None
    reasons: np.ndarray  # why a row has no prediction
    usable: Mask  # it has one
    predicted: Floats
    scores: Floats  # rows x the reference's scores
    offset: Floats
    strata: Ints
    inputs: Columns
    beyond: dict[str, Mask]
    sampling: Floats
    precisions: Floats
    groups: Ints | None
    unseen: Mask | None  # of a mixed model: the rows in a group whose effects it lacks
    outcomes: NewOutcomes | None
    absent: list[str]  # the outcome's columns that the table lacks
    lacks: list[Lack]

    def copies(self, places: Ints) -> Copies:
        return Copies(len(places), None if self.counts is None else self.counts[places])

    def count(self, places: Ints, among: Mask | None = None) -> int:
        """The individuals at these places; or those of them that are among these rows of the table."""
        copies = self.copies(places)
        return copies.total if among is None else copies.count(among[places])

    def units(self, places: Ints) -> Units:
        counts = self.copies(places).counts
        if self.groups is not None:
            present, of = np.unique(self.groups[places], return_inverse=True)
            if len(present) >= FEWEST_GROUPS:
                return Units("group", of, len(present), counts)
        return Units.rows(len(places), counts)

    def judged(self, places: Ints) -> Ints:
        """Those with a prediction and an outcome. None if only events have come in so far."""
        if (own := self.outcomes) is None:
            return places[:0]
        places = places[self.usable[places]]
        known = places[~(own.missing | own.unusable)[places]]
        early = self.record.response.kind in ("binary", "survival") and own.missing[places].any()
        return known[:0] if early and own.y[known].all() else known

    def left_out(self) -> Counter[str]:
        codes, reasons = pd.factorize(self.reasons[places := self.places[~self.usable[self.places]]])
        return Counter(dict(zip(reasons, self.copies(places).tally(codes).tolist(), strict=True)))


def read_sample(record: Record, table: Table) -> NewSample:
    scorer, model = Scorer(record), record.model
    options, width = scorer.options, len(model.classes) or 1
    scored = scorer.score(table, lambda rows: _predict_with_parts(record, rows, options), width + 3)
    scorer.require_any()
    predicted, (fixed, offset, strata) = scored.predicted[:, :width], scored.predicted[:, width:].T
    reasons, lacks = scored.reasons, list[Lack]()
    left = left_side(record, table)
    absent = [name for name in left.variables if table.find(name) is None]
    outcomes = None if absent else read_outcomes(record, left, table)

    counts = {key: _counts(table, options, key) for key in ("frequency", "sampling_weights", "weights")}
    for key in ("frequency", "sampling_weights"):
        if (values := counts[key]) is not None:
            reasons[np.isnan(values) & pd.isna(reasons)] = f"{options.roles[key]} is missing or impossible"
        elif key in options.roles:
            lacks.append(key)
    ones = np.ones(len(reasons))
    frequency, sampling, precisions = (ones if one is None else one for one in counts.values())
    frequency = np.nan_to_num(frequency, nan=1) * (sampling != 0)
    # Nothing is refitted, so one bundle holds all of a row's copies. Risk sets need each of them.
    bundled = record.follow_up is None and worth_bundling(frequency.sum(), len(ones))
    if not 0 < frequency.sum() <= (most := TOO_MANY - 1 if bundled else max(len(ones), MOST_HELD_ROWS)):
        raise DataError(
            f"The weights and frequencies make {frequency.sum():,.0f} rows, and monitoring takes from 1 to "
            f"{most:,}. Check those columns."
        )

    family = make_family(model.family, model.link, options)
    family = family.with_shape(record.reference.shape if record.reference else 1 / (model.theta or np.inf))
    if outcomes:
        if options.weights and counts["weights"] is None and not outcomes.missing.all():
            table.require(options.weights, "The study's option 'weights'")
        precisions = precisions if outcomes.trials is None else outcomes.trials
        wrong = ~(precisions > 0)
        if record.response.kind == "proportion":
            wrong |= (outcomes.y < 0) | (outcomes.y > 1)
        elif not (family.models_probability or model.back_transform):
            wrong |= family.outside_support(outcomes.y, precisions)
        outcomes = outcomes._replace(unusable=outcomes.unusable | (wrong & ~outcomes.missing))
    groups = _groups(record, table)
    if groups is None and (options.group or model.random):
        lacks.append("group")
    sample = NewSample(
        record=record,
        options=options,
        family=family,
        left=left,
        places=np.flatnonzero(frequency)
        if bundled
        else np.arange(len(ones)).repeat(frequency.astype(np.intp)),
        counts=frequency if bundled else None,
        reasons=reasons,
        usable=np.asarray(pd.isna(reasons)),
        predicted=predicted if model.classes else predicted[:, 0],
        scores=fixed[:, None] if model.random else predicted,
        offset=offset,
        strata=np.nan_to_num(strata).astype(np.intp),
        inputs=scored.inputs,
        beyond=scored.beyond,
        sampling=np.nan_to_num(sampling, nan=float(np.nanmean(sampling))),
        precisions=precisions,
        groups=groups,
        unseen=_unseen(record, table),
        outcomes=outcomes,
        absent=absent,
        lacks=lacks,
    )
    if not sample.usable[sample.places].any():
        raise DataError(f"No row can be used: {sample.left_out().most_common(1)[0][0]}. Correct the data.")
    if groups is not None and sample.units(sample.places).kind == "row":
        return replace(sample, lacks=[*lacks, "few groups"])
    return sample


def _predict_with_parts(record: Record, table: Table, options: Options) -> Floats:
    """The predictions; then a mixed model's fixed part, the offset and a Cox model's stratum."""
    model, parts = record.model, np.zeros((3, len(table.rows)))
    predicted = predict(model, table, options.functions)
    if model.predictors and (model.blueprint.offsets or (record.follow_up and model.second)):
        sides = predictor_columns(model, table, options.functions)
        parts[1] = sides[0][1]
        if record.follow_up:
            parts[2] = sides[1][0].argmax(axis=1)
    elif model.random or model.blueprint.offsets:
        built = new_rows(model, table, options.functions)
        parts[0], parts[1] = built.eta, built.offset * (model.back_transform is None)
    return np.column_stack([predicted, parts.T])


def _counts(table: Table, options: Options, key: str) -> Floats | None:
    """NaN where a weight or a frequency cannot be one."""
    if key not in options.roles or (name := table.find(options.roles[key])) is None:
        return None
    values = np.asarray(table.read_as(name, Expected("numbers"))[0], dtype=float)
    possible = (values >= 0) & (values <= LARGEST) & ((values % 1 == 0) | (key != "frequency"))
    return np.where(possible, values, np.nan)


def _groups(record: Record, table: Table) -> Ints | None:
    """The study's groups, or a mixed model's coarsest. A row without a label is a group of its own."""
    group = record.study.options.group
    found = []
    for names in [[group]] if group else [term.grouping for term in record.model.random]:
        if all(map(table.find, names)):
            columns: Columns = {name: table.labels(name) for name in names}
            codes, lost = Groups.of(names, columns).codes, np.any([*map(pd.isna, columns.values())], axis=0)
            found.append(np.where(lost, codes.max() + np.cumsum(lost), codes))
    return min(found, key=np.max, default=None)


def _unseen(record: Record, table: Table) -> Mask | None:
    if not record.model.random:
        return None
    unseen = np.zeros(len(table.rows), dtype=bool)
    for term in record.model.random:
        if not all(map(table.find, term.grouping)):
            return ~np.zeros_like(unseen)
        groups = Groups.of(term.grouping, read_variables(table, term.grouping, term.grouping))
        unseen |= np.array([group_key(one) not in term.effects for one in groups.labels])[groups.codes]
    return unseen
