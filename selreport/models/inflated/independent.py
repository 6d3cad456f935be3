"""statsmodels' zero-inflated models, whose parameters are the zeros', the count's, and then 1 / theta."""

from typing import cast

import numpy as np
import pandas as pd
from statsmodels.discrete.count_model import ZeroInflatedNegativeBinomialP, ZeroInflatedPoisson

from selreport.models.inflated.likelihood import InflatedLikelihood
from selreport.models.joint.fitted import JointFit
from selreport.models.joint.independent import Counterpart, Estimated


def counterpart(fit: JointFit, parts: list[Estimated]) -> Counterpart | str:
    if fit.linear_predictors[1].offset is not None:
        return "it takes no offset for the zeros"
    (count, zero), likelihood = parts, cast(InflatedLikelihood, fit.problem.likelihood)
    params, root = np.hstack([zero.coefficients, count.coefficients]), np.vstack([zero.root, count.root])
    if (shape := likelihood.shape(fit.etas)) is not None:
        moves = fit.problem.coefficients(fit.whitening.T)[:, -1] * (shape.item() - likelihood.least_shape)
        params, root = np.append(params, shape), np.vstack([root, moves])
    kind = ZeroInflatedPoisson if shape is None else ZeroInflatedNegativeBinomialP
    y = pd.Series(fit.outcome.y, name=fit.formula.response.typed)
    model = kind(y, count.columns, zero.columns, offset=fit.design.offset)
    return Counterpart(model, params, root, model.predict, fit.step.fitted)
