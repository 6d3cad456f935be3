"""What allowing for copies, an ID or a date would change. Only that makes them a finding."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from selreport.checks.fitness.hidden_structure import Suspect
from selreport.checks.inputs import Case, yardstick
from selreport.core.sample import Sample
from selreport.errors import DataError
from selreport.numbers import fixed
from selreport.record.selection import Status
from selreport.validation.choice import standing_of
from selreport.validation.results import Contest
from selreport.validation.splits import make_splits
from selreport.validation.units import stream

CAUTION, FAIL = 0.05, 0.25  # the rise in loss, as a share of the yardstick
WIDENING = 1.25  # of a standard error


class Consequence(NamedTuple):
    status: Status
    change: str  # a clause
    rise: float  # in the loss, as a share of it


def consequence(case: Case, suspect: Suspect) -> Consequence | None:
    """None if the rows cannot be split that way."""
    contest, index = case.contest, case.index
    if (again := _refolded(contest, suspect.sample)) is None or np.isnan(again.losses.means[index]):
        return None
    own, rise, error = _rise(case, again)
    floor = CAUTION * yardstick(own, case.baseline.losses.means[0] - contest.losses.means[index])
    # Other folds also train on other numbers of rows. Shuffled labels show what that alone does.
    if rise > max(2 * error, floor) and (control := _refolded(contest, _shuffled(case, suspect.sample))):
        _, by_size, its_error = np.nan_to_num(_rise(case, control))
        beyond, error = rise - max(by_size, 0), np.hypot(error, its_error)
    else:
        beyond = rise
    status: Status = "pass"
    if beyond > max(2 * error, floor):
        status = "fail" if beyond >= FAIL * own else "caution"
    errors = f"{case.error(own + rise, own)} against {case.error(own, own + rise)}"
    changes = [f"the {case.error_name} is {errors}"]

    was, now = contest.pick(), again.pick()
    grouping = (
        suspect.sample.times is contest.sample.times
    )  # fewer earlier rows favour a smaller model anyway
    clear = standing_of(again, was, now) == "worse" or (
        grouping and standing_of(contest, now, was) == "worse"
    )
    if clear and now not in replace(case, index=was).same_choice:
        changes.append(f"the rule picks {case.called(now)}")
    if suspect.dependent and (widening := _widening(case, again)) >= WIDENING:
        changes.append(f"standard errors are {fixed(widening)} times as large")
    if (changes[1:] or suspect.certain) and status == "pass":
        status = "caution"
    return Consequence(status, f"with {suspect.allowing}, {' and '.join(changes)}", rise / own if own else 0)


def _refolded(contest: Contest, sample: Sample) -> Contest | None:
    options = contest.options.model_copy(update={"folds": 10, "repeats": min(2, contest.splits.repeats)})
    try:
        return contest.refolded(make_splits(sample.without_folds(), contest.target, options))
    except DataError:
        return None


def _rise(case: Case, again: Contest) -> tuple[float, float, float]:
    """On the rows that both score: the study's loss, the other's excess, and its standard error."""
    pair = again.paired(
        case.contest.row_losses[case.index], again.row_losses[case.index], case.contest.splits.scored
    )
    return pair.means[0], pair.means[1] - pair.means[0], pair.errors(0)[1]


def _shuffled(case: Case, sample: Sample) -> Sample:
    order = stream(case.contest.options.seed, "control").permutation(len(sample))
    if sample.times and sample.times is not case.contest.sample.times:
        return replace(sample, times=replace(sample.times, values=sample.times.values[order]))
    return replace(sample, groups=sample.groups[order]) if sample.groups is not None else sample


def _widening(case: Case, again: Contest) -> float:
    """Of the expected error's standard error or, for an explanation, of the mean residual's."""
    contest = case.contest
    values, weights = contest.row_losses[case.index], contest.scored_weights
    if contest.options.goal == "explanation":
        values, weights = contest.target.y - contest.step(case.index).fitted, contest.target.weights
    return float(
        np.sqrt(again.splits.units.design_effect(values, weights) / case.units.design_effect(values, weights))
    )
