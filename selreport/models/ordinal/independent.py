"""statsmodels' OrderedModel, whose parameters end with the first cut-point and the logs of the gaps."""

import numpy as np
import pandas as pd
from statsmodels.miscmodels.ordinal_model import OrderedModel

from selreport.models.joint.fitted import JointFit
from selreport.models.joint.independent import Counterpart, Estimated

_LOST = 1e-12  # statsmodels subtracts two probabilities that may both be nearly 1


def counterpart(fit: JointFit, parts: list[Estimated]) -> Counterpart | str:
    if (fit.step.fitted * fit.outcome.y).sum(axis=1).min() < _LOST:
        return "it rounds away the probability of an outlying row, and so ignores that row"
    (columns, coefficients, root), *others = parts
    cuts, moves = np.hstack([one.coefficients for one in others]), np.vstack([one.root for one in others])
    classes = pd.Categorical.from_codes(fit.outcome.y.argmax(axis=1), pd.Index(fit.outcome.levels), True)
    y = pd.Series(classes, name=fit.formula.response.variables[0])
    model = OrderedModel(y, columns, offset=fit.design.offset, distr="logit", hasconst=False)
    params = np.hstack([coefficients, cuts[0], np.log(gaps := np.diff(cuts))])
    root = np.vstack([root, moves[0], np.diff(moves, axis=0) / gaps[:, None]])
    return Counterpart(model, params, root, model.predict, fit.step.fitted)
