"""Does the spread of the residuals change with the fitted value or with a predictor?"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy

from selreport.arrays import Floats, Ints, Mask, thinned
from selreport.checks import (
    EXPLANATION,
    FORM,
    RAISED,
    SIGNIFICANT,
    Finding,
    check,
    finding,
    grade,
    not_assessed,
)
from selreport.checks.remedies import skewed_scale
from selreport.core import FittedModel, Outcome, Residuals, two_sided
from selreport.findings.features import Feature, MainEffects, levels_of
from selreport.formula import Design, Designs
from selreport.validation import CVResults, Shortcuts, Units

_MOST_ROWS = 50_000
_FEWEST_ROWS = 5  # on each side of a comparison
CAUTION, FAIL = 1.5, 2.0


class SpreadTest(NamedTuple):
    p: float
    ratio: float  # of the wider end's SD to the narrower's
    along: dict[str, str]
    rising: bool  # the upper end is the wider


@check(
    "unequal-variance",
    "contenders",
    requires=("residuals", "distribution"),
    bears_on=EXPLANATION,
    follows=("dispersion", *FORM),
)
def unequal_variance(
    model: FittedModel,
    outcome_residuals: Residuals,
    results: CVResults,
    index: int,
    main_effects: MainEffects,
    designs: Designs,
    shortcuts: Shortcuts,
) -> Finding:
    if results.response.is_binary:
        return not_assessed("binary")
    residuals = outcome_residuals
    singled_out = residuals.copies.singled_out()
    places = thinned(len(singled_out), _MOST_ROWS)
    places = places[np.isfinite(residuals.one_minus_leverage[singled_out[places]])]
    rows = singled_out[places]
    if len(singled_out) > _MOST_ROWS:
        shortcuts["spaced rows"] = {"rows": _MOST_ROWS}
    views = [(rows, residuals.normal[places])]
    if model.inflated and (above := rows[model.outcome.y[rows] > 0]).size:
        # An extra zero's residual is drawn at random, which dilutes any difference among the counts.
        tails = scipy.special.ndtr(-residuals.normal) / np.maximum(1 - residuals.chance_of_zero, 1e-15)
        views.append((above, -scipy.special.ndtri(tails[above].clip(1e-15, 1 - 1e-15))))
    features, design = main_effects(model.step.variables)
    tests = [
        test
        for some, errors in views
        for test in _tests(
            errors,
            model.outcome,
            some,
            results.splits.units,
            _directions(residuals, some, features, design, designs),
        )
    ]
    if not tests:
        return not_assessed("no groups")
    significant = [test for test in tests if test.p * len(tests) < SIGNIFICANT]
    test = max(significant, key=lambda one: one.ratio, default=min(reversed(tests), key=lambda one: one[:2]))
    p = test.p * len(tests)
    status = grade(p, test.ratio, CAUTION, FAIL, large=CAUTION)
    remedy = _remedy(model, residuals, results, index) if status in RAISED else {}
    return finding(
        status, p=p, effect=test.ratio, along=test.along, rising=test.rising, robust=True, **remedy
    )


def _tests(
    errors: Floats,
    outcome: Outcome,
    rows: Ints,
    units: Units,
    directions: Iterator[tuple[dict[str, str], Floats]],
) -> Iterator[SpreadTest]:
    shares, units = outcome.singly(rows).shares, units.singly(rows)
    squares = shares * (errors**2 - np.average(errors**2, weights=shares))
    for along, values in directions:
        order = scipy.stats.rankdata(values)
        low, high = _outer_thirds(order)
        if min(low.sum(), high.sum()) >= _FEWEST_ROWS and squares.any():
            order -= np.average(order, weights=shares)
            z = squares @ order * np.sqrt(len(rows) / (squares @ squares) / (order @ order))
            if outcome.sampling is not None:
                z = squares @ order / np.linalg.norm(squares * order)
            top, bottom = (np.average(errors[third] ** 2, weights=shares[third]) for third in (high, low))
            p, ratio = units.dependent_p(float(two_sided(z)), squares * order), np.sqrt(top / bottom)
            yield SpreadTest(p, max(ratio, 1 / ratio), along, ratio >= 1)


def _remedy(model: FittedModel, residuals: Residuals, results: CVResults, index: int) -> dict[str, Any]:
    scale, squares = skewed_scale(model), np.nan_to_num(residuals.normal) ** 2
    rivals = [other for other in results.fitted if not results.same_outcome(index, other)]
    if rivals and (scale or not model.family.least_squares):
        return {"way": "rival", "rival": results.name(min(rivals, key=results.scores.__getitem__))}
    eta = model.eta[residuals.copies.singled_out()]
    if scale and squares[eta > np.median(eta)].sum() > 0.6 * squares.sum():
        return {"way": "scale", "scale": scale}
    return {"way": "weights" if model.family.least_squares else "terms"}


def _directions(
    residuals: Residuals, rows: Ints, features: list[Feature], design: Design, designs: Designs
) -> Iterator[tuple[dict[str, str], Floats]]:
    fitted = (residuals.eta[rows] - residuals.eta[rows].mean()) * residuals.family.link.direction
    # Rounding must not split fitted values that are equal.
    fitted = (fitted / (np.abs(residuals.eta).max() or 1)).round(11)
    yield {"kind": "fitted"}, fitted
    yield {"kind": "extremes"}, np.abs(fitted)
    for feature in features:
        if feature.distinct:
            yield {"kind": "number", "name": feature.text}, design.column(feature.columns[0])[rows]
            continue
        levels = levels_of(designs, design.formula, feature.factor)
        for code in [1] if len(levels.categories) == 2 else range(len(levels.categories)):
            yield (
                {"kind": "level", "name": feature.text, "level": levels.categories[code]},
                (levels.codes[rows] == code) * 1.0,
            )


def _outer_thirds(ranks: Floats) -> tuple[Mask, Mask]:
    """The lowest and the highest third. Ties stay together, so two values give those two groups."""
    low, high = ranks <= max(len(ranks) / 3, ranks.min()), ranks >= min(2 * len(ranks) / 3, ranks.max())
    return low & ~high, high & ~low
