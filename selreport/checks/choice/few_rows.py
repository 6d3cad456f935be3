"""Do three rows or fewer decide the choice? A greedy search, each step confirmed by refitting everything."""

from dataclasses import dataclass

import numpy as np

from selreport.arrays import Floats, Mask
from selreport.checks import Finding, check, finding, not_assessed
from selreport.core import FittedModel, Response, critical
from selreport.errors import SelreportError
from selreport.findings.perturbation import why_untested
from selreport.findings.yardstick import Likeness
from selreport.record.findings import Overturn
from selreport.validation import CVResults, Validator, affordable
from selreport.validation.choice import shortlist
from selreport.validation.rules import CRITERIA
from selreport.validation.shortcuts import SMALL

MOST_ROWS = 3
MOST_RIVALS = 5
_MASKING = 5  # outliers that hide each other can do this many times what they seem to do singly


@dataclass(frozen=True)
class Deletion:
    dropped: Mask
    results: CVResults  # without those rows
    changes_pick: bool


@check("few-rows", "pick", with_exposure="never")
def few_rows(results: CVResults, index: int, validator: Validator, likeness: Likeness) -> Finding:
    if not (rivals := _rivals(results, index)):
        return not_assessed(why_untested(results))
    sample, deletions, alarm = validator.sample, [], None
    for rival in rivals:
        if deletion := _search(results, rival, validator):
            deletions.append(deletion)
            if alarm := _driven_by_outliers(results, rival, deletion, validator, likeness):
                break
    if not deletions:
        return finding("pass", effect=0, overturn=None, most=MOST_ROWS)
    found = alarm or min(deletions, key=lambda one: len(sample.names(one.dropped)))
    overturn = Overturn(
        rows=sample.names(found.dropped),
        winner=found.results.name(found.results.pick()),
        outliers=bool(alarm),
    )
    return finding("fail" if alarm else "pass", effect=len(overturn.rows), overturn=overturn)


def _rivals(results: CVResults, pick: int) -> list[int]:
    """The rivals to try, the nearest first."""
    rivals = {*shortlist(results, pick), *results.paths.get(results.entries[pick].candidate, [])}
    rivals = rivals.intersection(results.fitted).difference(results.same_choice(pick))
    nearest = sorted(rivals, key=lambda rival: (_margin(results, pick, rival), rival))
    return nearest[: affordable(MOST_ROWS * results.size, 1, MOST_RIVALS)]


def _search(results: CVResults, rival: int, validator: Validator) -> Deletion | None:
    """Drop the row that most narrows the pick's lead over this rival, until the pick changes."""
    origins, current = validator.sample.origins, results
    dropped, masking = np.zeros(len(origins), dtype=bool), _MASKING * (4 if results.size <= SMALL else 1)
    for left in range(MOST_ROWS, 0, -1):
        pick, other = current.index(results.name(results.pick())), current.index(results.name(rival))
        if pick not in current.fitted or other not in current.fitted:
            return None
        margin = _margin(current, pick, other)
        narrowing = np.nan_to_num(margin - _margins_without_each(current, pick, other), posinf=0, neginf=0)
        kept = origins[~dropped]  # a row with a frequency goes with all its copies
        narrowing *= current.response.copies.tally(kept)[kept]
        if masking * np.partition(narrowing, -left)[-left:].sum() < margin:
            return None
        dropped |= origins == kept[narrowing.argmax()]
        if (deletion := _refit_without(results, dropped, validator)) is None or deletion.changes_pick:
            return deletion
        current = deletion.results
    return None


def _refit_without(results: CVResults, dropped: Mask, validator: Validator) -> Deletion | None:
    try:
        again = validator.run_without(dropped, results.splits)
    except SelreportError:  # say, the last row of a class has gone
        return None
    same = map(results.name, results.same_choice(results.pick()))
    return Deletion(dropped, again, again.name(again.pick()) not in same)


def _handicap(results: CVResults, pick: int, rival: int) -> float:
    """How many standard errors a one-SE rule holds against the rival: it favours the smaller model."""
    return 0 if results.rule == "min-cv" else float(np.sign(results.k[rival] - results.k[pick]))


def _margin(results: CVResults, pick: int, rival: int) -> float:
    """How far the rival is from winning."""
    gap = results.scores[rival] - results.scores[pick]
    if results.rule in CRITERIA:
        return float(gap)
    error = results.losses.errors()[pick] if results.rule == "one-se" else results.gap(rival, pick)[1]
    return float(gap + _handicap(results, pick, rival) * error)


def _margins_without_each(results: CVResults, pick: int, rival: int) -> Floats:
    if results.rule in CRITERIA:
        return _criterion_without_each(results, rival) - _criterion_without_each(results, pick)
    weights, units, losses = results.scored_weights, results.splits.units, results.row_losses
    each = results.response.copies.each
    rest = weights.sum() - each(weights)
    gaps = (losses[rival] - losses[pick]) * weights
    judged = losses[pick] * weights if results.rule == "one-se" else gaps
    deviations = judged - judged.sum() / weights.sum() * weights
    totals, count = units.totals(deviations), results.losses.count
    squares = (
        units.scatter(deviations) - 2 * each(totals[units.of]) * each(deviations) + each(deviations) ** 2
    )
    errors = np.sqrt(squares.clip(0) * count / max(count - 1, 1)) / rest
    return (gaps.sum() - each(gaps)) / rest + _handicap(results, pick, rival) * errors


def _criterion_without_each(results: CVResults, index: int) -> Floats:
    model = results.model(index)
    loglik = model.outcome.logliks_without_each(model.deviances_without_each())
    counted = results.response.counted
    return CRITERIA[results.rule](loglik, results.k[index], counted.sum() - (counted > 0))


def _driven_by_outliers(
    results: CVResults, rival: int, deletion: Deletion, validator: Validator, likeness: Likeness
) -> Deletion | None:
    """The deletion, if its rows are outliers that hold back a materially different model."""
    dropped, pick, sample = deletion.dropped, results.pick(), validator.sample
    # On the wrong scale or in the wrong family, ordinary rows look like outliers. So then both must agree.
    either = np.fmax if results.same_outcome(pick, rival) else np.fmin
    surprise = either(
        *(_surprise(results.model(index), results.response, ~dropped) for index in (pick, rival))
    )
    if not (surprise[dropped] > 1).all():
        return None
    outliers = np.flatnonzero((surprise > 1) & ~dropped)
    others = list(dict.fromkeys(sample.origins[outliers[np.argsort(-surprise[outliers])]]))
    others = others[: MOST_ROWS - len(sample.names(dropped))]
    again = (
        _refit_without(results, dropped | np.isin(sample.origins, others), validator) if others else deletion
    )
    if again is None or not again.changes_pick:
        return None
    return (
        again if likeness.differs(again.results.step(again.results.pick()).fitted, ~again.dropped) else None
    )


def _surprise(model: FittedModel, response: Response, kept: Mask) -> Floats:
    """Each row's residual from the fit to the kept rows, over the largest that chance allows."""
    if model.residuals is None or (misfits := model.misfits(kept)) is None:
        return np.zeros(len(kept))
    copies = response.copies
    sizes, nearer = copies.each(misfits.sizes, 0.5), copies.each(misfits.nearer, 0.5)
    leverage = copies.each(misfits.leverage * ~kept)
    scale = 1.4826 * copies.take(kept).median(sizes[kept])
    if model.family.fixed_dispersion:
        scale = 1 if response.is_binary or response.levels else max(1, scale)
        # Without its misfits a small sample is nearly separated, and then any of them looks impossible.
        sizes = np.minimum(sizes, nearer)
    # A median residual is as precise a scale as the SD of 37% as many rows.
    limit = critical(0.37 * (copies.count(kept) - model.residuals.rank), 1 - 0.025 / copies.total)
    return np.nan_to_num(sizes / (np.sqrt(1 + leverage) * scale * limit))
