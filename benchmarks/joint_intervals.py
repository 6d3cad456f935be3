"""How often the 95% confidence intervals of joint models hold the truth, in simulated studies.

Usage: python benchmarks/joint_intervals.py [STUDIES]
Each study predicts 20 new rows from a normal predictor, a log-normal one and a factor with a level of 10%.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

import selreport as sr

HORIZON = 1.0
DESIGNS = {"150 rows": (150, 1), "1,000 rows": (1_000, 1), "40 groups of 10": (400, 10)}


def draw(family, rows, size, rng):
    """The table and its true predictions. A group's rows share x, and half of them their luck too."""
    x, z = rng.normal(size=rows // size).repeat(size), rng.lognormal(0, 0.6, rows)
    g = rng.choice(["a", "b", "c"], rows, p=[0.5, 0.4, 0.1])
    eta = 0.6 * x - 0.3 * z + 0.4 * (g == "b")
    data = pd.DataFrame({"x": x, "z": z, "g": g, "unit": np.arange(rows) // size})

    def luck():
        return np.where(rng.random(rows) < 0.5, rng.random(rows // size).repeat(size), rng.random(rows))

    if family == "cox":
        lived, followed = -np.log(luck()) / np.exp(eta), rng.exponential(3, rows)
        return data.assign(y=np.minimum(lived, followed), died=lived < followed), -np.expm1(
            -HORIZON * np.exp(eta)
        )
    if family in ("ordinal", "multinomial"):
        shares = softmax(np.c_[0 * x, eta, 0.2 * z - 0.5 * x - 0.3], axis=1)
        if family == "ordinal":
            shares = np.diff(expit(np.array([-1.2, 0, 1.5]) - 1.5 * eta[:, None]), prepend=0, append=1)
        return data.assign(y=(luck()[:, None] > shares.cumsum(axis=1)[:, :-1]).sum(axis=1)), shares
    mean, extra = np.exp(1.5 + eta), expit(0.5 * x - 0.8)
    counts = rng.poisson(mean * (rng.gamma(3, 1 / 3, rows) if family == "zinb" else 1))
    return data.assign(y=counts * (luck() > extra)), mean * (1 - extra)


def coverage(family, rows, size, seed):
    rng = np.random.default_rng([seed, rows])
    (data, _), (new, truth) = draw(family, rows, size, rng), draw(family, 20, 1, rng)
    formula = {
        "cox": "Surv(y, died) ~ x + z + g",
        "zip": "y ~ x + z + g | x",
        "zinb": "y ~ x + z + g | x",
    }.get(family, "y ~ x + z + g")
    options = ({"horizon": HORIZON} if family == "cox" else {}) | ({"group": "unit"} if size > 1 else {})
    found = sr.compare(data, [formula], family=family, folds=2, repeats=1, **options)
    with warnings.catch_warnings(action="ignore"):
        ends = found.predict(new, interval="confidence")
    return np.mean((ends.low.to_numpy() <= truth) & (truth <= ends.high.to_numpy()))


if __name__ == "__main__":
    studies = int(sys.argv[1]) if sys.argv[1:] else 300
    print("| Family |", " | ".join(DESIGNS), "|")
    for family in ("cox", "ordinal", "multinomial", "zip", "zinb"):
        held = [[coverage(family, *design, seed) for seed in range(studies)] for design in DESIGNS.values()]
        print(
            f"| `{family}` |",
            " | ".join(f"{np.mean(one):.1%} ± {100 * np.std(one) / studies**0.5:.1f}" for one in held),
            "|",
            flush=True,
        )
