"""How often the `benchmark` check errs on simulated data, and how `Boosting` compares with tuned trees.

Usage: python benchmarks/boosting.py [--sets 100]
       python benchmarks/boosting.py FILE.csv:RESPONSE ...
"""

import argparse

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, KFold

import selreport as sr
from selreport.checks.inputs import CheckInputs
from selreport.checks.registry import registry
from selreport.validation.workers import numerics

CORRECT = "y ~ a + b + c + d + e"
CASES = {
    "Linear, 60 rows": {"rows": 60},
    "Linear, 300 rows": {"rows": 300},
    "Linear, 30 groups of 10": {"rows": 300, "group": "unit"},
    "Linear, 300 days": {"rows": 300, "time": "unit"},
    "Binary, 300 rows": {"rows": 300, "base": 0},
    "Binary, 6% events, 1,000 rows": {"rows": 1_000, "base": -3.3},
    "Linear, 300 rows, a missed interaction": {"rows": 300, "missed": 1},
    "Binary, 1,000 rows, a missed interaction": {"rows": 1_000, "base": 0, "missed": 1.5},
}
GRID = {"max_depth": [1, 2, 4, 8], "min_samples_leaf": [5, 20], "max_iter": [30, 100, 300]}


def simulate(seed, rows, base=None, missed=0, group=None, time=None):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(rows, 5)), columns=list("abcde"))
    data["b"] = np.expm1(data.b / 2)  # skewed
    data["unit"] = np.arange(rows) // (10 if group else 1)
    signal = data.a - data.b + data.c / 3 + missed * data.a * data.c
    if base is not None:
        truth = 1 / (1 + np.exp(-base - signal))
        return data.assign(truth=truth, y=1 * (rng.random(rows) < truth))
    shared = 0.7 * rng.normal(size=rows)[data.unit] if group else 0
    return data.assign(truth=signal, y=signal + shared + rng.normal(size=rows))


def is_flagged(data, benchmark, **options):
    """The check as `defend` runs it, without waiting for the other checks."""
    summary = sr.compare(data, [CORRECT, benchmark], jobs=1, **options).parts
    with numerics():
        return registry()["benchmark"].run(CheckInputs(summary, summary.index, {})).is_open


def calibrate(sets):
    print("| Study | `Boosting` | Ridge `Estimator` | True means as `Scores` |\n|---|---|---|---|")
    for name, case in CASES.items():
        options = {key: case[key] for key in ("group", "time") if key in case}
        ridge = LogisticRegression(C=0.3) if "base" in case else Ridge(5)
        rates = [
            np.mean([is_flagged(simulate(seed, **case), one, **options, **own) for seed in range(count)])
            for one, count, own in (
                (sr.Boosting(CORRECT), sets // 5, {"folds": 5, "repeats": 1}),
                (sr.Estimator(ridge, CORRECT), sets, {"repeats": 1}),
                (sr.Scores("truth"), 2 * sets, {}),
            )
        ]
        print(f"| {name} | {' | '.join(f'{100 * rate:.1f}' for rate in rates)} |", flush=True)


def against_tuned(path, response):
    """On the same five folds: trees tuned by a grid search inside each, and scikit-learn's defaults."""
    data = pd.read_csv(path).dropna().drop(columns="fold", errors="ignore")
    data = data[[name for name in data if data[name].dtype.kind in "if" or data[name].nunique() < 30]]
    binary, formula = data[response].nunique() == 2, f"{response} ~ ."
    trees = (HistGradientBoostingClassifier if binary else HistGradientBoostingRegressor)()
    scoring = "neg_log_loss" if binary else "neg_mean_squared_error"
    models = {
        "mean": f"{response} ~ 1",
        "boosting": sr.Boosting(formula),
        "tuned": sr.Estimator(
            GridSearchCV(trees, GRID, scoring=scoring, cv=KFold(3, shuffle=True, random_state=0)), formula
        ),
        "defaults": sr.Estimator(trees, formula),
    }
    losses = sr.compare(data, models, folds=5, repeats=1, jobs=1).evidence.cv_mean
    print(path, (losses / losses["tuned"]).round(3).to_dict(), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("files", nargs="*")
    parser.add_argument("--sets", type=int, default=100)
    arguments = parser.parse_args()
    for file in arguments.files:
        against_tuned(*file.rsplit(":", 1))
    if not arguments.files:
        calibrate(arguments.sets)
