"""The evidence matrix of mixed models against loops of lmer and glmer, on simulated data, one thread each.

Usage: python benchmarks/mixed.py [speed] [memory] [--rows 1000 50000]
Times are CPU seconds for 8 candidates of 2 to 20 predictors and 10 x 5 folds. lme4 runs some of those fits
and is scaled up; so is selreport, from one repeat, for crossed groups in the large table.
The R peer runs where Rscript, with lme4, is on the PATH.
"""

import os

os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1", MKL_NUM_THREADS="1")

import argparse
import shutil
import tempfile
import time
import tracemalloc

import numpy as np
import pandas as pd
from speed import HERE, evidence, report, run

WIDTHS = (2, 4, 6, 8, 11, 14, 17, 20)
# The family, the random part, and the SDs of the effects of g and h.
CASES = {
    "one factor": ("gaussian", "(1 | g)", 0.8, 0),
    "one factor, singular": ("gaussian", "(1 | g)", 0, 0),
    "a slope": ("gaussian", "(x0 | g)", 0.8, 0),
    "logistic": ("binomial", "(1 | g)", 0.8, 0),
    "crossed": ("gaussian", "(1 | g) + (1 | h)", 0.8, 0.5),
}


def table(rows, family, sd, crossed_sd, size=10):
    """Groups g of this size, crossed with groups h of about 100 rows."""
    rng = np.random.default_rng(1)
    data = pd.DataFrame(rng.normal(size=(rows, 20))).add_prefix("x")
    data["g"], data["h"] = rng.permutation(rows) // size, rng.integers(max(20, rows // 100), size=rows)
    eta = 0.3 * data.iloc[:, :8].sum(axis=1)
    eta += sd * rng.normal(size=rows)[data.g] + crossed_sd * rng.normal(size=rows)[data.h]
    if family == "binomial":
        return data.assign(y=(rng.logistic(size=rows) < eta) * 1)
    noise = pd.Series(rng.normal(size=rows))
    return data.assign(y=eta + noise - (not sd) * noise.groupby(data.g).transform("mean") / 2)


def ladder(random):
    return [f"y ~ {' + '.join(f'x{j}' for j in range(width))} + {random}" for width in WIDTHS]


def lme4(data, family, formulas, crossed):
    """In the large table, one fit of the fourth candidate stands for all: the average one is wider."""
    some, folds = (formulas, 2 if family == "gaussian" else 1) if len(data) < 10_000 else (formulas[3:4], 1)
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        data.to_csv(file.name, index=False)
        each = run(
            "Rscript", HERE / "mixed_loop.R", file.name, family, "row" if crossed else "g", folds, *some
        )
    return float(each) * 50 * len(formulas)


def speed(sizes):
    for rows in sizes:
        for name, (family, random, sd, crossed) in CASES.items():
            data, formulas, small = table(rows, family, sd, crossed), ladder(random), rows < 10_000
            repeats, times = 1 if crossed and not small else 5, []
            for _ in range(3 if small else 1):
                start = time.process_time()
                evidence(data, formulas, repeats=repeats, predict_for="known-groups" if crossed else None)
                times.append((time.process_time() - start) * 5 / repeats)
            peers = {"lme4": lme4(data, family, formulas, crossed)} if shutil.which("Rscript") else {}
            report(f"{name}, {rows:,} rows", min(times), **peers)


def memory(sizes):
    """The peak for the widest candidate, as the rows grow and as the groups do."""
    evidence(table(1_000, "gaussian", 1, 0), ladder("(1 | g)")[:1])  # so that imports do not count
    for name in ("one factor", "logistic", "crossed"):
        family, random, sd, crossed = CASES[name]
        for rows, size in ((max(sizes) // 4, 10), (max(sizes), 40), (max(sizes), 10), (max(sizes), 2)):
            data = table(rows, family, sd, crossed, size).assign(h=lambda own: own.h % 50)
            tracemalloc.start()
            evidence(data, ladder(random)[-1:], folds=5, repeats=1, predict_for="known-groups")
            peak = tracemalloc.get_traced_memory()[1] / 1e6
            tracemalloc.stop()
            print(f"{name}, {rows:,} rows in {rows // size:,} groups: {peak:.0f} MB", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["speed", "memory"])
    parser.add_argument("--rows", nargs="+", type=int, default=[1_000, 50_000])
    arguments = parser.parse_args()
    for part in arguments.parts:
        {"speed": speed, "memory": memory}[part](arguments.rows)
