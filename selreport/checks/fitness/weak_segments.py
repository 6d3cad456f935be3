"""Is the error much larger for some kind of row than the model itself leads one to expect?"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from selreport.arrays import Floats, Ints, sums_by
from selreport.checks import (
    FORM,
    GRAVITY,
    NEVER,
    PREDICTION,
    RAISED,
    Finding,
    check,
    finding,
    grade,
    not_assessed,
)
from selreport.core import FittedModel, Response, one_sided
from selreport.findings.agreement import Agreement, CensoredAgreement
from selreport.findings.segments import FEWEST_ROWS, Division
from selreport.record.findings import Segment
from selreport.study import Options
from selreport.validation import HeldOut, Units

_MOST_SHOWN = 30
CAUTION, FAIL = 2.25, 4.0  # times the squared error elsewhere
BINARY_CAUTION, BINARY_FAIL = 1.5, 2.5


@dataclass(frozen=True)
class SquaredErrors:
    """Of the held-out rows, with what the model expects them to be, up to one factor."""

    observed: Floats
    expected: Floats
    chance: Floats  # the variance of each under the model: known if binary, else from `capped`
    units: Units

    def capped(self) -> "SquaredErrors":
        """With the largest errors capped, or one wild row would inflate the variance and hide its segment."""
        copies, known = self.units.copies, ~np.isnan(ratios := self.observed / self.expected)
        cap = copies.take(known).quantile(ratios[known], 0.98) if known.any() else np.nan
        observed = np.minimum(self.observed, cap * self.expected)
        excess = observed * (self.expected.sum() / observed.sum()) - self.expected
        chance = copies.each(self.expected**2) * copies.squares(excess) / copies.squares(self.expected)
        return SquaredErrors(observed, self.expected, chance, self.units)

    def ratios(self, codes: Ints) -> Floats:
        """For each segment: observed over expected, relative to the other rows."""
        observed, expected = sums_by(codes, self.observed), sums_by(codes, self.expected)
        return observed / expected / (_rest(observed) / _rest(expected))

    def against_the_rest(self, codes: Ints) -> tuple[Floats, Ints]:
        """The z-score of each segment's log ratio, and its count of units."""
        observed, expected, chance = (sums_by(codes, x) for x in (self.observed, self.expected, self.chance))
        due = self.expected * (observed / expected)[codes]
        scatter, units = self.units.scatter_within(codes, np.nan_to_num(self.observed - due))
        # The larger of the variance seen and the model's own: a small segment can understate either.
        seen = scatter / observed**2 + _rest(scatter) / _rest(observed) ** 2
        by_model = chance / expected**2 + _rest(chance) / _rest(expected) ** 2
        return np.log(self.ratios(codes)) / np.sqrt(np.maximum(seen, by_model)), units


def _rest(totals: Floats) -> Floats:
    return np.nansum(totals) - totals


@check(
    "weak-segments",
    bears_on=PREDICTION,
    follows=(*FORM, "unequal-variance", "proportional-odds"),
    with_exposure="never",
    each_class=True,
)
def weak_segments(
    model: FittedModel,
    response: Response,
    held_out: HeldOut,
    options: Options,
    divisions: Iterator[Division],
    classes: int,
    agreement: Agreement,
) -> Finding:
    if not (tested := _test_segments(model, response, held_out, divisions, agreement)):
        return not_assessed("no segment", fewest=FEWEST_ROWS)
    caution, fail = (BINARY_CAUTION, BINARY_FAIL) if response.is_binary else (CAUTION, FAIL)
    graded, of_class = [], response.event if classes > 1 else None
    for p, segment in tested:
        # A segment that the analyst named matters to them; one that the search turned up is only a lead.
        named = segment.column in options.segments
        status = grade(p * len(tested) * classes, segment.ratio, caution, fail if named else NEVER)
        graded.append(
            (status, p, segment.model_copy(update={"weak": status in RAISED, "of_class": of_class}))
        )
    # Rounded, so that two names for the same rows keep their order on every machine.
    graded.sort(key=lambda found: (GRAVITY.index(found[0]), -np.float32(found[2].ratio)))

    status, p, worst = graded[0]
    if status not in RAISED:  # among many segments, one with a few large errors is to be expected
        status = "not assessed" if worst.ratio >= fail and p < 0.05 else "pass"
    segments = [segment for *_, segment in graded]
    return finding(
        status,
        p=p * len(tested) * classes,
        effect=worst.ratio,
        tested=len(tested),
        even=model.family.normal_errors
        and model.family.link.additive
        and model.outcome.scale is None
        and not any(one.effects.terms for one in model.formula.random),
        segments=[
            one for place, one in enumerate(segments) if place < _MOST_SHOWN or one.column in options.segments
        ],
    )


def _test_segments(
    model: FittedModel, response: Response, held_out: HeldOut, cuts: Iterator[Division], agreement: Agreement
) -> list[tuple[float, Segment]]:
    scored = held_out.scored
    residuals, tested = (response.y - held_out.mean)[scored], []
    misses = agreement.error_sizes if isinstance(agreement, CensoredAgreement) else residuals
    errors = _squared_errors(model, held_out, misses)
    capped = errors if response.is_binary and model.family.fixed_dispersion else errors.capped()
    for column, levels, codes in cuts:
        sizes, (z, units) = errors.units.copies.tally(codes), capped.against_the_rest(codes)
        ratios, weights = errors.ratios(codes), response.weights_within(codes, scored)
        weighted = weights * held_out.row_losses[scored], weights * residuals
        losses, biases = (np.bincount(codes, values) / np.bincount(codes, weights) for values in weighted)
        enough = np.minimum(sizes, sizes.sum() - sizes) >= FEWEST_ROWS
        for code in np.flatnonzero(enough & np.isfinite(ratios + losses)):
            p = one_sided(z[code], units[code] - 1) if z[code] > 0 and units[code] > 1 else 1.0
            numbers = {"rows": sizes[code], "loss": losses[code], "ratio": ratios[code], "bias": biases[code]}
            tested.append((p, Segment(column=column, level=levels[code], weak=False, **numbers)))
    return tested


def _squared_errors(model: FittedModel, held_out: HeldOut, residuals: Floats) -> SquaredErrors:
    scored, family = held_out.scored, model.family
    weights, shares = model.outcome.precisions[scored], model.outcome.shares[scored]
    observed, expected = weights * residuals**2, weights * model.variance_at(held_out.mean)[scored]
    # Rows with large means must not drown the rest, nor one event where few were expected.
    scale = np.maximum(expected, 1) if family.fixed_dispersion else expected
    observed, expected = observed / scale, expected / scale
    binary_chance = weights * expected * (1 - 2 * held_out.mean[scored]) ** 2
    units = held_out.units.take(scored)
    chance = units.copies.each(shares**2) * binary_chance
    return SquaredErrors(shares * observed, shares * expected, chance, units)
