"""Does the model predict values that the outcome never takes, and does that cost anything?"""

import numpy as np

from selreport.checks import FORM, PREDICTION, Finding, Status, check, finding, not_assessed
from selreport.core import FittedModel, Response, Sample
from selreport.validation import HeldOut

CAUTION, FAIL = 0.02, 0.05  # of the loss, that cutting the predictions off at the bound removes
COMMON, MANY = 0.05, 0.1  # of the rows: needed for a failure; a caution at any cost, from ten rows


@check("impossible-predictions", bears_on=PREDICTION, follows=FORM, with_exposure="never")
def impossible_predictions(
    model: FittedModel, response: Response, held_out: HeldOut, sample: Sample
) -> Finding:
    y, fitted = response.y, model.step.fitted
    if response.levels:
        return not_assessed("classes")
    if response.name not in sample.columns and model.family.link.additive and not response.is_probability:
        return not_assessed("transform")
    if y.min() < 0:
        return not_assessed("negative")
    ceiling = 1 if response.is_probability or 0.9 < y.max() <= 1 else 100 if y.max() == 100 else np.inf
    rounding = 1e-9 * y.max()
    below, above = map(sample.copies.count, (fitted < -rounding, fitted > ceiling + rounding))
    share, saving = (below + above) / sample.copies.total, 0.0
    status: Status = "pass"
    if share:
        clipped = np.nan_to_num(response.losses(held_out.predicted.clip(0, ceiling))).mean(axis=0)
        before, after = held_out.beside(clipped).means
        cost = 1 - after / before if before > 0 else 0
        saving = max(response.metric.reduction(after, before), 1e-9)
        if cost >= CAUTION or (share >= MANY and below + above >= 10):
            status = "fail" if cost >= FAIL and share >= COMMON else "caution"
    return finding(
        status,
        effect=share,
        ceiling=ceiling if np.isfinite(ceiling) else None,
        below=below,
        above=above,
        saving=saving,
        yes_or_no=np.isin(y, (0, 1)).all(),
    )
