"""Which penalties a path tries, and whether it can be followed."""

import math

import numpy as np

from selreport.arrays import Floats
from selreport.core import Family, Outcome
from selreport.errors import FitError, StudyError
from selreport.models.glm.newton import Separation, maximise
from selreport.models.penalty.samples import OwnColumns, SharedColumns, TrainingSets
from selreport.models.penalty.solvers import PenaltyGrid, components, is_wide

STEPS = 50
MOST_PRODUCTS = 7 * 10**12  # for one path; a study runs it at least once per fold


def make_grid(
    values: Floats, outcome: Outcome, samples: TrainingSets, l1_ratio: float, given: tuple[float, ...]
) -> PenaltyGrid:
    """`samples` holds one training set: all the rows."""
    try:
        null = maximise(values[:1].T, outcome, samples.offset)
    except Separation:
        raise FitError("the response does not vary") from None
    columns = SharedColumns(values, samples)
    pull = np.abs(columns.correlate(samples.residuals(null.eta[None]))).max()
    if not pull > 1e-12 * samples.spread[0]:
        raise FitError("none of its columns varies with the response, so there is nothing to shrink")
    intercept = float(null.coordinates[0])
    if not l1_ratio:
        ridge = np.unique(given)[::-1] if given else _ridge_penalties(values, samples, null.eta)
        return PenaltyGrid(ridge, np.ones(len(ridge), dtype=bool), l1_ratio, intercept)

    top = pull / l1_ratio * (1 + 1e-9)  # the null model, whichever way the last digit is rounded
    end = 1e-2 if len(values) > outcome.copies.total else 1e-4
    wanted = np.unique(given) if given else np.geomspace(top * end, top, STEPS)
    penalties = [wanted[0]]
    for next_up in [*wanted[1:], *([top] if top > wanted[-1] else [])]:
        jumps = min(math.ceil(math.log(next_up / penalties[-1]) / math.log(1.3)), 100)
        penalties += [*np.geomspace(penalties[-1], next_up, jumps + 1)[1:-1], next_up]
    return PenaltyGrid(np.array(penalties[::-1]), np.isin(penalties[::-1], wanted), l1_ratio, intercept)


def _ridge_penalties(values: Floats, samples: TrainingSets, eta: Floats) -> Floats:
    """From a hundredth of a degree of freedom to where the weakest direction is shrunk by a thousandth."""
    wide = is_wide(len(values), len(eta), 0)
    columns = OwnColumns(components(values, samples, 0)[0][None]) if wide else SharedColumns(values, samples)
    curvature = samples.weights * samples.family.information(eta)
    squares = np.linalg.eigvalsh(columns.quadratic(curvature).matrix[0])
    weakest = max(squares[squares > 1e-12 * squares[-1]][0], 1e-6 * squares[-1])
    return np.geomspace(100 * squares.sum(), weakest / 1000, STEPS) / samples.l2(1.0)


def require_feasible(columns: int, rows: int, family: Family, l1_ratio: float, steps: int) -> None:
    """Refuse a path that would take many minutes. docs/searches.md gives the limit."""
    rank = min(columns, rows)
    products = rows * rank * (rank if l1_ratio else columns)
    if l1_ratio or not family.least_squares:  # a linear ridge gets every penalty from one decomposition
        products += steps * rank**2 * (rank if family.least_squares else rows)
    if products > MOST_PRODUCTS:
        raise StudyError(
            f"A penalised path over {columns:,} columns and {rows:,} rows is too large to refit in "
            "every fold. Use fewer columns or a sample of the rows."
        )
