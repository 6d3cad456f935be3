"""The analyst's own scikit-learn estimator."""

from typing import Any

import numpy as np

from selreport.arrays import Floats, Mask
from selreport.errors import FitError
from selreport.models.benchmarks.training import Target


def estimate(estimator: Any, target: Target, x: Floats, train: Mask, test: Mask, seed: int) -> Floats:
    """Predicts the test rows by a fresh copy of the estimator."""
    try:
        model = _fresh(estimator, seed)
        classes = _gives_probabilities(model, target)
        places, y, weights = target.cases(train, classes=classes)
        settings = {} if weights is None else {_weight_keyword(model): weights}
        model.fit(x[places], y.astype(int) if classes else y, **settings)
        if target.y.ndim == 2:
            return target.of_every_class(model.predict_proba(x[test]), model.classes_, train)
        if classes:
            return model.predict_proba(x[test]) @ np.asarray(model.classes_, dtype=float)
        return np.asarray(model.predict(x[test]), dtype=float).reshape(test.sum())
    except FitError:
        raise
    except Exception as error:  # it is the analyst's code, so it may raise anything
        said = str(error).strip().partition("\n")[0][:300].rstrip(".")
        raise FitError(f"its estimator raised {type(error).__name__}: {said}") from error


def _fresh(estimator: Any, seed: int) -> Any:
    """An unfitted copy that gives the same digits in every run."""
    from sklearn.base import clone

    if (model := clone(estimator)) is estimator:
        raise FitError("its estimator is frozen, so no fold can refit it. Give its predictions as Scores")
    settings = {}
    for key, value in model.get_params().items():
        name = key.rpartition("__")[2]
        if name == "random_state" and value is None:
            settings[key] = seed
        elif name == "n_jobs" and value is not None:
            settings[key] = 1
    return model.set_params(**settings)


def _gives_probabilities(model: Any, target: Target) -> bool:
    from sklearn.base import is_classifier

    if not is_classifier(model):
        if target.y.ndim == 2:
            raise FitError("its estimator is no classifier, and the response has classes. Use a classifier")
        return False
    if not target.family.models_probability:
        raise FitError("its estimator is a classifier, and the response is not binary. Use a regressor")
    if not hasattr(model, "predict_proba"):
        raise FitError("its classifier gives no probabilities. Wrap it in CalibratedClassifierCV")
    return True


def _weight_keyword(model: Any) -> str:
    """The argument by which its `fit` takes weights, through any pipeline or search around it."""
    from sklearn.pipeline import Pipeline
    from sklearn.utils.validation import has_fit_parameter

    if isinstance(model, Pipeline):
        name, last = model.steps[-1]
        return f"{name}__{_weight_keyword(last)}"
    inner = getattr(model, "estimator", None)
    # A wrapper that takes weights may still drop them, with only a warning, if what it wraps does not.
    keyword = "sample_weight" if inner is None else _weight_keyword(inner)
    if has_fit_parameter(model, "sample_weight"):
        return "sample_weight"
    if inner is None:
        raise FitError(
            f"{type(model).__name__} takes no sample_weight, which this study's weights, trials or offset "
            "need. Use an estimator that does"
        )
    return keyword
