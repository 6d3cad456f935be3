"""Are the new rows like those that the model was fitted on? None of this needs an outcome."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import scipy

from selreport.arrays import Floats, Ints, Mask
from selreport.checks import NEVER
from selreport.core.response import spell
from selreport.data.words import loose_name
from selreport.findings.reference import MOST_INPUTS, bins_of, tally
from selreport.monitoring import limits
from selreport.monitoring.rows import NewSample
from selreport.record.monitoring import Drift, Signal, Topic
from selreport.record.reference import Distribution
from selreport.record.results import Record
from selreport.validation import Units

MOST_NAMED = 5  # new levels


def stability_index(
    old: Floats, old_rows: float, new: Floats, new_rows: float, allowed: float
) -> tuple[float, float, float]:
    """The PSI, its limit and its p-value. The sizes are numbers of independent rows.

    The limit is the PSI at which a likelihood-ratio test of the two samples would reject, and at least 0.1.
    An empty bin counts as half a row of the smaller sample, or the index would be infinite.
    """
    used = (old > 0) | (new > 0)
    if used.sum() < 2:
        return 0.0, limits.PSI, 1.0
    old, new = old[used], new[used]
    before, now = (np.maximum(one, 0.5 / min(old_rows, new_rows) * (one == 0)) for one in (old, new))
    psi = float(np.sum((now - before) * np.log(now / before)))
    pooled = (old * old_rows + new * new_rows) / (old_rows + new_rows)
    ratio = 2 * sum(
        rows * scipy.special.rel_entr(one, pooled).sum() for one, rows in ((old, old_rows), (new, new_rows))
    )
    per_unit = psi / ratio if ratio > 1e-9 else 1 / old_rows + 1 / new_rows
    limit = max(limits.PSI, per_unit * scipy.special.chdtri(len(old) - 1, allowed))
    return psi, limit, float(scipy.special.chdtrc(len(old) - 1, max(0, ratio)))


@dataclass(frozen=True)
class Watched:
    """An input or a score, ready to be tallied in any part of the rows."""

    name: str
    is_score: bool
    known: Distribution | None
    bins: Ints | None
    faults: dict[Topic, tuple[Mask, float]]  # the rows that have each, and the share to be expected
    column: pd.Categorical | None = None


class DriftTests:
    def __init__(self, sample: NewSample) -> None:
        self.sample, self.record = sample, sample.record

    @cached_property
    def watched(self) -> list[Watched]:
        record, sample, found = self.record, self.sample, []
        for place, one in enumerate(record.reference.scores if record.reference else ()):
            found.append(Watched(one.name, True, one, bins_of(sample.scores[:, place], one.cuts, None), {}))
        known = {one.name: one for one in record.reference.inputs} if record.reference else {}
        names = known if record.reference else list(sample.inputs)[:MOST_INPUTS]
        return found + [self._input(name, known.get(name)) for name in names if name in sample.inputs]

    def run(self, places: Ints, allowed: float, by: str | None = None) -> tuple[list[Drift], list[Signal]]:
        """`by` is the column that picked these rows. As an input it must differ, and the score with it."""
        sample = self.sample
        allowed /= 2 + sum(len(one.faults) + bool(one.known) for one in self.watched)
        units, weights = sample.units(places), sample.copies(places).times(sample.sampling[places])
        usable, drifts = sample.usable[places], []

        def excess(
            topic: Topic, rows: Mask, usual: float, name: str | None = None, floor: float = 1
        ) -> Signal:
            return self._excess(topic, rows[places], usual, weights, units, allowed, floor, name)

        signals = [excess("left out", ~sample.usable, self._usually_left_out)]
        if sample.outcomes:
            signals.append(excess("unusable", sample.outcomes.unusable & sample.usable, 0))
        picked = [name for name in sample.inputs if by and loose_name(name) == loose_name(by)]
        for one in self.watched:
            dependence = one.known.dependence if one.known else 1
            own = [excess(topic, *fault, one.name, dependence) for topic, fault in one.faults.items()]
            psi, limit = None, None
            shares: Floats = np.zeros(0)
            expected = picked and (one.is_score or one.name in picked)
            if one.known and one.bins is not None and one.known.rows and not expected:
                old = np.array(one.known.shares)
                shares, rows, effect = tally(np.where(usable, one.bins[places], -1), len(old), weights, units)
                if rows:
                    # A few groups may happen to be alike, so the defense's design effect is a floor for them.
                    rows /= max(
                        effect, dependence if units.kind == "row" else self._scaled(dependence, units)
                    )
                    psi, limit, p = stability_index(old, one.known.rows / dependence, shares, rows, allowed)
                    own.append(
                        Signal(
                            topic="score" if one.is_score else "input",
                            status="review" if psi > limit else "holds",
                            found=psi,
                            promised=0,
                            limit=limit,
                            p_value=p,
                            name=one.name or None,
                        )
                    )
            signals += own
            drifts.append(_drift(one, sample, places, psi, limit, shares, own))
        return drifts, signals

    def _scaled(self, dependence: float, units: Units) -> float:
        """A design effect cannot exceed the size of the groups."""
        return min(dependence, units.copies.total / units.count)

    def _excess(
        self,
        topic: Topic,
        rows: Mask,
        usual: float,
        weights: Floats,
        units: Units,
        allowed: float,
        dependence: float,
        name: str | None,
    ) -> Signal:
        """Is the share of these rows above the defense's? Both are counts, of which few may be expected."""
        share, p = 0.0, 1.0
        if rows.any():
            (_, share), size, effect = tally(rows.astype(np.intp), 2, weights, units)
            size /= effect if units.kind != "row" else dependence
            fitted = self.record.data.rows / dependence
            # Of the fitted rows, the least and the greatest stand for those that lie beyond them.
            before = 1 if topic == "outside" else usual * fitted
            p = float(scipy.special.betainc(share * size, before + 1, size / (size + fitted)))
        sizes = limits.SHARE, limits.MOST_LEFT_OUT if topic == "left out" else NEVER
        status = limits.rate(p, allowed, share - usual, sizes)
        return Signal(topic=topic, status=status, found=share, promised=usual, p_value=p, name=name)

    @cached_property
    def _usually_left_out(self) -> float:
        """The rows that these inputs cost the defense, and those with a level that is yet to come."""
        record, data = self.record, self.record.data
        handled = {one.name for one in record.reference.inputs if one.gaps} if record.reference else set()
        lost = sum(data.missing.get(name, 0) for name in self.sample.inputs if name not in handled)
        lost += sum(len(one.rows) for one in data.excluded if "transform is undefined" in one.reason)
        share = lost / data.source.rows
        return min(1, share + sum(one.faults["new"][1] for one in self.watched if "new" in one.faults))

    def _input(self, name: str, known: Distribution | None) -> Watched:
        record, column = self.record, self.sample.inputs[name]
        usual = max(known.gaps if known else 0, record.data.missing.get(name, 0) / record.data.source.rows)
        faults: dict[Topic, tuple[Mask, float]] = {"gaps": (np.asarray(pd.isna(column)), usual)}
        if name in self.sample.beyond:
            faults["outside"] = self.sample.beyond[name], 2 / (record.data.rows + 1)
        labels = None
        if (levels := _levels_seen(record, name, known)) is not None:
            labels = pd.Categorical(column).rename_categories(spell)
            new = np.append(~labels.categories.isin(levels), False)[labels.codes]
            faults["new"] = new, (known.singles if known else 0) / record.data.rows
        bins = bins_of(column, known.cuts, known.levels) if known else None
        return Watched(name, False, known, bins, faults, labels)


def _levels_seen(record: Record, name: str, known: Distribution | None) -> list[str] | None:
    """All of them; None for a number, and where the record names only the common ones."""
    if known and known.complete:
        return known.levels
    coded = record.model.blueprint.levels | (
        record.model.second.blueprint.levels if record.model.second else {}
    )
    for key in (name, f"`{name}`", f"factor({name})", f"C({name})", f"addNA({name})"):
        if key in coded:
            return coded[key]
    if record.model.blueprint.kinds.get(name) == "dates":
        return None
    listed = (one for one in record.limits.variables if one.name == name and one.levels)
    return next((one.levels for one in listed if one.level_count == len(one.levels)), None)


def _drift(
    one: Watched,
    sample: NewSample,
    places: Ints,
    psi: float | None,
    limit: float | None,
    shares: Floats,
    signals: list[Signal],
) -> Drift:
    counts = {topic: sample.count(places, rows) for topic, (rows, _) in one.faults.items()}
    return Drift(
        name=one.name,
        is_score=one.is_score,
        psi=psi,
        limit=limit,
        shares=shares.tolist(),
        gaps=counts.get("gaps", 0),
        outside=counts.get("outside"),
        new_rows=counts.get("new"),
        new_levels=list(_new_levels(one, sample, places)) if counts.get("new") else [],
        status=min((own.status for own in signals), key=limits.SEVERITY.index, default="holds"),
    )


def _new_levels(one: Watched, sample: NewSample, places: Ints) -> Iterator[str]:
    assert one.column is not None
    new = places[one.faults["new"][0][places]]
    sizes = sample.copies(new).tally(one.column.codes[new])
    for code in np.argsort(-sizes, kind="stable")[:MOST_NAMED]:
        if sizes[code]:
            yield str(one.column.categories[code])[:60]
