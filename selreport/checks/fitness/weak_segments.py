"""Is the error much larger for some kind of row than the model itself leads one to expect?"""

from dataclasses import dataclass

import numpy as np

from selreport.arrays import Floats, Ints, sums_by
from selreport.checks.finding import GRAVITY, NEVER, RAISED, finding, grade, not_assessed
from selreport.checks.inputs import Case
from selreport.core.inference import one_sided
from selreport.findings.segments import FEWEST_ROWS, divisions
from selreport.numbers import counted, fixed, p_value
from selreport.record.findings import Check, Segment
from selreport.validation.units import Units

MOST_SHOWN = 30
FLOORS, BINARY_FLOORS = (2.25, 4.0), (1.5, 2.5)  # caution and fail, in squared error


@dataclass(frozen=True)
class SquaredErrors:
    """Of the held-out rows, with what the model expects them to be, up to one factor."""

    observed: Floats
    expected: Floats
    chance: (
        Floats  # the variance of each if the model is right; known for a binary outcome, else from `capped`
    )
    units: Units

    def capped(self) -> "SquaredErrors":
        """For testing: one wild row would otherwise inflate the variance and hide its whole segment."""
        observed = np.minimum(
            self.observed, np.nanquantile(self.observed / self.expected, 0.98) * self.expected
        )
        excess = observed * (self.expected.sum() / observed.sum()) - self.expected
        chance = self.expected**2 * (excess @ excess) / (self.expected @ self.expected)
        return SquaredErrors(observed, self.expected, chance, self.units)

    def ratios(self, codes: Ints) -> Floats:
        """For each segment: observed over expected, relative to the other rows."""
        observed, expected = sums_by(codes, self.observed), sums_by(codes, self.expected)
        return observed / expected / (_rest(observed) / _rest(expected))

    def against_the_rest(self, codes: Ints) -> tuple[Floats, Ints]:
        """The z-score of each segment's log ratio, and its count of units."""
        observed, expected, chance = (sums_by(codes, x) for x in (self.observed, self.expected, self.chance))
        due = self.expected * (observed / expected)[codes]
        deviations, owners = self.units.totals_within(codes, np.nan_to_num(self.observed - due))
        scatter = sums_by(owners, deviations**2)
        # The larger of the variance seen and the model's own: a small segment can understate either.
        seen = scatter / observed**2 + _rest(scatter) / _rest(observed) ** 2
        by_model = chance / expected**2 + _rest(chance) / _rest(expected) ** 2
        return np.log(self.ratios(codes)) / np.sqrt(np.maximum(seen, by_model)), np.bincount(owners)


def _rest(totals: Floats) -> Floats:
    return np.nansum(totals) - totals


def check_weak_segments(case: Case) -> tuple[Check, list[Segment]]:
    declared = case.contest.options.segments
    if not (tested := _test_segments(case)):
        why = f"No segment has {FEWEST_ROWS} held-out rows to set against as many others."
        return not_assessed("weak-segments", why), []
    caution, fail = BINARY_FLOORS if case.contest.target.kind == "binary" else FLOORS
    graded = []
    for p, segment in tested:
        # A segment that the analyst named matters to them; one that the search turned up is only a lead.
        named = segment.column in declared
        status = grade(p * len(tested), segment.ratio, caution, fail if named else NEVER)
        graded.append((status, p, segment.model_copy(update={"weak": status in RAISED})))
    graded.sort(key=lambda found: (GRAVITY.index(found[0]), -found[2].ratio))

    status, p, worst = graded[0]
    if status not in RAISED:  # among many segments, one with a few large errors is to be expected
        status = "not assessed" if worst.ratio >= fail and p < 0.05 else "pass"
    p = min(1, p * len(tested))
    where = f"{'the prediction' if worst.column is None else case.label(worst.column)} is {worst.level}"
    even = case.fit.outcome.family.linear and case.fit.outcome.scale is None
    size = f"{fixed(np.sqrt(worst.ratio))} times as large as elsewhere"
    size += (
        f"{'' if even else ', allowing for the predicted level'} ({counted(worst.rows, 'row')}, "
        f"{p_value(p)})."
    )
    message = f"Where {where}, errors are {size}"
    if status not in RAISED:
        message = f"in the worst of {counted(len(graded), 'segment')}, where {where}, errors are {size}"
    remedy = "Collect more rows there or add terms for that segment; until then, trust its predictions less."
    check = finding(
        "weak-segments", status, message, remedy, p=p, effect=("squared-error ratio", worst.ratio)
    )
    segments = [segment for *_, segment in graded]
    return check, segments[:MOST_SHOWN] + [one for one in segments[MOST_SHOWN:] if one.column in declared]


def _test_segments(case: Case) -> list[tuple[float, Segment]]:
    contest, scored = case.contest, case.contest.splits.scored
    weights, residuals = contest.target.weights[scored], (contest.target.y - case.held_out)[scored]
    weighted = weights * contest.row_losses[case.index][scored], weights * residuals
    errors, tested = _squared_errors(case, residuals), []
    capped = (
        errors if contest.target.kind == "binary" and case.fit.outcome.family.discrete else errors.capped()
    )
    for column, levels, codes in divisions(case):
        sizes, (z, units) = np.bincount(codes), capped.against_the_rest(codes)
        ratios = errors.ratios(codes)
        losses, biases = (np.bincount(codes, values) / np.bincount(codes, weights) for values in weighted)
        for code in np.flatnonzero(
            (np.minimum(sizes, len(codes) - sizes) >= FEWEST_ROWS) & np.isfinite(ratios)
        ):
            p = one_sided(z[code], units[code] - 1) if z[code] > 0 and units[code] > 1 else 1.0
            numbers = {"rows": sizes[code], "loss": losses[code], "ratio": ratios[code], "bias": biases[code]}
            tested.append((p, Segment(column=column, level=levels[code], weak=False, **numbers)))
    return tested


def _squared_errors(case: Case, residuals: Floats) -> SquaredErrors:
    scored, family = case.contest.splits.scored, case.fit.outcome.family
    weights, shares = case.fit.outcome.precisions[scored], case.fit.outcome.shares[scored]
    observed, expected = weights * residuals**2, weights * case.variance_at(case.held_out)[scored]
    # Rows with large means must not drown the rest, nor one event where few were expected.
    scale = np.maximum(expected, 1) if family.discrete else expected
    observed, expected = observed / scale, expected / scale
    binary_chance = weights * expected * (1 - 2 * case.held_out[scored]) ** 2
    return SquaredErrors(
        shares * observed, shares * expected, shares**2 * binary_chance, case.units.take(scored)
    )
