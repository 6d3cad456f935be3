"""Gradient-boosted trees, by scikit-learn's histogram method."""

from itertools import islice
from typing import Any

import numpy as np

from selreport.arrays import Floats, Mask
from selreport.models.benchmarks.training import Target
from selreport.study import Boosting

DEPTHS = (1, 2, 4)
DEEP, DEEP_FROM = 8, 1_000  # one more depth, and the training rows from which it is tried
MOST_STEPS, PATIENCE = 100, 2  # in trees times the learning rate
FURTHER = 1.5  # times the trial's number of trees: more rows bear more, and so does an average
NEAR = 1.5  # paired standard errors


def boost(
    spec: Boosting, target: Target, x: Floats, train: Mask, test: Mask, trial: tuple[Mask, Mask], seed: int
) -> Floats:
    """Predicts the test rows. `trial` holds training rows to grow trees on, and others to stop by.

    The trial finds each depth's number of trees. A few rows cannot tell which depth is best, so all that are
    near the best are grown again on the whole training set, and averaged.
    """
    grow, stop = trial
    mean = np.average(target.y[train], axis=0, weights=target.weights[train])
    varied = ~(np.fmin.reduce(x[grow], initial=np.inf) >= np.fmax.reduce(x[grow], initial=-np.inf))
    varied |= np.isnan(x[grow]).any(axis=0) & ~np.isnan(x[grow]).all(axis=0)
    if target.y.ndim == 2:  # trees cannot be stopped by a class that they were not grown on
        stop = stop & (target.y @ target.y[grow].any(axis=0) > 0)
    counts_events = not target.family.models_probability and target.power == 1
    can_stop = target.y[stop].any() if counts_events else stop.any()  # Poisson's loss needs an event
    if not (can_stop and varied.any() and np.ptp(target.y[grow], axis=0).any()):
        return np.full((test.sum(), *np.shape(mean)), mean)
    trees = _Trees(target, x[:, varied], train, spec.learning_rate, seed)
    depths = [spec.depth] if spec.depth else [*DEPTHS, DEEP] if train.sum() >= DEEP_FROM else DEPTHS
    counts, predicted = zip(*(trees.try_depth(depth, grow, stop) for depth in depths), strict=True)
    deviances = target.family.scoring_family.deviance(target.y[stop], np.array(predicted))
    losses = target.weights[stop] * np.atleast_3d(deviances).sum(axis=2)  # over classes, if there are any
    gaps = losses - losses[losses.mean(axis=1).argmin()]
    behind = gaps.mean(axis=1) > NEAR * gaps.std(axis=1) / np.sqrt(stop.sum())
    kept = [(depth, count) for depth, count, out in zip(depths, counts, behind, strict=True) if not out]
    return np.mean([trees.predict(depth, count, train, test) for depth, count in kept], axis=0)


class _Trees:
    def __init__(self, target: Target, x: Floats, train: Mask, rate: float, seed: int) -> None:
        self.target, self.x, self.train, self.rate, self.seed = target, x, train, rate, seed
        self.classes = target.family.models_probability
        self.leaf = int(np.clip(train.sum() // 100, 5, 20))
        # The penalty and the tolerances are absolute, so an amount must lose its units. A count has none.
        y = target.y[train]
        self.unit = 1.0 if self.classes or target.power == 1 else y.mean() if target.power else y.std()

    def try_depth(self, depth: int, grow: Mask, stop: Mask) -> tuple[int, Floats]:
        """The best number of trees, and their predictions for the rows to stop by."""
        model = self._model(depth, round(MOST_STEPS / self.rate), stopping=True)
        x, y, weights = self._cases(stop)
        model.fit(*self._cases(grow), X_val=x, y_val=y, sample_weight_val=weights)
        count = int(np.argmax(model.validation_score_[1:])) + 1
        stages = (model.staged_predict_proba if self.classes else model.staged_predict)(self.x[stop])
        return count, self._means(model, next(islice(stages, count - 1, None)))

    def predict(self, depth: int, count: int, train: Mask, test: Mask) -> Floats:
        model = self._model(depth, int(FURTHER * count), stopping=False).fit(*self._cases(train))
        return self._means(model, (model.predict_proba if self.classes else model.predict)(self.x[test]))

    def _cases(self, rows: Mask) -> tuple[Floats, Floats, Floats | None]:
        places, y, weights = self.target.cases(rows, classes=self.classes)
        return self.x[places], y / self.unit, weights

    def _means(self, model: Any, predicted: Floats) -> Floats:
        if self.target.y.ndim == 2:
            return self.target.of_every_class(predicted, model.classes_, self.train)
        return predicted[:, 1] if self.classes else predicted * self.unit

    def _model(self, depth: int, count: int, *, stopping: bool) -> Any:
        from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

        settings = {
            "max_depth": depth,
            "max_iter": count,
            "learning_rate": self.rate,
            "min_samples_leaf": self.leaf,
            "l2_regularization": 1.0,
            "max_features": 0.5 if depth > 2 else 1.0,
            "early_stopping": stopping,
            "n_iter_no_change": max(5, round(PATIENCE / self.rate)),
            "random_state": self.seed,
        }
        if self.classes:
            return HistGradientBoostingClassifier(**settings)
        return HistGradientBoostingRegressor(loss=_loss(self.target.power), **settings)


def _loss(power: float) -> Any:
    if named := {0.0: "squared_error", 1.0: "poisson", 2.0: "gamma"}.get(power):
        return named
    from sklearn._loss import HalfTweedieLoss  # the regressor accepts it, but has no name for it

    return HalfTweedieLoss(power=power)
