"""Do counts vary more, or less, than their family allows?"""

from typing import Any

import numpy as np
import scipy

from selreport.checks import EXPLANATION, NEVER, RAISED, Finding, check, finding, grade, not_assessed
from selreport.core import FittedModel, Residuals, two_sided
from selreport.core.family import make_family
from selreport.validation import CVResults, Units

CAUTION, FAIL = 1.2, 1.5  # times the variance allowed, or that fraction of it


@check(
    "dispersion",
    "contenders",
    requires=("fixed_dispersion", "several_trials", "residuals", "distribution"),
    bears_on=EXPLANATION,
)
def dispersion(model: FittedModel, outcome_residuals: Residuals, results: CVResults, units: Units) -> Finding:
    residuals, outcome = outcome_residuals, model.outcome
    if model.inflated and np.isnan(residuals.pearson_dispersion):
        return not_assessed("few counts")
    excess, variance = residuals.dispersion_score()
    if outcome.sampling is not None:
        excess = excess * outcome.sampling
        variance = len(excess) * excess.var()
    if units.kind != "row":
        # Ranks measure the dependence: the excess itself is so skewed that a test on units would see nothing.
        variance *= units.design_effect(scipy.stats.rankdata(residuals.pearson**2), np.ones(len(excess)))
    ratio, z = residuals.pearson_dispersion, excess.sum() / np.sqrt(variance)
    p = float(two_sided(z)) if (z > 0) == (ratio > 1) else 1.0
    # Too little spread makes intervals too wide, which misleads nobody into false confidence.
    status = grade(p, max(ratio, 1 / ratio), CAUTION, FAIL if ratio > 1 else NEVER, large=FAIL)
    remedy = _remedy(model, results, ratio) if status in RAISED else {}
    follows = () if ratio > 1 else ("zeros",)  # only too much spread makes zeros
    remedy["above_zero"] = model.inflated is not None
    return finding(status, p=p, effect=ratio, over=ratio > 1, robust=True, follows=follows, **remedy)


def overdispersed_fit(model: FittedModel) -> FittedModel | None:
    """The same terms in the family that allows more spread."""
    name = model.family.overdispersed_form
    return model.in_family(make_family(name)) if name else None


def _remedy(model: FittedModel, results: CVResults, ratio: float) -> dict[str, Any]:
    if ratio < 1:
        return {"way": "binomial" if np.isin(results.response.y, (0, 1)).all() else "distrust criteria"}
    wider = overdispersed_fit(model)
    if wider and wider.outcome_residuals and (left := wider.outcome_residuals.pearson_dispersion) < ratio:
        rivals = (
            results.name(index) for index in results.fitted if results.entries[index].family == wider.family
        )
        return {"way": "wider family", "family": wider.family.name, "rival": next(rivals, None), "left": left}
    return {"way": "missing term"}
