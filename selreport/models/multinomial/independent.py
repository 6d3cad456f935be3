"""statsmodels' MNLogit."""

import numpy as np
import pandas as pd
from statsmodels.discrete.discrete_model import MNLogit

from selreport.arrays import Floats
from selreport.models.joint.fitted import JointFit
from selreport.models.joint.independent import Counterpart, Estimated


def counterpart(fit: JointFit, parts: list[Estimated]) -> Counterpart:
    classes = pd.Categorical.from_codes(fit.outcome.y.argmax(axis=1), pd.Index(fit.outcome.levels))
    model = MNLogit(pd.Series(classes, name=fit.formula.response.variables[0]), parts[0].columns)

    def predict(params: Floats) -> Floats:
        return np.asarray(model.predict(params.reshape(len(parts), -1).T))

    params, root = np.hstack([one.coefficients for one in parts]), np.vstack([one.root for one in parts])
    return Counterpart(model, params, root, predict, fit.step.fitted)
