"""Gradient-boosted trees, by LightGBM."""

from typing import Any

import numpy as np

from selreport.arrays import Floats, Ints, Mask
from selreport.errors import FitError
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
    if not (stop.any() and varied.any() and np.ptp(target.y[grow], axis=0).any()):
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
        self.lightgbm = _import_lightgbm()
        self.target, self.train, self.rate = target, train, rate
        # LightGBM would read a gap as zero in a column that had none to learn from.
        gaps = np.isnan(x)
        self.x = np.where(gaps & ~gaps[train].any(axis=0), np.median(x[train], axis=0), x)
        self.classes = target.family.models_probability
        # The penalty is absolute and outcomes are kept in single precision, so an amount must lose its units
        # and its origin. A count has neither.
        y, self.origin, self.unit = target.y[train], 0.0, 1.0
        if not (self.classes or target.power == 1):
            self.origin, self.unit = (0.0, y.mean()) if target.power else (y.mean(), y.std())
        # LightGBM counts a leaf's rows by their weight, so a minimum would bar leaves of light rows.
        leaf = 0 if np.ptp(target.weights[train]) else int(np.clip(train.sum() // 100, 5, 20))
        self.settings = {
            "learning_rate": rate,
            "min_data_in_leaf": leaf,
            "min_data_in_bin": 1,
            "lambda_l2": 1.0,
            "seed": seed,
            "deterministic": True,
            "force_col_wise": True,  # or it would time two ways of summing, and take the quicker
            "num_threads": 1,
            "verbosity": -1,
        }

    def try_depth(self, depth: int, grow: Mask, stop: Mask) -> tuple[int, Floats]:
        """The best number of trees, and their predictions for the rows to stop by."""
        model, seen = self._grow(depth, round(MOST_STEPS / self.rate), grow, stop)
        return model.best_iteration, self._means(model, seen, stop)

    def predict(self, depth: int, count: int, train: Mask, test: Mask) -> Floats:
        return self._means(*self._grow(depth, int(FURTHER * count), train), test)

    def _grow(self, depth: int, count: int, rows: Mask, stop: Mask | None = None) -> tuple[Any, Ints]:
        """The trees, and any classes that they have seen."""
        y = self.target.y
        seen = np.flatnonzero(y[rows].any(axis=0) if y.ndim == 2 else [])
        settings = self.settings | self._objective(len(seen))
        settings |= {"max_depth": depth, "feature_fraction_bynode": 0.5 if depth > 2 else 1.0}
        if stop is not None:
            settings["early_stopping_round"] = max(5, round(PATIENCE / self.rate))
        stopping = [] if stop is None else [self._cases(stop, seen)]
        cases = self._cases(rows, seen)
        return self.lightgbm.train(settings, cases, count, stopping, keep_training_booster=True), seen

    def _objective(self, classes: int) -> dict[str, Any]:
        if self.classes:
            return {"objective": "multiclass", "num_class": classes} if classes else {"objective": "binary"}
        if (power := self.target.power) == 1:  # its default would halve every step
            return {"objective": "poisson", "poisson_max_delta_step": 1e-9}
        if named := {0.0: "l2", 2.0: "gamma"}.get(power):
            return {"objective": named}
        return {"objective": "tweedie", "tweedie_variance_power": power}

    def _cases(self, rows: Mask, seen: Ints) -> Any:
        places, y, weights = self.target.cases(rows, classes=self.classes)
        labels = np.searchsorted(seen, y) if len(seen) else (y - self.origin) / self.unit
        return self.lightgbm.Dataset(self.x[places], labels, weight=weights)

    def _means(self, model: Any, seen: Ints, rows: Mask) -> Floats:
        predicted = model.predict(self.x[rows], num_threads=1)
        if len(seen):
            return self.target.of_every_class(predicted, seen, self.train)
        return self.origin + self.unit * predicted


def _import_lightgbm() -> Any:
    try:
        import lightgbm
    except OSError:
        raise FitError(
            "its trees need the system library OpenMP. Run 'brew install libomp' on macOS, or "
            "'sudo apt install libgomp1' on Debian"
        ) from None
    return lightgbm
