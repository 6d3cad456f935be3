"""Searches and penalties beside their peers, from a data frame to a cross-validated result.

All data are simulated, but for a file that is given. Each time is the least CPU time of a few runs on one
thread, imports excluded. The R peers need Rscript on the PATH, with glmnet and leaps.

    python benchmarks/paths.py subsets forward
    python benchmarks/paths.py --lasso houses.csv "price ~ ."
"""

import argparse
import os
import shutil
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.linear_model import LassoCV, LinearRegression
from threadpoolctl import threadpool_limits

import selreport as sr


def simulate(rows, columns, effects, correlation=0.0):
    random = np.random.default_rng(1)
    x = random.normal(size=(rows, columns))
    for column in range(1, columns if correlation else 0):
        x[:, column] = correlation * x[:, column - 1] + np.sqrt(1 - correlation**2) * x[:, column]
    y = x[:, : len(effects)] @ effects + random.normal(size=rows)
    return pd.DataFrame(np.column_stack([x, y]), columns=[*(f"x{number}" for number in range(columns)), "y"])


def loans(rows):
    """Like credit scoring: nine numbers, most of them skewed, and four factors with some rare levels."""
    random = np.random.default_rng(1)
    age, price = random.gamma(9, 4, rows).round() + 3, random.lognormal(7.2, 0.4, rows)
    frame = pd.DataFrame(
        {
            "age": age,
            "seniority": np.floor(random.exponential(age / 5)),
            "months": random.choice([12, 24, 36, 48, 60], rows),
            "expenses": 35 + random.exponential(20, rows),
            "income": random.lognormal(4.8, 0.5, rows),
            "assets": random.lognormal(8.3, 1, rows) * (random.random(rows) < 0.6),
            "debt": random.lognormal(7, 1, rows) * (random.random(rows) < 0.2),
            "price": price,
            "amount": price * random.beta(5, 2, rows),
            "home": random.choice(list("abcdef"), rows, p=[0.47, 0.22, 0.18, 0.07, 0.055, 0.005]),
            "marital": random.choice(list("abcde"), rows, p=[0.73, 0.22, 0.03, 0.012, 0.008]),
            "job": random.choice(list("abcd"), rows, p=[0.63, 0.23, 0.1, 0.04]),
            "records": random.choice(list("ab"), rows, p=[0.83, 0.17]),
        }
    )
    eta = frame.eval("-1.3 - 0.08 * seniority - 0.007 * income + 0.015 * expenses - 2e-5 * assets")
    eta += frame.eval("1.5e-4 * debt + 0.002 * amount - 0.001 * price")
    eta += 1.7 * (frame.records == "b") + 0.6 * (frame.job == "b") + 1.4 * (frame.job == "c")
    return frame.assign(y=(eta - 0.6 * (frame.home == "a") > random.logistic(size=rows)).astype(int))


def seconds(task, runs):
    times = []
    for _ in range(runs):
        start = time.process_time()
        task()
        times.append(time.process_time() - start)
    return min(times)


def ours(frame, candidate, repeats, runs):
    task = partial(sr.compare, frame, {"path": candidate}, folds=10, repeats=repeats, jobs=1)
    task()  # loads what is imported on first use
    return seconds(task, runs)


def in_python(estimator, frame, runs):
    return seconds(lambda: estimator.fit(frame.drop(columns="y").to_numpy(), frame["y"].to_numpy()), runs)


def rscript(*arguments):
    if not shutil.which("Rscript"):
        return None
    command = ["Rscript", Path(__file__).with_suffix(".R"), *map(str, arguments)]
    one_thread = {**os.environ, "OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    return float(subprocess.run(command, env=one_thread, stdout=subprocess.PIPE, check=True).stdout)


def in_r(task, frame, runs):
    with tempfile.TemporaryDirectory() as folder:
        frame.to_numpy().T.tofile(path := Path(folder) / "data.bin")
        return rscript(task, runs, path, *frame.shape)


def show(title, own, peers):
    print(f"{title}\n  {'selreport':<42}{own:7.2f} s")
    for name, peer in peers.items():
        result = "needs Rscript" if peer is None else f"{peer:7.2f} s  {peer / own:5.1f} times as long"
        print(f"  {name:<42}{result}", flush=True)


def defense(title, frame, candidates, runs, peers=()):
    """The whole defense beside its own comparison, both with the default 10 x 5 folds."""
    sr.defend(simulate(100, 2, np.ones(1)), ["y ~ x0", "y ~ x1"], jobs=1)  # loads what a defense imports
    compare, defend = (
        seconds(partial(run, frame, candidates, jobs=1), runs) for run in (sr.compare, sr.defend)
    )
    print(f"{title}\n  {'compare':<42}{compare:7.2f} s")
    for name, other in {"defend": defend, **dict(peers)}.items():
        result = "needs Rscript" if other is None else f"{other:7.2f} s  {other / compare:5.1f} times compare"
        print(f"  {name:<42}{result}", flush=True)


def penalties(runs):
    wide = simulate(100, 20_000, np.ones(5))
    peers = {"cv.glmnet": in_r("lasso", wide, runs), "LassoCV": in_python(LassoCV(cv=10), wide, 1)}
    show("Lasso, 100 x 20,000, 10 folds", ours(wide, sr.Lasso("y ~ ."), 1, runs), peers)
    peers = {"cv.glmnet": in_r("ridge", wide, 1)}
    show("Ridge, 100 x 20,000, 10 folds", ours(wide, sr.Ridge("y ~ ."), 1, runs), peers)


def subsets(runs):
    tables = {
        "five strong effects": simulate(1_000, 30, np.ones(5)),
        "pure noise": simulate(1_000, 30, np.zeros(1)),
        "thirty weak effects": simulate(1_000, 30, np.full(30, 0.05)),
        "thirty weak effects, neighbours correlated 0.8": simulate(1_000, 30, np.full(30, 0.05), 0.8),
    }
    for name, frame in tables.items():
        greedy = in_python(SequentialFeatureSelector(LinearRegression()), frame, runs)
        peers = {"SequentialFeatureSelector, one greedy run": greedy, "leaps": in_r("leaps", frame, 1)}
        own = ours(frame, sr.Search("y ~ ."), 5, runs)
        show(f"Best subset, 1,000 x 30, 10 x 5 folds: {name}", own, peers)


def forward(runs):
    search = sr.Search("y ~ .", method="forward")
    defense("Forward logistic search, 4,500 rows and 13 variables", loans(4_500), {"path": search}, runs)


def refine(runs):
    frame = simulate(750, 8, np.ones(3)).eval("y = y + x0 * x1 / 2 + x2 ** 2 / 2 > 0")
    defense("Logistic refinement, 750 rows and 8 variables", frame, {"path": sr.Refine("y ~ .")}, runs)


def lasso_on(file, formula, runs):
    frame = pd.read_csv(file, keep_default_na=False, na_values=["NA", ""])  # "None" is a level, as in R
    peers = {"five runs of cv.glmnet": rscript("formula", runs, file, formula)}
    defense(f"Lasso on {Path(file).name}: {formula}", frame, {"path": sr.Lasso(formula)}, runs, peers)


PARTS = {part.__name__: part for part in (penalties, subsets, forward, refine)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; all if no file is given")
    parser.add_argument("--runs", type=int, default=3, help="runs of each task; the slowest peers get one")
    parser.add_argument(
        "--lasso",
        nargs=2,
        action="append",
        default=[],
        metavar=("CSV", "FORMULA"),
        help="defend and compare a linear or logistic lasso on this file, beside cv.glmnet",
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()!r}")
    with threadpool_limits(1):
        for name in arguments.parts or (() if arguments.lasso else PARTS):
            PARTS[name](arguments.runs)
        for file, formula in arguments.lasso:
            lasso_on(file, formula, arguments.runs)
