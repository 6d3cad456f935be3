"""How a prediction is scored. One loss serves the whole study, so that its candidates can be compared."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np

from selreport.arrays import Floats, Ints, sums_by
from selreport.core.family import log_loss, make_family
from selreport.errors import StudyError
from selreport.study.options import FamilyName, LossName


@dataclass(frozen=True)
class Loss:
    name: LossName
    title: str
    of: Callable[[Floats, Floats], Floats]  # observed, predicted


SQUARED_ERROR = Loss("mse", "mean squared error", lambda y, mean: (y - mean) ** 2)

# With trials, y is a proportion and the last three are the mean loss of one trial.
_LOSSES = {
    loss.name: loss
    for loss in (
        SQUARED_ERROR,
        Loss("mae", "mean absolute error", lambda y, mean: np.abs(y - mean)),
        Loss("log_loss", "log loss", log_loss),
        Loss("brier", "Brier score", lambda y, mean: (y - mean) ** 2 + y * (1 - y)),
        Loss("error_rate", "error rate", lambda y, mean: np.where(mean > 0.5, 1 - y, y) + 0 * mean),
    )
}
BRIER = _LOSSES["brier"]


def choose_loss(name: LossName | None, families: Collection[FamilyName]) -> Loss:
    # Negative binomial deviance depends on each model's own theta, so all counts are scored as Poisson.
    yardsticks: set[FamilyName] = {"poisson" if family == "negbin" else family for family in families}
    only = next(iter(yardsticks)) if len(yardsticks) == 1 else None
    if name is None:
        if "binomial" in yardsticks:
            name = "log_loss" if only else "brier"
        else:
            name = "mse" if only in (None, "gaussian") else "deviance"
    if name in ("log_loss", "brier", "error_rate") and "binomial" not in yardsticks:
        raise StudyError(f"The loss {name!r} is for binary outcomes. Use 'mse', 'mae' or 'deviance'.")
    if name in ("deviance", "log_loss") and only is None:
        raise StudyError(
            f"The loss {name!r} needs one family, and the candidates differ. Use 'mse' or 'mae'."
        )
    if name != "deviance" or only is None:
        return _LOSSES[name]
    if only == "gaussian":
        return SQUARED_ERROR
    family = make_family(only)
    title = f"{'Poisson' if only == 'poisson' else only} deviance"
    return Loss("deviance", title, lambda y, mean: family.deviance(y, mean, np.inf))


def roc_curve(y: Floats, probability: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """False and true positive rates, from (0, 0), at each distinct threshold."""
    order = np.argsort(-probability)
    ends = np.append(np.flatnonzero(np.diff(probability[order])), len(y) - 1)
    false, true = (np.append(0, np.cumsum((weights * share)[order])[ends]) for share in (1 - y, y))
    return false / false[-1], true / true[-1]


def auc(y: Floats, probability: Floats, weights: Floats) -> float:
    false, true = roc_curve(y, probability, weights)
    return float(np.trapezoid(true, false))


def auc_within(folds: Ints, y: Floats, probability: Floats, weights: Floats) -> float:
    """Over the pairs that one fit predicted. Across folds, holding an event out lowers its own prediction."""
    events, others = sums_by(folds, weights * y), sums_by(folds, weights * (1 - y))
    if not events @ others > 0:
        return np.nan
    # Ranked fold by fold, every pair across folds has a known order, and can be taken out again.
    ranking = folds + (probability - probability.min()) / (2 * np.ptp(probability) or 1)
    concordant = auc(y, ranking, weights) * events.sum() * others.sum()
    return float(np.clip((concordant - events @ (np.cumsum(others) - others)) / (events @ others), 0, 1))
