"""Searches and penalties beside their peers, from a data frame to a cross-validated result.

All data are simulated. Each time is the least CPU time of a few runs on one thread, imports excluded.
The R peers need Rscript on the PATH, with glmnet and leaps.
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


def in_r(task, frame, runs):
    if not shutil.which("Rscript"):
        return None
    with tempfile.TemporaryDirectory() as folder:
        frame.to_numpy().T.tofile(path := Path(folder) / "data.bin")
        command = ["Rscript", Path(__file__).with_suffix(".R"), task, path, *map(str, (*frame.shape, runs))]
        one_thread = {**os.environ, "OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
        return float(subprocess.run(command, env=one_thread, stdout=subprocess.PIPE, check=True).stdout)


def show(title, own, peers):
    print(f"{title}\n  {'selreport':<42}{own:7.2f} s")
    for name, peer in peers.items():
        result = "needs Rscript" if peer is None else f"{peer:7.2f} s  {peer / own:5.1f} times as long"
        print(f"  {name:<42}{result}", flush=True)


def main(runs):
    wide = simulate(100, 20_000, np.ones(5))
    peers = {"cv.glmnet": in_r("lasso", wide, runs), "LassoCV": in_python(LassoCV(cv=10), wide, 1)}
    show("Lasso, 100 x 20,000, 10 folds", ours(wide, sr.Lasso("y ~ ."), 1, runs), peers)
    peers = {"cv.glmnet": in_r("ridge", wide, 1)}
    show("Ridge, 100 x 20,000, 10 folds", ours(wide, sr.Ridge("y ~ ."), 1, runs), peers)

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


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3, help="runs of each task; the slowest peers get one")
    with threadpool_limits(1):
        main(parser.parse_args().runs)
