"""Do three rows or fewer decide the choice? A greedy search, each step confirmed by refitting everything."""

from dataclasses import dataclass

import numpy as np

from selreport.arrays import Floats, Mask
from selreport.checks.choice.selection_stability import no_choice
from selreport.checks.finding import finding, not_assessed
from selreport.checks.inputs import SAME_MODEL, Case
from selreport.core.basis import gram
from selreport.core.inference import critical
from selreport.core.residuals import Residuals, unpenalised
from selreport.errors import FitError, SelreportError
from selreport.models.glm.newton import maximise
from selreport.numbers import counted
from selreport.record.findings import Check, Overturn
from selreport.validation.choice import paired_gap, path_members, shortlist
from selreport.validation.results import Contest
from selreport.validation.rules import CRITERIA

MOST_ROWS = 3
MOST_RIVALS = 5
_SECONDS = 3.0  # estimated, for the refits of the whole search
_CHEAP = 0.01  # estimated seconds for one refit of everything
_MASKING = 5  # outliers that hide each other can do this many times what they seem to do singly


@dataclass(frozen=True)
class Flip:
    dropped: Mask
    contest: Contest  # without those rows

    @property
    def winner(self) -> str:
        return self.contest.name(self.contest.pick())

    def changes(self, pick: Case) -> bool:
        return self.winner not in map(pick.contest.name, pick.same_choice)


def check_few_rows(pick: Case) -> tuple[Check, Overturn | None]:
    """`pick` is the rule's own, whichever model is defended."""
    contest = pick.contest
    if not (rivals := _rivals(pick)):
        why = (
            no_choice(pick)
            if len(contest.fitted) < 2
            else "Neighbouring penalties are one model by degrees, not rivals."
        )
        return not_assessed("few-rows", why), None
    flips: list[Flip] = []
    alarm = None
    for rival in rivals:
        if flip := _search(pick, rival):
            flips.append(flip)
            if alarm := _driven_by_outliers(pick, rival, flip):
                break
    if not flips:
        message = f"a search found no set of up to {MOST_ROWS} rows whose removal changes the choice."
        return finding("few-rows", "pass", message, effect=("rows found that change the choice", 0)), None
    flip = alarm or min(flips, key=lambda flip: len(contest.sample.names(flip.dropped)))
    rows, size = contest.sample.mention(flip.dropped), len(contest.sample.names(flip.dropped))
    change = f"removing {rows} changes the choice from {pick.called()} to “{flip.winner}”"
    message = (
        f"{change}, but that marks a close contest, not a materially different model held back by outliers."
    )
    if alarm:
        message = (
            f"The choice rests on {counted(size, 'outlying row')}: {change}, which predicts materially "
            "differently."
        )
    remedy = (
        f"Check {rows} against the source and correct any mistake; otherwise report the choice both ways."
    )
    check = finding(
        "few-rows",
        "fail" if alarm else "pass",
        message,
        remedy,
        effect=("rows found that change the choice", size),
    )
    return check, Overturn(rows=contest.sample.names(flip.dropped), winner=flip.winner, outliers=bool(alarm))


def _rivals(pick: Case) -> list[int]:
    contest, own = pick.contest, pick.contest.entries[pick.index].candidate
    rivals = set(shortlist(contest, pick.index)) & set(contest.fitted)
    rivals = (rivals | set(path_members(contest).get(own, []))) - set(pick.same_choice)
    most = np.clip(_SECONDS / (MOST_ROWS * contest.seconds), 1, MOST_RIVALS)
    return sorted(rivals, key=lambda rival: (_margin(contest, pick.index, rival), rival))[: int(most)]


def _search(pick: Case, rival: int) -> Flip | None:
    contest = current = pick.contest
    dropped = np.zeros(len(contest.sample), dtype=bool)
    for left in range(MOST_ROWS, 0, -1):
        pair = current.index(pick.name), current.index(contest.name(rival))
        if pair[0] not in current.fitted or pair[1] not in current.fitted:
            return None
        margin = _margin(current, pair[0], pair[1])
        narrowing = np.nan_to_num(
            margin - _margins_without_each(current, pair[0], pair[1]), posinf=0, neginf=0
        )
        origins = current.sample.origins  # a row with a frequency goes with all its copies
        narrowing *= np.bincount(origins)[origins]
        masking = _MASKING * (4 if contest.seconds <= _CHEAP else 1)
        if masking * np.partition(narrowing, -left)[-left:].sum() < margin:
            return None
        dropped |= contest.sample.origins == origins[narrowing.argmax()]
        if (flip := _refit_without(contest, dropped)) is None or flip.changes(pick):
            return flip
        current = flip.contest
    return None


def _refit_without(contest: Contest, dropped: Mask) -> Flip | None:
    try:
        return Flip(dropped, contest.without(dropped))
    except SelreportError:  # say, the last row of a class has gone
        return None


def _handicap(contest: Contest, pick: int, rival: int) -> float:
    """How many standard errors a one-SE rule holds against the rival: it favours the smaller model."""
    return 0 if contest.rule == "min-cv" else float(np.sign(contest.k[rival] - contest.k[pick]))


def _margin(contest: Contest, pick: int, rival: int) -> float:
    """How far the rival is from winning."""
    gap = contest.merit[rival] - contest.merit[pick]
    if contest.rule in CRITERIA:
        return float(gap)
    error = contest.losses.errors()[pick] if contest.rule == "one-se" else paired_gap(contest, rival, pick)[1]
    return float(gap + _handicap(contest, pick, rival) * error)


def _margins_without_each(contest: Contest, pick: int, rival: int) -> Floats:
    if contest.rule in CRITERIA:
        return _criterion_without_each(contest, rival) - _criterion_without_each(contest, pick)
    weights, units, losses = contest.scored_weights, contest.splits.units, contest.row_losses
    rest = weights.sum() - weights
    gaps = (losses[rival] - losses[pick]) * weights
    judged = losses[pick] * weights if contest.rule == "one-se" else gaps
    deviations = judged - judged.sum() / weights.sum() * weights
    totals, count = units.totals(deviations), len(contest.losses.weights)
    squares = totals @ totals - 2 * totals[units.of] * deviations + deviations**2
    errors = np.sqrt(squares.clip(0) * count / max(count - 1, 1)) / rest
    return (gaps.sum() - gaps) / rest + _handicap(contest, pick, rival) * errors


def _criterion_without_each(contest: Contest, index: int) -> Floats:
    fit = contest.fit(index)
    deviances = fit.outcome.deviance(fit.eta, fit.theta)
    falls = deviances if fit.origin == "penalty" else Residuals(fit).deletion
    loglik = fit.outcome.logliks_without_each(deviances.sum() - falls, fit.theta)
    return CRITERIA[contest.rule](loglik, contest.k[index], len(loglik) - 1)


def _driven_by_outliers(pick: Case, rival: int, flip: Flip) -> Flip | None:
    """Any near-tie flips. It is an alarm only if outliers hold back a materially different model."""
    contest = pick.contest
    # On the wrong scale or in the wrong family, ordinary rows look like outliers. So then both must agree.
    either = np.fmax if pick.same_outcome(rival) else np.fmin
    surprise = either(*(_surprise(contest, index, ~flip.dropped) for index in (pick.index, rival)))
    if not (surprise[flip.dropped] > 1).all():
        return None
    origins, spare = contest.sample.origins, MOST_ROWS - len(contest.sample.names(flip.dropped))
    outliers = np.flatnonzero((surprise > 1) & ~flip.dropped)
    others = list(dict.fromkeys(origins[outliers[np.argsort(-surprise[outliers])]]))[:spare]
    again = _refit_without(contest, flip.dropped | np.isin(origins, others)) if others else flip
    if again is None or not again.changes(pick):
        return None
    fitted = again.contest.step(again.contest.pick()).fitted
    return again if pick.distance(fitted, ~again.dropped) >= SAME_MODEL else None


def _surprise(contest: Contest, index: int, kept: Mask) -> Floats:
    """Each row's residual from the fit to the kept rows, over the largest that chance allows."""
    if (fit := unpenalised(contest.fit(index))) is None:
        return np.zeros(len(kept))
    outcome, family, matrix = fit.outcome, fit.outcome.family, Residuals(fit).basis.matrix()
    try:
        solution = maximise(matrix[kept], outcome.take(kept), fit.offset[kept], theta=fit.theta)
        eta = matrix @ solution.coordinates + fit.offset
        weights = outcome.weights * family.information(eta, solution.theta)
        variance = np.einsum("ij,ij->i", matrix @ np.linalg.inv(gram(matrix, weights * kept)), matrix)
    except (FitError, np.linalg.LinAlgError):
        return np.zeros(len(kept))
    sizes = np.sqrt(outcome.deviance(eta, solution.theta).clip(0))
    scale = 1.4826 * np.median(sizes[kept])
    if family.discrete:
        scale = 1 if contest.target.kind == "binary" else max(1, scale)
        # Without its misfits a small sample is nearly separated, and then any of them looks impossible.
        nearer = eta + 2 * np.sqrt(variance) * np.sign(outcome.y - family.link.mean(eta))
        sizes = np.minimum(sizes, np.sqrt(outcome.deviance(nearer, solution.theta).clip(0)))
    # A median residual is as precise a scale as the SD of 37% as many rows.
    limit = critical(0.37 * (kept.sum() - matrix.shape[1]), 1 - 0.025 / len(kept))
    return np.nan_to_num(sizes / (np.sqrt(1 + weights * variance * ~kept) * scale * limit))
