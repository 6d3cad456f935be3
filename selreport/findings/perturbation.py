"""The rule's picks when part of the data is taken away, or the folds are drawn again."""

from dataclasses import dataclass

import numpy as np

from selreport.arrays import Ints, stream
from selreport.findings.yardstick import Likeness
from selreport.validation import CVResults, Shortcuts, Validator, affordable
from selreport.validation.reruns import rerun, rerun_size
from selreport.validation.rules import CRITERIA, pick_by_error
from selreport.validation.shortcuts import FRESH_FOLDS, rerun_method
from selreport.validation.splits import make_splits

SUBSAMPLE = 0.37  # removed; without replacement, since a bootstrap's duplicates favour large models
SEEDS = 20


@dataclass(frozen=True)
class Picks:
    results: CVResults
    removed: float  # the share of units really removed
    picks: Ints  # of the runs in which anything could be fitted

    def share(self, index: int) -> float:
        return float(np.isin(self.picks, self.results.same_choice(index)).mean())

    def different(self, index: int, likeness: Likeness) -> float:
        """The share of runs whose pick predicts materially differently from this model."""
        others = np.setdiff1d(self.picks, self.results.same_choice(index)).tolist()
        far = [other for other in others if likeness.differs(self.results.step(other).fitted)]
        return float(np.isin(self.picks, far).mean())

    def shares(self) -> dict[str, float]:
        wins = np.bincount(self.picks)
        order = np.argsort(-wins, kind="stable")[: np.count_nonzero(wins)]
        return {self.results.name(index): wins[index] / len(self.picks) for index in order.tolist()}


def picks_without(
    results: CVResults, validator: Validator, shortcuts: Shortcuts, removed: float, fewest: int, most: int
) -> Picks | None:
    """The rule's picks without a share of the data; None if it has no choice, or under ten runs."""
    method, pools = rerun_method(results, removed), results.splits.pools
    runs = affordable(rerun_size(results, method), fewest, most)
    if len(results.fitted) < 2 or runs < 10:
        return None
    kept = pools.draw(removed, runs, stream(validator.candidates.options.seed, f"without {removed}"))
    picks = rerun(results, validator.workers, kept, method, f"Rerunning the rule without {removed:.0%}")
    if method != "exact":
        shortcuts[method] = {}
    made = picks >= 0
    return Picks(results, pools.removing(removed) / pools.count, picks[made]) if made.mean() > 0.5 else None


def picks_over_seeds(results: CVResults, validator: Validator, shortcuts: Shortcuts) -> Picks | None:
    splits, options = results.splits, validator.candidates.options
    if len(results.fitted) < 2 or results.rule in CRITERIA or splits.scheme not in ("k-fold", "holdout"):
        return None
    if results.size <= FRESH_FOLDS:
        drawn = (
            make_splits(validator.sample, results.response, options, f"folds {seed}") for seed in range(SEEDS)
        )
        tables = [results.on_splits(one, validator.workers).losses for one in drawn]
    elif splits.repeats > 1:
        shortcuts["own repeats"] = {}
        by_repeat = (
            results.stack({name: own.predicted[:, repeat] for name, own in results.validations.items()})
            for repeat in range(splits.repeats)
        )
        tables = [results.summed(results.response.losses(predicted)) for predicted in by_repeat]
    else:
        return None
    picks = np.array([pick_by_error(results.rule, losses, results.k) for losses in tables])
    return Picks(results, 0, picks[picks >= 0]) if (picks >= 0).any() else None
