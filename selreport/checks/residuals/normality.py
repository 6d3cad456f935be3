"""Do the residuals have the shape that the family assumes? Never a failure: estimates do not need it."""

import numpy as np

from selreport.arrays import Floats
from selreport.checks.finding import PENALISED, RAISED, finding, grade, not_assessed
from selreport.checks.inputs import Case
from selreport.checks.remedies import skewed_scale
from selreport.numbers import fixed, p_value
from selreport.record.findings import Check

SKEW, KURTOSIS, DISTANCE = 1.0, 3.0, 0.05


def check_normality(case: Case) -> Check:
    if case.residuals is None:
        return not_assessed("normality", PENALISED)
    if case.normal_residuals is None:
        return not_assessed("normality", "The residuals of a binary outcome have no distribution to check.")
    if case.contest.target.sampling is not None:
        return not_assessed("normality", "With sampling weights, the intervals assume no distribution.")
    if case.residuals.family.name != "gaussian":
        return _against_family(case.normal_residuals, case.residuals.family.name)
    skew, kurtosis, statistic = jarque_bera(case.residuals.pearson)
    p = float(np.exp(-statistic / 2))
    status = grade(p, max(abs(skew) / SKEW, kurtosis / KURTOSIS), 1, large=1)
    shape = f"skewness {fixed(skew, 2)} and excess kurtosis {fixed(kurtosis, 2)} ({p_value(p)})."
    message = (
        f"the residuals have {shape}"
        if status not in RAISED
        else f"The residuals are not normal, with {shape}"
    )
    remedy = "Do not draw normal prediction intervals from this fit"
    remedy += f"; try {scale}." if skew >= SKEW and (scale := skewed_scale(case)) else "."
    effect = ("skewness", skew) if abs(skew) / SKEW >= kurtosis / KURTOSIS else ("excess kurtosis", kurtosis)
    return finding("normality", status, message, remedy, p=p, effect=effect)


def jarque_bera(residuals: Floats) -> tuple[float, float, float]:
    """Skewness, excess kurtosis and the statistic."""
    scaled = (residuals - residuals.mean()) / residuals.std()
    squares = scaled**2
    skew, kurtosis = float(np.mean(squares * scaled)), float(np.mean(squares**2) - 3)
    return skew, kurtosis, len(scaled) / 6 * (skew**2 + kurtosis**2 / 4)


def _against_family(residuals: Floats, family: str) -> Check:
    from scipy.special import kolmogorov, ndtr

    rows = len(residuals)
    distance = np.abs(ndtr(np.sort(residuals)) - (np.arange(rows) + 0.5) / rows).max() + 0.5 / rows
    p = float(kolmogorov(distance * np.sqrt(rows)))
    status = grade(p, distance, DISTANCE, large=3 * DISTANCE)
    name = {"poisson": "Poisson", "negbin": "negative binomial"}.get(family, family)
    gap = f"Kolmogorov–Smirnov distance of {fixed(distance, 2)} ({p_value(p)})."
    message = (
        f"The outcome does not follow the fitted {name} distribution: its quantile residuals have a {gap}"
    )
    if status not in RAISED:
        message = f"against the fitted {name} distribution, the quantile residuals have a {gap}"
    remedy = "Rely on the predicted means only, not on tail probabilities, or try another family."
    return finding(
        "normality", status, message, remedy, p=p, effect=("Kolmogorov–Smirnov distance", distance)
    )
