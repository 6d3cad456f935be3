"""Do the residuals have the shape that the family assumes? Never a failure: estimates do not need it."""

import scipy

from selreport.checks import NEITHER, Finding, check, finding, grade, not_assessed
from selreport.checks.remedies import skewed_scale
from selreport.core import FittedModel, Residuals, Response
from selreport.findings.classical import jarque_bera

SKEW, KURTOSIS, DISTANCE = 1.0, 3.0, 0.05


@check(
    "normality",
    "contenders",
    requires=("residuals", "distribution"),
    bears_on=NEITHER,
    follows=("influence", "dispersion", "zeros", "unequal-variance"),
)
def normality(model: FittedModel, outcome_residuals: Residuals, response: Response) -> Finding:
    if response.is_binary:
        return not_assessed("binary")
    if response.sampling is not None:
        return not_assessed("sampling weights")
    residuals = outcome_residuals
    if not model.family.normal_errors:
        test = scipy.stats.ks_1samp(residuals.normal, scipy.special.ndtr, method="asymp")
        status = grade(test.pvalue, test.statistic, DISTANCE, large=3 * DISTANCE)
        return finding(status, p=test.pvalue, effect=test.statistic, by="distance", family=model.family.name)
    _, p, skew, kurtosis = jarque_bera(residuals)
    excess = kurtosis - 3
    by, effect = ("skewness", skew) if abs(skew) / SKEW >= excess / KURTOSIS else ("kurtosis", excess)
    status = grade(p, max(abs(skew) / SKEW, excess / KURTOSIS), 1, large=1)
    scale = skewed_scale(model) if skew >= SKEW else None
    return finding(status, p=p, effect=effect, by=by, skewness=skew, kurtosis=excess, scale=scale)
