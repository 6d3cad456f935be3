"""Whether a zero-inflated fit ever stops below the likelihood that R's pscl::zeroinfl reaches.

Usage: python benchmarks/zero_maxima.py [tables for each case] [path of Rscript] [first seed]
Every table is simulated. R needs the package pscl.
"""

import itertools
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special

import selreport as sr

CASES = (
    "plain",
    "skewed",
    "rare levels",
    "few zeros",
    "no extra zeros",
    "large counts",
    "rare counts",
    "offset",
    "weights",
)
R = """
suppressMessages(library(pscl))
for (file in commandArgs(TRUE)) {
  d <- read.csv(file)
  d <- d[rep(seq_len(nrow(d)), d$w), ]  # given as weights, they make it stop early
  fit <- try(suppressWarnings(zeroinfl(as.formula(d$formula[1]), d, dist = d$dist[1])), silent = TRUE)
  cat(if (inherits(fit, "try-error")) NaN else format(fit$loglik, digits = 12), "\\n")
}
"""


def table(case, dist, seed):
    rng = np.random.default_rng([CASES.index(case), dist == "negbin", seed])
    rows = rng.choice([60, 150, 500])
    x, z = rng.lognormal(size=(2, rows)) if case == "skewed" else rng.normal(size=(2, rows))
    g = rng.choice(list("abc"), rows, p=[0.6, 0.36, 0.04] if case == "rare levels" else None)
    t = rng.lognormal(size=rows) if case == "offset" else np.ones(rows)
    level = {"few zeros": 2, "large counts": 7, "rare counts": -1}.get(case, 0.7)
    mean = t * np.exp(level + 0.4 * x.clip(max=6) + 0.4 * (g == "b"))
    odds = {"few zeros": -4, "no extra zeros": -50}.get(case, -1) + 0.6 * z - 0.4 * x
    y = rng.poisson(mean * (rng.gamma(2, 0.5, rows) if dist == "negbin" else 1))
    y *= rng.random(rows) > special.expit(odds)
    y[mean.argmin()] = 0  # pscl refuses a table without one
    w = rng.integers(1, 6, rows) if case == "weights" else 1
    formula = "y ~ x + g + offset(log(t)) | " + ("1", "z", "x + z + g")[seed % 3]
    return pd.DataFrame({"y": y, "x": x, "z": z, "g": g, "t": t, "w": w, "formula": formula, "dist": dist})


def loglik(data):
    family = "zinb" if data.dist[0] == "negbin" else "zip"
    try:
        found = sr.compare(data, [data.formula[0]], family=family, weights="w", folds=2, repeats=1, jobs=1)
    except sr.SelreportError as error:
        print(error)
        return np.nan
    return found.evidence.loglik.iloc[0]


def main(count="24", rscript="Rscript", first="0"):
    keys = list(itertools.product(CASES, ("poisson", "negbin"), range(int(first), int(first) + int(count))))
    tables = [table(*key) for key in keys]
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{number}.csv") for number in range(len(keys))]
        for data, path in zip(tables, paths, strict=True):
            data.to_csv(path, index=False)
        (script := Path(folder, "fit.R")).write_text(R)
        theirs = subprocess.run([rscript, script, *paths], capture_output=True, text=True, check=True).stdout
    results = pd.DataFrame(keys, columns=["case", "dist", "seed"])
    results["ours"], results["pscl"] = list(map(loglik, tables)), np.array(theirs.split(), dtype=float)
    gap = results.ours - results.pscl
    counts = {
        "lower": gap < -0.01,
        "higher": gap > 0.01,
        "failed": results.ours.isna(),
        "pscl failed": results.pscl.isna(),
    }
    print(pd.DataFrame(counts).groupby(results.case, sort=False).sum(), f"\nof {len(keys)} tables")
    print(results[gap < -0.01].assign(gap=gap))


if __name__ == "__main__":
    main(*sys.argv[1:])
