"""How often a search or penalty on pure noise is said to beat the no-predictor baseline.

Each data set is simulated: 100 rows, 5,000 predictors, and a response unrelated to any of them.
The aim is at most 5%.
"""

import argparse
import time

import numpy as np
import pandas as pd
from scipy.stats import binomtest

import selreport as sr

CANDIDATES = {
    "lasso": sr.Lasso("y ~ ."),
    "ridge": sr.Ridge("y ~ ."),
    "forward": sr.Search("y ~ .", method="forward"),
}


def noise(seed):
    values = np.random.default_rng(seed).normal(size=(100, 5_001))
    return pd.DataFrame(values, columns=["y", *(f"x{number}" for number in range(5_000))])


def main(minutes):
    passes, count = dict.fromkeys(CANDIDATES, 0), 0
    while not count or time.process_time() < 60 * minutes:
        for name, candidate in CANDIDATES.items():
            # The baseline check does not use the subsamples, so the fewest will do.
            defense = sr.defend(noise(count), {name: candidate}, subsamples=20, jobs=1)
            passes[name] += defense.checks.loc["baseline", "status"] == "pass"
        count += 1
    for name, passed in passes.items():
        low, high = binomtest(passed, count).proportion_ci()
        print(f"{name:<8} passed in {passed} of {count} data sets (95% interval {low:.1%} to {high:.1%})")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=6, help="CPU minutes to spend")
    main(parser.parse_args().minutes)
