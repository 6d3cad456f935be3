"""statsmodels' PHReg. Its baseline is not Efron's, so what is compared is the relative hazards."""

import numpy as np
import pandas as pd
from statsmodels.duration.hazard_regression import PHReg

from selreport.arrays import Floats
from selreport.models.cox.fitted import CoxFit
from selreport.models.joint.independent import Counterpart, Estimated


def counterpart(fit: CoxFit, parts: list[Estimated]) -> Counterpart:
    likelihood, (columns, coefficients, root) = fit.likelihood, parts[0]
    times = pd.Series(likelihood.times, name=fit.formula.response.typed)
    model = PHReg(
        times, columns, likelihood.status, strata=likelihood.strata, offset=fit.design.offset, ties="efron"
    )

    def relative(eta: Floats) -> Floats:
        return np.exp(eta - eta.max())

    def predict(params: Floats) -> Floats:
        return relative(model.exog @ params + fit.offset)

    return Counterpart(
        model,
        coefficients,
        root,
        predict,
        relative(fit.etas[0][0]),
        by_row=False,
        settings={"method": "bfgs"},
    )
