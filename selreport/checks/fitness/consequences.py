"""What allowing for copies, an ID or a date would change. Only that makes them a finding."""

from dataclasses import replace

import numpy as np

from selreport.arrays import stream
from selreport.checks import Finding, Status, finding
from selreport.checks.fitness.hidden_structure import Suspect
from selreport.core import Sample
from selreport.errors import DataError
from selreport.findings.yardstick import yardstick
from selreport.study import Options
from selreport.validation import CVResults, HeldOut, Units, Validator
from selreport.validation.splits import other_splits

CAUTION, FAIL = 0.05, 0.25  # the rise in loss, as a share of the yardstick
WIDENING = 1.25  # of a standard error


def consequence(
    suspect: Suspect, results: CVResults, index: int, baseline: HeldOut, validator: Validator
) -> Finding | None:
    """None if the rows cannot be split that way. The effect is the rise in the loss, as a share of it."""
    held_out, options = results.held_out(index), validator.candidates.options
    again = _refolded(results, suspect.sample, validator)
    if again is None or np.isnan(again.losses.means[index]):
        return None
    own, rise, error = _rise(held_out, again.held_out(index))
    floor, beyond = CAUTION * yardstick(own, baseline.loss - held_out.loss), rise
    grouping = suspect.sample.times is validator.sample.times
    # Other folds also train on other numbers of rows. Shuffled labels show what that alone does.
    if rise > max(2 * error, floor) and (
        control := _refolded(results, _shuffled(suspect.sample, grouping, options.seed), validator)
    ):
        _, by_size, its_error = np.nan_to_num(_rise(held_out, control.held_out(index)))
        beyond, error = rise - max(by_size, 0), np.hypot(error, its_error)

    was, now = results.pick(), again.pick()
    # Fewer earlier rows favour a smaller model anyway, so only a grouping can show the pick to be too large.
    clear = again.versus(was, now) == "worse" or (grouping and results.versus(now, was) == "worse")
    pick = results.name(now) if clear and now not in results.same_choice(was) else None
    widening = _widening(results, index, again.splits.units, options) if suspect.dependent else 1
    status: Status = "caution" if pick or widening >= WIDENING or suspect.certain else "pass"
    if beyond > max(2 * error, floor):
        status = "fail" if beyond >= FAIL * own else "caution"
    return finding(
        status,
        effect=rise / own if own else 0,
        losses=(own + rise, own),
        pick=pick,
        widening=widening if widening >= WIDENING else None,
        **suspect.facts,
    )


def _refolded(results: CVResults, sample: Sample, validator: Validator) -> CVResults | None:
    options, repeats = validator.candidates.options, min(2, results.splits.repeats)
    try:
        splits = other_splits(sample, results.response, options, 10, repeats)
        return results.on_splits(splits, validator.workers)
    except DataError:
        return None


def _rise(first: HeldOut, second: HeldOut) -> tuple[float, float, float]:
    """On the rows that both score: the first's loss, the second's excess, and its standard error."""
    pair = second.beside(first.row_losses, first.scored)
    return pair.means[1], pair.means[0] - pair.means[1], pair.errors(0)[1]


def _shuffled(sample: Sample, grouping: bool, seed: int) -> Sample:
    rng = stream(seed, "control")
    if sample.pools is None:
        order = rng.permutation(len(sample))
    else:  # a bundle is no random part of the individuals, but a pool is
        order = rng.permutation(sample.copies.spaced(sample.pools.max() + 1))[sample.pools]
    if sample.times and not grouping:
        return replace(sample, times=replace(sample.times, values=sample.times.values[order]))
    return replace(sample, groups=sample.groups[order]) if sample.groups is not None else sample


def _widening(results: CVResults, index: int, units: Units, options: Options) -> float:
    """Of the expected error's standard error or, for an explanation, of the mean residual's."""
    values, weights = results.row_losses[index], results.scored_weights
    if options.goal == "explanation":
        values, weights = results.response.residuals(results.step(index).fitted), results.response.weights
        # A hazard ratio rests on all of the follow-up, as the martingale residuals do.
        if results.learner(index).outcome.follow_up is not None and (own := results.model(index).residuals):
            values, weights = own.pearson * own.root, np.ones(own.rows)
    return float(
        np.sqrt(units.design_effect(values, weights) / results.splits.units.design_effect(values, weights))
    )
