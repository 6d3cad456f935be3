"""How well predictions put rows in order: AUC, Gini, KS and lift."""

from collections.abc import Callable

import numpy as np
import scipy

from selreport.arrays import Floats, Ints, sums_by
from selreport.core import Copies, critical
from selreport.findings.metrics.estimates import Estimate, Scored, positive, spread, wilson

PLAIN_DELONG = 100  # rows of each class, from which the AUC's error is near enough to normal
KS_ALLOWANCE = 0.25  # found by simulation
TOP = 0.1  # the share of the rows, or of their exposure, whose lift is given
FEWEST_FOR_LIFT = 50  # rows
FEWEST_IN_FOLD = 5  # on average, for a lift within folds
LARGE_TIE = 0.05  # of the rows


def discrimination(rows: Scored) -> dict[str, Estimate]:
    y, _, weights = rows.columns
    events, others = weights * y, weights * (1 - y)
    if not (events.any() and others.any()):
        return {}
    area = _auc(rows, events, others)
    return {"auc": area, "gini": area.scaled(2, -1), "ks": _ks(rows, events, others)}


def concordance(each: list[Scored]) -> Estimate:
    """Of a fold's pairs that differ in class, the share that the expected ranks put in the right order."""
    rows = each[0]
    y, weights = np.array([one.agreement.y for one in each]), rows.agreement.weights
    below = _placements(rows.folds, np.sum([rank * one.repeats[0] for rank, one in enumerate(each)], axis=0))
    (agreeing, pairs), ranks = np.zeros((2, len(rows))), y.argmax(axis=0)
    for rank, own in enumerate(y):
        lower, whole = below(weights * own)
        agreeing += (ranks > rank) * lower + (ranks < rank) * (whole - lower)
        pairs += (ranks != rank) * whole
    value = float(np.clip(weights @ agreeing / (weights @ pairs), 0, 1))
    influence = 2 * weights * (agreeing - value * pairs) / (weights @ pairs)
    commonest = y[rows.copies.sum(y.T).argmax()]
    return bounded(value, influence, rows, commonest, 1 - commonest)


def _placements(folds: Ints, ranking: Floats) -> Callable[[Floats], tuple[Floats, Floats]]:
    if folds.any():
        ranking = folds + (ranking - ranking.min()) / (2 * np.ptp(ranking) or 1)
    places = np.unique(ranking, return_inverse=True)[1]

    def below(weights: Floats) -> tuple[Floats, Floats]:
        """For each row, the weight that ranks below it in its fold, ties counting half; and its fold's."""
        tied, by_fold = sums_by(places, weights), sums_by(folds, weights)
        return (np.cumsum(tied) - tied / 2)[places] - (np.cumsum(by_fold) - by_fold)[folds], by_fold[folds]

    return below


def _auc(rows: Scored, events: Floats, others: Floats) -> Estimate:
    """Over the pairs that `auc_within` counts for the evidence matrix, with DeLong's placement values."""
    below = _placements(rows.folds, rows.repeats[0])
    (others_below, all_others), (events_below, all_events) = below(others), below(events)
    pairs = events @ all_others
    area = float(np.clip(events @ others_below / pairs, 0, 1))
    of_events = events * (others_below - area * all_others) / pairs
    of_others = others * ((1 - area) * all_events - events_below) / pairs
    sizes = rows.copies.count(events != 0), rows.copies.count(others != 0)
    if rows.independent and min(sizes) >= PLAIN_DELONG:
        parts = zip((of_events, of_others), sizes, strict=True)
        variance = sum(rows.copies.squares(part) * size / (size - 1) for part, size in parts)
        reach = critical() * np.sqrt(variance)
        if 0 < 3 * reach < min(area, 1 - area):
            return Estimate(area, area - reach, area + reach, of_events + of_others)
    return bounded(area, of_events + of_others, rows, events, others)


def _ks(rows: Scored, events: Floats, others: Floats) -> Estimate:
    """The most by which the share of events above a cut-off exceeds the share of non-events above it."""
    places = np.unique(rows.agreement.predicted, return_inverse=True)[1]
    events, others = events / events.sum(), others / others.sum()
    cut = np.cumsum(sums_by(places, others - events)).round(9).argmax()  # rounded, so that ties stay ties
    above = places > cut
    caught, raised = events @ above, others @ above
    influence = events * (above - caught) - others * (above - raised)
    found = bounded(min(1, (1 + caught - raised) / 2), influence / 2, rows, events, others).scaled(2, -1)
    # The best of many cut-offs is flattered by chance, so the interval reaches further down.
    return found._replace(low=np.maximum(found.low - KS_ALLOWANCE * (found.value - found.low), 0))


def bounded(value: float, influence: Floats, rows: Scored, events: Floats, others: Floats) -> Estimate:
    """A share that compares the two classes, with an interval that is symmetric on the logit scale."""
    error, t = spread(influence, rows.units)
    fewest = min(rows.units.in_totals.count(rows.units.totals(side) != 0) for side in (events, others))
    if fewest < 2:  # one event shows nothing of how events vary
        return Estimate(value, np.nan, np.nan, influence)
    if not 1e-9 < value < 1 - 1e-9:  # no scatter is seen, but it cannot exceed that of one class's own share
        return Estimate(value, *wilson(value, fewest, critical()), influence)
    reach = max(t, critical(fewest - 1)) * error / (value * (1 - value))
    low, high = scipy.special.expit(scipy.special.logit(value) + np.array([-reach, reach]))
    return Estimate(value, low, high, influence)


def rates(predicted: Floats, exposure: Floats) -> Floats:
    """Predictions per unit of exposure, rounded so that equal ones tie."""
    return (predicted / exposure).astype(np.float32).astype(float)


def large_ties(fitted: Floats, exposure: Floats, copies: Copies) -> Ints:
    """Numbers the large sets of rows that have one fitted rate, as under a model made of a few factors.

    Inside one, held-out predictions differ only by moving against their own outcomes, so sorting by them
    would show a fault that the model does not have.
    """
    places = np.unique(rates(fitted, exposure), return_inverse=True)[1]
    large = copies.tally(places) >= max(2, LARGE_TIE * copies.total)
    return np.where(large, np.cumsum(large), 0)[places]


def lift(rows: Scored) -> dict[str, Estimate]:
    """The observed rate in the tenth with the highest predictions, over that of all rows.

    With large ties each fold gives its own tenth, since one fit made all of its predictions.
    """
    y, predicted, weights = rows.columns
    folds, predicted = (rows.folds, rows.repeats[0]) if rows.ties.any() else (0 * rows.folds, predicted)
    present = np.flatnonzero(np.bincount(folds))
    if rows.copies.total < max(FEWEST_FOR_LIFT, FEWEST_IN_FOLD * len(present)) or not y.any():
        return {}
    rate, exposure, outcome = rates(predicted, rows.exposure), weights * rows.exposure, weights * y
    top, cuts = np.empty((2, len(rows)))
    for fold in present:
        inside = folds == fold
        top[inside], cuts[inside] = _top(rate[inside], exposure[inside])
    # The cut moves with the sample too, and takes in or lets out rows whose rate is about this.
    marginal = cuts * outcome.sum() / (weights @ predicted)
    influence = (outcome * top + marginal * exposure * (TOP - top)) / (outcome @ top)
    value = outcome @ top / (TOP * outcome.sum())
    influence -= outcome / outcome.sum()
    # A small tenth can show less scatter than the model expects of it, and then the model's is taken.
    parts = weights * (top / (outcome @ top) - 1 / outcome.sum())
    modelled = rows.dispersion * rows.copies.each(parts**2) @ rows.agreement.variance
    influence *= np.sqrt(np.fmax(1, modelled / rows.units.scatter(influence)))
    found = positive(value, influence, rows.units)
    return {"lift": found._replace(high=np.minimum(found.high, 1 / TOP))}


def _top(rate: Floats, exposure: Floats) -> tuple[Floats, float]:
    """Each row's part in the top tenth, and the rate at its edge. Rows tied there share what is left."""
    cut = float(np.quantile(rate, 1 - TOP, weights=exposure, method="inverted_cdf"))
    above, tied = rate > cut, rate == cut
    return above + tied * (exposure @ (TOP - above)) / (exposure @ tied), cut
