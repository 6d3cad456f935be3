"""Are there enough groups to estimate how much groups differ?"""

import numpy as np
import scipy

from selreport.checks import Finding, Status, check, finding
from selreport.core import FittedModel
from selreport.findings.group_errors import known_share
from selreport.study import Options
from selreport.validation import HeldOut

CAUTION, FAIL = 10, 5  # a grouping with fewer groups than this


@check("few-groups", only_with="random_effects")
def few_groups(model: FittedModel, held_out: HeldOut, options: Options) -> Finding:
    """A known group is predicted mostly from its own rows, however few the others are."""
    groupings = [groups for _, groups in model.design.random]
    predicting = options.goal == "prediction"
    at_stake = [one for one in groupings if not (predicting and known_share(one, held_out.splits) > 0.5)]
    fewest = min(at_stake or groupings, key=lambda one: one.size)
    count = fewest.size
    status: Status = "pass" if count >= CAUTION or not at_stake else "caution" if count >= FAIL else "fail"
    # The 95% interval of an SD from so many values that are seen without error.
    low, high = np.sqrt((count - 1) / scipy.special.chdtri(count - 1, np.array([0.025, 0.975])))
    spared = [one.name for one in groupings if one.size < CAUTION and status == "pass"]
    return finding(status, effect=count, grouping=fewest.name, low=low, high=high, spared=spared[:1])
