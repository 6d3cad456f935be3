"""An ordinal model's odds ratios when each cut-point may have its own, and a test of each term's being alike.

As in Brant's test, every cut-point gets a logistic regression of being above it. The statistic is the score
form of his, taken at the common fit, so an empty cell can neither break it nor hide a difference.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import scipy

from selreport.arrays import Floats, Ints
from selreport.core import FittedModel, Outcome
from selreport.core.basis import Basis, column_sds, gram, make_basis, readable_columns
from selreport.core.family import make_family
from selreport.errors import FitError
from selreport.formula import DesignTerm
from selreport.models.glm.newton import maximise
from selreport.validation import Units

FEWEST_BESIDE = 10  # rows on each side of a cut-point
MOST_CUTS = 5
MOST_COLUMNS = 25  # a wider term is tested along its fitted effect alone
_SMOOTHING = 0.02


@dataclass(frozen=True)
class TermOdds:
    term: str
    p: float
    spread: float  # between the cut-points' odds ratios that differ most, over two SDs of the term
    column: str | None  # the one that differs most; None if it cannot be read by itself
    step: float | None  # its SD, for which the ratios are given; None for a column of 0 and 1
    common: float
    ratios: dict[str, float]  # by cut-point


def tested_cuts(model: FittedModel) -> Ints:
    """The places of the cut-points with enough rows on both sides; evenly spread if there are many."""
    below = model.outcome.copies.sum(model.outcome.y).cumsum()
    cuts = np.flatnonzero(np.minimum(below, below[-1] - below) >= FEWEST_BESIDE)
    return cuts[np.linspace(0, len(cuts) - 1, min(len(cuts), MOST_CUTS)).round().astype(np.intp)]


def odds_by_cut(model: FittedModel, cuts: Ints, units: Units) -> Iterator[TermOdds]:
    design, outcome, levels = model.design, model.outcome, model.outcome.levels
    basis = make_basis(design, weights := outcome.weights)
    matrix, common = basis.matrix(), np.nan_to_num(np.asarray(model.coefficients))
    above, chance = (1 - one.cumsum(axis=1).T[cuts] for one in (outcome.y, model.step.fitted))
    chance = chance.clip(1e-9, 1 - 1e-9)
    inverses = np.linalg.inv([gram(matrix, weights * one * (1 - one)) for one in chance])
    shifts = np.array([_shift(matrix, weights, *pair) for pair in zip(above, chance, strict=True)])
    sds, readable = column_sds(design), readable_columns(design)
    for term in design.terms:
        if not len(places := basis.places(term)):
            continue
        axes = _axes(basis, term, common, min(MOST_COLUMNS, units.count // (4 * len(cuts))))
        pulls = [matrix @ (inverse @ axes) for inverse in inverses]
        gaps = (np.linalg.norm((one - other) @ axes) for one, other in combinations(shifts, 2))
        changes = basis.transform[places] @ shifts.T
        place = int(np.float32(np.ptp(changes, axis=1) * sds[basis.kept[places]]).argmax())
        column = int(basis.kept[places[place]])
        step = None if np.isin(design.column(column), (0, 1)).all() else float(sds[column])
        ratios = np.exp(((common[column] + np.append(0, changes[place])) * (step or 1)).clip(-30, 30))
        yield TermOdds(
            term=term.name,
            p=_score_p(pulls, above, chance, outcome, units),
            spread=float(np.exp(min(30, 2 * max(gaps) / np.sqrt(weights.sum())))),
            column=design.columns[column] if readable[column] else None,
            step=step,
            common=ratios[0],
            ratios={levels[cut]: ratio for cut, ratio in zip(cuts, ratios[1:], strict=True)},
        )


def _shift(matrix: Floats, weights: Floats, above: Floats, chance: Floats) -> Floats:
    """How far this cut-point's own logistic regression lies from the common fit."""
    family, start = make_family("binomial"), np.zeros(matrix.shape[1])
    offset = scipy.special.logit(chance)
    try:
        return maximise(matrix, Outcome(family, above, weights), offset, start).coordinates
    except FitError:  # an empty cell; outcomes drawn a little towards the common fit leave none
        drawn = above + _SMOOTHING * (chance - above)
        return maximise(matrix, Outcome(family, drawn, weights), offset, start).coordinates


def _axes(basis: Basis, term: DesignTerm, coefficients: Floats, most: int) -> Floats:
    """Orthonormal, for what the term's columns hold beyond the others."""
    places = basis.places(term)
    axes, factor = np.linalg.qr(basis.transform[places].T)
    if len(places) <= max(1, most):
        return axes
    effect = axes @ np.linalg.solve(factor.T, coefficients[basis.kept[places]])
    return effect[:, None] / size if (size := np.linalg.norm(effect)) else axes[:, :1]


def _score_p(pulls: list[Floats], above: Floats, chance: Floats, outcome: Outcome, units: Units) -> float:
    """By the model's variance or the units' own scatter, whichever is less alarmed.

    `pulls` says, for each cut-point, how a row's residual there moves its estimates.
    """
    count, width = len(pulls), pulls[0].shape[1]
    differences = np.kron(np.diff(np.eye(count), axis=0), np.eye(width))
    parts = np.vstack(
        [pull.T * one for pull, one in zip(pulls, outcome.weights * (above - chance), strict=True)]
    )
    sums, scale = differences @ units.totals(parts), outcome.copies.each(outcome.weights * outcome.shares)
    blocks = [
        [
            (pulls[j].T * (scale * (chance[max(j, k)] - chance[j] * chance[k]))) @ pulls[k]
            for k in range(count)
        ]
        for j in range(count)
    ]
    total, seen = sums.sum(axis=1), units.in_totals.each(sums) @ sums.T
    variances = differences @ np.block(blocks) @ differences.T, seen
    statistic = min(total @ np.linalg.lstsq(variance, total)[0] for variance in variances)
    return float(scipy.special.chdtrc(len(total), max(statistic, 0)))
