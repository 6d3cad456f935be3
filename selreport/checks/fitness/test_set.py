"""Does the sealed test set bear the model out? It outranks cross-validation."""

from collections.abc import Iterator

from selreport.checks import GRAVITY, NEVER, SIGNIFICANT, Finding, Status, check, finding, grade, not_assessed
from selreport.checks.fitness.bias import Bias, Mismatch, size_of, slope_mismatch
from selreport.core import FittedModel, Response, critical, one_sided
from selreport.data import Table
from selreport.findings.sealed_test import TestScores
from selreport.findings.segments import by_columns
from selreport.record.findings import ExpectedError
from selreport.study import Options

FAIL = 2.0  # a slope, observed over expected, or the loss, this many times from what it should be
SHORTFALL = 1.1  # the test set's loss over the expected one
NEW_LEVELS, FEWEST_NEW = 0.1, 5  # a share of its rows, and a count
_TESTS = 5


@check("test-set", with_exposure="never", each_class=True)
def bears_out(
    test: TestScores | None,
    model: FittedModel,
    response: Response,
    expected: ExpectedError,
    options: Options,
    table: Table,
    classes: int,
) -> Finding:
    """A part is "not assessed" where its effect is large and could be chance."""
    if test is None:
        return not_assessed("no test set")
    bias = Bias(test.agreement, model, response)
    segments = bias.by_segment(
        by_columns(model, options, test.sealed.table or table, test.sealed.sample), options
    )
    parts = [
        _gain(test, response),
        *_calibration(test, bias.overall, list(segments), classes),
        _error(test, expected),
    ]
    if new := test.result.new_level_rows:
        many = new / test.result.rows >= NEW_LEVELS and new >= FEWEST_NEW
        parts.append(finding("caution" if many else "pass", effect=new / test.result.rows, kind="new levels"))
    doubts = sorted(
        (part for part in parts if part.status != "pass"), key=lambda part: GRAVITY.index(part.status)
    )
    if not doubts:
        shown = [part.facts for part in parts if part.facts["kind"] != "error"]
        return finding("pass", effect=parts[0].effect, parts=shown, proved=test.shows_gain)
    unsure = doubts[0].status == "not assessed"
    status = "caution" if unsure else doubts[0].status
    return finding(
        status, p=doubts[0].p, effect=doubts[0].effect, parts=[part.facts for part in doubts], unsure=unsure
    )


def _gain(test: TestScores, response: Response) -> Finding:
    (own, baseline), df = test.losses.means, test.losses.count - 1
    status: Status = "pass" if own < baseline else "fail" if test.lead < -critical(df) else "not assessed"
    return finding(
        status, p=one_sided(test.lead, df), effect=response.metric.reduction(own, baseline), kind="gain"
    )


def _calibration(
    test: TestScores, overall: Mismatch, segments: list[Mismatch], classes: int
) -> Iterator[Finding]:
    tests = _TESTS * classes
    if test.agreement.slope and not (classes > 1 and test.agreement.is_flat):
        # Below a slope of one half, the test set's own mean would predict it better than the model does.
        slope = slope_mismatch(*test.agreement.slope)
        fail = size_of(FAIL) if slope.effect < 1 else NEVER
        status = grade(tests * slope.p, slope.size, 1, fail, large=NEVER if test.shows_gain else fail)
        yield finding(status, p=tests * slope.p, effect=slope.effect, kind="slope", test=slope)
    status = grade(tests * overall.p, overall.size, 1, size_of(FAIL))
    yield finding(status, p=tests * overall.p, effect=overall.effect, kind="level", test=overall)
    worst = min((one for one in segments if one.size >= 1), key=lambda one: one.p, default=None)
    if worst and status == "pass" and (p := tests * len(segments) * worst.p) < SIGNIFICANT:
        yield finding("caution", p=p, effect=worst.effect, kind="segment", test=worst)


def _error(test: TestScores, expected: ExpectedError) -> Finding:
    loss = test.result.loss.estimate
    ratio = loss / expected.estimate if expected.estimate > 0 else 1.0
    p = one_sided((loss - expected.estimate) / test.spread) if test.spread else 1.0
    status: Status = "pass"
    if test.result.versus_expected == "worse" and ratio >= SHORTFALL:
        status = "fail" if grade(_TESTS * p, ratio, SHORTFALL, FAIL) == "fail" else "caution"
    return finding(status, p=p, effect=ratio, kind="error")
