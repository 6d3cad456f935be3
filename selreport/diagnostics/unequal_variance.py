"""Does the spread of the residuals change with the fitted value or with a predictor?"""

from collections.abc import Iterator

import numpy as np

from selreport.arrays import Floats, Ints, Mask, thinned
from selreport.diagnostics.case import Case
from selreport.diagnostics.features import main_effects
from selreport.diagnostics.finding import PENALISED, SIGNIFICANT, finding, grade, not_assessed
from selreport.fitting.inference import two_sided
from selreport.numbers import fixed, p_value
from selreport.record.findings import Check

MOST_ROWS = 50_000
FEWEST_ROWS = 5  # on each side of a comparison
CAUTION, FAIL = 1.5, 2.0


def check_unequal_variance(case: Case) -> Check:
    if case.residuals is None:
        return not_assessed("unequal-variance", PENALISED)
    if case.normal_residuals is None:
        return not_assessed("unequal-variance", "A binary outcome's variance is fixed by its probability.")
    rows = thinned(case.residuals.rows, MOST_ROWS)
    rows = rows[np.isfinite(case.residuals.slack[rows])]
    if case.residuals.rows > MOST_ROWS:
        case.approximate(f"Unequal variance is tested on {MOST_ROWS:,} evenly spaced rows.")
    residuals, units = case.normal_residuals[rows], case.units.take(rows)
    squares = residuals**2 - np.mean(residuals**2)
    tests = []
    for (lower, upper), values in _directions(case, case.residuals.fit.eta[rows], rows):
        order = mid_ranks(values)
        low, high = _outer_thirds(order)
        if min(low.sum(), high.sum()) >= FEWEST_ROWS and squares.any():
            order -= order.mean()
            z = squares @ order * np.sqrt(len(rows) / (squares @ squares) / (order @ order))
            p = case.allowing_for_dependence(float(two_sided(z)), squares * order, units)
            ratio = np.sqrt(np.mean(residuals[high] ** 2) / np.mean(residuals[low] ** 2))
            tests.append((p, ratio, upper, lower) if ratio >= 1 else (p, 1 / ratio, lower, upper))
    if not tests:
        return not_assessed(
            "unequal-variance", "No predictor divides the rows into groups large enough to compare."
        )
    significant = [test for test in tests if test[0] * len(tests) < SIGNIFICANT]
    p, ratio, wide, narrow = max(significant, key=lambda test: test[1]) if significant else min(tests)
    p = min(1, p * len(tests))
    status = grade(p, ratio, CAUTION, FAIL)
    spread = f"{fixed(min(ratio, 999))} times as widely {wide} as {narrow} ({p_value(p)})."
    message = (
        f"at the clearest contrast, residuals spread {spread}"
        if status == "pass"
        else f"Residuals spread {spread}"
    )
    return finding(
        "unequal-variance", status, message, _remedy(case), p=p, effect=("residual SD ratio", ratio)
    )


def _remedy(case: Case) -> str:
    contest, own = case.contest, case.fit.outcome
    outcomes = {index: contest.learner(index).outcome for index in contest.fitted}
    others = [
        i for i, other in outcomes.items() if (other.family.name, other.scale) != (own.family.name, own.scale)
    ]
    if others:
        mend = (
            f"look again at {case.called(min(others, key=contest.merit.__getitem__))}, which models the "
            "spread differently"
        )
    elif own.family.name == "gaussian":
        mend = "try weights, a log response or the gamma family"
    else:
        mend = "try another family, or terms that mark the noisy rows"
    return f"For even errors, {mend}." + " The intervals reported here are robust." * (
        case.fit.origin != "penalty"
    )


def mid_ranks(values: Floats) -> Floats:
    _, place, ties = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(ties) - (ties - 1) / 2)[place]


def _directions(case: Case, fitted: Floats, rows: Ints) -> Iterator[tuple[tuple[str, str], Floats]]:
    """Each with the words for its lower and its upper end."""
    fitted = (fitted - fitted.mean()) * (-1 if case.fit.outcome.family.link.name == "inverse" else 1)
    # Rounding must not split fitted values that are equal.
    fitted = (fitted / (np.abs(case.fit.eta).max() or 1)).round(11)
    yield ("at low fitted values", "at high fitted values"), fitted
    yield ("at middling fitted values", "at extreme fitted values"), np.abs(fitted)
    features, design = main_effects(case, case.variables)
    columns = design.matrix(rows)
    for feature in features:
        name = case.label(feature.text)
        for column in feature.columns:
            ends = f"at low {name}", f"at high {name}"
            if not feature.distinct:
                level = design.columns[column].removeprefix(feature.text)[1:-1].removeprefix("T.")
                ends = f"at other levels of {name}", f"where {name} is {level}"
            yield ends, columns[:, column]


def _outer_thirds(ranks: Floats) -> tuple[Mask, Mask]:
    """Ties stay together, so a column with two values is split into those two."""
    low, high = ranks <= max(len(ranks) / 3, ranks.min()), ranks >= min(2 * len(ranks) / 3, ranks.max())
    return low & ~high, high & ~low
