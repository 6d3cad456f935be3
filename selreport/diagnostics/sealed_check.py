"""Does the sealed test set bear the model out? It outranks cross-validation."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from selreport.diagnostics.agreement import times_apart
from selreport.diagnostics.calibration import CAUTION
from selreport.diagnostics.case import Case
from selreport.diagnostics.excluded_rows import CAUTION as LOST
from selreport.diagnostics.finding import GRAVITY, NEVER, finding, grade, not_assessed
from selreport.diagnostics.sealed_test import Scored
from selreport.errors import listing
from selreport.fitting.inference import critical, one_sided
from selreport.numbers import counted, fixed, percent, sig
from selreport.record.findings import Check, ExpectedError
from selreport.record.selection import Status

FAIL = 2.0  # a slope, observed over expected, or the loss, this many times from what it should be
SHORTFALL = 1.1  # the test set's loss over the expected one
NEW_LEVELS, FEWEST_NEW = 0.1, 5  # a share of its rows, and a count
_TESTS = 4
_DIFFER = "Find how the test rows differ: by drift, another population, or a leak in the fitted rows."


class _Test(NamedTuple):
    status: Status  # "not assessed" where the effect is large and could be chance
    found: str
    remedy: str
    p: float | None
    effect: tuple[str, float]


def check_test_set(case: Case, scored: Scored | None, expected: ExpectedError) -> Check:
    if scored is None:
        return not_assessed("test-set", "No test set was sealed; set 'test_size' or 'test_data' for one.")
    result, gain = scored.result, _gain(case, scored)
    shown = gain.status == "pass" and gain.p is not None and gain.p < 0.025
    tests = [
        gain,
        *_calibration(case, scored, shown),
        _error(case, scored, expected),
        *_coverage(case, scored),
    ]
    worst, *others = sorted(tests, key=lambda test: GRAVITY.index(test.status))
    rows = counted(result.rows, "test row")
    if worst.status == "pass":
        unproved = "" if shown else " So few rows agree with the gain but do not prove it."
        message = f"on {rows}, {'; '.join(test.found for test in tests if test.found)}.{unproved}"
        return finding("test-set", "pass", message, effect=gain.effect)
    found = "; ".join(test.found for test in (worst, *others) if test.status != "pass")
    if worst.status == "not assessed":
        message = f"The {rows} are too few to tell, and do not confirm the model: {found}."
        return finding(
            "test-set", "caution", message, "Test it on more new rows.", p=worst.p, effect=worst.effect
        )
    opening = (
        "The sealed test set contradicts the model"
        if worst.status == "fail"
        else "The sealed test set raises a doubt"
    )
    return finding(
        "test-set",
        worst.status,
        f"{opening}: on its {result.rows:,} rows, {found}.",
        worst.remedy,
        p=worst.p,
        effect=worst.effect,
    )


def _gain(case: Case, scored: Scored) -> _Test:
    (own, baseline), df = scored.losses.means, len(scored.losses.weights) - 1
    z = (baseline - own) / scored.losses.tie_errors(0)[1] if own != baseline else 0
    status: Status = "pass" if own < baseline else "fail" if z < -critical(df) else "not assessed"
    found = (
        f"the {case.error_name} is {case.error(own, baseline)} against {case.error(baseline, own)} for the "
        "baseline"
    )
    if scored.result.auc is not None:
        found += f", and the AUC is {fixed(scored.result.auc, 2)}"
    effect = f"share of {case.error_name} removed on the test set", case.reduction(own, baseline)
    return _Test(status, found, f"Do not use the model on such rows. {_DIFFER}", one_sided(z, df), effect)


def _calibration(case: Case, scored: Scored, gain_shown: bool) -> Iterator[_Test]:
    agreement, target = scored.agreement, case.contest.target
    if agreement.slope:
        # Below a slope of one half, the test set's own mean would predict it better than the model does.
        (slope, p), fail = agreement.slope, FAIL if agreement.slope[0] < 1 else NEVER
        status = grade(_TESTS * p, times_apart(slope), CAUTION, fail, large=NEVER if gain_shown else fail)
        found = f"the calibration slope is {fixed(slope, 2)}, where 1 is ideal"
        yield _Test(
            status,
            found,
            f"The model's effects do not carry over as fitted. {_DIFFER}",
            _TESTS * p,
            ("calibration slope", slope),
        )
    if not agreement.family.linear:
        totals = agreement.totals(np.zeros(len(agreement.y), dtype=np.intp))
        ratio, p = float(totals.observed[0] / totals.expected[0]), _TESTS * float(totals.p[0])
        show, what = (percent, "event rate") if target.binomial else (sig, "mean outcome")
        found = (
            f"the {what} is {show(scored.result.observed)} against {show(scored.result.predicted)} predicted"
        )
        remedy = (
            "Recalibrate the intercept before use. If either table was undersampled, give 'sampling_weights'."
            if target.binomial and target.sampling is None
            else "Recalibrate the intercept before use."
        )
        yield _Test(
            grade(p, times_apart(ratio), CAUTION, FAIL), found, remedy, p, ("observed over expected", ratio)
        )


def _error(case: Case, scored: Scored, expected: ExpectedError) -> _Test:
    loss = scored.result.loss.estimate
    status: Status = "pass"
    ratio = loss / expected.estimate if expected.estimate > 0 else 1.0
    p = one_sided((loss - expected.estimate) / scored.spread)
    if scored.result.versus_expected == "worse" and ratio >= SHORTFALL:
        status = "fail" if grade(_TESTS * p, ratio, SHORTFALL, FAIL) == "fail" else "caution"
    found = f"the {case.error_name} is {case.error(loss)} where {case.error(expected.estimate)} was expected"
    effect = "test loss over expected loss", ratio
    return _Test(
        status, found if status != "pass" else "", f"Plan on the test set's error. {_DIFFER}", p, effect
    )


def _coverage(case: Case, scored: Scored) -> Iterator[_Test]:
    """Rows that the model could not score, or could score only in part."""
    result = scored.result
    if (share := scored.dropped / (scored.dropped + result.rows)) >= LOST:
        found = f"the results leave out {scored.dropped:,} more ({percent(share)}) that have gaps"
        remedy = "Find out why those test rows have gaps, and whether the model could be used on them."
        yield _Test("caution", found, remedy, None, ("share of test rows lost", share))
    if result.new_level_rows:
        share = result.new_level_rows / result.rows
        named = listing(
            [f"{case.label(name)}: {listing(levels, 3)}" for name, levels in result.new_levels.items()], 3
        )
        found = (
            f"a level that the model never saw ({named}) got the average effect in "
            f"{counted(result.new_level_rows, 'row')}"
        )
        remedy = "Check the spelling of those levels; if they are new, refit with rows that have them."
        yield _Test(
            "caution" if share >= NEW_LEVELS and result.new_level_rows >= FEWEST_NEW else "pass",
            found,
            remedy,
            None,
            ("share of rows with a new level", share),
        )
