"""Do out-of-fold probabilities, counts and amounts come true: in their spread, overall and by segment?"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from selreport.diagnostics.agreement import Agreement, Totals, out_of_fold, times_apart
from selreport.diagnostics.case import Case
from selreport.diagnostics.finding import GRAVITY, RAISED, finding, grade, not_assessed
from selreport.diagnostics.remedies import shrinking
from selreport.diagnostics.segments import FEWEST_ROWS, divisions
from selreport.numbers import fixed, p_value, plain
from selreport.record.findings import Check

CAUTION = 1.25  # a slope, or observed over expected, this many times from 1
FEWEST_EVENTS = 5  # observed or expected, in a segment
MATERIAL = 0.01  # a segment's excess, as a share of the whole table's total


class _Test(NamedTuple):
    p: float
    name: str
    ratio: float
    found: str  # continues a sentence
    fault: str  # opens one
    remedy: str


def check_calibration(case: Case) -> Check:
    if case.fit.outcome.family.linear and not case.contest.target.binomial:
        return not_assessed("calibration", "It applies to predicted probabilities, counts and amounts.")
    if not case.variables:
        return not_assessed("calibration", "Without predictors there is nothing to calibrate.")
    agreement = out_of_fold(case)
    overall = agreement.totals(np.zeros(len(agreement.y), dtype=np.intp))
    remedy = "Add a trend, or recalibrate the intercept on recent rows before the predictions are used."
    whole = [*_slope(case, agreement), _level(case, overall, 0, "in all held-out rows", remedy)]
    parts = list(_segments(case, agreement, float(overall.expected[0])))
    # The segments share one allowance, so that their number costs the two main tests no power.
    tests = [test._replace(p=3 * test.p) for test in whole]
    tests += [test._replace(p=3 * len(parts) * test.p) for test in parts]
    graded = [(grade(test.p, times_apart(test.ratio), CAUTION, large=CAUTION), test) for test in tests]
    shown = [pair for pair in graded if pair[0] in RAISED] or graded[: len(whole)]
    status, test = min(
        shown, key=lambda pair: (GRAVITY.index(pair[0]), pair[1].p if pair[0] in RAISED else 0)
    )
    message = f"{test.found} ({p_value(min(1, test.p))})."
    if status in RAISED:
        message = f"{test.fault}: {message}"
    elif parts:
        message += f" No segment, of {len(parts):,} tested, is clearly over- or under-predicted."
    return finding("calibration", status, message, test.remedy, p=test.p, effect=(test.name, test.ratio))


def _slope(case: Case, agreement: Agreement) -> Iterator[_Test]:
    if agreement.slope is None:
        return
    slope, p = agreement.slope
    if slope < 1:
        remedy = f"Use fewer terms{shrinking(case)}"
    else:
        remedy = "Weaken the penalty" if case.fit.origin == "penalty" else "Add the missing terms"
    yield _Test(
        p,
        "calibration slope",
        slope,
        f"the out-of-fold calibration slope is {fixed(slope, 2)}, where 1 is ideal",
        f"The predictions are too {'extreme' if slope < 1 else 'timid'}",
        f"{remedy}, or recalibrate before the predictions are used.",
    )


def _segments(case: Case, agreement: Agreement, total: float) -> Iterator[_Test]:
    for column, levels, codes in divisions(case):
        totals, sizes = agreement.totals(codes), np.bincount(codes)
        enough = np.maximum(totals.observed, totals.expected) >= FEWEST_EVENTS * agreement.family.discrete
        name = "the prediction" if column is None else case.label(column)
        remedy = "Recalibrate the predictions before they are used, or change the link."
        if column:
            remedy = f"Give {name} a term, or a more flexible one, and compare again."
        for code in np.flatnonzero(enough & (np.minimum(sizes, len(codes) - sizes) >= FEWEST_ROWS)).tolist():
            test = _level(case, totals, code, f"where {name} is {levels[code]}", remedy)
            trifling = abs(totals.observed[code] - totals.expected[code]) < MATERIAL * total
            yield test._replace(p=1) if trifling and column not in case.contest.options.segments else test


def _level(case: Case, totals: Totals, place: int, where: str, remedy: str) -> _Test:
    observed, expected = float(totals.observed[place]), float(totals.expected[place])
    ratio = observed / expected if expected > 0 else np.inf
    what = "the outcome totals"
    if case.contest.target.binomial:
        what = "events number" if totals.of_event[place] else "non-events number"
    return _Test(
        float(totals.p[place]),
        "observed over expected",
        ratio,
        f"{where}, {what} {plain(observed)} against {plain(expected)} predicted, a ratio of "
        f"{fixed(ratio, 2)}",
        f"The predictions are too {'low' if (ratio > 1) == totals.of_event[place] else 'high'}",
        remedy,
    )
