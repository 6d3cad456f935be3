"""Is the error much larger for some kind of row than the model itself leads one to expect?"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from selreport.arrays import Floats, Ints, Mask, thinned
from selreport.data import Column
from selreport.diagnostics.case import Case
from selreport.diagnostics.finding import finding, grade, not_assessed
from selreport.errors import DataError
from selreport.fitting.inference import two_sided
from selreport.numbers import count, fixed, p_value, sig
from selreport.record.findings import Check, Segment
from selreport.resampling.units import Units

FEWEST_ROWS = 10
MOST_VARIABLES = 10
MOST_LEVELS = 200
MOST_SHOWN = 30
FLOORS = {False: (2.25, 4.0), True: (1.5, 2.5)}  # caution and fail, in squared error; by whether it is binary


@dataclass(frozen=True)
class Errors:
    """Of the scored rows: squared errors, and what the model expects them to be, up to one factor."""

    observed: Floats
    expected: Floats
    chance: Floats  # the variance of each squared error if the model is right
    units: Units

    def excess(self, inside: Mask) -> tuple[float, float]:
        """The segment's ratio of observed to expected error over that of the other rows, and its p-value."""
        sides = [(self.observed @ side, self.expected @ side, side) for side in (inside, ~inside)]
        (ours, our_due, _), (theirs, their_due, _) = sides
        ratio = ours / our_due / (theirs / their_due)
        pulls = sum(
            side * (self.observed / total - self.expected / due) * (1 if side is inside else -1)
            for total, due, side in sides
        )
        totals = self.units.totals(np.asarray(pulls))
        by_chance = sum(self.chance @ side / due**2 for _, due, side in sides)
        p = float(
            two_sided(
                np.log(ratio) / np.sqrt(max(totals @ totals, by_chance)),
                min(inside.sum(), self.units.count) - 1,
            )
        )
        return ratio, p / 2 if ratio > 1 else 1.0


def check_weak_segments(case: Case) -> tuple[Check, list[Segment]]:
    contest, target = case.contest, case.contest.target
    scored = contest.splits.scored
    predicted, weights = case.held_out[scored], target.weights[scored]
    residuals, losses = target.y[scored] - predicted, contest.row_losses[case.index][scored]
    errors = _errors(case, residuals)
    tested = []
    for column, names, codes in _divisions(case, predicted):
        sizes = np.bincount(codes, minlength=len(names))
        for code in np.flatnonzero((sizes >= FEWEST_ROWS) & (len(codes) - sizes >= FEWEST_ROWS)).tolist():
            inside = codes == code
            ratio, p = errors.excess(inside)
            if np.isfinite(ratio):
                own = weights * inside / (weights @ inside)
                segment = dict(
                    column=column,
                    level=names[code],
                    rows=sizes[code],
                    loss=own @ losses,
                    ratio=ratio,
                    bias=own @ residuals,
                )
                tested.append((p, segment))
    if not tested:
        return not_assessed(
            "weak-segments", f"No segment has {FEWEST_ROWS} held-out rows to set against as many others."
        ), []

    caution, fail = FLOORS[target.kind == "binary"]
    graded = []
    for p, fields in tested:
        p = min(1, p * len(tested))
        # A segment that the analyst named matters to them; one that the search turned up is only a lead.
        status = grade(
            p, fields["ratio"], caution, fail if fields["column"] in contest.options.segments else np.inf
        )
        graded.append((status, p, Segment(**fields, weak=status != "pass")))
    graded.sort(key=lambda found: (found[0] != "fail", found[0] == "pass", -found[2].ratio))
    status, p, worst = graded[0]
    where = (
        f"the prediction is {worst.level}"
        if worst.column is None
        else f"{case.label(worst.column)} is {worst.level}"
    )
    allowing = (
        ""
        if case.fit.outcome.family.linear and case.fit.outcome.scale is None
        else ", allowing for the predicted level"
    )
    size = f"{fixed(np.sqrt(worst.ratio))} times as large as elsewhere{allowing} ({count(worst.rows, 'row')}, {p_value(p)})."
    message = f"Where {where}, errors are {size}"
    if status == "pass":
        message = f"in the worst of {count(len(graded), 'segment')}, where {where}, errors are {size}"
    remedy = "Collect more rows there or add terms for that segment; until then, treat its predictions with more care."
    check = finding(
        "weak-segments", status, message, remedy, p=p, effect=("squared-error ratio", worst.ratio)
    )
    declared = [segment for *_, segment in graded if segment.column in contest.options.segments][
        : 5 * MOST_SHOWN
    ]
    return check, [s for place, (*_, s) in enumerate(graded) if place < MOST_SHOWN or s in declared]


def _errors(case: Case, residuals: Floats) -> Errors:
    contest, scored = case.contest, case.contest.splits.scored
    weights = contest.target.weights[scored]
    observed, expected = weights * residuals**2, weights * case.variance_at(case.held_out)[scored]
    if contest.target.kind == "binary" and not case.fit.outcome.family.linear:
        chance = weights * expected * (1 - 2 * case.held_out[scored]) ** 2
    else:
        # Rows with large means must not drown the rest, so each error is taken relative to its own variance.
        if not case.fit.outcome.family.discrete:
            observed, expected = observed / expected, np.ones_like(expected)
        relative = observed / expected / (observed.sum() / expected.sum())
        chance = expected**2 * np.average((relative - 1) ** 2, weights=expected**2)
    return Errors(observed, expected, chance, case.units.take(scored))


def _divisions(case: Case, predicted: Floats) -> Iterator[tuple[str | None, list[str], Ints]]:
    """Ways to cut the scored rows: by each declared column, by the model's variables, and by prediction."""
    contest, sample, scored = case.contest, case.contest.sample, case.contest.splits.scored
    if case.variables:
        yield None, *_cut(predicted)
    for name in dict.fromkeys([*contest.options.segments, *case.variables[:MOST_VARIABLES]]):
        column = sample.columns.get(name)
        if column is None:
            try:
                column = contest.field.table.columns([name])[name][sample.origins]
            except DataError:
                column = contest.field.table.labels(name)[sample.origins]
        yield name, *_cut(column[scored])


def _cut(column: Column) -> tuple[list[str], Ints]:
    """Levels, or fifths; a missing value is a segment of its own."""
    missing = pd.isna(column)
    if isinstance(column, pd.Categorical):
        codes, names = column.codes.astype(np.intp), [str(level) for level in column.categories]
        if len(names) > MOST_LEVELS:
            rare = np.argsort(-np.bincount(codes[~missing], minlength=len(names)))[MOST_LEVELS:]
            codes[np.isin(codes, rare)] = len(names)
    else:
        present = np.sort(column[~missing])
        values = np.unique(present[thinned(len(present), 2_000)])
        starts = (
            values
            if len(values) <= MOST_VARIABLES + 2
            else np.unique(present[np.arange(5) * len(present) // 5])
        )
        codes = (np.searchsorted(starts, column, side="right") - 1).clip(0)
        ends = np.append(present[np.searchsorted(present, starts[1:]) - 1], present[-1:])
        names = [
            _show(low) if low == high else f"{_show(low)} to {_show(high)}"
            for low, high in zip(starts, ends, strict=True)
        ]
    return [*names, "any rarer level", "missing"], np.where(missing, len(names) + 1, codes)


def _show(value: np.floating | np.datetime64) -> str:
    if isinstance(value, np.datetime64):
        return str(value.astype("datetime64[D]"))
    return f"{value:.0f}".replace("-", "−") if value % 1 == 0 and abs(value) < 10_000 else sig(float(value))
