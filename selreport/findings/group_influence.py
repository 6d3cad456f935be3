"""The group that moves a mixed model's coefficients most."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from selreport.core import FittedModel
from selreport.errors import FitError
from selreport.formula.groups import Groups
from selreport.models.mixed.groups import GroupDeletion, one_step_shifts, refit_without

FEWEST_GROUPS = 4
_REFITTED = 2


class GroupInfluence(NamedTuple):
    groups: Groups
    group: int
    deletion: GroupDeletion  # its p-value allows for all the groups

    @property
    def size(self) -> float:
        return float(np.abs(self.deletion.shifts).max())


def leading_groups(model: FittedModel) -> list[GroupInfluence]:
    """One step from the full fit ranks the groups, and the first few are left out in earnest."""
    groupings = {frozenset(groups.columns): groups for _, groups in model.design.random}
    tried = [one for one in groupings.values() if FEWEST_GROUPS <= one.size < model.design.n_rows]
    if np.isnan(np.asarray(model.coefficients)).all():
        return []
    steps = [
        (np.abs(shifts).max().astype(np.float32), one, group)
        for one in tried
        for group, shifts in one_step_shifts(model, one)
    ]
    found, tests = [], sum(one.size for one in tried)
    for _, groups, group in sorted(steps, key=lambda step: -step[0])[:_REFITTED]:
        with suppress(FitError):
            deletion = refit_without(model, groups.codes == group, groups.size)
            found.append(GroupInfluence(groups, group, deletion._replace(p=min(1, deletion.p * tests))))
    return found
