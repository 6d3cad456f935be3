"""Does the spread of the residuals change with the fitted value or with a predictor?"""

from collections.abc import Iterator

import numpy as np

from selreport.arrays import Floats, Ints, Mask, thinned
from selreport.checks.features import levels_of, main_effects
from selreport.checks.finding import PENALISED, RAISED, SIGNIFICANT, finding, grade, not_assessed
from selreport.checks.inputs import Case
from selreport.checks.remedies import rival_outcome, skewed_scale
from selreport.core.inference import two_sided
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
    shares = case.fit.outcome.shares[rows]
    squares = shares * (residuals**2 - np.average(residuals**2, weights=shares))
    tests = []
    for (lower, upper), values in _directions(case, case.residuals.fit.eta[rows], rows):
        order = mid_ranks(values)
        low, high = _outer_thirds(order)
        if min(low.sum(), high.sum()) >= FEWEST_ROWS and squares.any():
            order -= np.average(order, weights=shares)
            z = squares @ order * np.sqrt(len(rows) / (squares @ squares) / (order @ order))
            if case.contest.target.sampling is not None:
                z = squares @ order / np.linalg.norm(squares * order)
            p = case.allowing_for_dependence(float(two_sided(z)), squares * order, units)
            top, bottom = (np.average(residuals[third] ** 2, weights=shares[third]) for third in (high, low))
            ratio = np.sqrt(top / bottom)
            tests.append((p, ratio, upper, lower) if ratio >= 1 else (p, 1 / ratio, lower, upper))
    if not tests:
        return not_assessed(
            "unequal-variance", "No predictor divides the rows into groups large enough to compare."
        )
    significant = [test for test in tests if test[0] * len(tests) < SIGNIFICANT]
    p, ratio, wide, narrow = max(significant, key=lambda test: test[1]) if significant else min(tests)
    p = min(1, p * len(tests))
    status = grade(p, ratio, CAUTION, FAIL, large=CAUTION)
    spread = f"{fixed(min(ratio, 999))} times as widely {wide} as {narrow} ({p_value(p)})."
    message = (
        f"at the clearest contrast, residuals spread {spread}"
        if status not in RAISED
        else f"Residuals spread {spread}"
    )
    return finding(
        "unequal-variance",
        status,
        message,
        _remedy(case, case.normal_residuals, wide),
        p=p,
        effect=("residual SD ratio", ratio),
    )


def _remedy(case: Case, residuals: Floats, wide: str) -> str:
    fit, scale = case.fit, skewed_scale(case)
    squares = np.nan_to_num(residuals) ** 2
    widening = squares[fit.eta > np.median(fit.eta)].sum() > 0.6 * squares.sum()
    if scale and widening:
        mend = f"try {scale}"
    elif not fit.outcome.family.linear:
        mend = "look for terms that mark the noisy rows"
    else:
        mend = f"{'revise the' if case.contest.options.weights else 'give'} 'weights', with less {wide}"
    if (rival := rival_outcome(case)) is not None and not (scale is None and fit.outcome.family.linear):
        mend = f"look again at {case.called(rival)}, which models the spread differently"
    robust = "" if fit.origin == "penalty" else " The intervals reported here are robust."
    return f"For even errors, {mend}.{robust}"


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
    for feature in features:
        name = case.label(feature.text)
        if feature.distinct:
            yield (f"at low {name}", f"at high {name}"), design.column(feature.columns[0])[rows]
            continue
        levels = levels_of(case.contest.designs, design.formula, feature.factor)
        for code, level in list(enumerate(levels.categories))[len(levels.categories) == 2 :]:
            yield (
                (f"at other levels of {name}", f"where {name} is {level}"),
                (levels.codes[rows] == code) * 1.0,
            )


def _outer_thirds(ranks: Floats) -> tuple[Mask, Mask]:
    """Ties stay together, so a column with two values is split into those two."""
    low, high = ranks <= max(len(ranks) / 3, ranks.min()), ranks >= min(2 * len(ranks) / 3, ranks.max())
    return low & ~high, high & ~low
