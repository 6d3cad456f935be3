"""Do counts vary more than their family allows?"""

import numpy as np

from selreport.diagnostics.case import Case
from selreport.diagnostics.finding import PENALISED, finding, grade, not_assessed
from selreport.fitting.inference import two_sided
from selreport.numbers import fixed, p_value
from selreport.record.findings import Check

CAUTION, FAIL = 1.2, 1.5


def check_dispersion(case: Case) -> Check:
    family, weights = case.fit.outcome.family, case.fit.outcome.weights
    if not family.discrete:
        return not_assessed("dispersion", "This family estimates its own dispersion.")
    if case.contest.target.kind == "binary":
        return not_assessed("dispersion", "Single yes-or-no outcomes cannot be overdispersed.")
    if (residuals := case.residuals) is None:
        return not_assessed("dispersion", PENALISED)
    y, mean, leverage = residuals.outcome.y, residuals.mean, residuals.leverage
    if family.name == "poisson":  # Dean and Lawless's score test
        excess = weights * (y - mean) ** 2 - y + leverage * mean
        variance = 2 * mean @ mean
    elif family.name == "binomial":  # Tarone's, in which single trials count for nothing
        excess = weights * (residuals.pearson**2 - 1 + leverage) + weights * (y - mean) * (
            2 * mean - 1
        ) / family.variance(mean, 0)
        variance = 2 * weights @ (weights - 1)
    else:  # theta has absorbed the average, so only what is left can show
        excess = residuals.pearson**2 - 1 + leverage
        variance = excess @ excess
    two_tailed = case.allowing_for_dependence(float(two_sided(excess.sum() / np.sqrt(variance))), excess)
    p = two_tailed / 2 if excess.sum() > 0 else 1 - two_tailed / 2
    ratio = residuals.pearson_dispersion
    status = grade(p, ratio, CAUTION, FAIL)
    times = f"{fixed(ratio, 2)} times what the model allows ({p_value(p)})."
    message = (
        f"the variance is {times}"
        if status == "pass"
        else f"The counts are overdispersed: their variance is {times}"
    )
    remedy = (
        "Use the robust intervals reported here, and do not rely on AIC or BIC, which favour large models "
        "here."
    )
    if family.name == "poisson":
        remedy = (
            "Use family = 'negbin'. Until then AIC and BIC favour large models; the intervals reported "
            "here are robust."
        )
    return finding("dispersion", status, message, remedy, p=p, effect=("Pearson χ² / df", ratio))
