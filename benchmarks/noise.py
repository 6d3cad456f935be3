"""How often a search or penalty on pure noise is said to beat the no-predictor baseline.

Each data set is simulated: 100 rows, 5,000 predictors, and a response unrelated to any of them.
Usage: python benchmarks/noise.py [data sets]
"""

import sys

import numpy as np
import pandas as pd

import selreport as sr
from selreport.checks.inputs import CheckInputs
from selreport.checks.registry import registry
from selreport.validation.workers import numerics

CANDIDATES = {
    "lasso": sr.Lasso("y ~ ."),
    "ridge": sr.Ridge("y ~ ."),
    "forward": sr.Search("y ~ .", method="forward"),
}


def noise(seed):
    values = np.random.default_rng(seed).normal(size=(100, 5_001))
    return pd.DataFrame(values, columns=["y", *(f"x{number}" for number in range(5_000))])


def status(data, candidate):
    """The baseline check as `defend` runs it, without waiting for the other checks."""
    summary = sr.compare(data, [candidate], jobs=1).parts
    with numerics():
        return registry()["baseline"].run(CheckInputs(summary, summary.index, {})).status


if __name__ == "__main__":
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 200
    for name, candidate in CANDIDATES.items():
        statuses = pd.Series([status(noise(seed), candidate) for seed in range(count)])
        print(f"{name}, of {count} data sets: {statuses.value_counts().to_dict()}", flush=True)
