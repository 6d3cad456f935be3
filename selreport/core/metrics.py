"""How a prediction is scored. One metric serves the whole study, so that its candidates can be compared."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np

from selreport.arrays import Floats, Ints, sums_by
from selreport.core.families.binomial import log_loss
from selreport.core.family import Family
from selreport.errors import StudyError
from selreport.study.options import LossName

_EDGE = float(np.finfo(float).eps)


@dataclass(frozen=True)
class Metric:
    name: LossName
    title: str
    of: Callable[[Floats, Floats], Floats]  # each row's loss, from the observed and the predicted
    needs_probability: bool = False
    needs_one_family: bool = False
    scores_mean: bool = True  # the true mean has the lowest loss, so the loss splits into variance and a rest
    ceiling: float = np.inf
    power: float = 1  # the loss is shown raised to this: squared error as its root

    def reduction(self, loss: float, before: float) -> float:
        """The share by which the error, as it is shown, is lower than before."""
        return 1 - np.power(loss / before, self.power) if before > 0 else 0.0


SQUARED_ERROR = Metric("mse", "mean squared error", lambda y, mean: (y - mean) ** 2, power=0.5)
# With trials, y is a proportion and the metrics that need a probability give the mean loss of one trial.
BRIER = Metric(
    "brier", "Brier score", lambda y, mean: (y - mean) ** 2 + y * (1 - y), needs_probability=True, ceiling=1
)
_METRICS = {
    metric.name: metric
    for metric in (
        SQUARED_ERROR,
        BRIER,
        Metric("mae", "mean absolute error", lambda y, mean: np.abs(y - mean), scores_mean=False),
        Metric("log_loss", "log loss", log_loss, needs_probability=True, needs_one_family=True),
        Metric(
            "error_rate",
            "error rate",
            lambda y, mean: np.where(mean > 0.5, 1 - y, y) + 0 * mean,  # a NaN stays NaN
            needs_probability=True,
            scores_mean=False,
            ceiling=1,
        ),
    )
}

# Here both have a last axis of classes, and `y` has one 1 along it.
CLASS_BRIER = Metric(
    "brier", "Brier score", lambda y, shares: 1 + _by_class(shares - 2 * y, shares), ceiling=2
)
_OF_CLASSES = {
    metric.name: metric
    for metric in (
        Metric("log_loss", "log loss", lambda y, shares: -_by_class(y, np.log(np.maximum(shares, _EDGE)))),
        CLASS_BRIER,
        Metric(
            "error_rate",
            "error rate",
            lambda y, shares: 1 - _by_class(y, np.eye(y.shape[-1])[shares.argmax(axis=-1)] + 0 * shares),
            scores_mean=False,
            ceiling=1,
        ),
    )
}


def _by_class(values: Floats, others: Floats) -> Floats:
    return np.einsum("...k,...k->...", values, others)


def choose_metric(name: LossName | None, families: Collection[Family]) -> Metric:
    first, *others = dict.fromkeys(family.scoring_family for family in families)
    if first.response_kind in ("classes", "survival"):
        allowed = _OF_CLASSES if first.response_kind == "classes" else {BRIER.name: BRIER}
        if (name := name or first.default_loss) not in allowed:
            raise StudyError(
                f"The loss {name!r} is not for {first.response_kind}. Use {' or '.join(map(repr, allowed))}."
            )
        return allowed[name]
    probability = any(family.models_probability for family in families)
    name = name or (first.default_loss if not others else "brier" if probability else "mse")
    metric = _METRICS.get(name) or Metric(
        name, f"{first.title} deviance", first.deviance, needs_one_family=True
    )
    if metric.needs_probability and not probability:
        raise StudyError(f"The loss {name!r} is for binary outcomes. Use 'mse', 'mae' or 'deviance'.")
    if metric.needs_one_family and others:
        raise StudyError(
            f"The loss {name!r} needs one family, and the candidates differ. Use 'mse' or 'mae'."
        )
    return SQUARED_ERROR if name == "deviance" and first.normal_errors else metric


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
    """The AUC over pairs within a fold. Across folds, holding an event out lowers its own prediction."""
    events, others = sums_by(folds, weights * y), sums_by(folds, weights * (1 - y))
    if not events @ others > 0:
        return np.nan
    # Ranked fold by fold, every pair across folds has a known order, and can be taken out again.
    ranking = folds + (probability - probability.min()) / (2 * np.ptp(probability) or 1)
    concordant = auc(y, ranking, weights) * events.sum() * others.sum()
    return float(np.clip((concordant - events @ (np.cumsum(others) - others)) / (events @ others), 0, 1))
