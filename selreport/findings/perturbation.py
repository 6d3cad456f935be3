"""The rule's picks when part of the data is taken away, or the folds are drawn again."""

from dataclasses import dataclass

import numpy as np

from selreport.arrays import Ints
from selreport.checks.inputs import SAME_MODEL, Case
from selreport.record.findings import Perturbation
from selreport.validation.reruns import method_for, rerun, seconds_per_rerun
from selreport.validation.results import Contest
from selreport.validation.rules import CRITERIA, pick_by_error
from selreport.validation.splits import make_splits
from selreport.validation.units import UnitLosses, stream

SUBSAMPLE = 0.37  # removed; without replacement, since a bootstrap's duplicates favour large models
SEEDS = 20
_SECONDS = 4.0  # estimated, for one level of removal; beyond it fewer runs are made

_NAMED = {
    "one refit": (
        "When the rule is rerun on part of the data, each candidate is refitted once, and its held-out "
        "loss is taken as its training loss plus the optimism that cross-validation measured on all the "
        "data."
    ),
    "one repeat": "On subsamples the rule is rerun with the first repeat of the folds only.",
}


@dataclass(frozen=True)
class Picks:
    removed: float  # the share of units really removed
    picks: Ints  # of the runs in which anything could be fitted

    def share(self, case: Case) -> float:
        return float(np.isin(self.picks, case.same_choice).mean())

    def different(self, case: Case) -> float:
        """The share of runs whose pick predicts materially differently from this model."""
        distinct = np.setdiff1d(self.picks, case.same_choice).tolist()
        far = [index for index in distinct if case.distance(case.contest.step(index).fitted) >= SAME_MODEL]
        return float(np.isin(self.picks, far).mean())

    def shares(self, contest: Contest) -> dict[str, float]:
        wins = np.bincount(self.picks)
        order = np.argsort(-wins, kind="stable")[: np.count_nonzero(wins)]
        return {contest.name(index): wins[index] / len(self.picks) for index in order.tolist()}

    def summary(self, pick: Case) -> Perturbation:
        same, different = self.share(pick), self.different(pick)
        return Perturbation(removed=self.removed, runs=len(self.picks), same=same, different=different)


def picks_without(case: Case, removed: float, runs: int, fewest: int) -> Picks | None:
    """None where there is no choice to make, too little data to make it on, or no time for ten runs."""
    contest, pools = case.contest, case.contest.splits.pools
    if len(contest.fitted) < 2:
        return None
    method = method_for(contest, removed)
    runs = max(fewest, min(runs, int(_SECONDS / seconds_per_rerun(contest, method))))
    if runs < 10:
        return None
    kept = pools.draw(removed, runs, stream(contest.options.seed, f"without {removed}"))
    picks = rerun(contest, kept, method, f"Rerunning the rule without {removed:.0%}")
    if method in _NAMED:
        case.approximate(_NAMED[method])
    made = picks >= 0
    return Picks(pools.removing(removed) / pools.count, picks[made]) if made.mean() > 0.5 else None


def picks_over_seeds(case: Case) -> Picks | None:
    contest = case.contest
    if (
        len(contest.fitted) < 2
        or contest.rule in CRITERIA
        or contest.splits.scheme not in ("k-fold", "holdout")
    ):
        return None
    if contest.seconds * SEEDS <= _SECONDS / 2:
        tables = []
        for seed in range(SEEDS):
            splits = make_splits(contest.sample, contest.target, contest.options, f"folds {seed}")
            tables.append(contest.refolded(splits).losses)
    elif contest.splits.repeats > 1:
        case.approximate("The choice over fold seeds is read from the study's own repeats, each taken alone.")
        tables = [_one_repeat(contest, repeat) for repeat in range(contest.splits.repeats)]
    else:
        return None
    picks = np.array([pick_by_error(contest.rule, losses, contest.k) for losses in tables])
    return Picks(0, picks[picks >= 0]) if (picks >= 0).any() else None


def _one_repeat(contest: Contest, repeat: int) -> UnitLosses:
    predicted = contest.stack({name: own.predicted[:, repeat] for name, own in contest.validations.items()})
    return contest.summed(contest.target.losses(predicted))
