"""Does the sealed test set bear the model out? It outranks cross-validation."""

from collections.abc import Iterator
from typing import NamedTuple

from selreport.checks.finding import GRAVITY, NEVER, SIGNIFICANT, finding, grade, not_assessed
from selreport.checks.fitness.bias import by_segment, overall, size_of
from selreport.checks.inputs import Case
from selreport.core.inference import critical, one_sided
from selreport.errors import listing
from selreport.findings.sealed_test import Scored
from selreport.findings.segments import by_columns
from selreport.numbers import counted, fixed
from selreport.record.findings import Check, ExpectedError
from selreport.record.selection import Status

FAIL = 2.0  # a slope, observed over expected, or the loss, this many times from what it should be
SHORTFALL = 1.1  # the test set's loss over the expected one
NEW_LEVELS, FEWEST_NEW = 0.1, 5  # a share of its rows, and a count
_TESTS = 5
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
    shown = shows_gain(scored)
    tests = [
        gain,
        *_calibration(case, scored, shown),
        _error(case, scored, expected),
        *_new_levels(case, scored),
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


def shows_gain(scored: Scored | None) -> bool:
    """Whether the test set by itself shows the model to beat the baseline."""
    return scored is not None and _lead(scored) > critical(len(scored.losses.weights) - 1)


def _lead(scored: Scored) -> float:
    """Over the baseline, in standard errors."""
    own, baseline = scored.losses.means
    return (baseline - own) / scored.losses.tie_errors(0)[1] if own != baseline else 0


def _gain(case: Case, scored: Scored) -> _Test:
    (own, baseline), df = scored.losses.means, len(scored.losses.weights) - 1
    z = _lead(scored)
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
    agreement, sealed, target = scored.agreement, scored.sealed, case.contest.target
    if agreement.slope:
        # Below a slope of one half, the test set's own mean would predict it better than the model does.
        (slope, p), fail = agreement.slope, size_of(FAIL) if agreement.slope[0] < 1 else NEVER
        status = grade(_TESTS * p, size_of(slope), 1, fail, large=NEVER if gain_shown else fail)
        found = f"the calibration slope is {fixed(slope, 2)}, where 1 is ideal"
        remedy = f"The model's effects do not carry over as fitted. {_DIFFER}"
        yield _Test(status, found, remedy, _TESTS * p, ("calibration slope", slope))

    level, remedy = overall(case, agreement, ""), "Recalibrate the intercept before use."
    if target.binomial and target.sampling is None:
        remedy += " If either table was undersampled, give 'sampling_weights'."
    status = grade(_TESTS * level.p, level.size, 1, size_of(FAIL))
    yield _Test(status, level.found, remedy, _TESTS * level.p, level.effect)

    parts = list(
        by_segment(case, agreement, by_columns(case, sealed.table or case.contest.field.table, sealed.sample))
    )
    worst = min((part for part in parts if part.size >= 1), key=lambda part: part.p, default=None)
    if worst and status == "pass" and (p := _TESTS * len(parts) * worst.p) < SIGNIFICANT:
        remedy = f"Do not rely on the model for that segment. {_DIFFER}"
        yield _Test("caution", worst.found, remedy, p, worst.effect)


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


def _new_levels(case: Case, scored: Scored) -> Iterator[_Test]:
    result = scored.result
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
