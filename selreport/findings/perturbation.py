"""The rule's picks when part of the data is taken away, or the folds are drawn again."""

from dataclasses import dataclass, field

import numpy as np

from selreport.arrays import Ints, Mask, stream
from selreport.core import Step
from selreport.findings.rechoosing import other_terms
from selreport.findings.yardstick import Likeness
from selreport.validation import CVResults, Shortcuts, Validator, affordable
from selreport.validation.reruns import rerun, rerun_size
from selreport.validation.rules import CRITERIA, pick_by_error
from selreport.validation.shortcuts import CURVES, FRESH_FOLDS, RERUNS, rerun_method
from selreport.validation.splits import make_splits

SUBSAMPLE = 0.37  # removed; without replacement, since a bootstrap's duplicates favour large models
SEEDS = 20


@dataclass(frozen=True)
class Picks:
    results: CVResults
    removed: float  # the share of units really removed
    picks: Ints  # of the runs in which anything could be fitted
    others: dict[int, Step] = field(default_factory=dict)  # by run, where a search won with other terms

    @property
    def own_terms(self) -> Mask:
        """The runs whose pick has the terms that its entry has on all the rows."""
        return ~np.isin(np.arange(len(self.picks)), list(self.others))

    def share(self, index: int) -> float:
        return float((np.isin(self.picks, self.results.same_choice(index)) & self.own_terms).mean())

    def different(self, index: int, likeness: Likeness) -> float:
        """The share of runs whose pick predicts materially differently from this model."""
        picks = self.picks[self.own_terms]
        rivals = np.setdiff1d(picks, self.results.same_choice(index)).tolist()
        far = [rival for rival in rivals if likeness.differs(self.results.step(rival).fitted)]
        swapped = sum(bool(step.failure) or likeness.differs(step.fitted) for step in self.others.values())
        return float(np.isin(picks, far).sum() + swapped) / len(self.picks)

    def shares(self, own_terms: bool = True) -> dict[str, float]:
        """Of the entries that won with their own terms, or else of those that won with others."""
        wins = np.bincount(self.picks[self.own_terms == own_terms])
        order = np.argsort(-wins, kind="stable")[: np.count_nonzero(wins)]
        return {self.results.name(index): wins[index] / len(self.picks) for index in order.tolist()}


def has_rivals(results: CVResults) -> bool:
    """Whether the rule could pick anything that counts as another model."""
    return len(results.same_choice(results.pick())) < len(results.fitted)


def why_untested(results: CVResults) -> str:
    """The reason to give when the choice could not be put to a test."""
    if has_rivals(results):
        return "small subsamples"
    return "one path" if results.fitted[1:] else "one candidate"


def draw_without(results: CVResults, removed: float, draws: int, seed: int) -> Mask:
    """Draws x rows. Fewer draws are the first of more, so a search need not be run twice on one subsample."""
    return results.splits.pools.draw(removed, draws, stream(seed, f"without {removed}"))


def picks_without(
    results: CVResults, validator: Validator, shortcuts: Shortcuts, removed: float, fewest: int, most: int
) -> Picks | None:
    """The rule's picks without a share of the data; None if it has no choice, or under ten runs."""
    method, pools = rerun_method(results, removed), results.splits.pools
    # Along a lone penalty path every pick is the same choice. Only a chart of the subsamples tells the steps.
    contested = has_rivals(results)
    runs = affordable(rerun_size(results, method), fewest, most, RERUNS if contested else CURVES)
    if len(results.fitted) < 2 or runs < 10 or not (contested or removed == SUBSAMPLE):
        return None
    kept = draw_without(results, removed, runs, validator.candidates.options.seed)
    picks = rerun(results, validator.workers, kept, method, f"Rerunning the rule without {removed:.0%}")
    if method != "exact":
        shortcuts[method] = {}
    if (made := picks >= 0).mean() <= 0.5:
        return None
    others = other_terms(results, validator.workers, kept[made], picks[made])
    return Picks(results, pools.removing(removed) / pools.count, picks[made], others)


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
