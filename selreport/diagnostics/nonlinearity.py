"""Would a power of the fitted value, a square or an interaction improve the fit?"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations

import numpy as np

from selreport.arrays import Floats
from selreport.diagnostics.case import Case
from selreport.diagnostics.features import Feature, Standardised, main_effects, promising_products
from selreport.diagnostics.finding import PENALISED, SIGNIFICANT, finding, grade, not_assessed
from selreport.errors import FitError
from selreport.fitting.inference import two_sided
from selreport.fitting.newton import maximise
from selreport.fitting.residuals import Residuals
from selreport.numbers import counted, p_value, percent
from selreport.record.findings import Check

MOST_PRODUCTS = 30  # tested in full; beyond that, a quick score picks which
CAUTION, FAIL = 0.01, 0.05
_CAP = 3  # standard deviations


@dataclass(frozen=True)
class Addition:
    """A term to try."""

    described: str
    remedy: str
    column: Callable[[], Floats]  # made when needed: all at once would be a second design matrix
    p: float = 1.0
    effect: float = 0.0


def check_nonlinearity(case: Case) -> Check:
    if (residuals := case.residuals) is None:
        return not_assessed("nonlinearity", PENALISED)
    additions, untested = _additions(case, residuals)
    tested = [
        found
        for start in range(0, len(additions), 8)
        for found in _test(case, residuals, additions[start : start + 8])
    ]
    if not tested or residuals.df < 3:
        return not_assessed("nonlinearity", "No curve or interaction can be added to this model's terms.")
    tests = len(tested) + untested
    significant = [addition for addition in tested if addition.p * tests < SIGNIFICANT]
    strongest = max(significant, key=lambda a: a.effect) if significant else min(tested, key=lambda a: a.p)
    if significant and not residuals.family.linear:
        strongest = _confirm(residuals, strongest, case.contest.target.kind == "binary")
    p, linear = min(1, strongest.p * tests), residuals.family.linear
    status = grade(p, strongest.effect, CAUTION, FAIL)
    removes = (
        f"{percent(strongest.effect)} of the {'residual variance' if linear else 'deviance'} ({p_value(p)})"
    )
    message = (
        f"The residuals show a pattern that the model misses: {strongest.described} would remove {removes}."
    )
    if status == "pass":
        message = (
            f"of {counted(tests, 'curve or interaction', 'curves and interactions')} tried, the strongest "
            f"would remove {removes}."
        )
    # A power of the fitted value names no term, so the remedy comes from the best one that does.
    named = [addition for addition in significant if addition.remedy]
    remedy = (
        max(named, key=lambda a: a.effect).remedy if named else "Transform the response or change the link."
    )
    effect_name = "partial R²" if linear else "share of deviance"
    return finding("nonlinearity", status, message, remedy, p=p, effect=(effect_name, strongest.effect))


def _additions(case: Case, residuals: Residuals) -> tuple[list[Addition], int]:
    """The terms to test, and the number of products screened out, which still count as tests."""
    fitted = residuals.fit.eta - residuals.fit.offset
    additions = []
    if fitted.std() > 1e-9 * np.abs(fitted).max():
        fitted = (fitted - fitted.mean()) / fitted.std()
        additions = [
            Addition(f"the {word} of the fitted value", "", partial(np.power, fitted, power))
            for word, power in (("square", 2), ("cube", 3))
        ]
    features, design = main_effects(case, case.variables)
    columns = Standardised(design)
    for feature in features:
        if feature.distinct > 2:
            remedy = f"Add a curve, such as {curve(feature)}, and compare again."
            additions.append(
                Addition(
                    f"the square of {case.label(feature.text)}",
                    remedy,
                    partial(columns.product, *feature.columns.repeat(2)),
                )
            )
    pairs = [(a, b, i, j) for a, b in combinations(features, 2) for i in a.columns for j in b.columns]
    if len(pairs) > MOST_PRODUCTS:
        scores = promising_products(columns, residuals.root, residuals.working)
        pairs.sort(key=lambda pair: -scores[pair[2], pair[3]])
    for a, b, i, j in pairs[:MOST_PRODUCTS]:
        described = f"an interaction of {case.label(a.text)} with {case.label(b.text)}"
        additions.append(
            Addition(described, f"Add {a.text}:{b.text} and compare again.", partial(columns.product, i, j))
        )
    return additions, max(0, len(pairs) - MOST_PRODUCTS)


def curve(feature: Feature) -> str:
    return f"ns({feature.text}, 3)" if feature.distinct >= 10 else f"I({feature.text}^2)"


def _test(case: Case, residuals: Residuals, additions: list[Addition]) -> list[Addition]:
    """Add each term alone. Its standard error is the larger of the model's and the robust one."""
    columns = np.array([addition.column() for addition in additions]) * residuals.root
    errors, df = _errors(case, residuals), residuals.df - 1
    total, tested = errors @ errors, []
    for addition, whole, new in zip(additions, columns, residuals.beyond_model(columns), strict=True):
        size = new @ new
        if not size > 1e-10 * (whole @ whole):  # the model has it already
            continue
        score = new @ errors
        gain = score**2 / size
        variance: float = size * (1 if residuals.family.discrete else max(total - gain, 0) / df)
        if case.contest.target.kind != "binary":
            slack = 1 if _skewed(case, residuals) else np.maximum(residuals.slack - new**2 / size, 1e-8)
            robust = new * (errors - new * (score / size)) / slack
            variance = max(variance, float(robust @ robust))
        p = float(two_sided(score / np.sqrt(variance), np.inf if residuals.family.discrete else df))
        p = case.allowing_for_dependence(p, new * errors)
        tested.append(replace(addition, p=p, effect=min(1, gain / residuals.deviances.sum())))
    return tested


def _skewed(case: Case, residuals: Residuals) -> bool:
    return not residuals.family.linear and case.contest.target.kind != "binary"


def _errors(case: Case, residuals: Residuals) -> Floats:
    """A missed curve in a skewed outcome leaves a few huge Pearson residuals, which inflate the robust
    variance and so hide it. Capped deviance residuals do not, and `_confirm` catches their slight bias."""
    if not _skewed(case, residuals):
        return residuals.working
    sizes = np.sqrt(residuals.deviances)
    cap = _CAP * max(1.4826 * float(np.median(sizes)), residuals.family.discrete)
    return residuals.beyond_model((np.sign(residuals.working) * np.minimum(sizes, cap))[None])[0]


def _confirm(residuals: Residuals, addition: Addition, binary: bool) -> Addition:
    """A GLM's score test is an approximation, so the term is really fitted, and must pass an F test too."""
    fit, deviance = residuals.fit, residuals.deviances.sum()
    new = residuals.beyond_model(addition.column()[None] * residuals.root)[0]
    matrix = np.column_stack([residuals.matrix, new / np.linalg.norm(new)])
    matrix /= residuals.root[:, None]
    try:
        eta = maximise(matrix, fit.outcome, fit.eta, np.zeros(matrix.shape[1]), fit.theta).eta
    except FitError:  # the term separates the outcome, so the score test is all there is
        return addition
    drop = max(0.0, deviance - fit.outcome.deviance(eta, fit.theta).sum())
    family, outcome = residuals.family, fit.outcome
    mean = family.link.mean(eta)
    pearson = outcome.weights @ ((outcome.y - mean) ** 2 / family.variance(mean, fit.theta))
    dispersion = float(pearson) / residuals.df
    if family.discrete:
        dispersion = 1 if binary else max(1, dispersion)
    p = float(two_sided(np.sqrt(drop / dispersion), residuals.df))
    return replace(addition, p=max(addition.p, p), effect=drop / deviance)
