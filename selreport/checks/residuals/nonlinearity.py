"""Would a power of the fitted value, a curve or an interaction improve the fit?"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
import pandas as pd

from selreport.arrays import Floats, Ints, thinned
from selreport.checks.features import Feature, Standardised, levels_of, main_effects, promising_products
from selreport.checks.finding import (
    PENALISED,
    RAISED,
    SIGNIFICANT,
    SUSPICIOUS,
    finding,
    grade,
    not_assessed,
)
from selreport.checks.inputs import Case, yardstick
from selreport.checks.remedies import UNTESTED_FORM, skewed_scale
from selreport.checks.residuals.added_terms import AddedTerms, Gain
from selreport.core.family import make_family
from selreport.errors import FitError
from selreport.models.glm.regression import Regression
from selreport.numbers import counted, p_value, percent
from selreport.record.findings import Check

MOST_PRODUCTS = 30  # tested in full; beyond that, a quick score of all picks which
CAUTION, FAIL = 0.01, 0.05  # of the yardstick
BINS = 20
_REFITTED = 3


@dataclass(frozen=True)
class Addition:
    """A term to try."""

    described: str
    remedy: str
    column: Callable[[], Floats] | None  # made when needed: all at once would be a second design matrix
    gain: Gain | None = None
    wavy: bool = False


def check_nonlinearity(case: Case) -> Check:
    if (residuals := case.residuals) is None:
        return not_assessed("nonlinearity", PENALISED, UNTESTED_FORM)
    tester = AddedTerms(case, residuals)
    additions, untested = _additions(case, tester)
    tested = {addition: addition.gain for addition in additions if addition.gain}
    if not tested:
        return not_assessed("nonlinearity", "No curve or interaction can be added to this model's terms.")
    if residuals.df < 3:
        return not_assessed("nonlinearity", "No rows are left over to test a curve on.", UNTESTED_FORM)
    tests = len(tested) + untested
    # Steps also follow any plain bend, so they are named only where they surely do far more than one.
    plainest = max((gain.deviance for addition, gain in tested.items() if not addition.wavy), default=0)
    clear = {
        one for one, gain in tested.items() if gain.deviance >= 2 * plainest and gain.p * tests < SIGNIFICANT
    }
    tested = {one: gain for one, gain in tested.items() if not one.wavy or one in clear or not plainest}

    def significant() -> list[Addition]:
        found = (addition for addition, gain in tested.items() if gain.p * tests < SIGNIFICANT)
        return sorted(found, key=lambda addition: -tested[addition].deviance)

    leaders = significant()[:_REFITTED] or [min(tested, key=lambda addition: tested[addition].p)]
    for leader in leaders:
        if leader.column and not residuals.family.linear and tested[leader].p * tests < SUSPICIOUS:
            refitted = tester.refit(leader.column()) or tested[leader]
            tested[leader] = Gain(max(tested[leader].p, refitted.p), refitted.deviance)
    strongest = next((one for one in significant() if one in leaders), leaders[0])
    p, drop = min(1, tested[strongest].p * tests), tested[strongest].deviance

    left = residuals.deviances.sum()
    explainable = (
        max(0, residuals.outcome.deviance(case.null.solution.eta, residuals.fit.theta).sum() - left) + drop
    )
    size, linear = drop / yardstick(left, explainable), residuals.family.linear
    removes = f"{percent(min(1, drop / left))} of the {'residual variance' if linear else 'deviance'}"
    effect = "partial R²" if linear else "share of deviance", min(1, drop / left)
    if size > drop / left:
        removes += f", which is {percent(drop / explainable)} of all that could then be explained"
        effect = "share of what can be explained", drop / explainable
    removes += f" ({p_value(p)})"

    status = grade(p, size, CAUTION, FAIL)
    tried = counted(tests, "curve or interaction", "curves and interactions")
    message = f"of {tried} tried, the strongest would remove {removes}."
    if status in RAISED:
        message = (
            f"The residuals show a pattern that the model misses: {strongest.described} would remove "
            f"{removes}."
        )
    elif status == "not assessed" and p < SUSPICIOUS:
        status = "caution"
        message = f"The data are too few to be sure, but {strongest.described} would remove {removes}."
    # A power of the fitted value names no term, so the remedy comes from the best one that does.
    remedy = next((one.remedy for one in [strongest, *significant()] if one.remedy), None)
    if status in RAISED and not remedy:
        remedy = _other_scale(case, drop)
    return finding("nonlinearity", status, message, remedy, p=p, effect=effect)


def _other_scale(case: Case, drop: float) -> str:
    fit, family = case.fit, case.fit.outcome.family
    if scale := skewed_scale(case):
        return f"The effects do not simply add up. Try {scale}."
    for link in family.links if fit.origin != "penalty" and not family.linear else ():
        with suppress(FitError):
            other = Regression(fit.design, replace(fit.outcome, family=make_family(family.name, link)))
            if 2 * (case.contest.step(case.index).deviance - other.solution.deviance) >= drop > 0:
                return f"Use link = '{link}', which removes most of that pattern."
    return "Add curves in the strongest variables, and interactions among them."


def _additions(case: Case, tester: AddedTerms) -> tuple[list[Addition], int]:
    """The terms tested, and the number of products screened out, which still count as tests."""
    residuals = tester.residuals
    features, design = main_effects(case, case.variables)
    columns = Standardised(design)
    singles = [*_powers(residuals.fit.eta - residuals.fit.offset), *_curves(case, features, columns)]
    whole = list(_waves(case, tester, features, columns))
    if not case.fit.design.formula.intercept:
        ones = partial(np.ones, residuals.rows)
        singles.insert(0, Addition("an intercept", "Put the intercept back: remove the 0 or -1.", ones))

    @cache
    def levels(place: int) -> Ints:
        return levels_of(case.contest.designs, design.formula, features[place].factor).codes.astype(np.intp)

    pairs = np.transpose(np.triu_indices(len(features), 1))
    if len(pairs) > MOST_PRODUCTS:
        scores = promising_products(features, columns, residuals.root * residuals.working)
        pairs = pairs[np.argsort(-scores[*pairs.T], kind="stable")]
    for i, j in pairs[:MOST_PRODUCTS].tolist():
        a, b = features[i], features[j]
        described = f"an interaction of {case.label(a.text)} with {case.label(b.text)}"
        addition = Addition(described, f"Add {a.text}:{b.text} and compare again.", None)
        if len(a.columns) == len(b.columns) == 1:
            singles.append(replace(addition, column=partial(columns.product, a.columns[0], b.columns[0])))
        elif a.distinct or b.distinct:
            factor, number = (j, a) if a.distinct else (i, b)
            whole.append(
                replace(addition, gain=tester.within(levels(factor), columns.product(*number.columns), 1))
            )
        else:
            cells = pd.factorize(levels(i) * (len(b.columns) + 1) + levels(j))[0]
            whole.append(
                replace(addition, gain=tester.within(cells, None, len(a.columns) + len(b.columns) + 1))
            )
    for start in range(0, len(singles), 8):
        some = singles[start : start + 8]
        gains = tester.columns(np.array([addition.column() for addition in some if addition.column]))
        whole += [replace(addition, gain=gain) for addition, gain in zip(some, gains, strict=True)]
    return whole, max(0, len(pairs) - MOST_PRODUCTS)


def _powers(fitted: Floats) -> Iterator[Addition]:
    if fitted.std() > 1e-9 * np.abs(fitted).max():
        fitted = (fitted - fitted.mean()) / fitted.std()
        for word, power in (("square", 2), ("cube", 3)):
            yield Addition(f"the {word} of the fitted value", "", partial(np.power, fitted, power))


def _curves(case: Case, features: list[Feature], columns: Standardised) -> Iterator[Addition]:
    for feature in features:
        if feature.distinct <= 2:
            continue
        name, place = case.label(feature.text), feature.columns[0]
        remedy = f"Add a curve, such as {feature.curve}, and compare again."
        if feature.curve_df > 3:
            remedy = f"Give {name} a freer curve, such as {feature.curve}, and compare again."
        yield Addition(f"the square of {name}", remedy, partial(columns.product, place, place))
        # The square of a long-tailed variable speaks for its largest values, and its rank for the rest.
        values = columns.design.column(place)
        grid = np.sort(values[thinned(len(values), 2_000)])
        if np.mean((grid - grid.mean()) ** 4) > 5 * grid.var() ** 2:
            yield Addition(f"a curve in {name}", remedy, partial(_ranked, values, grid))


def _waves(
    case: Case, tester: AddedTerms, features: list[Feature], columns: Standardised
) -> Iterator[Addition]:
    """A step for each twentieth of a variable finds what no bend does, such as seasons."""
    for feature in features:
        if feature.distinct >= BINS and tester.residuals.rows >= 10 * BINS:
            values = columns.design.column(feature.columns[0])
            edges = np.quantile(values[thinned(len(values), 2_000)], np.arange(1, BINS) / BINS)
            gain = tester.within(pd.factorize(np.searchsorted(edges, values))[0], None, 1)
            remedy = f"Add a curve with many knots, such as ns({feature.text}, 12), or a periodic term."
            yield Addition(f"a wavy curve in {case.label(feature.text)}", remedy, None, gain, wavy=True)


def _ranked(values: Floats, grid: Floats) -> Floats:
    knots = np.unique(grid[thinned(len(grid), 30)])
    return np.interp(values, knots, np.searchsorted(grid, knots) + np.searchsorted(grid, knots, "right"))
